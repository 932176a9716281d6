"""The sign-flip test, Holm's correction, and whether differences follow groups."""

import contextlib
import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate

import numpy as np

from niki_ablate.stats import closed_form
from niki_ablate.stats.bootstrap import Floats

_EXACT_WORK = 3e8
_DRAWS = 100_000
_COUNTED_UNITS = 20
_SMALL_DENOMINATOR = 1_000


def sign_flip_p(differences: Floats) -> float:
    """Two-sided: the chance of a sum this far from 0 if each case's difference had a random sign.

    The differences must be fractions, as those of rates are. `score_p` takes any.
    """
    values, counts = np.unique(np.round(differences, 12), return_counts=True)
    fractions = [Fraction(value).limit_denominator(1_000_000) for value in values]
    scale = math.lcm(*(fraction.denominator for fraction in fractions))
    cases: dict[int, int] = {}
    observed = 0
    for fraction, count in zip(fractions, counts.tolist(), strict=True):
        if step := int(fraction * scale):
            cases[abs(step)] = cases.get(abs(step), 0) + count
            observed += step * count
    if not observed:
        return 1.0
    total = sum(step * count for step, count in cases.items())
    if total * sum(min(count, 40 * math.isqrt(count)) for count in cases.values()) > _EXACT_WORK * 10 or (
        total > _EXACT_WORK / 100
    ):
        return _simulated_p({step / scale: count for step, count in cases.items()}, abs(observed) / scale)
    law = np.ones(1)  # of the sum of the steps that point up
    least = 0  # where the law starts: the least sum whose chance is not lost to rounding
    for step, count in sorted(cases.items()):
        grown = np.zeros(len(law) + step * count)
        for ups, chance in enumerate(_fair_coin(count)):
            if chance:
                grown[ups * step : ups * step + len(law)] += chance * law
        first, last = np.flatnonzero(grown)[[0, -1]]
        law, least = grown[first : last + 1], least + int(first)
    return min(1.0, 2 * float(law[: max(0, (total - abs(observed)) // 2 + 1 - least)].sum()))


def score_p(differences: Floats) -> float:
    """The sign-flip test on any numbers: exact for a few or for small fractions, else by draws or their closed form."""
    moved = differences[differences != 0]
    if not moved.size:
        return 1.0
    scaled = moved / np.abs(moved).max()
    steps, observed = np.sort(np.abs(scaled)), abs(math.fsum(scaled)) - 1e-9
    if len(steps) <= _COUNTED_UNITS:
        return float(np.mean(np.abs(_signed_sums(steps)) >= observed))
    if all(
        abs(Fraction(step).limit_denominator(_SMALL_DENOMINATOR) - step) < 1e-13
        for step in set(steps.tolist())
    ):
        return sign_flip_p(scaled)
    if len(steps) >= closed_form.MANY_UNITS:
        with contextlib.suppress(closed_form.FewTerms):
            return max(closed_form.sign_flip_p(steps, observed), 1 / (1 + _DRAWS))
    return drawn_p(steps, observed)


def drawn_p(steps: Floats, observed: float) -> float:
    generator = np.random.RandomState(0)
    sums = np.zeros(_DRAWS)
    for start in range(0, len(steps), 16):  # one draw picks the signs of sixteen units
        table = _signed_sums(steps[start : start + 16])
        sums += table[generator.randint(len(table), size=_DRAWS)]
    return (1 + int((np.abs(sums) >= observed).sum())) / (1 + _DRAWS)


def _signed_sums(steps: Floats) -> Floats:
    sums = np.zeros(1)
    for step in steps:
        sums = np.concatenate([sums - step, sums + step])
    return sums


def _fair_coin(n: int) -> list[float]:
    if n <= 1000:
        ways, all_ways = accumulate(range(n), lambda last, k: last * (n - k) // (k + 1), initial=1), 2**n
        return [each / all_ways for each in ways]
    whole = math.lgamma(n + 1) - n * math.log(2)
    return [math.exp(whole - math.lgamma(k + 1) - math.lgamma(n - k + 1)) for k in range(n + 1)]


def _simulated_p(cases: dict[float, int], observed: float) -> float:
    """For very uneven repetition counts, whose common denominator makes the exact law too large."""
    generator = np.random.RandomState(0)
    sums = np.zeros(_DRAWS)
    for step, count in sorted(cases.items()):
        sums += step * (2 * generator.binomial(count, 0.5, _DRAWS) - count)
    return (1 + int((np.abs(sums) >= observed - 1e-9).sum())) / (1 + _DRAWS)


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def differing_cases_needed(alpha: float, tests: int = 1) -> int:
    """With m differing cases p is at least 2^(1−m), so fewer than this can never give a verdict."""
    return math.ceil(1 + math.log2(tests / alpha))


def grouping_p(groups: Sequence[Sequence[float]]) -> float:
    """The chance of groups whose means lie this far apart if the grouping meant nothing: a one-way F test."""
    from scipy.special import fdtrc

    arrays = [np.array(group) for group in groups]
    everything = np.concatenate(arrays)
    between = sum(len(group) * (group.mean() - everything.mean()) ** 2 for group in arrays)
    within = sum(((group - group.mean()) ** 2).sum() for group in arrays)
    free_between, free_within = len(arrays) - 1, len(everything) - len(arrays)
    if not (free_between and free_within) or between <= 1e-20 * (everything**2).sum():
        return 1.0
    if not within:  # the F test would say 0; this is the chance that each group's values agree by luck
        _, counts = np.unique(everything, return_counts=True)
        return float(((counts / len(everything)) ** 2).sum() ** free_within)
    return float(fdtrc(free_between, free_within, between / free_between / (within / free_within)))
