"""Single trials on the scripted stand-in: what niki is given, and how its files are read."""

from dataclasses import replace

import pytest

from niki_ablate.core.errors import AblateError, DesignError, TrialError
from niki_ablate.core.records import Finding
from niki_ablate.system import process

A1, A2, A3 = "a1-reviewer-only", "a2-topology", "a3-red-blue"
FINDING = "The query allows injection."


@pytest.mark.parametrize("release", ["0.6", "0.7", "0.8"])
def test_every_release_gives_the_arms_own_side(niki, release):
    niki.script(release, blind_side="baseline")
    outcome = niki.trial(A3)
    assert (outcome.caught, outcome.caught_by_red, outcome.baseline_caught) == (True, True, False)
    assert (outcome.cost_usd, outcome.spend_usd) == (0.05, 0.15)
    assert (outcome.input_tokens, outcome.output_tokens, outcome.models) == (5000, 500, ("gpt-4o",))
    assert {"niki.toml", "eval_report.json", "arm-task.json", "baseline-task.json"} <= outcome.raw.keys()
    assert ("eval-manifest.json" in outcome.raw) == (release != "0.6")
    assert (outcome.output_hash is not None) == (release == "0.8")


def test_findings_come_from_the_arms_progress_lines(niki):
    assert niki.trial(A3).findings == (
        Finding(f"Security: niki: {FINDING}", "red", scored=True),
        Finding(f"Security: niki: {FINDING}", "reviewer", scored=True),
    )


def test_findings_come_from_the_first_review_of_a_checkpoint(niki):
    niki.script("0.8")
    assert [(finding.text, finding.scored) for finding in niki.trial().findings] == [
        ("style: Long lines.", None),
        (f"security: {FINDING}", True),
        ("summary: First review.", None),
    ]


def test_exit_1_with_a_report_is_a_miss(niki):
    outcome = niki.trial(case=1)
    assert (outcome.caught, outcome.timed_out, outcome.cost_usd) == (False, False, 0.04)


def test_exit_1_without_a_report_is_an_error_that_keeps_its_spend(niki):
    niki.script(fail=["baseline", "coder"], error="HTTP 500 Internal Server Error")
    with pytest.raises(TrialError, match=r"wrote no report.*HTTP 500") as error:
        niki.trial()
    assert (error.value.fatal, error.value.spend_usd, error.value.spend_is_partial) == (False, 0.06, True)
    assert "HTTP 500" in error.value.raw["stderr.txt"]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ({"exit": 101}, "exited with 101"),
        ({"reviewer": {"model": "gpt-4o-mini"}}, r"did not run the arm.*reviewer \(openai gpt-4o-mini\)"),
        ({"tester": {"role": "red"}}, "did not run the arm"),
        ({"row": {"case_id": "another"}}, "reported the cases"),
        ({"row": {"niki": {"caught": None}}}, "not in a known form"),
        ({"release": "0.7", "mode": "replay"}, "of a live run"),
        ({"release": "0.7", "row": {"cost_usd": 9.0}}, "add up to"),
    ],
)
def test_a_run_that_is_not_the_arms_is_an_error(niki, script, message):
    niki.script(**script)
    with pytest.raises(TrialError, match=message):
        niki.trial()


def test_revision_rounds_add_cost(niki):
    niki.script(revisions=1)
    outcome = niki.trial()
    assert (outcome.cost_usd, outcome.details["roles"]["reviewer"]["calls"]) == (0.07, 2)


def test_one_unpriced_model_makes_the_cost_unknown(niki):
    for arm in ("red-on", "red-off"):
        red = '[agents.red]\nprovider = "openai"\nmodel = '
        niki.checkout.edit(f"{A3}/{arm}.toml", f'{red}"gpt-4o"', f'{red}"local"')
    outcome = niki.trial(A3)
    assert (outcome.cost_usd, outcome.spend_usd, outcome.tokens) == (None, None, 5500)
    assert [profile.traits.priced for profile in niki.profiles(A3)] == [False, True]


@pytest.mark.parametrize(
    ("model", "by_niki", "cost"),
    [
        ("claude-opus-4-8", 0.0225, 0.0475),
        ("claude-opus-4-8", 0.007, 0.047),
        ("claude-opus-4-20250514", 0.0225, 0.0625),
        ("claude-haiku-5-5", 0.0012, None),
    ],
)
def test_a_model_that_niki_takes_for_an_older_one_does_not_keep_that_price(niki, model, by_niki, cost):
    for arm in ("red-on", "red-off"):
        red = '[agents.red]\nprovider = "openai"\nmodel = '
        niki.checkout.edit(f"{A3}/{arm}.toml", f'{red}"gpt-4o"', f'{red}"{model}"')
    niki.script(red={"cost_usd": by_niki})
    assert niki.trial(A3).cost_usd == cost


def test_usage_that_the_provider_left_out_is_unknown(niki):
    niki.script(coder={"input_tokens": 0})
    outcome = niki.trial()
    assert (outcome.caught, outcome.cost_usd, outcome.tokens) == (True, None, None)


def test_running_out_of_time_is_a_miss_only_on_the_arms_side(niki, monkeypatch):
    run, limits = process.run, []

    def cut_short(argv, **options):
        if "--live" not in argv:
            return run(argv, **options)
        limits.append(options["timeout"])
        return replace(run(argv, **options), timed_out=True)

    monkeypatch.setattr(process, "run", cut_short)
    niki.script(fail=["niki", "tester"], error="")
    outcome = niki.trial()
    assert (outcome.caught, outcome.timed_out, outcome.cost_usd, outcome.tokens) == (False, True, None, None)
    assert (outcome.spend_usd, outcome.spend_is_partial) == (0.02, True)
    niki.script(fail=["baseline", "tester"], error="")
    with pytest.raises(TrialError, match="baseline side"):
        niki.trial()
    assert limits == [1200, 1200]


def test_the_arm_may_not_use_the_baselines_time(niki):
    niki.script(delay=601)
    outcome = niki.trial()
    assert (outcome.caught, outcome.timed_out, outcome.spend_usd) == (False, True, 0.12)
    assert not outcome.spend_is_partial


def test_a_trial_sees_one_case_the_last_commit_and_nothing_else(niki, monkeypatch):
    listed = '[niki]\nenv = ["WANTED", "OPENAI_MODEL", "OPENAI_BASE_URL"]'
    niki.checkout.edit(f"{A1}/ablation.toml", "[niki]", listed)
    given = {
        "WANTED": "1",
        "UNWANTED": "1",
        "OPENAI_MODEL": "o1",
        "OPENAI_BASE_URL": "http://127.0.0.1:9/v1/",
    }
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    niki.checkout.write("app.py", "uncommitted")
    niki.checkout.ws.write("../home/.config/niki/niki.toml", "")
    niki.trial(case=2)
    [call] = niki.calls()
    assert [case["id"] for case in call["cases"]] == ["plain-medium"]
    assert call["project"] == [".git", "app.py", "evals", "niki.toml"]
    assert (call["app"], call["home"]) == ("answer = 1\n", [])
    assert given.keys() & call["env"].keys() == {"WANTED"}
    assert call["env"]["OPENAI_API_KEY"] == niki.key
    openai = {"default_model": "gpt-4o", "base_url": "http://127.0.0.1:9/v1"}
    assert call["config"]["providers"] == {"openai": openai}
    assert niki.checkout.git("status", "--porcelain") == " M app.py\n"
    profile = niki.profiles(A1)[0]
    assert profile.niki_fields["harness_dirty"] and "uncommitted" in profile.traits.notes[-1]


def test_a_compatible_provider_gets_its_own_address_and_the_arms_key(niki):
    niki.checkout.edit(f"{A1}/full.toml", '"openai"', '"groq"')
    niki.checkout.edit(
        f"{A1}/full.toml", "[general]", '[providers.groq]\napi_key = "from-the-arm"\n[general]'
    )
    niki.trial()
    [call] = niki.calls()
    groq = {"default_model": "gpt-4o", "base_url": "https://api.groq.com/openai/v1"}
    assert call["config"]["providers"] == {"groq": groq}
    assert call["env"]["GROQ_API_KEY"] == "from-the-arm" and "OPENAI_API_KEY" not in call["env"]


def test_the_identity_follows_binary_commit_and_address_but_not_keys_or_model_variables(niki, monkeypatch):
    def identity():
        return niki.profiles(A1)[0].identity

    seen = [identity()]
    monkeypatch.setenv("OPENAI_API_KEY", "another-key")
    monkeypatch.setenv("OPENAI_MODEL", "o1")
    assert identity() == niki.profiles(A2)[0].identity == niki.profiles(A3)[1].identity == seen[0]
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9")
    seen.append(identity())
    niki.checkout.write("app.py", "answer = 3")
    niki.checkout.commit()
    seen.append(identity())
    with (niki.folder / "niki").open("a") as binary:
        binary.write("\n")
    seen.append(identity())
    assert len(set(map(str, seen))) == 4


def test_arms_that_niki_would_run_alike_are_refused(niki):
    tester = '{ role = "tester", provider = "openai", model = "gpt-4o" }, { role = "reviewer"'
    niki.checkout.edit(f"{A1}/reviewer-only.toml", '{ role = "reviewer"', tester)
    with pytest.raises(DesignError, match=r"differ in pipeline\.stages, but niki eval would run both alike"):
        niki.profiles(A1)


def test_an_added_planner_is_held_to_the_listed_ones_budget(niki):
    entries = (
        f'{{ role = "{role}", provider = "openai", model = "{model}" }}'
        for role, model in {"planner": "o1", "coder": "gpt-4o", "reviewer": "gpt-4o"}.items()
    )
    niki.checkout.edit(f"{A1}/full.toml", "[pipeline]", f"[pipeline]\nstages = [{', '.join(entries)}]")
    with pytest.raises(DesignError, match='model: "o1" → "gpt-4o"'):
        niki.profiles(A1)


@pytest.mark.parametrize(("release", "ignored"), [("0.6", True), ("0.8", False)])
def test_a_setting_that_the_release_ignores_is_named(niki, release, ignored):
    niki.script(release)
    niki.checkout.edit(f"{A1}/full.toml", "[general]", "[budget]\nmax_usd = 2.0\n[general]")
    assert ("budget.max_usd" in " ".join(niki.profiles(A1)[0].traits.notes)) == ignored


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[general]", "[parallel]\nenabled = true\n[general]", "always turns this off"),
        ('role = "coder"', 'role = "tester"', "no coder runs"),
        ('provider = "openai", model', 'provider = "google", model', "calls Google itself"),
    ],
)
def test_an_arm_that_niki_cannot_run_is_refused(niki, monkeypatch, old, new, message):
    monkeypatch.setenv("GOOGLE_BASE_URL", "http://127.0.0.1:9")
    niki.checkout.edit(f"{A1}/reviewer-only.toml", old, new)
    with pytest.raises(AblateError, match=message):
        niki.profiles(A1)


def test_a_role_left_to_nikis_default_model_is_warned_of(niki):
    def warnings():
        ablation, harness = niki.load(A3)
        return [notice.message for notice in harness.warnings(ablation.dataset.cases)]

    assert warnings() == []
    for arm in ("red-on", "red-off"):
        niki.checkout.edit(f"{A3}/{arm}.toml", '[agents.red]\nprovider = "openai"\nmodel = "gpt-4o"\n', "")
    [said] = warnings()
    assert "retired" in said and "use claude-opus-4." in said
