"""The result of comparing two arms. As JSON it is `comparison.json`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from niki_ablate.analysis.movement import Movement
from niki_ablate.analysis.ranked import Ranking
from niki_ablate.core.metrics import CAUGHT
from niki_ablate.core.notebook import Displayed
from niki_ablate.core.records import Claim, Notice
from niki_ablate.evidence.figures import ArmFigures
from niki_ablate.evidence.model import METHOD, EarlyStop, Look, Slice
from niki_ablate.stats.bootstrap import Estimate


@dataclass(frozen=True, slots=True, kw_only=True)
class Row:
    """One metric on all cases, or on one stratum. Differences are B − A, and the verdict speaks of B."""

    n_cases: int
    """Those with a result in both arms, without controls."""
    n_clusters: int | None = None
    """The clusters that those cases form; None if no cluster is declared."""
    a: ArmFigures
    b: ArmFigures
    difference: Estimate | None
    retention: Estimate | None
    """B / A, or A / B where lower is better. Undefined for a metric that can be negative."""
    cost_ratio: Estimate | None
    p_value: float | None
    p_adjusted: float | None
    """After Holm's correction over the variants, and the strata or further metrics. The verdict uses this."""
    verdict: str
    claim: str | None
    differing_cases: int | None = None
    """In clusters, if there are any."""
    differing_needed: int | None = None
    cases_for_verdict: int | None = None
    cases_for_claim: int | None = None
    errors_decide: bool = False
    """The verdict or claim was withdrawn, since it depends on how the errored trials would have ended."""
    units_needed: int | None = None
    """Set if `equivalent` or `met` was withheld: the cases or clusters that it takes to rule out a rare loss."""
    pass_fail: bool = True
    lower_is_better: bool = False
    range: tuple[float, float] | None = (0.0, 1.0)
    margin: float | None = None
    """The largest difference that counts as equivalent; None if none does."""
    interval_method: str | None = None
    """What gave the intervals of the means, difference and retention: "bootstrap", "closed form" or "mixed".
    None without paired cases. After an early stop the difference has a confidence sequence instead."""
    cost_ratio_method: str | None = None

    @property
    def is_equal(self) -> bool:
        """No case differs, and neither arm lacks more values than the other."""
        return self.differing_cases == 0 and self.a.errors == self.b.errors

    @property
    def n_units(self) -> int:
        return self.n_cases if self.n_clusters is None else self.n_clusters


@dataclass(frozen=True, slots=True)
class RedCatches:
    trials: int
    only_red: tuple[str, ...]
    """The cases that Red caught and the other arm never did."""


@dataclass(frozen=True, slots=True)
class RedEffect:
    arm: str
    other: str
    caught_by_red: RedCatches
    without_noise: RedCatches | None
    """Without the catches graded as not merge-worthy; None while ungraded."""
    false_approval_reduction_pct: float | None
    """The share of the other arm's misses that this arm avoids; negative if it misses more."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    date_utc: str | None
    dataset: str | None
    slice: Slice | None
    commit: str | None
    dirty: bool | None
    versions: Mapping[str, str]
    models: tuple[str, ...]
    repetitions: int
    spend_usd: float | None
    unpriced_attempts: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison(Displayed):
    schema_version: int = 2
    ablation: str | None
    agent: str | None
    run_id: str | None
    hypothesis: str | None
    dimension: str | None
    harness: str
    method: int = METHOD
    metric: str = CAUGHT
    """The primary metric, of which `overall` and `strata` speak."""
    cluster: str | None = None
    measure: str
    """It is "catch" or "success" if that is the primary metric, else "score"."""
    live: bool
    demo: bool
    single_pass: bool = False
    """It has fewer than three repetitions, and the user accepted that as evidence."""
    errors: str = "skip"
    """How errored trials count: "skip" leaves them out, and "miss" counts them as the worst."""
    imported: bool = False
    """Another tool ran the trials of an arm."""
    complete: bool
    paired: bool
    cost_unit: str | None
    claim: Claim
    stop_early: EarlyStop | None
    slice: Slice | None = None
    """How the cases were chosen, by the run or by the comparison; None if none was left out."""
    earlier_looks: tuple[Look, ...] = ()
    p_adjusted_for: str | None = None
    """What the overall `p_adjusted` allows for, such as "3 variants"; None if it is the plain p-value."""
    unbound: tuple[str, ...] = ()
    """What can change a trial's result without making it stale, in sentences."""
    overall: Row
    by: str = "difficulty"
    """The label that divides the cases into `strata`."""
    strata: Mapping[str, Row]
    categories: Mapping[str, Row] = field(default_factory=dict)
    """The claim per `category` label, if there are both."""
    metrics: Mapping[str, Row] = field(default_factory=dict)
    """Every metric on all cases, the primary first."""
    moved: Movement | None = None
    red: RedEffect | None
    opening: str | None
    notes: tuple[str, ...]
    closing: str | None
    warnings: tuple[Notice, ...]
    provenance: Mapping[str, Provenance]
    """Under "a" and "b"."""
    ranking: Ranking | None = None
    """Of all the arms, in the first comparison of several with one reference."""
