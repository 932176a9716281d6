"""One arm, and each arm beside itself in an earlier run."""

import json
import shutil
import subprocess

import pytest

from tests.scripted import ablation, calls, edit, flat
from tests.support import codes

BODY = 'return {"success": int(case["id"][1:]) < 4 * config["skill"], "cost_usd": 0.01}'
MAIN = "manifests/main"


def on_main(ws, skills=(8, 9), **options):
    ablation(ws, BODY, cases=40, skills=skills, **options)
    return ws.cli("run", "abl", "--out", MAIN)


def regress(ws):
    edit(ws, "abl/trial.py", "< 4 *", "< 1 *")


def commit_all(ws):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in ("init -q", "add .", "commit -qm change", "rev-parse HEAD"):
        printed = subprocess.check_output([*git, *words.split()], cwd=ws.path, env=ws.env, text=True)
    return printed.strip()


def means(result):
    return [result["overall"][side]["rate"]["mean"] for side in "ab"]


def test_arms_that_fall_together_pass_their_own_gate_and_fail_against_main(ws):
    on_main(ws)
    before = ws.written_text(MAIN)
    regress(ws)
    ws.cli("run", "abl", "--fail-on", "worse")
    a, b = ws.json("run", "abl", "--against", MAIN, "--fail-on", "worse", code=1)
    assert (means(a), means(b)) == ([0.8, 0.2], [0.9, 0.225])
    assert [a["overall"][side]["name"] for side in "ab"] == ["a (earlier)", "a"]
    assert (a["dimension"], a["overall"]["verdict"], a["ranking"]) == ("code", "worse", None)
    assert a["overall"]["p_adjusted"] == pytest.approx(2 * 0.5**24)
    assert b["overall"]["p_adjusted"] == pytest.approx(2 * 2 * 0.5**27)
    assert "earlier-run" in codes(a) and not codes(a) & {"different-periods", "repeated-looks"}
    assert len(calls(ws)) == 2 * 240 and ws.written_text(MAIN) == before
    for result in (a, b):
        result["warnings"] = [each for each in result["warnings"] if each["code"] != "reused-trials"]
    assert ws.json("compare", "abl", "--against", MAIN) == [a, b]
    assert "a (earlier)" in ws.cli("compare", "abl", "--against", MAIN, "--format", "html").stdout
    ws.cli("verify")


def test_one_arm_has_a_figure_and_no_gate_of_its_own(ws):
    assert "all 80% (80–80)" in flat(on_main(ws, skills=(8,)).stdout)
    found = ws.json("run", "abl", "--out", MAIN)
    rate = found["overall"]["rate"]
    assert rate["mean"] == 0.8 and 0.6 < rate["low"] < 0.7 and 0.87 < rate["high"] < 0.93
    for command in ("doctor", "plan", "report", "verify"):
        ws.cli(command, "abl")
    assert "--against" in ws.cli("run", "abl", "--fresh", "--fail-on", "worse", code=2).stderr
    assert "--against" in ws.cli("compare", MAIN, code=2).stderr
    assert len(calls(ws)) == 120


def test_one_arm_is_held_to_its_claim_and_a_second_try_fails_too(ws):
    on_main(ws, skills=(8,), tables="[claim]\nmin_retention = 0.9")
    regress(ws)
    for _ in range(2):
        result = ws.json("run", "abl", "--against", "abl", "--fail-on", "claim-not-met", code=1)
        assert (means(result), result["overall"]["claim"]) == ([0.8, 0.2], "not met")


def test_unchanged_code_costs_nothing_and_says_so(ws):
    on_main(ws, skills=(8,))
    result = ws.json("run", "abl", "--against", MAIN, "--fail-on", "worse")
    assert "same-trials" in codes(result) and len(calls(ws)) == 120


def test_other_settings_and_cases_are_named(ws):
    on_main(ws, skills=(8,))
    edit(ws, "abl/a.toml", "skill = 8", "skill = 4")
    edit(ws, "abl/cases.jsonl", '"id": "c00"', '"id": "c00", "question": "new"')
    edit(ws, "abl/cases.jsonl", '"c39"', '"c40"')
    result = ws.json("run", "abl", "--against", MAIN)
    said = {warning["code"]: warning["message"] for warning in result["warnings"]}
    assert result["dimension"] == "code, skill" and "skill" in said["settings-changed"]
    assert "c00, c39, c40" in said["common-cases"]
    assert means(result) == pytest.approx([31 / 38, 15 / 38])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (("abl/ablation.toml", 'a = "a.toml"', 'z = "a.toml"'), "of the same name"),
        (("abl/ablation.toml", 'harness = "python"', 'harness = "command"'), "harness"),
        (("abl/ablation.toml", "[arms]", 'metric = "f1"\n[arms]'), "no metric 'f1'"),
    ],
)
def test_an_unfit_earlier_run_is_refused_before_any_trial(ws, change, said):
    on_main(ws, skills=(8,))
    regress(ws)
    assert "no run here" in ws.cli("run", "abl", "--against", "nowhere", code=2).stderr
    edit(ws, *change)
    assert said in flat(ws.cli("run", "abl", "--against", MAIN, code=2).stderr)
    assert len(calls(ws)) == 120


def message(result, code):
    [text] = [warning["message"] for warning in result["warnings"] if warning["code"] == code]
    return text


GATE = ("--against", MAIN, "--fail-on", "worse")
NO_RETRY = "[budget]\nretries = 0"


def crash_on(ws, cases):
    edit(ws, "abl/trial.py", "return {", f"assert int(case['id'][1:]) not in {cases}\n    return {{")


def test_cases_that_now_crash_fail_the_gate_as_misses_would(ws):
    ablation(ws, BODY, cases=60, skills=(15,), tables=NO_RETRY)
    ws.cli("run", "abl", "--out", MAIN)
    crash_on(ws, range(10, 16))
    result = ws.json("run", "abl", *GATE, code=1)
    assert result["complete"] and means(result) == [1, 1]
    assert "worse if errored trials count as misses" in message(result, "regression-unchecked")
    edit(ws, "abl/trial.py", "range(10, 16)", "range(10, 15)")
    ws.cli("run", "abl", *GATE)


def test_errors_of_the_earlier_run_hide_no_regression(ws):
    ablation(ws, BODY, cases=60, skills=(15,), tables=NO_RETRY)
    crash_on(ws, range(10, 16))
    ws.cli("run", "abl", "--out", MAIN)
    edit(ws, "abl/trial.py", "range(10, 16)", "()")
    ws.cli("run", "abl", *GATE)
    edit(ws, "abl/a.toml", "skill = 15", "skill = 13")
    result = ws.json("run", "abl", *GATE, code=1)
    assert result["overall"]["verdict"] == "inconclusive" and means(result) == pytest.approx([1, 46 / 54])
    assert "worse on the trials that did not error" in message(result, "regression-unchecked")


def test_a_gate_that_could_never_fire_fails(ws):
    ablation(ws, BODY, cases=40, skills=(10,))
    ws.cli("run", "abl", "--limit", "5", "--out", MAIN)
    edit(ws, "abl/trial.py", "< 4 *", "< 0 *")
    result = ws.json("run", "abl", *GATE, code=1)
    assert means(result) == [1, 0]
    assert "takes 6 cases, and the runs share 5" in message(result, "regression-unchecked")
    assert "different-versions" not in codes(result)


def test_a_run_that_failed_the_gate_does_not_replace_committed_evidence(ws):
    ablation(ws, BODY, cases=40, skills=(8,))
    ws.cli("run", "abl")
    [trusted] = (ws.path / "manifests/abl").iterdir()
    commit_all(ws)
    regress(ws)
    gate = ("run", "abl", "--against", "manifests/abl", "--fail-on", "worse")
    assert "several-earlier-runs" not in codes(ws.json(*gate, code=1))
    edit(ws, "abl/trial.py", "import json", "# a comment\nimport json")
    result = ws.json(*gate, code=1)
    assert means(result) == [0.8, 0.2] and trusted.name in message(result, "several-earlier-runs")


def unbound(ws):
    """A command whose trials cannot know that they depend on `level`."""
    body = """
    level = int(open("../" + "lev" + "el").read())
    return {"success": int(case["id"][1:]) < level}
    """
    ablation(ws, body, harness="command", cases=8, skills=(8,))
    ws.write("level", "8")


def test_a_second_try_in_a_fresh_clone_is_not_compared_with_the_first(ws):
    unbound(ws)
    ws.cli("run", "abl")
    shutil.rmtree(ws.path / ".niki-ablate")
    ws.write("level", "0")
    for command in ("run", "run", "compare"):
        result = ws.json(command, "abl", "--against", "manifests/abl", "--fail-on", "worse", code=1)
        assert means(result) == [1, 0]


def test_trials_from_a_cache_other_than_the_earlier_runs_are_named(ws):
    unbound(ws)
    ws.cli("run", "abl", "--out", MAIN)
    shutil.rmtree(ws.path / ".niki-ablate")
    assert "reused-trials" not in codes(ws.json("run", "abl", *GATE))
    ws.write("level", "0")
    assert message(ws.json("run", "abl", *GATE), "reused-trials").startswith("24 of 24 trials")
    assert means(ws.json("run", "abl", *GATE, "--fresh", code=1)) == [1, 0]


def test_an_earlier_run_of_another_ablation_is_named(ws):
    on_main(ws, skills=(8,))
    ablation(ws, BODY, name="other", cases=40, skills=(8,))
    assert "one of abl" in message(ws.json("run", "other", "--against", MAIN), "other-ablation")


def test_status_gives_the_primary_metric_by_commit(ws):
    def commit():
        made = commit_all(ws)
        ws.cli("run", "abl")
        return made

    ablation(ws, BODY, cases=40, skills=(8,))
    first = commit()
    regress(ws)
    second = commit()
    listed = json.loads(ws.cli("status", "--format", "json").stdout)
    assert [(run["commit"], run["means"]) for run in listed] == [(first, {"a": 0.8}), (second, {"a": 0.2})]
    assert f"{second[:7]} success: a 20%" in flat(ws.cli("status").stdout)
