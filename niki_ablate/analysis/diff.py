"""What differs between any two manifests, also ones that are too different to compare."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from math import fsum
from typing import Any, Literal

from niki_ablate.analysis.pairing import checked_strata, easy_first
from niki_ablate.analysis.red import BY_RED, is_reds_catch
from niki_ablate.core.errors import AblateError
from niki_ablate.core.metrics import CAUGHT, PASS_NAMES
from niki_ablate.core.notebook import Displayed
from niki_ablate.core.records import UNLABELLED
from niki_ablate.evidence import scales
from niki_ablate.evidence.figures import Cost, Rate, Share, arm_figures, mean, miss_reduction_pct, tidy
from niki_ablate.evidence.model import Manifest, Slice
from niki_ablate.evidence.scales import Scale
from niki_ablate.spec.guard import Difference, differences
from niki_ablate.system import tabular

Unit = Literal["share", "percent", "usd", "number"]
_REDUCTION = "false_approval_reduction_pct"


@dataclass(frozen=True, slots=True)
class Spread:
    """A figure, with its lowest and highest repetition if it has one for each."""

    value: float | None = None
    min: float | None = None
    max: float | None = None


@dataclass(frozen=True, slots=True)
class Figure:
    key: tuple[str, ...]
    unit: Unit
    a: Spread
    b: Spread


_Entry = tuple[tuple[str, ...], tuple[Unit, Spread]]


@dataclass(frozen=True, slots=True)
class ChangedCase:
    """A case with another mean: the sum of the metric over so many trials. None if they all errored."""

    case_id: str
    difficulty: str
    a: Share | None
    b: Share | None
    caught_by_red: tuple[int, int] = (0, 0)
    """The trials of A and of B in which Red caught it."""


@dataclass(frozen=True, slots=True)
class Diff(Displayed):
    a: str
    b: str
    harness: str
    provenance: Sequence[Difference]
    config: Sequence[Difference] | None
    """None unless both files hold a config."""
    figures: Sequence[Difference]
    """Those that differ."""
    flipped: Sequence[ChangedCase] | None
    """None unless both files hold results per case."""
    only_in_a: Sequence[str]
    only_in_b: Sequence[str]
    edited_cases: Sequence[str]
    """The same id, but other content."""
    metric: str = CAUGHT
    """That of `flipped`: the first manifest's primary."""
    pass_fail: bool = True
    inputs: Sequence[Difference] = ()
    """The files that the trials read or the config names, where their digests differ or only one has them."""
    all_figures: Sequence[Figure] = ()
    """Also those that are equal, with their ranges over repetitions."""
    changes: Sequence[str] = ()
    """How the configs differ, in words."""
    slice: Slice | None = None
    """The strata that were asked for, within the slice that both arms ran."""


def diff_manifests(a: Manifest, b: Manifest, difficulty: Sequence[str] = ()) -> Diff:
    per_case = bool(a.trials and b.trials)
    if difficulty and not per_case:
        raise AblateError(
            f"--difficulty needs results per case, and {(b if a.trials else a).arm} has only totals. "
            "Keep each eval_report.json beside its manifest."
        )
    strata = checked_strata(difficulty, a, b)
    metrics = {name for arm in (a, b) for name in (arm.primary, *arm.metric_names)}
    scale_of = {name: scales.scale_of(name, [a, b]) for name in metrics}
    a, b = _within(a, b, strata), _within(b, a, strata)
    figures = _figures(a, b, scale_of)
    shared = sorted(a.cases.keys() & b.cases.keys())
    scale = scale_of[a.primary]
    of_a, of_b = scales.values(a, scale), scales.values(b, scale)
    flips = (
        ChangedCase(
            case,
            a.cases[case].difficulty,
            _total(of_a[case]),
            _total(of_b[case]),
            (_by_red(a, case), _by_red(b, case)),
        )
        for case in sorted(shared, key=lambda case: easy_first(a.cases[case].difficulty))
        if scale.pass_fail or a.cases[case].expected_caught
    )
    return Diff(
        a=a.arm,
        b=b.arm,
        harness=" and ".join(dict.fromkeys((a.harness, b.harness))),
        provenance=differences(_provenance(a), _provenance(b)),
        config=differences(a.design.config, b.design.config) if a.design and b.design else None,
        figures=[Difference(f.key, f.a.value, f.b.value) for f in figures if f.a.value != f.b.value],
        flipped=[f for f in flips if _mean(f.a) != _mean(f.b)] if per_case else None,
        only_in_a=sorted(a.cases.keys() - b.cases.keys()) if per_case else [],
        only_in_b=sorted(b.cases.keys() - a.cases.keys()) if per_case else [],
        edited_cases=[c for c in shared if len({a.cases[c].hash, b.cases[c].hash} - {None}) == 2],
        metric=a.primary,
        pass_fail=scale.pass_fail,
        inputs=_inputs(a, b),
        all_figures=figures,
        slice=_slice(a, b, strata),
    )


def _within(arm: Manifest, other: Manifest, strata: Sequence[str]) -> Manifest:
    """The arm on the cases of these strata, or on all. A case without a stratum takes the other arm's."""
    cases = {
        case.id: replace(case, difficulty=other.cases[case.id].difficulty)
        if case.difficulty == UNLABELLED and case.id in other.cases
        else case
        for case in arm.cases.values()
    }
    chosen = {
        name: case for name, case in cases.items() if not strata or tabular.label(case.difficulty) in strata
    }
    if len(chosen) == len(cases):
        return replace(arm, cases=cases)
    if not chosen:
        raise AblateError(
            f"--difficulty: {arm.arm} has no case in {' or '.join(strata)}. Name a stratum of both arms."
        )
    trials = [row for row in arm.trials if row.case_id in chosen]
    return replace(arm, cases=chosen, trials=trials, unused_spend_usd=0.0, stated_agreement=None)


def _slice(a: Manifest, b: Manifest, strata: Sequence[str]) -> Slice | None:
    """Slices that differ between the arms are part of the provenance."""
    cut = a.design.slice if a.design and b.design and a.design.slice == b.design.slice else Slice()
    cut = replace(cut, difficulty=tuple(sorted({*(strata or cut.difficulty)}, key=easy_first)))
    return None if cut == Slice() else cut


def _inputs(a: Manifest, b: Manifest) -> list[Difference]:
    if not (a.design and b.design):
        return []
    of_a, of_b = ({**design.named_files, **design.inputs} for design in (a.design, b.design))
    return [
        Difference((name,), of_a.get(name), of_b.get(name))
        for name in sorted({*of_a, *of_b})
        if of_a.get(name) != of_b.get(name)
    ]


def _total(values: Sequence[float | None]) -> Share | None:
    known = [value for value in values if value is not None]
    total = fsum(known)
    return Share(int(total) if total.is_integer() else total, len(known)) if known else None


def _mean(share: Share | None) -> float | None:
    return None if share is None else tidy(share.rate)


def _provenance(arm: Manifest) -> dict[str, Any]:
    names = (
        "harness",
        "date_utc",
        "dataset",
        "mode",
        "niki_version",
        "commit",
        "dirty",
        "versions",
        "models",
        "demo",
    )
    facts = {name: getattr(arm, name) for name in names}
    if arm.design:
        apart = ("config", "identity_hash", "inputs", "named_files")
        facts |= {key: value for key, value in asdict(arm.design).items() if key not in apart}
        facts["earlier_looks"] = len(arm.design.earlier_looks)
        facts |= {"method": arm.method, "metric": arm.primary, "cluster": arm.measures.cluster}
    return facts


def _figures(a: Manifest, b: Manifest, scale_of: Mapping[str, Scale]) -> list[Figure]:
    """The strata come first, from easy to hard, and then the primary metric over all cases."""
    of_a, of_b = (dict(_of_totals(arm) if arm.totals else _of_trials(arm, scale_of)) for arm in (a, b))
    keys = [*of_a | of_b]
    strata = sorted((key for key in keys if key[0].endswith(" in")), key=lambda key: easy_first(key[1]))
    figures = []
    for key in dict.fromkeys([*strata, *keys]):
        (unit, old), (other_unit, new) = (side.get(key, (None, Spread())) for side in (of_a, of_b))
        if old.value is not None or new.value is not None:
            figures.append(Figure(key, unit or other_unit or "number", old, new))
    return figures


def _spread(figure: Rate | Cost | None) -> Spread:
    return Spread(figure.mean, figure.min, figure.max) if figure else Spread()


def _over(repetitions: Iterable[float | None]) -> Spread:
    known = [value for value in repetitions if value is not None]
    return Spread(tidy(mean(known)), min(known), max(known)) if known else Spread()


def _of_totals(arm: Manifest) -> Iterator[_Entry]:
    rates, baselines = [t.rate for t in arm.totals], [t.baseline_rate for t in arm.totals]
    yield ("rate",), ("share", _over(rates))
    yield ("n_cases",), ("number", Spread(arm.totals[0].n_cases))
    yield ("cost_usd",), ("usd", _over(total.cost_usd for total in arm.totals))
    yield ("baseline_catch_rate",), ("share", _over(baselines))
    yield (_REDUCTION,), ("percent", Spread(miss_reduction_pct(mean(rates), mean(baselines))))


def _of_trials(arm: Manifest, scale_of: Mapping[str, Scale]) -> Iterator[_Entry]:
    def mean_of(metric: str, cases: Iterable[str]) -> tuple[Unit, Spread]:
        scale = scale_of[metric]
        return "share" if scale.pass_fail else "number", _spread(arm_figures(arm, [*cases], None, scale).rate)

    is_rate = arm.primary in PASS_NAMES
    for name, cases in arm.strata.items() if len(arm.strata) > 1 else ():
        yield ("rate in" if is_rate else f"mean {arm.primary} in", name), mean_of(arm.primary, cases)
    yield ("rate",) if is_rate else ("mean", arm.primary), mean_of(arm.primary, arm.cases)
    yield ("n_cases",), ("number", Spread(len(arm.cases)))
    if BY_RED in arm.metric_names:
        yield (BY_RED,), ("number", Spread(sum(_by_red(arm, case) for case in arm.cases)))
    for name in arm.metric_names:
        if name != arm.primary:
            yield ("mean", name), mean_of(name, arm.cases)
    overall = arm_figures(arm, list(arm.cases), "cpu_seconds" if arm.traits.compares_cpu else None)
    yield ("cost_usd",), ("usd", _spread(overall.cost_usd))
    yield ("cpu_seconds",), ("number", _spread(overall.cost))
    yield ("spend_usd",), ("usd", Spread(arm.spend_usd))
    if arm.unpriced_attempts and arm.spend_usd is not None:
        yield ("unpriced_attempts",), ("number", Spread(arm.unpriced_attempts))
    yield ("errors",), ("number", Spread(overall.errors))
    yield ("timeouts",), ("number", Spread(overall.timeouts))
    yield ("baseline_catch_rate",), ("share", Spread(overall.baseline_catch_rate))
    yield (_REDUCTION,), ("percent", Spread(overall.false_approval_reduction_pct))
    shares = {"false_alarm_rate": overall.false_alarms, "grader_agreement": overall.grader_agreement}
    yield from (((name,), ("share", Spread(_mean(share)))) for name, share in shares.items())


def _by_red(arm: Manifest, case: str) -> int:
    rows = arm.by_case[case] if arm.cases[case].expected_caught else ()
    return sum(is_reds_catch(arm, row) for row in rows if not row.outcome.errored)
