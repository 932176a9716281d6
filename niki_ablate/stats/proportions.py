"""Intervals for independent proportions."""

import math
from statistics import NormalDist


def wilson(rate: float, n: int, level: float = 0.95) -> tuple[float, float]:
    z = NormalDist().inv_cdf((1 + level) / 2)
    centre = rate + z * z / (2 * n)
    spread = z * math.sqrt(rate * (1 - rate) / n + z * z / (4 * n * n))
    scale = 1 + z * z / n
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def newcombe(rate_a: float, n_a: int, rate_b: float, n_b: int, level: float = 0.95) -> tuple[float, float]:
    """The unpaired interval of B − A, built from each arm's Wilson limits."""
    (low_a, high_a), (low_b, high_b) = wilson(rate_a, n_a, level), wilson(rate_b, n_b, level)
    difference = rate_b - rate_a
    return (
        difference - math.hypot(rate_b - low_b, high_a - rate_a),
        difference + math.hypot(high_b - rate_b, rate_a - low_a),
    )
