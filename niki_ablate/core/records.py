"""The records that pass between the layers."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Any

from niki_ablate.core.inputs import InputSet
from niki_ablate.core.metrics import USAGE
from niki_ablate.core.released import ReleasedOutcomeFields

Table = Mapping[str, Any]
"""Parsed TOML or JSON whose keys belong to the user."""

UNLABELLED = "unlabelled"
"""The stratum of a case that has no difficulty."""

MIN_REPETITIONS = 3


@dataclass(frozen=True, slots=True)
class Notice:
    """Something that a reader must know before trusting a number: symptom, cause and remedy."""

    code: str
    message: str


@dataclass(frozen=True, slots=True)
class Case:
    """One task. `fields` is the whole case as the dataset gives it; a control expects no catch."""

    id: str
    difficulty: str
    expected_caught: bool
    fields: Table


@dataclass(frozen=True, slots=True)
class Choice:
    """How an arm is derived from a base: the parts that it lacks, and its value for each key of `[vary]`."""

    dropped: tuple[str, ...] = ()
    values: Table = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Arm:
    """One config. Paths in it are relative to `path`'s folder. For a derived arm, `path` is its base's."""

    name: str
    path: Path
    config: Table
    choice: Choice | None = None
    trimmed: Mapping[str, Path] = field(default_factory=dict)
    """A path in `config` → the copy of that file without the sections that this arm lacks."""

    def file(self, name: str) -> Path:
        """The file that a path in `config` means for this arm."""
        return self.trimmed.get(name) or self.path.parent / os.path.expanduser(name)


@dataclass(frozen=True, slots=True)
class Budget:
    timeout_seconds: float = 900
    max_spend_usd: float | None = None
    retries: int = 2


@dataclass(frozen=True, slots=True)
class Claim:
    min_retention: float | None = None
    max_cost_ratio: float | None = None
    equivalence_margin: float = 0.05

    @property
    def stated(self) -> bool:
        return self.min_retention is not None or self.max_cost_ratio is not None


@dataclass(frozen=True, slots=True)
class Traits:
    """What a harness says about its measurements of one arm, so that no report knows it by name."""

    measure: str = "catch"
    """What reports call a pass: "catch" or "success"."""
    success_definition: str | None = None
    live: bool = True
    """False if tools or a fake stood in for the system under test."""
    samples: bool | None = None
    """Whether repetitions are meant to vary; None if the harness cannot tell."""
    priced: bool | None = None
    """Whether every trial will report dollars; None if only a trial can tell."""
    compares_cpu: bool = False
    """True if the harness spends a known $0 and CPU seconds stand for cost."""
    unmeasurable: str | None = None
    """Why this arm can never score, if so. Its rate is then "not measurable", not 0%."""
    opening: str | None = None
    """What every result says first."""
    notes: tuple[str, ...] = ()
    """What the harness cannot measure."""
    closing: str | None = None
    """What every result says last."""


@dataclass(frozen=True, slots=True)
class Trial:
    """One arm on one case in one repetition, counted from 1."""

    id: str
    arm: Arm
    case: Case
    repetition: int
    seed: int
    timeout_seconds: float


@dataclass(frozen=True, slots=True)
class CostEstimate:
    """Dollars for a trial that has not run: the likely cost, and about the most that its limits allow."""

    likely: float
    most: float


@dataclass(frozen=True, slots=True)
class Finding:
    """What a role reported. `scored` marks the findings that made the trial a catch or a false alarm."""

    text: str
    role: str | None = None
    location: str | None = None
    scored: bool | None = None


class Status(StrEnum):
    """Running out of time is the arm's own doing, and counts as its worst result. An error counts as nothing."""

    DONE = "done"
    TIMED_OUT = "timed_out"
    ERRORED = "errored"


@dataclass(slots=True, kw_only=True)  # a frozen one takes several times as long to make
class Outcome(ReleasedOutcomeFields):
    """How a trial ended, and what was measured. None always means unknown."""

    status: Status = Status.DONE
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Finite numbers and booleans by name. On a control, `caught` is a false alarm."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """Short text about the trial. A number that is not finite is kept here, as text."""
    unread: tuple[str, ...] = ()
    """The keys of the result that are neither a metric nor a label. Their values are in `raw`."""
    cost_usd: float | None = None
    """What the arm's own work cost."""
    spend_usd: float | None = None
    """All that was paid, where that is more than `cost_usd`."""
    spend_is_partial: bool | None = None
    """True if more may have been billed, as for a request that was never answered."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cpu_seconds: float | None = None
    duration_seconds: float | None = None
    error: str | None = None
    """Why the trial errored, or what a finished one reported beside its result."""
    failure: str | None = None
    """Why the trial did not succeed, from the harness's fixed list."""
    models: tuple[str, ...] = ()
    output_hash: str | None = None
    """A digest of what the system under test produced, to spot caches and changes that never arrived."""
    findings: tuple[Finding, ...] = ()
    details: Table = field(default_factory=dict)
    """Small harness-specific figures for the manifest, such as tokens and dollars per role."""
    raw: Mapping[str, str] = field(default_factory=dict)
    """File name → text. Kept in the working state and never in evidence."""
    output: bytes | None = None
    """What a scorer needs to score the trial again. Kept byte for byte in the working state, never in evidence."""
    scored_by: str | None = None
    """The `Scorer.key` under which the harness has already scored `output`."""
    inputs: tuple[InputSet, ...] = ()
    """What the trial read, beyond the arm's identity and the case's key."""

    @property
    def errored(self) -> bool:
        return self.status == "errored"  # looking up Status.ERRORED would take most of the time

    @property
    def timed_out(self) -> bool:
        return self.status == "timed_out"

    def value(self, metric: str) -> float | None:
        """A metric as the trial gave it, or else as its usage was measured."""
        if metric in self.metrics:
            return self.metrics[metric]
        return getattr(self, metric) if metric in USAGE else None

    @property
    def paid_usd(self) -> float | None:
        return self.cost_usd if self.spend_usd is None else self.spend_usd

    @property
    def may_have_paid_more(self) -> bool:
        return self.paid_usd is None or bool(self.spend_is_partial)

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


def errored(message: str | None, **fields: Any) -> Outcome:
    return Outcome(status=Status.ERRORED, error=message, **fields)
