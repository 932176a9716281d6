"""How likely the held-out cases are to confirm a config, by a normal approximation of the confirmation."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from typing import Self

import numpy as np

from niki_ablate.search.problem import Candidate, Config, Problem
from niki_ablate.stats.bootstrap import Floats
from niki_ablate.stats.verdicts import units_to_rule_out

_Z, _Z_OF_A_GOOD_CHANCE = 1.96, 0.84
_LIKENESS_IN_A_CLUSTER = 0.1
_PSEUDO_UNIT = 3
"""The size of the interval's two pseudo-units, in standard deviations of a unit's difference."""
COST_SPREAD = 0.6
"""The standard deviation of a unit's log cost ratio."""


@dataclass(frozen=True, slots=True)
class Confirmation:
    """The confirmation as foreseen. `error` is the standard error of the loss that it will measure."""

    problem: Problem
    error: float

    @classmethod
    def of_variance(cls, problem: Problem, variance: float) -> Self:
        """From the variance of one case's loss."""
        return cls(problem, _error(problem, variance, len(problem.split.held_out_sizes)))

    @property
    def possible(self) -> bool:
        """Too few units cannot rule out a rare loss, whatever they show."""
        floor = self.problem.claim.min_retention or 1
        return floor >= 1 or len(self.problem.split.held_out_sizes) >= units_to_rule_out(1 - floor)

    def chance(self, loss: Floats, cost_ratio: Floats | float | None) -> Floats:
        """If these were the true loss and cost ratio."""
        from scipy.special import ndtr

        chance = ndtr((self.problem.allowed_loss - loss) / self.error - _Z)
        ceiling = self.problem.claim.max_cost_ratio
        if ceiling is not None and cost_ratio is not None:
            room = np.log(max(ceiling, 1e-9) / np.maximum(cost_ratio, 1e-12))
            chance = chance * ndtr(room * math.sqrt(len(self.problem.split.held_out)) / COST_SPREAD - _Z)
        return np.asarray(chance)

    def candidate(self, config: Config, losses: Floats, cost_ratio: float | None) -> Candidate | None:
        """From draws of the config's loss. None if it more likely fails the claim than meets it."""
        loss, ceiling = float(np.median(losses)), self.problem.claim.max_cost_ratio
        if loss > self.problem.allowed_loss or (ceiling is not None and (cost_ratio or 0) > ceiling):
            return None
        retention = 1 / max(1 + loss, 1e-3) if self.problem.lower_is_better else 1 - loss
        chance = float(self.chance(losses, cost_ratio).mean()) if self.possible else 0.0
        return Candidate(config, round(retention, 4), cost_ratio and round(cost_ratio, 4), round(chance, 4))


def foreseen_variance(problem: Problem, noise: float, luck: float) -> float:
    """Of one held-out case's loss, from the variance of one trial."""
    return 2 * noise * (1 - luck + luck / problem.repetitions)


def cases_to_confirm(problem: Problem, variance: float) -> int | None:
    """The held-out cases that confirm a config which loses nothing, four times in five. Rounded up to ten."""
    if problem.allowed_loss <= 0:
        return None
    enough = problem.allowed_loss / (_Z + _Z_OF_A_GOOD_CHANCE)
    units = bisect_left(range(10**9), True, lo=1, key=lambda n: _error(problem, variance, n) <= enough)
    units = max(units, int(units_to_rule_out(1 - (problem.claim.min_retention or 0))))
    return 10 * math.ceil(units * float(np.mean(problem.split.held_out_sizes)) / 10)


def _error(problem: Problem, variance: float, units: int) -> float:
    """With so many units, of the sizes of the held-out ones."""
    sizes = np.array(problem.split.held_out_sizes)
    per_unit = (sizes * (1 + (sizes - 1) * _LIKENESS_IN_A_CLUSTER)).mean() / sizes.mean() ** 2
    return math.sqrt(variance * per_unit * (units + 2 * _PSEUDO_UNIT**2)) / units
