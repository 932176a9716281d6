"""Measures what fragment experiments cost in production and in a report. Exits 1 if a target is missed.

    python -m benchmarks.fragments [--spawns 1000000]

The config is the shipped example's, with five fragments. A million spawns take about 1 GB of scratch space.
"""

import argparse
import compileall
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import niki_ablate
from niki_ablate.fragments import Experiments

EXAMPLE = Path(__file__).parent.parent / "examples/fragments/fragments.toml"
STARTS = 21
COLD_START = """
import time
started = time.perf_counter()
from niki_ablate.fragments import Experiments
imported = time.perf_counter()
experiments = Experiments("fragments.toml", log_file="cold.jsonl")
assert experiments.record(experiments.assign().id, "clean")
print(1000 * (imported - started), 1000 * (time.perf_counter() - started))
"""


def cold_start(folder: Path) -> list[float]:
    """Median milliseconds in a new interpreter: to import, and to have recorded a first spawn."""
    compileall.compile_dir(niki_ablate.__path__[0], quiet=2)  # as an install does
    runs = [
        subprocess.check_output([sys.executable, "-c", COLD_START], cwd=folder).split() for _ in range(STARTS)
    ]
    return [statistics.median(map(float, column)) for column in zip(*runs, strict=True)]


def write_spawns(folder: Path, spawns: int) -> float:
    """Record spawns over 30 days, also as a user's CSV. Returns the API's mean milliseconds per spawn."""
    chance, spent, now = random.Random(0), 0.0, time.time() - 31 * 86_400
    experiments = Experiments(folder / "fragments.toml", clock=lambda: now)
    with (folder / "table.csv").open("w") as table:
        table.write("spawn_id,fragment,included,outcome\n")
        for _ in range(spawns):
            now += 30 * 86_400 / spawns
            outcome = chance.choices(("clean", "abandoned", "crashed"), (80, 15, 5))[0]
            started = time.perf_counter()
            spawn = experiments.assign()
            recorded = experiments.record(spawn.id, outcome)
            spent += time.perf_counter() - started
            assert spawn.recorded and recorded
            table.writelines(f"{spawn.id},{name},{arm},{outcome}\n" for name, arm in spawn.fragments.items())
    return 1000 * spent / spawns


def report(folder: Path, source: str, spawns: int) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes of the whole command."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "niki_ablate", "fragments", "report", source, "--format", "json"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as child:
        printed = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    assert printed["total"]["spawns"] == spawns
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spawns", type=int, default=1_000_000)
    spawns = parser.parse_args().spawns
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(EXAMPLE, folder)
        imported, first_spawn = cold_start(folder)
        figures = [
            ("import of the recording API, ms", imported, 50),
            ("import, config and first spawn, ms", first_spawn, None),
            ("assign and record, ms per spawn", write_spawns(folder, spawns), 1),
        ]
        for kind, source in (("log", "fragments.jsonl"), ("CSV", "table.csv")):
            wall, cpu, megabytes = report(folder, source, spawns)
            name = f"report on {spawns:,} spawns from a {kind}"
            figures += [
                (f"{name}, s", wall, 15),
                (f"{name}, CPU s", cpu, None),
                (f"{name}, MB", megabytes, 1000),
            ]
    for name, value, target in figures:
        judged = "" if target is None else f"  {'under' if value < target else 'MISSES'} {target}"
        print(f"{name:<52}{value:9.2f}{judged}")
    return int(any(target and value >= target for _, value, target in figures))


if __name__ == "__main__":
    sys.exit(main())
