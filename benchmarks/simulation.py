"""Simulated ablations whose true difference is known."""

from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

MODELS = {"low": (0.5, 0.0), "high": (3.0, 0.0), "interaction": (3.0, 1.5), "break": (3.0, 0.0)}
"""How much cases differ in difficulty, and how much that differs again between the arms (probit scale)."""

REPETITIONS = 3


def simulate(
    generator: np.random.Generator, model: str, cases: int, base: float, loss: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Each case's share caught in A, whose true rate is `base`, and in B, which loses `loss` of it.

    In the "break" model B is A, except for some cases that it never catches.
    """
    shared, own = MODELS[model]
    difficulty = shared * generator.standard_normal(cases)

    def chances(rate: float) -> NDArray[np.float64]:
        centre = np.sqrt(1 + shared**2 + own**2) * NormalDist().inv_cdf(rate)
        return np.asarray(ndtr(centre + difficulty + own * generator.standard_normal(cases)))

    a = chances(base)
    b = a * (generator.random(cases) >= loss / base) if model == "break" else chances(base - loss)
    return generator.binomial(REPETITIONS, a) / REPETITIONS, generator.binomial(REPETITIONS, b) / REPETITIONS
