"""What each part earns and costs, by least squares within cases."""

from dataclasses import dataclass

import numpy as np

from niki_ablate.search.problem import Problem
from niki_ablate.search.table import Flags, Table
from niki_ablate.stats.bootstrap import Estimate, Floats
from niki_ablate.stats.student import critical_t

_VITAL_Z = 3.5
_VITAL_REMAINDER = 0.2
_FEWEST_CLUSTERS = 3


@dataclass(frozen=True, slots=True)
class Effect:
    """What having a part, or a value of a key, adds. None where the trials cannot tell it from the others."""

    earns: Estimate | None
    """In the metric's own units."""
    costs: Estimate | None
    """As a share of the base's cost."""


def vital_parts(problem: Problem, table: Table) -> Flags:
    """The parts without which next to nothing works. Trials that lack one say nothing of the other parts."""
    lacks = table.lacks(problem.parts)
    merit = np.abs(table.value - table.worst)
    vital = np.zeros(len(problem.parts), dtype=bool)
    while True:
        rows = ~lacks[:, vital].any(axis=1) & (table.config > 0)
        scores = np.zeros(len(vital))
        for part in np.flatnonzero(~vital):
            without, with_it = merit[rows & lacks[:, part]], merit[rows & ~lacks[:, part]]
            if len(without) and len(with_it) and without.mean() < _VITAL_REMAINDER * with_it.mean():
                gap = with_it.mean() - without.mean()
                if gap > problem.allowed_loss * table.level:
                    scores[part] = gap / merit[rows].std() / np.sqrt(1 / len(without) + 1 / len(with_it))
        if scores.max(initial=0) < _VITAL_Z:
            return vital
        vital[np.argmax(scores.round(9))] = True


def cost_shares(problem: Problem, table: Table) -> Floats | None:
    """Each part's share of the base's cost, drawn toward the parts' mean as far as noise explains their spread."""
    priced = table.where(~np.isnan(table.cost))
    if priced.base_cost is None:
        return None
    lacks = priced.lacks(problem.parts)
    x, y = priced.within_cases(lacks), priced.within_cases(-priced.cost / priced.base_cost)
    inverse = np.linalg.inv(x.T @ x + 1e-6 * np.eye(x.shape[1]))
    shares = inverse @ x.T @ y
    freedom = max(1, len(y) - len(set(priced.case)) - x.shape[1])
    errors = np.diag(inverse) * ((y - x @ shares) ** 2).sum() / freedom + 1e-12
    centre = max(0.0, float(np.average(shares, weights=1 / errors)))
    spread = max(float(np.average((shares - centre) ** 2 - errors, weights=1 / errors)), 1e-6)
    shares = centre + (shares - centre) * spread / (spread + errors)
    # The base ran on other cases than the subsets, so its cost is taken from all of them.
    whole = float((priced.cost / priced.base_cost + lacks @ shares).mean())
    return np.asarray(shares / max(whole, 0.1))


def effects(table: Table, has: Flags, vital: Flags, of_base: Floats) -> list[Effect]:
    """One for each column of `has`, which is rows × features. `of_base` is the base's row. Errors are left out."""
    found: dict[int, Effect] = {}
    for wanted, rows in ((vital, ~table.errored), (~vital, ~table.errored & has[:, vital].all(axis=1))):
        priced = rows & ~np.isnan(table.cost)
        earns = _regress(table.where(rows), has[rows], table.value[rows])
        costs: list[Estimate | None] = [None] * has.shape[1]
        if table.base_cost:
            costs = _regress(table.where(priced), has[priced], table.cost[priced], share_of=of_base)
        found |= {int(n): Effect(earns[n], costs[n]) for n in np.flatnonzero(wanted)}
    return [found[n] for n in range(has.shape[1])]


def _regress(
    table: Table, has: Flags, values: Floats, share_of: Floats | None = None
) -> list[Estimate | None]:
    """With 95% intervals from leaving out each cluster in turn, which hold however trials of a cluster go together.

    With `share_of` they are shares of what that config would have had on the same cases.
    """
    x, y = table.within_cases(has), table.within_cases(values)
    clusters = [rows for n in np.unique(table.cluster) if x[rows := table.cluster == n].any()]
    if len(clusters) < _FEWEST_CLUSTERS:
        return [None] * has.shape[1]
    gram, pull = x.T @ x, x.T @ y
    compared = np.sum(clusters, axis=0) > 0

    def fit(without: Flags) -> Floats:
        inverse = np.linalg.pinv(gram - x[without].T @ x[without], rcond=1e-10, hermitian=True)
        slopes: Floats = inverse @ (pull - x[without].T @ y[without])
        if share_of is None:
            return slopes
        rows = compared & ~without
        whole = values[rows].mean() + (share_of - has[rows].mean(axis=0)) @ slopes
        return slopes / (whole if whole > 0 else np.nan)

    fitted, count = fit(np.zeros_like(compared)), len(clusters)
    others = np.array([fit(rows) for rows in clusters])
    reach = critical_t(count - 1, 0.95) * np.sqrt(((others - fitted) ** 2).sum(axis=0) * (count - 1) / count)
    is_rate = share_of is None and {*values} <= {0, 1}
    if is_rate:  # even if no trial differed, three more clusters might
        reach = np.maximum(reach, min(3 / count, 1))
    most = 1 if is_rate else np.inf
    figures = np.clip([fitted, fitted - reach, fitted + reach], -most, most).T
    told_apart = np.isclose(np.diag(np.linalg.pinv(gram, rcond=1e-10, hermitian=True) @ gram), 1)
    return [
        Estimate(_tidy(value), _tidy(low), _tidy(high), 0.95) if known else None
        for (value, low, high), known in zip(figures, told_apart & np.isfinite(reach), strict=True)
    ]


def _tidy(value: float) -> float:
    return round(float(f"{value:.6g}"), 10) + 0.0
