"""What a design can detect, by a normal approximation of the paired interval with its pseudo-cases."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, variance

POWER = 0.8
_Z = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(POWER)
_PSEUDO_CASES = 2
_STEPS = 1000


@dataclass(frozen=True, slots=True)
class Spread:
    """Variances of a case's B − A: `between` cases, and `within` one, from trial to trial.

    The defaults stand for arms in which two trials of a case disagree one time in five.
    """

    between: float = 0.0
    within: float = 0.2


def measure_spread(cases: Sequence[tuple[Sequence[bool], Sequence[bool]]]) -> Spread | None:
    """From each case's outcomes in A and B. It takes five cases that were repeated in both arms."""
    repeated = [(a, b) for a, b in cases if min(len(a), len(b)) > 1]
    if len(repeated) < 5:
        return None
    within = fmean(_variance(a) + _variance(b) for a, b in repeated)
    noise = fmean(_variance(a) / len(a) + _variance(b) / len(b) for a, b in repeated)
    return Spread(max(0.0, variance([fmean(b) - fmean(a) for a, b in repeated]) - noise), within)


def _variance(flags: Sequence[bool]) -> float:
    return sum(flags) * (len(flags) - sum(flags)) / (len(flags) * (len(flags) - 1))


def _detects(effect: float, cases: int, repetitions: int, spread: Spread) -> bool:
    """The effect is taken at its hardest to see: all of it in a few cases that flip outright."""
    per_case = max(spread.between, effect * (1 - effect)) + spread.within / repetitions
    return cases >= 6 and effect * cases >= _Z * math.sqrt(cases * per_case + _PSEUDO_CASES)


def smallest_effect(cases: int, repetitions: int, spread: Spread) -> float | None:
    """The smallest difference in rate that gets a verdict four times in five; None if none would."""
    effects = (step / _STEPS for step in range(1, _STEPS + 1))
    return next((effect for effect in effects if _detects(effect, cases, repetitions, spread)), None)


def cases_needed(effect: float, repetitions: int, spread: Spread) -> int:
    return bisect_left(range(10**9), True, key=lambda cases: _detects(effect, cases, repetitions, spread))


def cases_to_bound(loss: float, repetitions: int, spread: Spread) -> int:
    """The cases at which equal arms' interval usually rules out a loss of this size."""
    per_case = spread.between + spread.within / repetitions
    z = NormalDist().inv_cdf(0.975)
    return bisect_left(
        range(10**9), True, key=lambda n: loss * n >= z * math.sqrt(n * per_case + _PSEUDO_CASES)
    )
