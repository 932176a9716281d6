"""The shipped ablations on a real niki, judged by the requests that a scripted server receives.

Set NIKI_BIN to the binary. Everything runs in a network namespace that has only loopback.
"""

import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.support import COMMAND

pytestmark = pytest.mark.skipif(not os.environ.get("NIKI_BIN"), reason="NIKI_BIN does not name a niki binary")

FULL = ["planner", "coder", "tester", "reviewer"]
SIDES, REPETITIONS = 2, 3
EASY = ("plain-easy", "subtle-easy")
USD_PER_CALL = (1000 * 2.50 + 100 * 10.00) / 1e6  # the server's token counts at niki's price of gpt-4o


@pytest.fixture
def run(ws, checkout):
    """Run an ablation's easy cases, one trial at a time. Returns the process and the server's log."""
    tools = ws.path.parent / "bin"
    tools.mkdir()
    (tools / "niki").symlink_to(Path(os.environ["NIKI_BIN"]).resolve())
    log = ws.path.parent / "requests.jsonl"
    server = [
        "unshare",
        "--map-root-user",
        "--net",
        sys.executable,
        Path(__file__).with_name("model_server.py"),
        log,
    ]

    def run(ablation, code=0, **env):
        options = ["--harness", "niki", "--project", checkout.path, "--difficulty", "easy", "--jobs", "1"]
        done = subprocess.run(
            [*server, *COMMAND, "run", f"ablations/{ablation}", *options, "--out", "out", "--format", "json"],
            cwd=ws.path,
            env=ws.env | {"PATH": f"{tools}:{ws.env['PATH']}:/usr/sbin", "OPENAI_MODEL": "o1"} | env,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr
        return done, [json.loads(line) for line in log.read_text().splitlines()]

    return run


def pipelines(requests):
    """The roles of each pipeline that niki ran, with its case. Every one opens with the Planner."""
    found = []
    for request in requests:
        if request["role"] == "planner":
            found.append((request["case"], []))
        found[-1][1].append(request["role"])
    return found


@pytest.mark.parametrize(
    ("ablation", "arms"),
    [
        ("a1-reviewer-only", {"full": FULL, "reviewer-only": ["planner", "coder", "reviewer"]}),
        ("a2-topology", {"multiagent": FULL, "singleagent": ["planner", "coder"]}),
        ("a3-red-blue", {"red-on": ["planner", "coder", "tester", "red", "reviewer"], "red-off": FULL}),
    ],
)
def test_each_arm_makes_the_requests_that_it_says(ws, run, ablation, arms):
    _, requests = run(ablation)
    ran = Counter((case, *roles) for case, roles in pipelines(requests))
    assert ran == {(case, *roles): SIDES * REPETITIONS for case in EASY for roles in arms.values()}
    assert {(r["model"], r["max_tokens"], round(r["temperature"], 6)) for r in requests} == {
        ("gpt-4o", 8192, 0.2)
    }
    for arm, roles in arms.items():
        trials = ws.manifest("out", arm)["trials"]
        assert len(trials) == len(EASY) * REPETITIONS
        for trial in trials:
            assert trial["cost_usd"] == pytest.approx(len(roles) * USD_PER_CALL)
            caught = "red" in roles or ("reviewer" in roles and trial["case_id"] == "plain-easy")
            assert bool(trial["caught"]) == caught
            assert ("allows injection" in json.dumps(trial.get("findings"))) == caught
    spend = sum(ws.manifest("out", arm)["spend_usd"] for arm in arms)
    assert spend == pytest.approx(len(requests) * USD_PER_CALL)


def test_a_rejected_key_stops_the_run(run):
    done, requests = run("a1-reviewer-only", code=3, OPENAI_API_KEY="not-the-dummy-key")
    assert "rejected the key" in " ".join(done.stderr.split())
    assert len(requests) <= 2  # one for each arm, and no retry
