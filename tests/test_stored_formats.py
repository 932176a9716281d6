"""What format 1 stored opens in every later release. The fixture is never regenerated."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from tests.scripted import flat
from tests.support import REPO


@pytest.fixture
def old(ws):
    shutil.copytree(REPO / "tests/fixtures/format-1/project", ws.path, dirs_exist_ok=True)
    (ws.path / "state").rename(ws.path / ".niki-ablate")
    return ws


def test_manifests_and_grades(old):
    old.cli("verify", "manifests")
    row = old.json("compare", "manifests/run")["overall"]
    assert (row["n_cases"], row["a"]["rate"]["mean"], row["b"]["rate"]["mean"]) == (2, 1, 0.5)
    assert (row["b"]["cost_usd"]["mean"], row["a"]["grader_agreement"]) == (0.75, {"count": 3, "of": 3})


@pytest.mark.parametrize("lost", [None, "events", "state.sqlite3"])
def test_the_store_and_the_event_log_each_hold_every_trial(old, lost):
    state = old.path / ".niki-ablate"
    with closing(sqlite3.connect(state / "state.sqlite3")) as store:
        assert store.execute("PRAGMA user_version").fetchone() == (1,)
    if lost == "events":
        shutil.rmtree(state / lost)
    elif lost:
        (state / lost).unlink()
    assert "Reused 18 finished trials" in flat(old.cli("run", "tiny", "--out", "manifests/run").stderr)
    [run] = old.json("status")
    assert (run["state"], run["done"], run["spend_usd"]) == ("complete", 18, 4.5)
