"""What each key of a grid does, alone and with another. Every figure is paired by case, as a comparison's is."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from niki_ablate.analysis.pairing import CaseMeans, Pair
from niki_ablate.analysis.ranked import Effect, Setting
from niki_ablate.analysis.rows import ALPHA
from niki_ablate.evidence import scales
from niki_ablate.evidence.figures import tidy
from niki_ablate.evidence.model import Manifest
from niki_ablate.stats import intervals, verdicts
from niki_ablate.stats.bootstrap import Estimate, Floats
from niki_ablate.stats.contrasts import Cell, Contrast, contrasts
from niki_ablate.stats.intervals import Units
from niki_ablate.stats.significance import holm, score_p

Columns = Mapping[Cell, Floats]
"""Each cell's figure per case, with NaN where it has none."""


@dataclass(frozen=True, slots=True)
class Grid:
    values: Mapping[str, Sequence[Any]]
    """Key → its values, the one that the others are held against first."""
    arms: Mapping[Cell, Manifest]


def find_grid(arms: Sequence[Manifest]) -> Grid | None:
    """Among arms that were derived from the first."""
    choices = [(arm, arm.design.choice) for arm in arms if arm.design and arm.design.choice]
    points = [(arm, choice.values) for arm, choice in choices if not choice.dropped]
    if len(choices) < len(arms) or len(points) < 2 or len({frozenset(point) for _, point in points}) > 1:
        return None
    texts = [{key: json.dumps(value, sort_keys=True) for key, value in point.items()} for _, point in points]
    moving = [key for key in texts[0] if len({text[key] for text in texts}) > 1]
    levels = {}
    for key in moving:
        own, *others = (text[key] for text in texts)
        is_on_grid = own in others or len(moving) == 1
        levels[key] = list(dict.fromkeys([own, *others] if is_on_grid else [*others, own]))
    cells = [tuple(levels[key].index(text[key]) for key in moving) for text in texts]
    if len(set(cells)) < len(cells):
        return None
    values = {key: [json.loads(text) for text in levels[key]] for key in moving}
    return Grid(values, {cell: arm for cell, (arm, _) in zip(cells, points, strict=True)})


class GridEffects:
    """`pair` gives the cases, the scale and the clusters. `costs` is arm → case → mean cost, for the known ones."""

    def __init__(self, grid: Grid, pair: Pair, costs: Mapping[str, Mapping[str, float]]) -> None:
        self._grid, self._pair = grid, pair
        values = {cell: scales.values(arm, pair.scale) for cell, arm in grid.arms.items()}

        def means(errors_as: float | None) -> Columns:
            return {
                cell: _column(
                    [
                        scales.case_mean(of.get(c.id, []), errors_as) if pair.counts(c) else None
                        for c in pair.cases
                    ]
                )
                for cell, of in values.items()
            }

        self._observed, self._low, self._high = map(means, (None, *pair.scale.extremes))
        self._costs = {
            cell: _column([costs.get(arm.arm, {}).get(case.id) for case in pair.cases])
            for cell, arm in grid.arms.items()
        }
        self._has_errors = any(None in each for of in values.values() for each in of.values())

    def effects(self) -> list[Effect]:
        return self._judge(order=1)[0]

    def interactions(self) -> tuple[list[Effect], int]:
        """Those that the data supports, and how many were tested."""
        found, tested = self._judge(order=2)
        return [each for each in found if each.verdict != verdicts.INCONCLUSIVE], tested

    def _judge(self, order: int) -> tuple[list[Effect], int]:
        """A verdict stands only if it also holds with every error counted against the change, and for it."""
        sides = [(self._observed, self._observed)]
        sides += [(self._low, self._high), (self._high, self._low)] * self._has_errors
        family = [c for c in contrasts(self._grid.arms, order) if len(self._units(c, *sides[0]))]
        units = [[self._units(contrast, *side) for contrast in family] for side in sides]
        p_values = [[score_p(_sums(each)) for each in scenario] for scenario in units]
        adjusted = [holm(scenario) for scenario in p_values]
        found = []
        for n, contrast in enumerate(family):
            if order == 2 and adjusted[0][n] > ALPHA:
                continue
            estimates = [self._difference(contrast, scenario[n]) for scenario in units]
            readings = [
                verdicts.verdict(estimate, p[n], ALPHA, None, self._pair.scale.lower_is_better)
                for estimate, p in zip(estimates, adjusted, strict=True)
            ]
            stands = len(set(readings)) == 1 and not self._is_flattered(contrast)
            seen, costs = units[0][n], self._units(contrast, self._costs, self._costs)
            effect = Effect(
                settings=tuple(self._setting(*change) for change in contrast.changes),
                n_cases=len(seen) if seen.sizes is None else int(seen.sizes.sum()),
                difference=estimates[0],
                cost_ratio=intervals.cost_ratio(costs) if order == 1 else None,
                p_value=tidy(p_values[0][n]) or 0.0,
                p_adjusted=tidy(adjusted[0][n]) or 0.0,
                verdict=readings[0] if stands else verdicts.INCONCLUSIVE,
                errors_decide=not stands and readings[0] != verdicts.INCONCLUSIVE,
            )
            found.append(effect)
        return found, len(family)

    def _units(self, contrast: Contrast, before: Columns, after: Columns) -> Units:
        """The cases that have a figure in every cell of the contrast."""
        a = np.mean([before[cell] for cell in contrast.minus], axis=0)
        b = np.mean([after[cell] for cell in contrast.plus], axis=0)
        return self._pair.units(CaseMeans.known(self._pair.cases, a, b))

    def _difference(self, contrast: Contrast, units: Units) -> Estimate:
        scale = self._pair.scale
        found = intervals.mean_intervals(units, bounds=scale.range, pass_fail=scale.pass_fail).difference
        weight = contrast.weight
        return Estimate(weight * found.estimate, weight * found.low, weight * found.upper, found.level)

    def _is_flattered(self, contrast: Contrast) -> bool:
        arms = [self._grid.arms[cell] for cell in (*contrast.plus, *contrast.minus)]
        return any(
            Pair(arm, arm, [], self._pair.scale).flattered([c for c in self._pair.cases if c.id in arm.cases])
            for arm in arms
        )

    def _setting(self, key: int, value: int) -> Setting:
        name, values = list(self._grid.values.items())[key]
        return Setting(name, values[0], values[value])


def _column(figures: Sequence[float | None]) -> Floats:
    return np.array(figures, dtype=float)


def _sums(units: Units) -> Floats:
    return units.differences if units.sizes is None else units.differences * units.sizes
