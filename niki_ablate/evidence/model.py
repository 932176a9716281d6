"""One arm's evidence, whether it comes from our manifest or from another tool."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from niki_ablate.core.metrics import CAUGHT, PASS_NAMES, SUCCESS, USAGE, Measures
from niki_ablate.core.records import UNLABELLED, Budget, Choice, Claim, Notice, Outcome, Table, Traits
from niki_ablate.evidence.columns import Floats, Mask, TrialColumns, columns_of

MAX_ERROR_SHARE = 0.10
METHOD = 2
"""The statistical method of new results. docs/statistics.md describes it, and how method 1 differs."""


@dataclass(frozen=True, slots=True)
class CaseInfo:
    """What evidence keeps of a case: its short labels, such as `category`, and a hash of its content."""

    id: str
    difficulty: str = UNLABELLED
    expected_caught: bool = True
    labels: Mapping[str, str] = field(default_factory=dict)
    hash: str | None = None

    def label(self, name: str) -> str:
        return self.difficulty if name == "difficulty" else self.labels.get(name, UNLABELLED)


@dataclass(slots=True)  # as with `Outcome`, there are too many to freeze
class TrialRow:
    """A trial's last attempt, with `spend_usd` covering all of its attempts."""

    case_id: str
    repetition: int
    outcome: Outcome
    id: str | None = None
    attempts: int = 1


@dataclass(frozen=True, slots=True)
class Totals:
    """One repetition of which only the sums are known."""

    n_cases: int
    rate: float
    cost_usd: float | None = None
    baseline_rate: float | None = None


@dataclass(frozen=True, slots=True)
class Grade:
    case_id: str
    repetition: int
    merge_worthy: bool
    reviewer: str
    note: str
    date: str


@dataclass(frozen=True, slots=True)
class Slice:
    """How the cases were chosen from the dataset; all of them by default."""

    difficulty: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    limit: int | None = None


@dataclass(frozen=True, slots=True)
class Period:
    """From the first trial's start to the last one's end, as ISO times with a UTC offset."""

    start: str
    end: str


@dataclass(frozen=True, slots=True)
class EarlyStop:
    """The run was under the stopping rule. If `stopped`, the manifest holds the cases up to the stop."""

    planned_cases: int
    stopped: bool
    largest_cluster: int = 1
    """The cases in the largest planned cluster, against which the rule weighs the others."""


@dataclass(frozen=True, slots=True)
class Look:
    """A result of the same arms that was seen before this run began."""

    kind: str
    """How it differed, with ", " between several: "fewer cases", "more cases", "other cases", "unknown cases",
    "other repetitions", "another seed", "another metric", "another claim", "another scorer", "other arms".
    Else "the same plan", or "an unknown plan" if only another run's evidence tells of it."""
    date_utc: str
    cases: int | None
    verdict: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Design:
    """What only our own manifests know: the ablation, and all that was fixed before the run."""

    ablation: str
    agent: str | None
    run_id: str
    arms: tuple[str, ...]
    hypothesis: str | None
    dimension: str
    config: Table
    identity_hash: str
    """Binds what else shaped the arm's trials: harness, code, named files, timeout."""
    slice: Slice
    budget: Budget
    claim: Claim
    seed: int
    repetitions: int
    stop_early: EarlyStop | None
    earlier_looks: tuple[Look, ...] = ()
    choice: Choice | None = None
    """How the arm was derived from a base, if it was."""
    named_files: Mapping[str, str] = field(default_factory=dict)
    """A value in `config` that names a file → the digest of that file."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """The files that trials of more than one case read, by their path from the ablation's folder → digest."""
    unbound: tuple[str, ...] = ()
    """What can change a trial's result without making it stale, in sentences."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """One arm. It has either `trials` on `cases` or, failing that, `totals` per repetition."""

    arm: str
    harness: str
    cases: Mapping[str, CaseInfo] = field(default_factory=dict)
    trials: Sequence[TrialRow] = ()
    totals: Sequence[Totals] = ()
    grades: Sequence[Grade] = ()
    stated_agreement: tuple[float, int] | None = None
    """Of another tool's own grades: how many agree with its scoring, and of how many."""
    design: Design | None = None
    config: Table | None = None
    """The settings that another tool stored, if they are whole enough for the guard."""
    sources: tuple[Path, ...] = field(default=(), compare=False)
    """The files that an importer read."""
    traits: Traits = field(default_factory=Traits)
    measures: Measures = field(default_factory=Measures)
    method: int = METHOD
    demo: bool = False
    unfinished: bool = False
    """Set by an importer whose file says that the run did not end."""
    date_utc: str | None = None
    period: Period | None = None
    dataset: str | None = None
    mode: str | None = None
    niki_version: str | None = None
    commit: str | None = None
    dirty: bool | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    models: tuple[str, ...] = ()
    fixture_warnings: tuple[str, ...] | None = None
    unused_spend_usd: float = 0.0
    """Paid for trials that are not listed: past an early stop, or without their pair."""
    unpriced_attempts: int = 0
    """Attempts of unknown cost, such as those cut off by a crash, which `spend_usd` lacks."""
    notices: tuple[Notice, ...] = ()

    @cached_property
    def columns(self) -> TrialColumns:
        return columns_of(self.cases, self.trials)

    @cached_property
    def by_case(self) -> Mapping[str, Sequence[TrialRow]]:
        return self.columns.by_case

    @cached_property
    def strata(self) -> Mapping[str, Sequence[str]]:
        """Difficulty → case ids."""
        grouped: dict[str, list[str]] = {}
        for case in self.cases.values():
            grouped.setdefault(case.difficulty, []).append(case.id)
        return dict(sorted(grouped.items()))

    @cached_property
    def metric_names(self) -> Sequence[str]:
        """Of the trials that did not error, usage last. `caught` and `success` are one unless a trial has both."""
        names = set(filter(self._gives, self.columns.names))
        if names & {*PASS_NAMES} and not self._has_both_pass_names:
            is_success = SUCCESS in (*names, self.traits.measure)
            names = names - {*PASS_NAMES} | {SUCCESS if is_success else CAUGHT}
        return [*sorted(names - {*USAGE}), *filter(self._gives, USAGE)]

    def _gives(self, metric: str) -> bool:
        return bool((~np.isnan(self.columns.given(metric)) & ~self.columns.errored).any())

    @cached_property
    def _has_both_pass_names(self) -> bool:
        return bool((~np.isnan(self.columns.given(CAUGHT) + self.columns.given(SUCCESS))).any())

    def has(self, metric: str) -> bool:
        names = PASS_NAMES if metric in PASS_NAMES else (metric,)
        return any(name in self.metric_names for name in names)

    def value(self, outcome: Outcome, metric: str) -> float | None:
        """The metric as one of this arm's trials gave it; None if it errored or gave none."""
        if outcome.errored:
            return None
        if metric in PASS_NAMES and not self._has_both_pass_names:
            return outcome.metrics[CAUGHT] if CAUGHT in outcome.metrics else outcome.metrics.get(SUCCESS)
        return outcome.value(metric)

    def values(self, metric: str) -> Floats:
        """`value` for every trial, in the order of `columns`."""
        found = self.columns.given(metric)
        if metric in PASS_NAMES and not self._has_both_pass_names:
            found = np.fmax(self.columns.given(CAUGHT), self.columns.given(SUCCESS))
        return np.where(self.columns.errored, np.nan, found)

    def lacking(self, metric: str) -> Mask:
        """`lacks` for every trial, in the order of `columns`."""
        columns = self.columns
        owes = ~columns.errored if metric in USAGE else columns.done & ~columns.is_control
        return owes & np.isnan(self.values(metric))

    @cached_property
    def primary(self) -> str:
        """Where no trial says otherwise, it is whether the trial passed."""
        passed = SUCCESS if self.traits.measure == SUCCESS else CAUGHT
        return self.measures.primary_among(self.metric_names) or passed

    @cached_property
    def errors(self) -> int:
        """The trials that errored, or ended without the primary metric."""
        return int((self.columns.errored | self.lacking(self.primary)).sum())

    def lacks(self, row: TrialRow, metric: str) -> bool:
        """Whether a trial should have given a metric and did not. Timeouts and controls owe only their usage."""
        outcome = row.outcome
        if self.value(outcome, metric) is not None or outcome.errored:
            return False
        return metric in USAGE or (not outcome.timed_out and self.cases[row.case_id].expected_caught)

    @property
    def trials_left(self) -> int:
        return len(self.cases) * self.design.repetitions - len(self.trials) if self.design else 0

    @property
    def complete(self) -> bool:
        too_many_errors = self.errors > MAX_ERROR_SHARE * len(self.trials) + 1e-9
        return not (self.unfinished or self.trials_left or too_many_errors)

    @cached_property
    def spend_usd(self) -> float | None:
        paid = [usd for row in self.trials if (usd := row.outcome.paid_usd) is not None]
        return round(sum(paid) + self.unused_spend_usd, 10) if paid else None
