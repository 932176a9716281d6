"""Paired percentile intervals over cases: resampling by `bootstrapped`, small-sample correction by us.

Two pseudo-cases that disagree in opposite directions join the real ones. Without them, arms that
never disagree get an interval of no width, and coverage at 8 cases falls to about two thirds.
"""

import math
import threading
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RESAMPLES = 10_000
_DRAWS_PER_BATCH = 200_000
_PSEUDO_COST_FACTOR = 4
_global_generator = threading.Lock()


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value with its interval. `high` is None where the interval has no upper limit."""

    estimate: float
    low: float
    high: float | None
    level: float

    @property
    def upper(self) -> float:
        return math.inf if self.high is None else self.high


@dataclass(frozen=True, slots=True)
class RateIntervals:
    a: Estimate
    b: Estimate
    difference: Estimate
    retention: Estimate | None


def rate_intervals(a: Floats, b: Floats, level: float = 0.95) -> RateIntervals:
    """From each case's share of trials caught in A and in B. `level` is that of difference and retention."""
    means_a, means_b = _resampled_means(np.append(a, [1, 0]), np.append(b, [0, 1]))
    rate_a, rate_b = _mean(a), _mean(b)
    return RateIntervals(
        a=_estimate(rate_a, means_a, 0.95),
        b=_estimate(rate_b, means_b, 0.95),
        difference=_estimate(rate_b - rate_a, means_b - means_a, level),
        retention=_estimate(rate_b / rate_a, _ratios(means_a, means_b), level) if rate_a else None,
    )


def cost_ratio(a: Floats, b: Floats, level: float = 0.95) -> Estimate | None:
    """From each case's mean cost in A and in B. Costs are skewed, so the tails widen as a t interval's do."""
    from scipy.special import stdtrit

    n = len(a)
    if n < 2 or not a.any():
        return None
    mean_a, mean_b = _mean(a), _mean(b)
    means = _resampled_means(
        np.append(a, [mean_a, _PSEUDO_COST_FACTOR * mean_a]),
        np.append(b, [_PSEUDO_COST_FACTOR * mean_b, mean_b]),
    )
    tail = NormalDist().cdf(-math.sqrt(n / (n - 1)) * stdtrit(n - 1, (1 + level) / 2))
    return _estimate(mean_b / mean_a, _ratios(*means), level, tail)


def _mean(values: Floats) -> float:
    return math.fsum(values) / len(values)


def _ratios(a: Floats, b: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((a == 0) & (b == 0), 1.0, b / a)


def _estimate(value: float, resampled: Floats, level: float, tail: float | None = None) -> Estimate:
    rank = max(1, math.ceil(round(len(resampled) * ((1 - level) / 2 if tail is None else tail), 6)))
    ordered = np.sort(resampled)
    value, low, high = (round(float(x), 12) + 0.0 for x in (value, ordered[rank - 1], ordered[-rank]))
    return Estimate(value, low, high if math.isfinite(high) else None, level)


def _resampled_means(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Both arms' means in each resample, whatever the order of the cases or of the arms.

    A case travels as one complex number, so that one draw resamples the pair.
    """
    forward, backward = np.sort(a + 1j * b), np.sort(b + 1j * a)
    unequal = np.flatnonzero(forward != backward)
    if not unequal.size:  # the data are their own mirror image, and so must the result be
        means = _resample(forward)
        return np.append(means.real, means.imag), np.append(means.imag, means.real)
    if forward[unequal[0]] < backward[unequal[0]]:
        means = _resample(forward)
        return means.real, means.imag
    means = _resample(backward)
    return means.imag, means.real


def _resample(pairs: NDArray[np.complex128]) -> NDArray[np.complex128]:
    from bootstrapped.bootstrap import bootstrap

    with _global_generator:  # bootstrapped takes no seed: it draws from numpy's global generator
        state = np.random.get_state()
        np.random.seed(0)
        try:
            means: NDArray[np.complex128] = bootstrap(
                pairs,
                lambda values: np.atleast_2d(values).mean(axis=1),
                num_iterations=RESAMPLES,
                iteration_batch_size=max(1, _DRAWS_PER_BATCH // len(pairs)),
                return_distribution=True,
            )
        finally:
            np.random.set_state(state)
    return means
