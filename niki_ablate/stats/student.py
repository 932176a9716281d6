"""Student's t for whole degrees of freedom. Loading scipy for it would take longer than a short run's statistics."""

import math
from functools import cache
from statistics import NormalDist

import numpy as np


@cache
def critical_t(freedom: int, level: float) -> float:
    """The t between whose negative and itself lies the share `level` of the law.

    With t = √freedom × tan(angle), that share is a finite series in cos²(angle). It is concave in the angle,
    so Newton's method climbs to the answer from the normal law's.
    """
    odd = freedom % 2
    steps = np.arange(1 + odd, freedom - 1, 2)
    factors, powers = np.cumprod(np.append(1, steps / (steps + 1))), np.arange(odd, max(freedom, 2), 2)
    slope = 2 * math.exp(math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2)) / math.sqrt(math.pi)
    angle = math.atan(NormalDist().inv_cdf((1 + level) / 2) / math.sqrt(freedom))
    for _ in range(100):
        log_cos = -math.log1p(math.tan(angle) ** 2) / 2
        series = math.sin(angle) * float((factors * np.exp(powers * log_cos))[: freedom // 2].sum())
        share = 2 * (angle + series) / math.pi if odd else series
        step = (level - share) / (slope * math.exp((freedom - 1) * log_cos))
        angle += step
        if step < 1e-13 * angle:
            break
    return math.sqrt(freedom) * math.tan(angle)
