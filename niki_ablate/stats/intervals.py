"""Method 2's intervals: the bootstrap or its closed form, with pseudo-units whose size comes from the data."""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from niki_ablate.stats import bootstrap
from niki_ablate.stats.bootstrap import (
    Ends,
    Estimate,
    Floats,
    Law,
    RateIntervals,
    Resamples,
    weighted_mean,
)
from niki_ablate.stats.closed_form import MANY_UNITS, Expansion, FewTerms
from niki_ablate.stats.mixed import Mixed
from niki_ablate.stats.student import critical_t

T = TypeVar("T")

_FEW_CASES = 20
_FEW_UNITS = 16
"""With fewer, the pseudo-unit that opposes a clear effect pulls the far limit too near to the estimate."""
_OWN_REACH = 12
_NOISE = 1e-12


@dataclass(frozen=True, slots=True)
class Units:
    """Each unit's mean in A and in B. `sizes` has the cases in each, and is None if every unit is one case."""

    a: Floats
    b: Floats
    sizes: Floats | None = None

    def __len__(self) -> int:
        return len(self.a)

    @property
    def differences(self) -> Floats:
        """B − A, in which what rounding left of equal values is 0."""
        found = self.b - self.a
        return np.where(np.abs(found) <= _NOISE * np.maximum(np.abs(self.a), np.abs(self.b)), 0.0, found)

    @property
    def ends(self) -> Ends:
        return float(min(self.a.min(), self.b.min())), float(max(self.a.max(), self.b.max()))


def pseudo_size(units: Units, bounds: Ends | None, pass_fail: bool) -> float:
    """The largest difference seen, or more where most units tie and so show little of what can happen."""
    if pass_fail and units.sizes is None and len(units) < _FEW_CASES:
        return 1.0
    low, high = bounds or units.ends
    ties = float(np.mean(units.differences == 0))
    return max(float(np.abs(units.differences).max()), (high - low) * ties**2)


def _by_best_law(units: Units, work: Callable[[Law], T]) -> T:
    """Resampling takes time in proportion to the units, and from a thousand on it adds little but its own noise."""
    for law in (Expansion, Mixed) if len(units) >= MANY_UNITS else ():
        with contextlib.suppress(FewTerms):
            return work(law)
    return work(Resamples)


def mean_intervals(
    units: Units,
    level: float = 0.95,
    *,
    bounds: Ends | None = None,
    pass_fail: bool = False,
    lower_is_better: bool = False,
) -> RateIntervals:
    """`bounds` is the metric's range, if it has one. `level` is that of difference and retention."""
    return _by_best_law(units, lambda law: means_by(law, units, level, bounds, pass_fail, lower_is_better))


def means_by(
    law: Law, units: Units, level: float, bounds: Ends | None, pass_fail: bool, lower_is_better: bool
) -> RateIntervals:
    bounds = (0.0, 1.0) if pass_fail else bounds
    centre = (weighted_mean(units.a, units.sizes) + weighted_mean(units.b, units.sizes)) / 2
    low, high = _around(centre, pseudo_size(units, bounds, pass_fail), bounds or units.ends)
    paired = bootstrap.rate_intervals(
        units.a,
        units.b,
        level,
        sizes=units.sizes,
        pseudo_a=(high, low),
        pseudo_b=(low, high),
        inverse=lower_is_better,
        widened=1 < len(units) < _FEW_UNITS and not (pass_fail and units.sizes is None),
        law=law,
    )
    own_a, own_b = (
        (0.0, 1.0) if pass_fail else _own_ends(arm, bounds, units.ends) for arm in (units.a, units.b)
    )
    if own_a == own_b == (low, high):
        return paired
    own = bootstrap.rate_intervals(
        units.a, units.b, sizes=units.sizes, pseudo_a=own_a[::-1], pseudo_b=own_b, law=law
    )
    return replace(paired, a=own.a, b=own.b)


def _own_ends(values: Floats, bounds: Ends | None, seen: Ends) -> Ends:
    """An arm's pseudo-units lie beyond its own values, the further the fewer these are and the more they tie.

    A few units show only part of a scale, so without a range the one bound is 0, if no value `seen` crosses it.
    """
    lowest, highest = float(values.min()), float(values.max())
    low, high = bounds or seen
    ties = np.unique(values, return_counts=True)[1].max() / len(values)
    size = max((highest - lowest) * (1 + _OWN_REACH / len(values)), (high - low) * ties**2)
    same_sign = (0.0 if low >= 0 else -math.inf, 0.0 if high <= 0 else math.inf)
    return _around((lowest + highest) / 2, size, bounds or same_sign)


def _around(centre: float, size: float, bounds: Ends) -> Ends:
    """Two values that lie `size` apart, as near to the centre as the bounds allow."""
    if size >= bounds[1] - bounds[0]:
        return bounds
    low = min(max(centre - size / 2, bounds[0]), bounds[1] - size)
    return low, low + size


def cost_ratio(units: Units, level: float = 0.95) -> Estimate | None:
    return cost_ratio_and_method(units, level)[0]


def cost_ratio_and_method(units: Units, level: float) -> tuple[Estimate | None, str]:
    return _by_best_law(units, lambda law: (cost_ratio_by(law, units, level), law.name))


def cost_ratio_by(law: Law, units: Units, level: float) -> Estimate | None:
    """The nearer B's costs are to a multiple of A's, the less the pseudo-units depart from the means."""
    if len(units) < 2:
        return None
    mean_a, mean_b = weighted_mean(units.a, units.sizes), weighted_mean(units.b, units.sizes)
    gap = float(np.abs(units.b / mean_b - units.a / mean_a).max()) if mean_a and mean_b else math.inf
    factor = 1 + min(3, max(2 / len(units), 2 * gap))
    return bootstrap.cost_ratio(units.a, units.b, level, sizes=units.sizes, factor=factor, law=law)


def ratio_of_totals(a: Sequence[float], b: Sequence[float], level: float = 0.95) -> Estimate | None:
    """From each run's total cost, by a t interval on the log scale. One run shows no limit on either side."""
    if not (a and b):
        return None
    ratio, freedom = round(float(np.mean(b) / np.mean(a)), 12), min(len(a), len(b)) - 1
    if not freedom:
        return Estimate(ratio, 0.0, None, level)
    error = math.sqrt(sum(float(np.var(np.log(each), ddof=1)) / len(each) for each in (a, b)))
    factor = math.exp(min(critical_t(freedom, level) * error, 100))
    return Estimate(ratio, round(ratio / factor, 12), round(ratio * factor, 12), level)
