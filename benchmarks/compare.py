"""Time and memory of `compare` on large tables. Run: python -m benchmarks.compare [CASES...]"""

import random
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import measure
from niki_ablate.report.text import table


def write_arm(path: Path, cases: int, rate: float) -> None:
    """Three strata and three repetitions, with costs. One trial in 500 errors, which takes two more analyses."""
    dice = random.Random(rate)
    with path.open("w") as stream:
        stream.write("case_id,difficulty,repetition,caught,cost_usd\n")
        for case in range(cases):
            for repetition in (1, 2, 3):
                caught = "" if dice.random() < 0.002 else dice.random() < rate
                stratum = ("easy", "medium", "hard")[case % 3]
                stream.write(f"c{case},{stratum},{repetition},{caught},{dice.lognormvariate(-3, 1):.5f}\n")


def main(sizes: list[int]) -> None:
    rows = []
    for cases in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            write_arm(Path(scratch, "a.csv"), cases, 0.80)
            write_arm(Path(scratch, "b.csv"), cases, 0.78)
            used = measure(Path(scratch), "compare", "a.csv", "b.csv")
        rows.append([f"{cases:,} × 3", f"{used.wall_seconds:.1f} s", f"{used.peak_megabytes:.0f} MB"])
    print(table(["cases × repetitions per arm", "wall", "peak memory"], rows, "markdown"))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [5_000, 50_000])
