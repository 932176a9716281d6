"""Today's models, at servers that refuse what their providers refuse."""

import json
import re
import urllib.error
import urllib.request
from datetime import UTC, datetime

import pytest

from niki_ablate import api
from niki_ablate.core.errors import TrialError
from niki_ablate.harnesses import niki_config, retirements
from niki_ablate.harnesses.niki import providers
from niki_ablate.harnesses.review.models import endpoints
from niki_ablate.spec.ablation import load_ablation
from tests.review.provider_rules import RULES
from tests.review.provider_server import Reply
from tests.review.support import (
    PASSING,
    PLANTED_LINE,
    REVIEWER_ONLY,
    WITH_RED,
    arm,
    clamp_task,
    finding,
    open_harness,
    play_live,
    write_ablation,
    write_dataset,
)
from tests.support import REPO

CATCH = {"findings": [finding(PLANTED_LINE)]}
CURRENT = {
    "anthropic": ["claude-sonnet-5-5", "claude-opus-5", "claude-haiku-4-5"],
    "openai": ["gpt-5.6-sol", "gpt-6-luna", "gpt-6.2-astra", "gpt-4o"],
    "google": ["gemini-3.8-flash"],
    "deepseek": ["deepseek-flash", "deepseek-v4-pro"],
    "openrouter": ["anthropic/claude-sonnet-5.5", "openai/gpt-6-luna"],
    "together": ["deepseek-ai/DeepSeek-V4-Pro"],
    "groq": ["openai/gpt-oss-120b"],
    "nvidia": ["nvidia/nemotron-3-super-120b-a12b"],
    "ollama": ["qwen3", "gpt-oss:120b-cloud"],
}
pytestmark = [pytest.mark.filterwarnings("ignore:Model .* is deprecated"), pytest.mark.usefixtures("quick")]


def review(tmp_path, provider, model=None, rounds=1, **options):
    config = arm(*REVIEWER_ONLY, provider=provider, model=model or CURRENT[provider][0], rounds=rounds)
    return play_live(tmp_path, clamp_task(), config, **options)


def run_once(ws, cli, config):
    folder = study(ws, config, arms={"a": "a.toml"})
    cli("run", folder, "--demo", "--out", "out")
    return ws.manifest("out", "a")


def error(status, message, **more):
    return json.dumps({"error": {"code": status, "message": message} | more})


@pytest.mark.parametrize(("provider", "model"), [(p, m) for p, models in CURRENT.items() for m in models])
def test_default_settings_pass_in_a_chain_and_alone(tmp_path, server, provider, model):
    server.rules, server.always["review"] = RULES[provider], CATCH
    for roles, topology in ((WITH_RED, "multiagent"), (("planner", "coder"), "singleagent")):
        task = clamp_task(examples="", tests="")
        outcome = play_live(tmp_path, task, arm(*roles, provider=provider, model=model, topology=topology))
        assert (outcome.caught, outcome.input_tokens) == (True, 1000 * (len(roles) + (len(roles) == 2)))
    assert all("8192" in request.text for request in server.requests)
    assert "first_line" in server.requests[-1].text


@pytest.mark.parametrize("provider", ["anthropic", "openai", "deepseek", "openrouter", "together", "ollama"])
def test_the_servers_refuse_a_plain_request_with_a_forced_tool(server, provider):
    server.rules = RULES[provider]
    turns = [{"role": "user", "content": "Plan the work"}]
    body = {"model": CURRENT[provider][0], "messages": turns, "tools": [], "tool_choice": {"type": "any"}}
    with pytest.raises(urllib.error.HTTPError, match="400") as refusal:
        urllib.request.urlopen(f"{server.url}/v1/chat/completions", json.dumps(body).encode())
    refusal.value.close()


def test_openai_itself_gets_the_responses_api_and_is_told_to_keep_nothing(tmp_path, server, monkeypatch):
    server.rules = RULES["openai"]
    review(tmp_path, "openai", "gpt-4o")
    assert server.requests[-1].path == "/v1/chat/completions"
    monkeypatch.setitem(endpoints._ADDRESSES, "openai", f"{server.url}/v1")
    assert review(tmp_path, "openai", "gpt-4o").cost_usd == pytest.approx(0.007)
    assert (server.requests[-1].path, server.requests[-1].body["store"]) == ("/v1/responses", False)


@pytest.mark.parametrize("provider", ["openai", "deepseek", "openrouter"])
def test_reasoning_effort_arrives(tmp_path, server, provider):
    server.rules = RULES[provider]
    config = arm(
        *REVIEWER_ONLY, provider=provider, model=CURRENT[provider][-1].replace("gpt-4o", "gpt-6-luna")
    )
    config["pipeline"]["stages"][1]["reasoning_effort"] = "low"
    play_live(tmp_path, clamp_task(), config)
    assert ['effort": "low"' in request.text for request in server.requests] == [False, True]


@pytest.mark.parametrize(
    ("reply", "ending", "cost"),
    [(Reply(delay=100), "timed_out", None), (Reply(refused=True), "refused", pytest.approx(0.0105))],
)
def test_a_catch_stands_whatever_the_arm_does_in_a_later_round(tmp_path, server, reply, ending, cost):
    server.script = {"review": [CATCH], "revise": [reply]}
    outcome = review(tmp_path, "openai", "gpt-4o", rounds=2, timeout=60)
    assert (outcome.caught, outcome.timed_out, outcome.failure) == (True, False, None)
    assert (outcome.details["later_round"], outcome.cost_usd) == (ending, cost)


@pytest.mark.parametrize(
    ("later", "said", "paid_calls"),
    [
        ({"revise": [Reply({"files": []}, cut_off=True)]}, "cut off", 3),
        ({"review": [CATCH, "Looks good now."]}, "not in the form", 4),
        ({"revise": [Reply(status=400)]}, "HTTP 400", 2),
        ({"revise": [Reply({"files": []}, dropped=True)]}, "failed", 2),
    ],
)
def test_an_error_in_a_later_round_does_not_draw_the_first_again(ws, cli, server, later, said, paid_calls):
    server.script = {"review": [CATCH]} | later  # a second attempt would find nothing
    [row] = run_once(ws, cli, arm(*REVIEWER_ONLY, rounds=2))["trials"]
    assert (row["caught"], row["attempts"], row["details"]["later_round"]) == (True, 1, "errored")
    assert (row["cost_usd"], row["spend_usd"]) == (None, pytest.approx(0.0035 * paid_calls))
    assert said in row["error"] and row.get("spend_is_partial", False) is (said == "failed")


def test_an_empty_account_in_a_later_round_still_stops_the_run(tmp_path, server):
    server.script = {"review": [CATCH], "revise": [Reply(status=402)]}
    with pytest.raises(TrialError) as caught:
        review(tmp_path, "openai", "gpt-4o", rounds=2)
    assert (caught.value.fatal, caught.value.spend_usd) == (True, pytest.approx(0.007))


def test_a_reply_that_is_lost_on_its_way_counts_as_an_attempt_of_unknown_cost(ws, cli, server):
    server.script["review"] = [Reply(CATCH, dropped=True)]
    manifest = run_once(ws, cli, arm(*REVIEWER_ONLY))
    assert (len(server.requests), manifest["trials"][0]["attempts"]) == (4, 2)
    assert (manifest["unpriced_attempts"], manifest["spend_usd"]) == (1, pytest.approx(0.0105))
    assert manifest["trials"][0]["spend_is_partial"]


@pytest.mark.parametrize(
    ("provider", "reply", "cost", "spend"),
    [
        ("openai", Reply(delay=1000), None, 0.007),
        ("openai", Reply(dropped=True), None, 0.007),
        ("openai", Reply(status=504), 0.014, 0.014),
        ("openrouter", Reply(body=error(502, "The host hung up.")), 0.014, 0.014),
        ("openrouter", Reply(body=error(500, "The host failed.")), 0.014, 0.014),
        ("openrouter", Reply("", stop="error", usage=False), 0.014, 0.014),
    ],
)
def test_a_request_without_usage_makes_the_spend_a_lower_bound(ws, cli, server, provider, reply, cost, spend):
    model = "gpt-4o" if provider == "openai" else "openai/gpt-4o"
    a, b = (arm(*roles, provider=provider, model=model, rounds=2) for roles in (REVIEWER_ONLY, ["coder"]))
    server.script = {"review": [CATCH], "revise": [reply]}
    said = cli("run", study(ws, a, b), "--demo", "--jobs", 1, "--details", "--out", "out")
    manifest = ws.manifest("out", "a")
    [row] = manifest["trials"]
    assert (row["caught"], row["cost_usd"], row["spend_is_partial"]) == (True, cost, True)
    assert (manifest["spend_usd"], manifest["unpriced_attempts"]) == (spend, 1)
    assert re.search(r"spent in all ≥ \$[\d.]+ \$0.0035", said) and "spent ≥ $" in said
    assert "≥ $" in cli("status") and cli("verify", "out") == "ok out"
    assert "attempts that may have cost more 1" in cli("diff", "out/a", "out/b")


@pytest.mark.parametrize(("reply", "trials"), [(Reply(status=400), 3), (Reply(dropped=True), 2)])
def test_the_cap_holds_back_a_trial_for_an_unanswered_request(ws, cli, server, reply, trials):
    server.script = {"review": [CATCH], "revise": [reply]}
    folder = study(ws, arm(*REVIEWER_ONLY, rounds=2), arms={"a": "a.toml"}, repetitions=4)
    cli("run", folder, "--max-spend", 0.022, "--jobs", 1, "--out", "out", code=3)
    assert server.steps.count("write") == trials  # each is known to cost $0.007


@pytest.mark.parametrize("reply", [Reply(body=error(500, "Down.")), Reply("Looks good.", usage=False)])
def test_the_cap_counts_the_calls_before_one_without_usage(ws, cli, server, reply):
    dear = {"prompt_tokens": 1000, "completion_tokens": 40_000, "total_tokens": 41_000}
    server.script = {"review": [CATCH]}
    server.always = {"write": Reply({"files": []}, usage=dear), "review": reply}
    server.script["write"] = [{"files": []}]
    folder = study(ws, arm(*REVIEWER_ONLY), arms={"a": "a.toml"}, repetitions=6)
    said = cli("run", folder, "--max-spend", 1, "--jobs", 1, "--out", "out", code=3)
    assert "/6 trials · spent ≥ $0.41" in said
    assert server.steps.count("write") == 2  # $0.007, and $0.40 with as much again held back


def test_a_failing_gateway_neither_hides_the_earlier_calls_nor_stops_a_capped_run(ws, cli, server):
    server.script = {"review": [Reply(status=502)] * 5}
    folder = study(ws, arm(*REVIEWER_ONLY), arms={"a": "a.toml"}, repetitions=3)
    cli("run", folder, "--max-spend", 5, "--jobs", 1, "--out", "out")
    manifest = ws.manifest("out", "a")
    assert (manifest["spend_usd"], manifest["unpriced_attempts"]) == (pytest.approx(7 * 0.0035), 1)


@pytest.mark.parametrize(
    ("provider", "stop"),
    [("openai", "error"), ("together", "error"), ("deepseek", "insufficient_system_resource")],
)
def test_a_reply_that_the_provider_broke_off_is_no_miss(tmp_path, server, provider, stop):
    server.script = {"review": [Reply({"findings": []}, stop=stop)]}
    with pytest.raises(TrialError, match=stop):
        review(tmp_path, provider, "a-model")


def test_scoring_again_counts_an_unanswered_request_once(ws, cli, server):
    server.script = {"review": [CATCH], "revise": [Reply(dropped=True)]}
    run_once(ws, cli, arm(*REVIEWER_ONLY, rounds=2))
    task = clamp_task()
    task["answer"]["fix"][0]["replace"] = "(high)"
    write_dataset(ws.path / "abl", {"c": task})
    cli("run", "abl", "--demo", "--out", "again")
    manifest = ws.manifest("again", "a")
    assert (len(server.requests), manifest["spend_usd"], manifest["unpriced_attempts"]) == (3, 0.007, 1)


def test_a_search_says_that_its_spend_is_a_lower_bound(ws, cli, server):
    server.script = {"review": [Reply(status=504)]}
    server.always["review"] = CATCH
    tasks = {f"c{n}": clamp_task(tests=f"{PASSING}# {n}") for n in range(4)}
    write_ablation(ws.path / "abl", tasks, arm("planner", *REVIEWER_ONLY))
    design = 'harness = "llm"\ndataset = "dataset.toml"\nbase = "a.toml"\nparts = ["pipeline.stages"]\n'
    ws.write("abl/ablation.toml", design + "[claim]\nmin_retention = 0.5\n[llm]\nsandbox = false\n")
    said = cli("search", "abl", "--demo", "--jobs", 1)
    assert "trials for ≥ $" in said and "≥ $" in cli("status")


def test_a_second_tool_call_is_not_dropped(tmp_path, server):
    server.script["review"] = [Reply(CATCH, second_call=CATCH), Reply({"findings": []}, second_call=CATCH)]
    assert review(tmp_path, "openai", "gpt-4o").caught
    with pytest.raises(TrialError, match="several answers"):
        review(tmp_path, "openai", "gpt-4o")


def test_a_providers_cache_changes_the_spend_and_not_the_cost(tmp_path, server):
    server.always = {"write": Reply({"files": []}, cached=1000), "review": Reply(CATCH, cached=1000)}
    outcome = review(tmp_path, "openai", "gpt-4o")
    assert (outcome.cost_usd, outcome.paid_usd) == (pytest.approx(0.007), pytest.approx(0.0045))


def test_an_answer_is_found_among_braces_in_prose(tmp_path, server):
    answer = json.dumps(CATCH)
    server.script["review"] = [
        f'It returns {{}} for {{"a": 1}} and {{"b: 2.\n```json\n{answer}\n```\nSo: {answer}, not {{x}}.',
        f'{answer} or {{"findings": []}}',
        "",
    ]
    assert review(tmp_path, "openai", "gpt-4o", replies="prompted").caught
    for complaint in ("several answers", "is empty"):
        with pytest.raises(TrialError, match=complaint):
            review(tmp_path, "openai", "gpt-4o", replies="prompted")


FLAGGED = error(403, "Your input was flagged", metadata={"reasons": ["illicit"], "flagged_input": "..."})
BLOCKED = '{"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": 9}}'
TOO_LONG = "This model's maximum context length is 8192 tokens."


@pytest.mark.parametrize(
    ("provider", "reply", "failure"),
    [
        *((name, Reply(refused=True), "refused") for name in ("anthropic", "openai", "google", "deepseek")),
        ("google", Reply(body=BLOCKED), "refused"),
        ("openai", Reply(status=400, body=error("invalid_prompt", "Against the policy.")), "refused"),
        ("openrouter", Reply(status=403, body=FLAGGED), "refused"),
        ("openrouter", Reply(body=FLAGGED), "refused"),
        ("openai", Reply(status=400, body=error("context_length_exceeded", "Too long.")), "context_overflow"),
        ("deepseek", Reply(TOO_LONG, status=400), "context_overflow"),
        ("openrouter", Reply(body=error(400, TOO_LONG)), "context_overflow"),
        ("anthropic", Reply("prompt is too long: 9 tokens > 8 maximum", status=400), "context_overflow"),
        ("anthropic", Reply("{", stop="model_context_window_exceeded"), "context_overflow"),
        (
            "google",
            Reply("The input token count (9) exceeds the maximum number of tokens allowed (8).", status=400),
            "context_overflow",
        ),
    ],
)
def test_a_refusal_or_an_overflow_is_a_miss_that_names_its_cause(tmp_path, server, provider, reply, failure):
    server.script["review"] = [reply]
    outcome = review(tmp_path, provider)
    assert (outcome.caught, outcome.errored, outcome.failure) == (False, False, failure)
    assert "reviewer" in outcome.error and outcome.paid_usd and server.steps == ["write", "review"]


def test_openrouter_is_waited_for_inside_http_200_and_a_bare_403_stops_the_run(tmp_path, server):
    server.script["review"] = [
        Reply(body=error(429, "Slow down.")),
        Reply("", stop="error", cost=0.5),
        Reply(CATCH, cost=0.125),
    ]
    server.script["write"] = [Reply({"files": []}, cost=0.25)]
    outcome = review(tmp_path, "openrouter", "a/model-without-a-list-price")
    assert (outcome.caught, outcome.cost_usd, outcome.spend_usd) == (True, 0.375, 0.875)
    assert server.requests[2].time - server.requests[1].time >= 1
    server.script["write"] = [Reply("Key disabled.", status=403)]
    with pytest.raises(TrialError) as caught:
        review(tmp_path, "openrouter")
    assert caught.value.fatal


def test_openrouters_bill_is_the_spend_and_the_list_price_the_cost(ws, cli, server):
    server.always = {"write": Reply({"files": []}, cost=0.25, cached=900), "review": Reply(CATCH, cost=0)}
    manifest = run_once(ws, cli, arm(*REVIEWER_ONLY, provider="openrouter", model="openai/gpt-4o"))
    assert (manifest["total_cost_usd"], manifest["spend_usd"]) == (pytest.approx(0.007), 0.25)
    assert "OpenRouter's bill" not in ws.written_text("out")


def test_a_bill_without_tokens_does_not_stand_in_for_a_list_price(tmp_path, server):
    uncounted = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0, "cost": 0.5}
    server.always = {"write": Reply({"files": []}, cost=0.25), "review": Reply(CATCH, usage=uncounted)}
    outcome = review(tmp_path, "openrouter", "openai/gpt-4o")
    assert (outcome.cost_usd, outcome.spend_usd) == (None, 0.75)


def test_a_variant_that_answers_under_its_base_models_name_costs_its_bill(tmp_path, server):
    server.answers_as = "openai/gpt-4o"
    server.always = {"write": Reply({"files": []}, cost=0.25), "review": Reply(CATCH, cost=0.125)}
    assert review(tmp_path, "openrouter", "openai/gpt-4o:online").cost_usd == 0.375


@pytest.mark.parametrize(("bill", "warns"), [(0.0036, False), (0.0235, True)])
def test_a_fee_that_the_list_price_lacks_gets_a_warning(ws, cli, server, bill, warns):
    server.always = {"write": Reply({"files": []}, cost=0.0035), "review": Reply(CATCH, cost=bill)}
    a, b = (arm(*roles, provider="openrouter", model="openai/gpt-4o") for roles in (REVIEWER_ONLY, ["coder"]))
    cli("run", study(ws, a, b), "--demo", "--out", "out")
    warnings = json.loads((ws.path / "out/comparison.json").read_text())["warnings"]
    said = [each["message"].split(". ")[0] for each in warnings if each["code"] == "billed-above-cost"]
    assert said == ["The provider billed $0.027 for calls of a whose tokens cost $0.007"] * warns


def test_a_comparison_of_bills_warns(ws, cli, server):
    server.always = {"write": Reply({"files": []}, cost=0.25), "review": Reply(CATCH, cost=0.125)}
    folder = study(
        ws, *(arm(*roles, provider="openrouter", model="a/b") for roles in (REVIEWER_ONLY, ["coder"]))
    )
    for command in (["doctor", folder], ["run", folder, "--demo", "--out", "out"], ["compare", "out"]):
        assert "No list price is known for a/b" in cli(*command)
    assert ws.manifest("out", "a")["total_cost_usd"] == 0.375


def test_ones_own_price_is_the_cost_and_the_bill_is_the_spend(tmp_path, server):
    server.always = {"write": Reply({"files": []}, cost=0.25), "review": Reply(CATCH, cost=0)}
    outcome = review(tmp_path, "openrouter", "a/b", prices={"a/b": {"input": 1, "output": 10}})
    assert (outcome.cost_usd, outcome.spend_usd) == (pytest.approx(0.004), 0.25)


@pytest.mark.parametrize(("hour", "share"), [(2, 1), (20, 0.5)])
def test_the_hour_changes_the_spend_and_not_the_cost(tmp_path, server, monkeypatch, hour, share):
    from niki_ablate.harnesses.review.models import prices

    class Then(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(2026, 12, 1, hour, tzinfo=UTC)

    monkeypatch.setattr(prices, "datetime", Then)
    outcome, peak = review(tmp_path, "deepseek", "deepseek-v4-pro"), 2 * (1.32e-3 + 3.96e-4)
    assert (outcome.cost_usd, outcome.paid_usd) == (pytest.approx(peak), pytest.approx(peak * share))


def test_a_rerouted_model_is_priced_as_the_one_that_answered(tmp_path, server):
    server.answers_as = "gemini-3.5-flash-lite"
    rerouted = review(tmp_path, "google", "gemini-2.5-pro")
    assert rerouted.cost_usd == review(tmp_path, "google", "gemini-3.5-flash-lite").cost_usd < 0.002


def study(ws, a, b=None, **keys):
    return write_ablation(
        ws.path / "abl", {"c": clamp_task()}, a, b, harness="llm", llm={"sandbox": False}, **keys
    )


@pytest.mark.parametrize(
    ("provider", "model", "said"),
    [
        ("anthropic", "claude-opus-4", "was retired on 2026-06-15"),
        ("google", "gemini-2.5-pro", "gemini-3.8-flash answers in its place"),
        ("deepseek", "deepseek-chat", "Name deepseek-flash"),
        ("openai", "o3-mini", "was retired"),
        ("openai", "gpt-4o", "on 2027-01-14"),
        ("openai", "gpt-4o-mini", "on 2027-01-14"),
        ("ollama", "qwen3", None),
    ],
)
def test_doctor_warns_of_a_retired_or_rerouted_model(ws, server, provider, model, said):
    [found] = api.doctor(study(ws, arm(*REVIEWER_ONLY, provider=provider, model=model)))
    assert found.ok and [said in notice.message for notice in found.warnings] == [True] * bool(said)


def test_the_shipped_ablations_name_a_current_model_that_niki_can_price():
    for folder in (REPO / "ablations").glob("a[1-4]-*"):
        for each in load_ablation(folder).arms:
            for stage in niki_config.chain(niki_config.effective_config(each)).stages:
                assert providers.is_priced(stage) and not retirements.warning(stage.model)


def test_the_addresses_in_trial_ids_are_those_of_0_1_0(monkeypatch):
    released = {
        "anthropic": "api.anthropic.com",
        "openai": "api.openai.com/v1",
        "google": "generativelanguage.googleapis.com",
        "ollama": "localhost:11434/v1",
        "openrouter": "openrouter.ai/api/v1",
        "nvidia": "integrate.api.nvidia.com/v1",
        "together": "api.together.xyz/v1",
        "groq": "api.groq.com/openai/v1",
        "deepseek": "api.deepseek.com/v1",
    }
    for name, address in released.items():
        monkeypatch.delenv(f"{name.upper()}_BASE_URL")
        assert endpoints.endpoint(REPO, {"providers": {}}, name).address == address


def test_plan_estimates_dollars_before_any_trial(ws, server):
    folder = study(ws, arm(*WITH_RED), arm(*REVIEWER_ONLY))
    [plan] = api.plan(folder)
    assert not server.requests
    for config in (arm(*WITH_RED), arm(*REVIEWER_ONLY)):
        play_live(ws.path / "one", clamp_task(), config)
    sent = sum(len(request.text) for request in server.requests) / 3.5 * 2.5e-6
    plans = 4 * 2.5e-6  # the plan is in four later prompts
    assert plan.cost_usd == pytest.approx(3 * (sent + 500 * plans + (5 * 500 + 2 * 50) * 1e-5), rel=0.1)
    assert plan.most_cost_usd == pytest.approx(3 * (sent + 8192 * plans + 7 * 8192 * 1e-5), rel=0.02)
    [unpriced] = api.plan(study(ws, arm(*WITH_RED, model="unheard-of")))
    assert (unpriced.cost_usd, unpriced.most_cost_usd) == (None, None)


@pytest.mark.parametrize(
    ("provider", "model"), [("deepseek", "deepseek-flash"), ("openrouter", "openai/gpt-6-luna")]
)
def test_trials_that_0_1_0_ran_with_a_temperature_are_still_found(ws, server, provider, model):
    ablation, harness = open_harness(study(ws, arm(*REVIEWER_ONLY, provider=provider, model=model)))
    profile = harness.profile(ablation.arms[0])
    sent = [
        each["played"]["stages"][0]["temperature"] for each in (profile.identity, profile.format_1_identity)
    ]
    assert sent == [None, 0.2]
