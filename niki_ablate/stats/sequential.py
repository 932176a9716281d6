"""Early stopping by a betting e-process, which stays valid however often one looks.

A case gives two differences, B − A with its errored trials counted against B and for B. Evidence
in B's favour bets on the first and evidence against B on the second, so errors never decide a stop.
"""

import math
from collections.abc import Sequence

THRESHOLD = 200
LEVEL = 1 - 2 / THRESHOLD
"""The level of the confidence sequence: by Ville's inequality each side errs at most 1/THRESHOLD."""
FINAL_ALPHA = 0.04
"""What is left of 5% for the ordinary test, if the cases run out."""

_STAKES = (0.1, 0.3, 0.5, 0.7, 0.9)

Bounds = tuple[float, float]


class Bet:
    """Evidence that the mean of values in [−1, 1] lies above `mean`."""

    def __init__(self, mean: float) -> None:
        self._mean = mean
        self._logs = [0.0] * len(_STAKES)
        self.wealth = self.peak = 1.0

    def update(self, value: float) -> None:
        gain = (value - self._mean) / (1 + self._mean)
        self._logs = [log + math.log1p(stake * gain) for log, stake in zip(self._logs, _STAKES, strict=True)]
        self.wealth = sum(math.exp(min(log, 700)) for log in self._logs) / len(_STAKES)
        self.peak = max(self.peak, self.wealth)


class StoppingRule:
    """Takes the cases in their shuffled order and says when the verdict is settled."""

    def __init__(self, margin: float) -> None:
        self._better, self._worse = Bet(0), Bet(0)
        self._above_floor, self._below_ceiling = Bet(-margin), Bet(-margin)

    def update(self, low: float, high: float) -> None:
        self._better.update(low)
        self._above_floor.update(low)
        self._worse.update(-high)
        self._below_ceiling.update(-high)

    @property
    def verdict(self) -> str | None:
        if self._better.peak >= THRESHOLD:
            return "better"
        if self._worse.peak >= THRESHOLD:
            return "worse"
        if min(self._above_floor.peak, self._below_ceiling.peak) >= THRESHOLD:
            return "equivalent"
        return None

    @property
    def p_value(self) -> float:
        """Valid at any stopping time."""
        return min(1.0, 2 / max(self._better.peak, self._worse.peak))


def confidence_sequence(cases: Sequence[Bounds]) -> Bounds:
    """The means that neither bet has ever rejected."""
    return _lowest_kept([low for low, _ in cases]), -_lowest_kept([-high for _, high in cases])


def _lowest_kept(values: Sequence[float]) -> float:
    rejected, kept = -1.0, 1.0
    for _ in range(30):
        bet = Bet(middle := (rejected + kept) / 2)
        for value in values:
            bet.update(value)
        rejected, kept = (middle, kept) if bet.peak >= THRESHOLD else (rejected, middle)
    return round(rejected, 8)
