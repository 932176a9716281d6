"""What resampling thousands of units would give, from their moments alone: Cornish–Fisher expansions.

An expansion holds only for a sum of many comparable terms. `benchmarks/closed_form.py` shows the agreement.
"""

import math
from collections.abc import Callable
from statistics import NormalDist, median

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MANY_UNITS = 1_000
_FEWEST_TERMS = 50
_FEWEST_STEPS = 200
_LEAST_PRECISION = 10
"""A denominator lies at least this many standard errors above 0."""
_ROUNDS = 60


class FewTerms(Exception):
    """A few units carry the variation, so the resampled statistic is too far from normal."""


class Expansion:
    """The limits that endless resamples would give. `weights` has the cases in each unit."""

    name = "closed form"

    def __init__(self, a: Floats, b: Floats, weights: Floats | None) -> None:
        self._weights = np.ones(len(a)) if weights is None else weights
        self._a, self._b = a * self._weights, b * self._weights

    def of_mean(self, pick: Callable[[Floats, Floats], Floats], tails: tuple[float, float]) -> list[float]:
        return _limits(pick(self._a, self._b), self._weights, tails)

    def of_ratio(self, inverse: bool, tails: tuple[float, float]) -> list[float]:
        return _limits(self._a, self._b, tails) if inverse else _limits(self._b, self._a, tails)


def _limits(above: Floats, below: Floats, tails: tuple[float, float]) -> list[float]:
    if below.mean() <= _LEAST_PRECISION * below.std() / math.sqrt(len(below)):
        raise FewTerms
    low, high = map(NormalDist().inv_cdf, tails)
    return [_ratio_quantile(above, below, low), _ratio_quantile(above, below, -high)]


def _ratio_quantile(above: Floats, below: Floats, z: float) -> float:
    """A ratio of sums is under r where the sum of above − r × below is under 0, which leaves one sum to expand."""
    total = float(below.sum())
    centre = ratio = float(above.sum()) / total
    for _ in range(_ROUNDS):
        earlier, ratio = ratio, centre + _departure(above - ratio * below, z) / total
        if abs(ratio - earlier) <= 1e-13 * max(abs(ratio), abs(centre)):
            return ratio
    raise FewTerms


def _departure(terms: Floats, z: float) -> float:
    """How far the sum of a resample lies from the terms' own, at the quantile that is z for a normal law."""
    spread, skew, fourth = _shape(terms - terms.mean())
    if fourth > 1 / _FEWEST_TERMS:
        raise FewTerms
    kurtosis = fourth - 3 / len(terms)
    return spread * (
        z + skew * (z**2 - 1) / 6 + kurtosis * (z**3 - 3 * z) / 24 - skew**2 * (2 * z**3 - 5 * z) / 36
    )


def _shape(terms: Floats) -> tuple[float, float, float]:
    """The root of the sum of squares and, in that unit, the sums of third and fourth powers.

    The last is 1 / k for k terms of one size, and so tells how many terms matter.
    """
    if not (largest := float(np.abs(terms).max())):
        raise FewTerms
    scaled = terms / largest
    squares = scaled * scaled
    second, third, fourth = (float(powers.sum()) for powers in (squares, squares * scaled, squares * squares))
    return largest * math.sqrt(second), third / second**1.5, fourth / second**2


def sign_flip_p(steps: Floats, observed: float) -> float:
    """The chance that the steps, with random signs, sum to `observed` or further from 0."""
    spread, _, fourth = _shape(steps)
    if fourth > 1 / _FEWEST_STEPS:
        raise FewTerms
    # Less a typical step, since equal steps give sums two apart. For unequal ones that errs toward caution.
    z = max(0.0, observed - median(steps.tolist())) / spread
    return math.erfc((z + fourth * (z**3 - 3 * z) / 12) / math.sqrt(2))
