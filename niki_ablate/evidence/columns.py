"""One arm's trials as arrays, so that a large comparison walks its records once and not once per figure."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise, repeat
from math import fsum
from operator import attrgetter, is_not
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from niki_ablate.core.metrics import USAGE
from niki_ablate.core.records import Outcome

if TYPE_CHECKING:
    from niki_ablate.evidence.model import CaseInfo, TrialRow

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


class TrialColumns:
    """Every array has an entry per trial, case by case. NaN is unknown."""

    def __init__(self, cases: Mapping[str, "CaseInfo"], trials: Sequence["TrialRow"]) -> None:
        self._sources = cases, trials  # keeps their ids taken, for `columns_of`
        self.by_case: dict[str, list[TrialRow]] = {case_id: [] for case_id in cases}
        for row in trials:
            self.by_case[row.case_id].append(row)
        self._rows = list(chain.from_iterable(self.by_case.values()))
        self._outcomes = list(map(attrgetter("outcome"), self._rows))
        self._numbers = {case_id: number for number, case_id in enumerate(cases)}
        sizes = np.array(list(map(len, self.by_case.values())), dtype=int)
        self._ends: list[int] = [0, *np.cumsum(sizes).tolist()]
        self.case = np.repeat(np.arange(len(sizes)), sizes)
        """The number of the trial's case."""
        self.is_control: Mask = np.array([not case.expected_caught for case in cases.values()], bool)[
            self.case
        ]
        status = np.array(list(map(attrgetter("status"), self._outcomes)), dtype=object)
        self.errored: Mask = status == "errored"
        self.timed_out: Mask = status == "timed_out"
        self.done: Mask = ~(self.errored | self.timed_out)
        self._read: dict[object, Floats] = {}
        self._recent: deque[tuple[list[str], NDArray[np.intp]]] = deque(maxlen=8)

    @cached_property
    def repetitions(self) -> tuple[list[int], NDArray[np.intp]]:
        """Those that occur, in order, and the place of each trial's among them."""
        numbers, places = np.unique(list(map(attrgetter("repetition"), self._rows)), return_inverse=True)
        return numbers.tolist(), places

    @cached_property
    def names(self) -> set[str]:
        """The metrics that any trial gave, errored or not."""
        return set(chain.from_iterable(map(attrgetter("metrics"), self._outcomes)))

    def read(self, getter: Callable[[Outcome], float | None]) -> Floats:
        if getter not in self._read:
            self._read[getter] = np.array(list(map(getter, self._outcomes)), dtype=float)
        return self._read[getter]

    def given(self, metric: str) -> Floats:
        """As `Outcome.value`."""
        if metric not in self._read:
            found = np.full(len(self._rows), np.nan)
            if metric in USAGE and self._any_has(metric):
                found = np.array(list(map(attrgetter(metric), self._outcomes)), dtype=float)
            if metric in self.names:
                own = np.array([outcome.metrics.get(metric) for outcome in self._outcomes], dtype=float)
                found = np.where(np.isnan(own), found, own)
            self._read[metric] = found
        return self._read[metric]

    def _any_has(self, field: str) -> bool:
        return any(map(is_not, map(attrgetter(field), self._outcomes), repeat(None)))

    def having(self, field: str) -> Mask:
        """The trials in which a field of the outcome, such as `failure`, is not empty."""
        key = (field,)
        if key not in self._read:
            self._read[key] = np.fromiter(map(bool, map(attrgetter(field), self._outcomes)), float)
        return self._read[key] > 0

    def numbers(self, case_ids: Iterable[str]) -> NDArray[np.intp]:
        """A comparison asks for the same few lists many times, and to recognise one is quicker than to look it up."""
        ids = list(case_ids)
        for known, numbers in self._recent:
            if known == ids:
                return numbers
        numbers = np.fromiter(map(self._numbers.__getitem__, ids), np.intp)
        self._recent.append((ids, numbers))
        return numbers

    def of_cases(self, case_ids: Iterable[str]) -> Mask:
        chosen = np.zeros(len(self._numbers), dtype=bool)
        chosen[self.numbers(case_ids)] = True
        found: Mask = chosen[self.case]
        return found

    def rows(self, chosen: Mask) -> list["TrialRow"]:
        return [self._rows[number] for number in np.flatnonzero(chosen).tolist()]

    def per_case(self, values: Floats) -> dict[str, list[float | None]]:
        listed = np.where(np.isnan(values), None, values).tolist()  # type: ignore[call-overload]
        return dict(zip(self.by_case, (listed[a:b] for a, b in pairwise(self._ends)), strict=True))

    def case_means(self, values: Floats) -> Floats:
        """Of the known values, for each case by its number. They are exact, so the trials' order changes none."""
        known = ~np.isnan(values)
        terms = np.where(known, values, 0.0)
        if ((terms == 0) | (terms == 1)).all():
            sums = np.bincount(self.case, terms, len(self._numbers))
        else:
            listed = terms.tolist()
            sums = np.array([fsum(listed[a:b]) for a, b in pairwise(self._ends)])
        counts = np.bincount(self.case[known], minlength=len(sums))
        means: Floats = np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)
        return means

    def mean_costs(self, cost_of: Callable[[Outcome], float | None]) -> Floats:
        """For each case by its number, without its errors."""
        key = (cost_of,)
        if key not in self._read:
            self._read[key] = self.case_means(np.where(self.errored, np.nan, self.read(cost_of)))
        return self._read[key]


_IN_USE: WeakValueDictionary[tuple[int, ...], TrialColumns] = WeakValueDictionary()


def columns_of(cases: Mapping[str, "CaseInfo"], trials: Sequence["TrialRow"]) -> TrialColumns:
    """Copies of an arm that have the same cases and trials share one set of columns."""
    key = id(cases), id(trials), len(cases), len(trials)
    return _IN_USE.get(key) or _IN_USE.setdefault(key, TrialColumns(cases, trials))
