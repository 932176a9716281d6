"""The methods for many units beside the bootstrap. Run: python -m benchmarks.closed_form [UNITS...]

A gap is how far a limit moves, as a share of the bootstrap interval's width. 10,000 resamples alone move a
limit by 0.7% of the width (one standard deviation), so the largest of many gaps is about 2% by chance.
"""

import sys
from collections.abc import Iterator

import numpy as np

from benchmarks.simulation import seeded, simulate
from niki_ablate.report.text import table
from niki_ablate.stats import intervals, significance
from niki_ablate.stats.bootstrap import Estimate, Law, Resamples
from niki_ablate.stats.closed_form import Expansion, FewTerms
from niki_ablate.stats.intervals import Units
from niki_ablate.stats.mixed import Mixed


def datasets(n: int) -> Iterator[tuple[str, Units, bool]]:
    """Each with its name, and whether it is pass/fail."""
    dice = seeded("closed form", n)
    for model, rate, loss in (("low", 0.5, 0), ("high", 0.8, 0.05), ("low", 0.95, 0.02), ("break", 0.8, 0.3)):
        yield (
            f"pass/fail: {model}, rate {rate}, loss {loss}",
            Units(*simulate(dice, model, n, rate, loss)),
            True,
        )
    level = dice.standard_normal(n)
    a, b = (level + 0.7 * dice.standard_normal(n) for _ in "ab")
    yield "normal score", Units(10 + a, 9.95 + b), False
    yield "skewed score", Units(np.exp(0.4 * a), np.exp(0.4 * b)), False
    yield "clusters of 1 to 20 cases", Units(10 + a, 9.95 + b, dice.integers(1, 21, n).astype(float)), False
    yield "costs with a long tail", Units(np.exp(0.8 * a), np.exp(0.8 * b) / 2), False
    pauses = np.where(dice.random((2, n)) < 0.004, dice.exponential(300, (2, n)), 0)
    yield "times with rare pauses", Units(10 + a + pauses[0], 10 + b + pauses[1]), False
    yield "one value dominates", Units(np.append(10 + a[1:], 1e4), 10 + b), False
    yield "ten cases differ", Units(np.arange(n) % 2.0, np.append(np.zeros(20), np.arange(20, n) % 2)), True


def estimates(law: Law, units: Units, pass_fail: bool) -> list[Estimate | None]:
    """A, B, difference, retention and cost ratio. None where the law declines."""
    try:
        means = intervals.means_by(law, units, 0.95, None, pass_fail, False)
        found = [means.a, means.b, means.difference, means.retention]
    except FewTerms:
        found = [None] * 4
    try:
        return [*found, intervals.cost_ratio_by(law, units, 0.95)]
    except FewTerms:
        return [*found, None]


def gaps(units: Units, pass_fail: bool, law: Law = Expansion) -> list[float | None]:
    closed = estimates(law, units, pass_fail)
    resampled = estimates(Resamples, units, pass_fail) if any(closed) else closed
    return [
        max(abs(x.low - y.low), abs(x.upper - y.upper)) / (y.upper - y.low) if x and y else None
        for x, y in zip(closed, resampled, strict=True)
    ]


def p_values(units: Units) -> tuple[float, float]:
    """Ours and that of 100,000 draws, with the differences moved to about the 5% level."""
    moved = units.differences - units.differences.mean()
    moved += 1.96 * moved.std() / np.sqrt(len(moved))
    return significance.score_p(moved), significance.drawn_p(np.abs(moved), abs(moved.sum()))


def main(sizes: list[int]) -> None:
    rows = []
    for n in sizes:
        for name, units, pass_fail in datasets(n):
            p = "" if pass_fail else "{:.4f}, {:.4f}".format(*p_values(units))
            for law in (Expansion, Mixed):
                shown = ["declined" if gap is None else f"{gap:.1%}" for gap in gaps(units, pass_fail, law)]
                rows.append([name, f"{n:,}", law.name, *shown, p if law is Expansion else ""])
    header = ["data", "units", "method", "A", "B", "difference", "retention", "cost ratio", "p: ours, drawn"]
    print(table(header, rows, "markdown"))


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [1_000, 5_000])
