"""Two arms on the same cases: whether they may be compared, and what each case shows."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from operator import attrgetter
from statistics import fmean

import numpy as np

from niki_ablate.core.errors import AblateError, DesignError, some
from niki_ablate.core.metrics import CAUGHT, USAGE, Metric
from niki_ablate.core.records import UNLABELLED
from niki_ablate.evidence import scales
from niki_ablate.evidence.columns import Floats, Mask
from niki_ablate.evidence.figures import COST_OF
from niki_ablate.evidence.model import METHOD, CaseInfo, Manifest, TrialRow
from niki_ablate.evidence.scales import Scale, Values
from niki_ablate.spec.guard import check_arms, check_format_1, with_contents
from niki_ablate.stats.intervals import Units
from niki_ablate.system import tabular
from niki_ablate.system.schemas import suggestion

MAX_UNPRICED = 0.05
_USUAL_ORDER = {"trivial": -4, "easy": -3, "medium": -2, "hard": -1, UNLABELLED: 1}
_DIFF_HINT = "`niki-ablate diff` shows what differs."


def check_comparable(a: Manifest, b: Manifest) -> None:
    """Our own manifests go through the guard again; of other files, what they record must agree."""
    fixed: list[tuple[str, object, object]] = [("mode", a.mode, b.mode)]
    if a.design and b.design:
        fixed += [
            ("harness", a.harness, b.harness),
            ("dimension", a.design.dimension, b.design.dimension),
            ("budget.timeout_seconds", a.design.budget.timeout_seconds, b.design.budget.timeout_seconds),
        ]
    elif a.harness == b.harness:
        fixed.append(("dataset", a.dataset, b.dataset))
    for name, of_a, of_b in fixed:
        if of_a != of_b and None not in (of_a, of_b):
            raise DesignError(
                f"{a.arm} and {b.arm} differ in {name}: {of_a!r} and {of_b!r}. Run both the same way. {_DIFF_HINT}"
            )
    if a.design and b.design:
        configs = [
            (arm, with_contents(d.config, d.named_files)) for arm, d in ((a.arm, a.design), (b.arm, b.design))
        ]
        if a.method == 1 and a.design.run_id == b.design.run_id and a.design.arms[0] in (a.arm, b.arm):
            check_format_1(a.design.dimension, *configs)
        else:
            check_arms(a.design.dimension, configs, redacted=True)


@dataclass(frozen=True, slots=True)
class CaseMeans:
    """Some cases, with each one's mean in A and in B."""

    cases: Sequence[CaseInfo]
    a: Floats
    b: Floats

    @classmethod
    def known(cls, cases: Sequence[CaseInfo], a: Floats, b: Floats) -> "CaseMeans":
        """Without the cases that are NaN in either arm."""
        kept = ~(np.isnan(a) | np.isnan(b))
        return cls(cases if kept.all() else list(compress(cases, kept.tolist())), a[kept], b[kept])

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[tuple[CaseInfo, float, float]]:
        return zip(self.cases, self.a.tolist(), self.b.tolist(), strict=True)


@dataclass(frozen=True)
class Pair:
    a: Manifest
    b: Manifest
    cases: Sequence[CaseInfo]
    """Those being compared, controls included, in the order of their ids."""
    scale: Scale = field(default_factory=lambda: scales.declared_scale(CAUGHT, Metric()))
    margin: float | None = None
    """The largest difference on that scale that counts as equivalent."""
    as_planned: bool = True
    """False for another metric, scale or cluster than the run was planned with."""

    @property
    def cluster(self) -> str | None:
        return self.a.measures.cluster

    @property
    def method(self) -> int:
        """Method 1 knows only the primary metric."""
        return self.a.method if self.scale.metric == self.a.primary else METHOD

    @cached_property
    def values(self) -> tuple[Values, Values]:
        return scales.values(self.a, self.scale), scales.values(self.b, self.scale)

    @cached_property
    def mean_arrays(self) -> list[Floats]:
        """For A and for B, each case's mean without its errors, in the order of the arm's columns."""
        return [arm.columns.case_means(scales.counted(arm, self.scale)) for arm in (self.a, self.b)]

    @cached_property
    def with_errors(self) -> frozenset[str]:
        """The cases of which a trial in either arm counts as an error."""
        rows = (arm.columns.rows(np.isnan(scales.counted(arm, self.scale))) for arm in (self.a, self.b))
        return frozenset(row.case_id for of_arm in rows for row in of_arm)

    @cached_property
    def compared(self) -> list[Mask]:
        """For A and for B, which of its trials are on these cases."""
        ids = [case.id for case in self.cases]
        return [arm.columns.of_cases(ids) for arm in (self.a, self.b)]

    def trials(self, arm: Manifest, chosen: Mask) -> list[TrialRow]:
        """Those chosen of an arm that are on these cases, in the order of the cases."""
        rows = arm.columns.rows(chosen & self.compared[arm is not self.a])
        return sorted(rows, key=lambda row: row.case_id)

    def counts(self, case: CaseInfo) -> bool:
        """Controls count only in what a trial used up."""
        return case.expected_caught or self.scale.metric in USAGE

    @cached_property
    def rated(self) -> frozenset[str]:
        """The cases that enter the means: they count, and have a value in both arms."""
        return frozenset(case.id for case in self.case_means(self.cases).cases)

    @property
    def measurable(self) -> bool:
        return self.scale.metric in USAGE or not (self.a.traits.unmeasurable or self.b.traits.unmeasurable)

    @cached_property
    def cost_unit(self) -> str | None:
        """Dollars, unless they are missing or all zero and tokens do better."""
        if self.a.traits.compares_cpu and self.b.traits.compares_cpu:
            return "cpu_seconds"
        in_dollars = self.unpriced("usd")
        free = not (self.a.columns.read(COST_OF["usd"]) > 0).any()
        if (free or in_dollars > MAX_UNPRICED) and self.unpriced("tokens") < (1 if free else in_dollars):
            return "tokens"
        return "usd" if in_dollars < 1 else None

    def unpriced(self, unit: str | None, cases: Sequence[CaseInfo] | None = None) -> float:
        """The larger of the arms' shares of finished trials whose cost is unknown."""
        if unit is None:
            return 1.0
        arms = (self.a, self.b)
        chosen = self.compared
        if cases is not None and cases is not self.cases:
            chosen = [arm.columns.of_cases(map(attrgetter("id"), cases)) for arm in arms]
        return max(map(_unpriced, arms, chosen, (unit, unit)))

    def groups(self, label: str) -> dict[str, list[CaseInfo]]:
        """The cases by a label, easy before hard. Nothing if no case has that label."""
        groups: dict[str, list[CaseInfo]] = {}
        for case in self.cases:
            name = case.label(label)  # 0.1.0 told two ways to write an accent apart, and its figures stand
            groups.setdefault(name if self.a.method == 1 else unicodedata.normalize("NFC", name), []).append(
                case
            )
        names = [name for name, cases in groups.items() if any(case.expected_caught for case in cases)]
        ordered = sorted(names, key=easy_first)
        return {} if ordered == [UNLABELLED] else {name: groups[name] for name in ordered}

    def case_means(
        self, cases: Sequence[CaseInfo], errors_as: tuple[float, float] | None = None
    ) -> CaseMeans:
        """Of the cases that count. Errors are left out, or counted as `errors_as` says."""
        if errors_as and errors_as not in self._filled:
            self._filled[errors_as] = [
                arm.columns.case_means(np.nan_to_num(scales.counted(arm, self.scale), nan=value))
                for arm, value in zip((self.a, self.b), errors_as, strict=True)
            ]
        a, b = self._of(cases, self._filled[errors_as] if errors_as else self.mean_arrays)
        if self.scale.metric not in USAGE:
            a = np.where(np.fromiter(map(attrgetter("expected_caught"), cases), bool), a, np.nan)
        return CaseMeans.known(cases, a, b)

    @cached_property
    def _filled(self) -> dict[tuple[float, float], list[Floats]]:
        return {}

    def case_costs(self, cases: Sequence[CaseInfo]) -> CaseMeans:
        """Each case's mean cost, for the cases priced in both arms."""
        if not self.cost_unit:
            return CaseMeans((), np.empty(0), np.empty(0))
        costs = [arm.columns.mean_costs(COST_OF[self.cost_unit]) for arm in (self.a, self.b)]
        return CaseMeans.known(cases, *self._of(cases, costs))

    def _of(self, cases: Sequence[CaseInfo], per_case: Sequence[Floats]) -> list[Floats]:
        """From an array for A and one for B, in the order of their columns, the entries of these cases."""
        ids = list(map(attrgetter("id"), cases))
        return [each[arm.columns.numbers(ids)] for arm, each in zip((self.a, self.b), per_case, strict=True)]

    def flattered(self, cases: Sequence[CaseInfo]) -> set[str]:
        """The sides, "a" or "b", with a timeout that may count as too good, since the metric has no known worst."""
        scale = self.scale
        if scale.metric not in USAGE and (scale.range or (scale.worst == 0 and not scale.lower_is_better)):
            return set()
        sides = set()
        for side, arm in (("a", self.a), ("b", self.b)):
            doubtful = arm.columns.timed_out
            if scale.metric in USAGE:
                doubtful = doubtful & np.isnan(arm.columns.given(scale.metric))
            if doubtful.any() and (doubtful & arm.columns.of_cases(case.id for case in cases)).any():
                sides.add(side)
        return sides

    def cluster_of(self, case: CaseInfo) -> str:
        return case.label(self.cluster) if self.cluster else case.id

    def units(self, means: CaseMeans) -> Units:
        """The cases gathered into their clusters, if any are declared."""
        if self.cluster:
            clusters: dict[str, list[tuple[float, float]]] = {}
            for case, a, b in means:
                clusters.setdefault(self.cluster_of(case), []).append((a, b))
            if len(clusters) < len(means):
                table = np.array(
                    [[*map(fmean, zip(*each, strict=True)), len(each)] for each in clusters.values()]
                )
                return Units(table[:, 0], table[:, 1], table[:, 2])
        return Units(means.a, means.b)


def _unpriced(arm: Manifest, chosen: Mask, unit: str) -> float:
    costs = arm.columns.read(COST_OF[unit])[chosen & ~arm.columns.errored]
    return float(np.isnan(costs).mean()) if costs.size else 1.0


def easy_first(stratum: str) -> tuple[int, str]:
    return _USUAL_ORDER.get(stratum, 0), stratum


def checked_strata(difficulty: Sequence[str], *arms: Manifest) -> list[str]:
    """The strata as labels. Raises `AblateError` for one that no arm has."""
    known = {*map(tabular.label, {case.difficulty for arm in arms for case in arm.cases.values()})}
    strata = [tabular.label(name) for name in difficulty]
    for name in strata:
        if name not in known:
            raise AblateError(
                f"--difficulty: there is no stratum {name!r}. {suggestion(name, sorted(known))}"
            )
    return strata


def pair_up(a: Manifest, b: Manifest, *, difficulty: Sequence[str] = (), common: bool = False) -> Pair:
    """Match the cases by id. Arms that cover different cases are refused unless `common` is set."""
    cases = {case_id: _merged(a, b, case_id) for case_id in sorted(a.cases.keys() & b.cases.keys())}
    strata = checked_strata(difficulty, a, b)

    def is_chosen(case: CaseInfo) -> bool:
        return not strata or tabular.label(case.difficulty) in strata

    unmatched = [
        f"  only in {arm.arm}: {some(ids, 30)}"
        for arm in (a, b)
        if (ids := [c.id for c in arm.cases.values() if c.id not in cases and is_chosen(c)])
    ]
    if unmatched and not common:
        remedy = f"Run the missing cases, or pass --common to compare the {len(cases):,} that both have."
        raise DesignError("\n".join([f"{a.arm} and {b.arm} cover different cases:", *unmatched, remedy]))
    chosen = [case for case in cases.values() if is_chosen(case)]
    if not any(case.expected_caught for case in chosen):
        raise DesignError(
            f"{a.arm} and {b.arm} have no case in common, controls aside. Check the files' case ids."
        )
    if a.measures.cluster:
        _check_clusters(a, b, chosen, a.measures.cluster)
    return Pair(a, b, chosen)


def _check_clusters(a: Manifest, b: Manifest, cases: Sequence[CaseInfo], field: str) -> None:
    known = {"difficulty", *(name for case in cases for name in case.labels)}
    if field not in known:
        raise DesignError(
            f"--cluster: no case has a label {field!r} that all its trials share. {suggestion(field, sorted(known))}"
        )
    if bare := [case.id for case in cases if case.label(field) == UNLABELLED]:
        raise DesignError(
            f"{field} names each case's cluster, and these cases have none, or their trials disagree on it: "
            f"{some(bare)}. Fill it in; a case that stands alone needs a value of its own."
        )
    for case in cases:
        if len({arm.cases[case.id].label(field) for arm in (a, b)} - {UNLABELLED}) > 1:
            raise DesignError(
                f"Case {case.id} has another {field} in {a.arm} than in {b.arm}. Make them equal."
            )


def _merged(a: Manifest, b: Manifest, case_id: str) -> CaseInfo:
    """What both arms know of a case. One may lack a label, but they must not contradict each other."""
    of_a, of_b = a.cases[case_id], b.cases[case_id]
    if of_a == of_b:
        return of_a
    for name, blank in (("difficulty", UNLABELLED), ("expected_caught", None), ("hash", None)):
        values = getattr(of_a, name), getattr(of_b, name)
        if tabular.label(values[0]) != tabular.label(values[1]) and blank not in values:
            what = "its content" if name == "hash" else f"{name} ({values[0]} and {values[1]})"
            raise DesignError(
                f"Case {case_id} differs between {a.arm} and {b.arm} in {what}. Run both arms on one dataset."
            )
    difficulty = tabular.label(of_b.difficulty if of_a.difficulty == UNLABELLED else of_a.difficulty)
    return CaseInfo(case_id, difficulty, of_a.expected_caught, {**of_b.labels, **of_a.labels}, of_a.hash)
