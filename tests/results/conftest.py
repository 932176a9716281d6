import shutil

import pytest

from tests.scripted import ablation
from tests.support import Workspace

NASTY = '=cmd|"<script>alert(1)</script>\x1b[31m $x$ [link](http://example.com)'
BODY = f"""
    by_red = config["skill"] == 8 and case["difficulty"] == "hard"
    caught = case["id"] != "clean" and (by_red or case["difficulty"] != "hard")
    findings = [{NASTY!r}] * caught
    return {{"caught": caught, "caught_by_red": by_red and caught, "cost_usd": config["skill"] / 10, "findings": findings}}
"""


@pytest.fixture(scope="session")
def finished_run(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("run") / "project")
    cases = [
        {"id": f"c{n:02}", "difficulty": ("easy", "hard")[n % 2], "category": "logic"} for n in range(20)
    ]
    cases += [
        {"id": NASTY, "difficulty": NASTY},
        {"id": "clean", "difficulty": "easy", "expected_caught": False},
    ]
    claim = "[claim]\nmin_retention = 0.9\nmax_cost_ratio = 0.5"
    ablation(ws, BODY, cases=cases, top='hypothesis = "<b>bold</b> | pipe"', tables=claim)
    ws.cli("run", "abl", "--out", "run")
    return ws.path / "run"


@pytest.fixture
def run(ws, finished_run, monkeypatch):
    """A copy of one run's evidence in `run/`, and nothing else. Only arm a catches the ten hard cases, by Red."""
    monkeypatch.chdir(ws.path)
    return shutil.copytree(finished_run, ws.path / "run")
