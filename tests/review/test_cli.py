"""The shipped ablations on a small dataset, through the command line."""

import shutil

import pytest

from niki_ablate.system import sandbox
from tests.review.provider_server import Reply
from tests.review.support import (
    PLANTED_LINE,
    REVEALING,
    clamp_task,
    clean_task,
    finding,
    write_dataset,
)
from tests.support import REPO, lacking

KEY = "a-key-for-no-real-provider"


@pytest.fixture
def a1(ws):
    shutil.copytree(REPO / "ablations" / "a1-reviewer-only", ws.path / "a1")
    write_dataset(ws.path / "mine", {"tested": clamp_task(tests=REVEALING), "clean": clean_task()})
    return "run", "a1", "--dataset", "mine/dataset.toml", "--out", "out"


@pytest.fixture
def live(a1, server):
    if problem := sandbox.problem():
        lacking(problem)
    return *a1, "--harness", "llm"


def test_offline_says_what_it_measured(ws, a1):
    said = " ".join(ws.cli(*a1).stdout.split())
    assert "no evidence about niki or any model" in said
    in_full = " ".join(ws.cli(*a1, "--details").stdout.split())
    assert in_full.endswith("niki-ablate run a1 --harness llm --dataset mine/dataset.toml")
    result = ws.json("compare", "out")
    assert (result["overall"]["a"]["rate"]["mean"], result["overall"]["b"]["rate"]["mean"]) == (1, 0)
    assert result["cost_unit"] == "cpu_seconds"
    assert str(ws.path.parent) not in ws.written_text("out")


def test_a_shipped_ablation_runs_live_and_no_reply_is_reused(ws, live, server):
    server.always["review"] = {"findings": [finding(PLANTED_LINE, claim=f"Wrong, says {KEY}.")]}
    result = ws.json(*live, env={"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY})
    assert [server.steps.count(step) for step in ("plan", "write", "test", "attack", "review")] == [
        6,
        12,
        6,
        0,
        12,
    ]
    assert (result["cost_unit"], result["overall"]["cost_ratio"]["estimate"]) == ("usd", pytest.approx(0.5))
    assert KEY not in ws.written_text("out", ".niki-ablate")


def test_a_rejected_key_from_an_arm_stops_the_run_and_is_shown_nowhere(ws, live, server):
    for name in ("full", "reviewer-only"):
        with (ws.path / "a1" / f"{name}.toml").open("a") as file:
            file.write(f'[providers.anthropic]\napi_key = "{KEY}"\n')
    server.always = dict.fromkeys(("plan", "write"), Reply(f"Incorrect key: {KEY}", status=401))
    done = ws.cli(*live, "--jobs", 1, code=3, env={"ANTHROPIC_BASE_URL": server.url})
    assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {KEY}"}
    assert len(server.requests) <= 2  # at most the first case, in each arm
    assert "ANTHROPIC_API_KEY" in done.stderr
    assert KEY not in done.stdout + done.stderr + ws.written_text("out", ".niki-ablate")


def test_without_a_sandbox_nothing_is_sent(ws, a1, server):
    done = ws.cli(
        *a1, "--harness", "llm", code=2, env={"ANTHROPIC_BASE_URL": server.url, "PATH": str(ws.tmp)}
    )
    assert "sandbox = false" in done.stderr
    assert not server.requests


def test_a_new_answer_key_calls_no_model_and_masking_changes_no_score(ws, live, server):
    proof = f"# {'long ' * 4000}\nassert len({KEY!r}) == {len(KEY)}\n{REVEALING}"
    server.always["review"] = {"findings": [finding(None, test=proof)]}

    def run(out, task):
        write_dataset(ws.path / "mine", {"tested": task})
        once = ("--demo", "--repetitions", "1", "--out", out)
        ws.cli(*live, *once, env={"ANTHROPIC_BASE_URL": server.url, "ANTHROPIC_API_KEY": KEY})
        (row,) = ws.manifest(out, "reviewer-only")["trials"]
        return row["caught"], row["cost_usd"], len(server.requests)

    def answer(replacement, test):
        fix = {"file": "api.py", "search": "high + 1", "replace": replacement}
        return clamp_task(answer={"hidden_test": test, "fix": [fix]})

    caught, *paid = run("first", clamp_task())
    assert caught
    assert run("same-fix", answer("(high)", REVEALING)) == (True, *paid)
    other = "from api import clamp\ndef test_loose():\n    assert clamp(12, 0, 10) == 12\n"
    assert run("other-fix", answer("high + 2", other)) == (False, *paid)
