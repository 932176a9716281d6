"""Which cases moved between two arms, and which moved most."""

import heapq
import math
from dataclasses import dataclass

from niki_ablate.analysis.pairing import Pair
from niki_ablate.evidence.figures import tidy

_MOST = 5


@dataclass(frozen=True, slots=True)
class MovedCase:
    """Its mean of the primary metric in each arm."""

    id: str
    a: float | None
    b: float | None


@dataclass(frozen=True, slots=True)
class Movement:
    """How many cases are higher and lower in B. It describes, and tests nothing."""

    rose: int
    fell: int
    most: tuple[MovedCase, ...]


def movement(pair: Pair) -> Movement | None:
    """None if no case moved. Of equal moves, those in the direction of the whole come first."""
    means = pair.case_means(pair.cases if pair.measurable else ())
    moved = [(case.id, a, b) for case, a, b in means if not math.isclose(a, b, rel_tol=1e-12)]
    if not moved:
        return None
    rose, has_risen = sum(b > a for _, a, b in moved), math.fsum(b - a for _, a, b in moved) > 0

    def order(case: tuple[str, float, float]) -> tuple[float | None, bool, str]:
        name, a, b = case
        return tidy(-abs(b - a)), (b > a) != has_risen, name

    most = heapq.nsmallest(_MOST, moved, key=order)
    return Movement(rose, len(moved) - rose, tuple(MovedCase(name, tidy(a), tidy(b)) for name, a, b in most))
