"""How often the 95% intervals hold the truth. Run: python -m benchmarks.coverage [DATASETS_PER_CELL]"""

import itertools
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks.simulation import MODELS, simulate
from niki_ablate.report.text import table
from niki_ablate.stats.bootstrap import rate_intervals

SIZES = (8, 23, 60)
TARGET = 0.93


def coverage(model: str, cases: int, base: float, loss: float, datasets: int) -> tuple[float, float, float]:
    """Of the difference, of B's rate and of retention (where that is defined)."""
    generator = np.random.default_rng(
        [list(MODELS).index(model), cases, round(100 * base), round(100 * loss)]
    )
    truths = (-loss, base - loss, (base - loss) / base)
    hits: tuple[list[bool], ...] = ([], [], [])
    for _ in range(datasets):
        found = rate_intervals(*simulate(generator, model, cases, base, loss))
        for held, interval, truth in zip(
            hits, (found.difference, found.b, found.retention), truths, strict=True
        ):
            if interval:
                held.append(interval.low - 1e-9 <= truth <= interval.upper + 1e-9)
    difference, rate, retention = (sum(held) / len(held) for held in hits)
    return difference, rate, retention


def main(datasets: int) -> int:
    rows, worst = [], 1.0
    with ProcessPoolExecutor() as pool:
        for cases in SIZES:
            cells = list(itertools.product(MODELS, [cases], (0.5, 0.8, 0.95), (0, 0.1, 0.3), [datasets]))
            lowest = np.min(list(pool.map(coverage, *zip(*cells, strict=True))), axis=0)
            worst = min(worst, lowest[0])
            rows.append([cases, len(cells), *(f"{share:.1%}" for share in lowest)])
    print(f"Coverage in the worst cell, {datasets:,} datasets per cell\n")
    print(table(["cases", "cells", "difference", "one arm's rate", "retention"], rows, "markdown"))
    return int(worst < TARGET)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000))
