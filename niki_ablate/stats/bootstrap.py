"""Paired percentile intervals over units: resampling by `bootstrapped`, small-sample correction by us.

A unit is a case, or a cluster of `sizes` cases that is resampled whole. Two pseudo-units that disagree in
opposite directions join the real ones. Without them, arms that never disagree get an interval of no width,
and coverage at 8 cases falls to about two thirds. The defaults here are method 1's; `intervals` sizes the
pseudo-units from the data.
"""

import builtins
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec, module_from_spec
from statistics import NormalDist
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from niki_ablate.stats.closed_form import MANY_UNITS, Expansion
from niki_ablate.stats.student import critical_t

Floats = NDArray[np.float64]
Pairs = NDArray[np.complex128]
Ends = tuple[float, float]

RESAMPLES = 10_000
_DRAWS_PER_BATCH = 200_000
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
    method: str = "bootstrap"


class Resamples:
    """Limits that leave out the `tails` of seeded resamples. `weights` has the cases in each unit."""

    name = "bootstrap"

    def __init__(self, a: Floats, b: Floats, weights: Floats | None) -> None:
        self._a, self._b = _resampled_means(a, b, weights, self._draw)

    def _draw(self, pairs: Pairs, weights: Floats | None) -> Pairs:
        return _resample(pairs, weights)

    def of_mean(self, pick: Callable[[Floats, Floats], Floats], tails: Ends) -> list[float]:
        return _percentiles(pick(self._a, self._b), tails)

    def of_ratio(self, inverse: bool, tails: Ends) -> list[float]:
        return _percentiles(_ratios(self._b, self._a) if inverse else _ratios(self._a, self._b), tails)


Law = type[Resamples] | type[Expansion]


def rate_intervals(
    a: Floats,
    b: Floats,
    level: float = 0.95,
    *,
    sizes: Floats | None = None,
    pseudo_a: Ends = (1, 0),
    pseudo_b: Ends = (0, 1),
    inverse: bool = False,
    widened: bool = False,
    law: Law = Resamples,
) -> RateIntervals:
    """From each unit's mean in A and in B. `level` is that of difference and retention.

    Retention is B / A, or A / B if `inverse`, and undefined where a value is negative. If `widened`, the
    limit that lies further from no change has a t interval's tail.
    """
    all_a, all_b = np.append(a, pseudo_a), np.append(b, pseudo_b)
    limits = law(all_a, all_b, _weights(sizes))
    mean_a, mean_b = weighted_mean(a, sizes), weighted_mean(b, sizes)
    largest = max(np.abs(all_a).max(), np.abs(all_b).max())
    digits = 12 - math.floor(math.log10(largest or 1))
    base, kept = (mean_b, mean_a) if inverse else (mean_a, mean_b)
    defined = base and min(all_a.min(), all_b.min()) >= 0
    near = (1 - level) / 2
    far = _t_tail(len(a), level) if widened and round(mean_b - mean_a, digits) else near

    def tails(change: float) -> Ends:
        return (near, far) if change > 0 else (far, near)

    own, change = ((1 - 0.95) / 2,) * 2, mean_b - mean_a
    return RateIntervals(
        a=_estimate(mean_a, limits.of_mean(lambda a, _: a, own), 0.95, digits),
        b=_estimate(mean_b, limits.of_mean(lambda _, b: b, own), 0.95, digits),
        difference=_estimate(change, limits.of_mean(lambda a, b: b - a, tails(change)), level, digits),
        retention=_estimate(kept / base, limits.of_ratio(inverse, tails(kept - base)), level)
        if defined
        else None,
        method=law.name,
    )


def cost_ratio(
    a: Floats,
    b: Floats,
    level: float = 0.95,
    *,
    sizes: Floats | None = None,
    factor: float = 4,
    law: Law = Resamples,
) -> Estimate | None:
    """From each unit's mean cost in A and in B. Costs are skewed, so the tails widen as a t interval's do."""
    if len(a) < 2 or not a.any():
        return None
    mean_a, mean_b = weighted_mean(a, sizes), weighted_mean(b, sizes)
    limits = law(
        np.append(a, [mean_a, factor * mean_a]), np.append(b, [factor * mean_b, mean_b]), _weights(sizes)
    )
    tail = _t_tail(len(a), level)
    return _estimate(mean_b / mean_a, limits.of_ratio(False, (tail, tail)), level)


def _weights(sizes: Floats | None) -> Floats | None:
    """The two pseudo-units have the mean size."""
    return None if sizes is None else np.append(sizes, [sizes.mean()] * 2)


def _t_tail(n: int, level: float) -> float:
    return NormalDist().cdf(-math.sqrt(n / (n - 1)) * critical_t(n - 1, level))


def weighted_mean(values: Floats, sizes: Floats | None) -> float:
    """The mean over cases, from the means of units."""
    return math.fsum(values) / len(values) if sizes is None else math.fsum(values * sizes) / math.fsum(sizes)


def _ratios(a: Floats, b: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where((a == 0) & (b == 0), 1.0, b / a)


def _percentiles(resampled: Floats, tails: Ends) -> list[float]:
    below, above = (max(1, math.ceil(round(len(resampled) * tail, 6))) for tail in tails)
    ordered = np.partition(resampled, (below - 1, -above))
    return [ordered[below - 1], ordered[-above]]


def _estimate(value: float, limits: list[float], level: float, digits: int = 12) -> Estimate:
    value, low, high = (round(float(x), digits) + 0.0 for x in (value, *limits))
    return Estimate(value, low, high if math.isfinite(high) else None, level)


def _resampled_means(
    a: Floats, b: Floats, sizes: Floats | None, draw: Callable[[Pairs, Floats | None], Pairs]
) -> tuple[Floats, Floats]:
    """Both arms' means in each resample, whatever the order of the units or of the arms.

    A unit travels as one complex number, so that one draw resamples the pair.
    """
    weights = np.ones(len(a)) if sizes is None else sizes
    forward, backward = ((x + 1j * y)[np.lexsort((y, x, weights))] for x, y in ((a, b), (b, a)))
    ordered = None if sizes is None else np.sort(weights)
    unequal = np.flatnonzero(forward != backward)
    if not unequal.size:  # the data are their own mirror image, and so must the result be
        means = draw(forward, ordered)
        return np.append(means.real, means.imag), np.append(means.imag, means.real)
    if forward[unequal[0]] < backward[unequal[0]]:
        means = draw(forward, ordered)
        return means.real, means.imag
    means = draw(backward, ordered)
    return means.imag, means.real


def _resample(pairs: Pairs, weights: Floats | None) -> Pairs:
    values = pairs if weights is None else pairs * weights
    if len(pairs) > MANY_UNITS:
        return _bootstrap(values, lambda drawn: np.atleast_2d(drawn).mean(axis=1), weights)
    means = np.empty((2, RESAMPLES), dtype=complex)
    positions, step = _positions(len(pairs)), _DRAWS_PER_BATCH // 10 // len(pairs)
    for start in range(0, RESAMPLES, step):
        batch = positions[start : start + step].astype(np.intp)
        means[0, start : start + step] = values.take(batch).mean(axis=1)
        if weights is not None:
            means[1, start : start + step] = weights.take(batch).mean(axis=1)
    resampled: Pairs = means[0] if weights is None else means[0] / means[1]
    return resampled


@lru_cache(maxsize=4)
def _positions(n: int) -> NDArray[np.uint16]:
    """The units in each resample. Drawing is most of the work, and the draws depend on nothing but n."""
    return _bootstrap(np.arange(n, dtype=np.uint16), lambda drawn: drawn, None)


def _bootstrap(values: NDArray[Any], statistic: Callable[[Any], Any], below: Floats | None) -> NDArray[Any]:
    with _global_generator:  # bootstrapped takes no seed: it draws from numpy's global generator
        state = np.random.get_state()
        np.random.seed(0)
        try:
            found: NDArray[Any] = _bootstrapped()(
                values,
                statistic,
                denominator_values=below,
                num_iterations=RESAMPLES,
                iteration_batch_size=max(1, _DRAWS_PER_BATCH // len(values)),
                return_distribution=True,
            )
        finally:
            np.random.set_state(state)
    return found


@cache
def _bootstrapped() -> Any:
    """Its `bootstrap`, without scipy. The pinned version loads that only to ask whether an array is sparse,
    which ours never are, and loading it is a tenth of a short run's CPU.
    """

    def load(name: str, *rest: Any) -> object:
        no_scipy = SimpleNamespace(sparse=SimpleNamespace(csr_matrix=()))
        return no_scipy if name == "scipy.sparse" else __import__(name, *rest)

    spec: Any = find_spec("bootstrapped.bootstrap")
    module = module_from_spec(spec)  # a copy of our own, so that others who import it get it unchanged
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": load}
    spec.loader.exec_module(module)
    return module.bootstrap
