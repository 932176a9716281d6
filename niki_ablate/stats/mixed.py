"""For thousands of units of which a few carry the variation: those are resampled, and the rest add a normal sum."""

import numpy as np
from numpy.typing import NDArray

from niki_ablate.stats.bootstrap import RESAMPLES, Floats, Pairs, Resamples
from niki_ablate.stats.closed_form import FewTerms

Counts = NDArray[np.int_]

_MOST_LEVERAGE = 1 / 200
"""No unit of the rest carries more of its variance, in A, in B or in any difference of the two."""
_MOST_OUTLIERS = 1 / 3
_ROUNDING = 1e-13
_BATCH = 100


class Mixed(Resamples):
    """The law of `Resamples`, in a time that grows only with the number of outlying units."""

    name = "mixed"

    def _draw(self, pairs: Pairs, weights: Floats | None) -> Pairs:
        sizes = np.ones(len(pairs)) if weights is None else weights
        terms = np.array([pairs.real * sizes, pairs.imag * sizes, sizes])
        outliers, rest = _set_apart(terms)
        generator = np.random.RandomState(0)
        picks = generator.binomial(len(pairs), outliers.shape[1] / len(pairs), RESAMPLES)
        a, b, cases = _drawn_sums(outliers, picks, generator) + _normal_sums(
            rest, len(pairs) - picks, generator
        )
        means: Pairs = a / cases + 1j * (b / cases)
        return means


def _set_apart(terms: Floats) -> tuple[Floats, Floats]:
    """The outliers and the rest, with a column per unit. Once the largest are gone, the next may stand out."""
    kept = np.arange(terms.shape[1])
    while kept.size >= (1 - _MOST_OUTLIERS) * terms.shape[1]:
        leverage = sum((axis**2 for axis in _axes(terms[:, kept])), np.zeros(kept.size))
        if leverage.max() <= _MOST_LEVERAGE:
            return np.delete(terms, kept, axis=1), terms[:, kept]
        kept = kept[leverage <= 0.8 * _MOST_LEVERAGE]
    raise FewTerms


def _axes(terms: Floats) -> list[Floats]:
    """Orthogonal rows of length 1 that span the terms' departures from their means."""
    axes: list[Floats] = []
    for row in terms:
        left = (row - row.mean()) / (np.abs(row).max() or 1)
        for axis in axes:
            left = left - (left * axis).sum() * axis
        if np.abs(left).max() > _ROUNDING:
            axes.append(left / np.sqrt((left**2).sum()))
    return axes


def _drawn_sums(terms: Floats, picks: Counts, generator: np.random.RandomState) -> Floats:
    """For each resample, the sums of as many units as it `picks`."""
    sums, units = np.zeros((len(terms), RESAMPLES)), terms.shape[1]
    for start in range(0, RESAMPLES if units else 0, _BATCH):
        places = np.repeat(np.arange(_BATCH) * units, picks[start : start + _BATCH])
        places += generator.randint(units, size=len(places))
        counts = np.bincount(places, minlength=_BATCH * units).reshape(_BATCH, units)
        sums[:, start : start + _BATCH] = terms @ counts.T
    return sums


def _normal_sums(terms: Floats, picks: Counts, generator: np.random.RandomState) -> Floats:
    """The same from the terms' means and covariances."""
    centres = terms.mean(axis=1, keepdims=True)
    sums: Floats = centres * picks
    for axis in _axes(terms):
        spreads = ((terms - centres) * axis).sum(axis=1, keepdims=True)
        sums += spreads * np.sqrt(picks / terms.shape[1]) * generator.standard_normal(RESAMPLES)
    return sums
