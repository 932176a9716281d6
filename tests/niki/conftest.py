import asyncio
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from niki_ablate.core.records import Trial
from niki_ablate.harnesses import create_harness
from niki_ablate.spec.ablation import Overrides, load_ablation
from tests.support import REPO

CASES = {"plain-easy": "easy", "subtle-easy": "easy", "plain-medium": "medium", "subtle-hard": "hard"}


class Checkout:
    """A git project with a dataset in niki's format, beside copies of the shipped ablations.

    The copies name a model of OpenAI's, whose protocol the scripted server speaks.
    """

    def __init__(self, ws):
        self.ws, self.path = ws, ws.path / "their app"
        shutil.copytree(REPO / "ablations", ws.path / "ablations")
        for arm in ws.path.glob("ablations/a[1-4]-*/*.toml"):
            text = arm.read_text(encoding="utf-8").replace('"anthropic"', '"openai"')
            arm.write_text(text.replace("claude-sonnet-4-6", "gpt-4o"), encoding="utf-8")
        cases = (
            f'[[cases]]\nid = "{name}"\ndescription = "Add a search page. CASE-{name}"\n'
            f'replay_dir = "fixtures/{name}"\ndifficulty = "{difficulty}"\n[cases.seeded_defect]\n'
            'label = "SQL injection"\ncategory = "security"\nkeyword = "injection"\nexpected_caught = true\n'
            for name, difficulty in CASES.items()
        )
        self.write("evals/dataset.toml", "\n".join(cases))
        self.write("app.py", "answer = 1\n")
        self.write("niki.toml", "[red_blue]\nenabled = true\n")
        self.write(".niki/memory/planner.json", "[]")
        self.git("init", "--quiet")
        self.commit()

    def write(self, name, text):
        self.ws.write(self.path / name, text)

    def git(self, *args):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *args], cwd=self.path, env=self.ws.env, text=True)

    def commit(self):
        self.git("add", ".")
        self.git("commit", "--quiet", "--message", "Change")

    def edit(self, name, old, new):
        """Change a file of the ablations."""
        file = self.ws.path / "ablations" / name
        text = file.read_text(encoding="utf-8")
        assert old in text
        file.write_text(text.replace(old, new), encoding="utf-8")


class StandIn:
    """The scripted binary on PATH, and short ways to drive the harness in this process."""

    key = "dummy-key-of-the-tests"

    def __init__(self, checkout):
        self.checkout, self.folder = checkout, checkout.ws.path.parent / "bin"
        self.folder.mkdir()
        source = (Path(__file__).parent / "stand_in.py").read_text(encoding="utf-8")
        for name, text in {"niki": source, "node": "", "npm": "", "python3": ""}.items():
            (self.folder / name).write_text(f"#!{sys.executable} -IS\n{text}", encoding="utf-8")
            (self.folder / name).chmod(0o755)
        (self.folder / "git").symlink_to(shutil.which("git"))
        self.script()

    def script(self, release="0.6", **script):
        (self.folder / "script.json").write_text(json.dumps({"release": release, **script}))

    def calls(self):
        log = self.folder / "calls.jsonl"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def load(self, name):
        overrides = Overrides(harness="niki", project=self.checkout.path)
        ablation = load_ablation(self.checkout.ws.path / "ablations" / name, overrides)
        return ablation, create_harness(ablation)

    def profiles(self, name):
        ablation, harness = self.load(name)
        return [harness.profile(arm) for arm in ablation.arms]

    def trial(self, name="a1-reviewer-only", arm=0, case=0):
        ablation, harness = self.load(name)
        trial = Trial(
            "id", ablation.arms[arm], ablation.dataset.cases[case], 1, 0, ablation.budget.timeout_seconds
        )
        return asyncio.run(harness.run(trial))


@pytest.fixture
def checkout(ws):
    return Checkout(ws)


@pytest.fixture
def niki(checkout, monkeypatch):
    stand_in = StandIn(checkout)
    checkout.ws.env |= {"PATH": str(stand_in.folder), "OPENAI_API_KEY": stand_in.key}
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL")):
            monkeypatch.delenv(name)
    for name in ("PATH", "HOME", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, checkout.ws.env[name])
    return stand_in
