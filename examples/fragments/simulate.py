"""Write a SIMULATED log for fragments.toml, through the API that production uses.

    python examples/fragments/simulate.py simulated.jsonl
    niki-ablate fragments report simulated.jsonl

What is true in the simulation, and the report has to find:
- test-command adds 7 points to the clean-sleep rate, repo-map adds 4, and the others add nothing.
- Of the spawns that get both repo-map and skill-pointer, 40% go to a host whose log is lost.
"""

import random
import sys
from datetime import UTC, datetime
from pathlib import Path

from niki_ablate.fragments import Experiments, coin, config

CONFIG = Path(__file__).with_name("fragments.toml")
SEED, SPAWNS, DAYS = 0, 6000, 21
START = datetime(2025, 3, 3, tzinfo=UTC).timestamp()
BASE_RATE = 0.76
EFFECTS = {"test-command": 0.07, "repo-map": 0.04}
LOST_SHARE, SILENT_SHARE, CRASHED_SHARE = 0.4, 0.1, 0.3


def simulate(log: Path) -> None:
    chance, declared, now = random.Random(SEED), config.load(CONFIG), START
    experiments = Experiments(CONFIG, log_file=log, clock=lambda: now)
    for number in range(SPAWNS):
        now = START + number * DAYS * 86_400 / SPAWNS
        spawn_id = f"simulated-{number}"
        included = {flip.fragment.id for flip in coin.flips(declared, spawn_id) if flip.included}
        if {"repo-map", "skill-pointer"} <= included and chance.random() < LOST_SHARE:
            continue
        spawn = experiments.assign(spawn_id)
        if chance.random() < BASE_RATE + sum(gain for name, gain in EFFECTS.items() if spawn.includes(name)):
            experiments.record(spawn.id, "clean")
        elif chance.random() > SILENT_SHARE:
            experiments.record(spawn.id, "crashed" if chance.random() < CRASHED_SHARE else "abandoned")


if __name__ == "__main__":
    simulate(Path(sys.argv[1] if len(sys.argv) > 1 else "simulated.jsonl"))
