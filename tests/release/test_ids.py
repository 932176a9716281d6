"""Trial and run ids are those of 0.1.0 on every harness. Another id would bill users for finished trials."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
import tomlkit

from niki_ablate.harnesses.agent import programs
from niki_ablate.runner.options import RunOptions
from niki_ablate.runner.plan import make_plan
from niki_ablate.spec.ablation import load_ablation

# harness: the run's id, and the first trial of each arm
IDS = {
    "command": ("fe367b142b", "f7249a348fa1a4e1f2e289fe", "32992fbe3abc45b7d772cddd"),
    "python": ("97bea4d3c2", "d087264a023f5387b5aac253", "9223232bf68fac427aca5375"),
    "offline": ("0dbbbeb44a", "2d6c215c83c99581c7b0ec0e", "9be5443417156bd5c9f86d0f"),
    "llm": ("f0901eb6b0", "7cb7745f033547125320eaef", "5f68a8127af7e875234a62a5"),
    "niki": ("f860c463e7", "0004bb6d01a061a933530e04", "1b1f873d1451c1fa1f3456ef"),
    "agent": ("9eb769466d", "2418162779836774a3c4c14c", "bc2aa063ca3dbaf6d2e90aae"),
}

TASK = {
    "patch": {"api.py": "def one():\n    return 2\n"},
    "answer": {
        "hidden_test": "from api import one\ndef test_one():\n    assert one() == 1\n",
        "fix": [{"file": "api.py", "search": "2", "replace": "1"}],
    },
}
DEFECT = {"label": "wrong number", "category": "logic", "keyword": "one", "expected_caught": True}
REVIEWED = {"description": "Return one.", "task": TASK, "seeded_defect": DEFECT}


def chain(*roles):
    stages = [{"role": role, "provider": "openai", "model": "gpt-4o"} for role in roles]
    return {"pipeline": {"topology": "multiagent", "stages": stages}}


CHAINS = (
    "pipeline.stages",
    chain("planner", "coder", "tester", "reviewer"),
    chain("planner", "coder", "reviewer"),
)
LEVELS = ("level", {"level": 1, "prompt": "prompt.md"}, {"level": 2, "prompt": "prompt.md"})
AGENT = {"agent": "command", "command": ["./work.sh"]}
# harness: the dimension and both arms, the harness's settings, and a case
ABLATIONS = {
    "command": (LEVELS, {"argv": ["./work.sh", "{config}"], "env": ["REGION"]}, {"text": "prompt.md"}),
    "python": (LEVELS, {"function": "work:trial"}, {"text": "prompt.md"}),
    "offline": (CHAINS, {"red_inputs": 50}, REVIEWED),
    "llm": (CHAINS, {"sandbox": False}, REVIEWED),
    "niki": (CHAINS, {"binary": "./niki", "project": "repo"}, {"description": "Return one.", "seeded_defect": DEFECT}),
    "agent": (
        ("instructions", AGENT, AGENT | {"instructions": ["prompt.md"]}),
        {},
        {"repo": "repo", "prompt": "Return one.", "test_command": ["./test.sh"]},
    ),
}  # fmt: skip


@pytest.fixture
def fixed_machine(ws, monkeypatch):
    """Ids rightly depend on the versions of Python and some libraries, so those are held still."""
    monkeypatch.setattr(platform, "python_version", lambda: "3.11.7")
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    for harness in ("offline", "llm"):
        monkeypatch.setattr(f"niki_ablate.harnesses.review.{harness}.version", lambda _: "1.0")
    monkeypatch.setattr(programs, "_ask", lambda _: ("3.11.7", []))
    for name in [name for name in os.environ if name.endswith(("_API_KEY", "_BASE_URL")) or name == "REGION"]:
        monkeypatch.delenv(name)
    tools = ws.path.parent / "bin"
    tools.mkdir()
    for name in ("node", "npm", "python3"):
        (tools / name).symlink_to(sys.executable)
    monkeypatch.setenv("PATH", f"{tools}:{os.environ['PATH']}")
    monkeypatch.chdir(ws.path)


def write_ablation(ws, harness):
    (dimension, a, b), settings, case = ABLATIONS[harness]
    top = {"dimension": dimension, "harness": harness, "dataset": "cases.toml", "watch": ["prompt.md"]}
    tables = {"arms": {"a": "a.toml", "b": "b.toml"}, "claim": {"min_retention": 0.9}, harness: settings}
    cases = [{"id": name, "difficulty": "easy", **case} for name in ("first", "second")]
    for name, table in {"ablation": top | tables, "a": a, "b": b, "cases": {"cases": cases}}.items():
        ws.write(f"pinned/{name}.toml", tomlkit.dumps(table))
    ws.write("pinned/prompt.md", "Be brief.\n")
    ws.write("pinned/work.py", "def trial(config, case, repetition, seed): ...\n")
    for name in ("work.sh", "niki", "repo/test.sh"):
        ws.write(f"pinned/{name}", "#!/bin/sh\necho 'niki 0.6.0 --live'\n").chmod(0o755)
    who = {"NAME": "Test", "EMAIL": "test@example.com", "DATE": "2000-01-01T00:00:00Z"}
    env = ws.env | {f"GIT_{role}_{key}": who[key] for role in ("AUTHOR", "COMMITTER") for key in who}
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "Start"]):
        subprocess.run(["git", *command], cwd=ws.path / "pinned/repo", env=env, check=True)


@pytest.mark.parametrize("harness", ABLATIONS)
@pytest.mark.usefixtures("fixed_machine")
def test_ids(ws, harness):
    write_ablation(ws, harness)
    plan = make_plan(load_ablation(Path("pinned")), RunOptions(), seed=7, needs_keys=False)
    assert (plan.run_id, *(trial.id for trial in plan.trials[:2])) == IDS[harness]
