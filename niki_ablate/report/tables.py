"""The tables of a comparison, as cells that every format renders in its own way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from niki_ablate.analysis.result import Comparison, Row
from niki_ablate.evidence.figures import ArmFigures
from niki_ablate.report import numbers
from niki_ablate.report.numbers import Notation


@dataclass(frozen=True, slots=True)
class Cells:
    header: list[str]
    rows: list[list[str]]


def rates(result: Comparison) -> Cells:
    overall = result.overall
    notation = Notation.of(overall)
    level = overall.difference.level if overall.difference else 0.95
    header = ["stratum" if result.by == "difficulty" else result.by, "n", overall.a.name, overall.b.name]
    rows = [
        [
            name,
            f"{row.n_cases:,}",
            _rate(row, row.a, notation),
            _rate(row, row.b, notation),
            notation.difference(row.difference),
            _verdict(row),
        ]
        for name, row in (*result.strata.items(), ("all", overall))
    ]
    same_level = all(
        row.difference is None or row.difference.level == level for row in result.strata.values()
    )
    return Cells([*header, f"B − A ({100 * level:.3g}%)" if same_level else "B − A", "verdict"], rows)


def _rate(row: Row, arm: ArmFigures, notation: Notation) -> str:
    mean = arm.rate.mean
    if mean is None:
        return "not measurable" if row.n_cases else numbers.NO_VALUE
    if not row.pass_fail:
        return notation.value(mean)
    if len(arm.repetitions) == 1 and row.differing_cases is not None:
        return f"{notation.value(mean)} ({round(mean * row.n_cases):,} of {row.n_cases:,})"
    return f"{notation.value(mean)} ({notation.span(arm.rate)})"


def other_metrics(result: Comparison) -> Cells | None:
    """Those beside the primary in which some case differs."""
    rows = []
    for name, row in result.metrics.items():
        if name != result.metric and not row.is_equal:
            notation = Notation.of(row)
            means = (notation.value(arm.rate.mean) for arm in (row.a, row.b))
            rows.append(
                [
                    name + " ↓" * row.lower_is_better,
                    *means,
                    notation.difference(row.difference),
                    _verdict(row),
                ]
            )
    overall = result.overall
    return Cells(["metric", overall.a.name, overall.b.name, "B − A", "verdict"], rows) if rows else None


def _verdict(row: Row) -> str:
    hopeless = row.difference is None or row.n_units < (row.differing_needed or 0)
    return "no verdict" if hopeless and row.verdict == "inconclusive" else row.verdict


def arms(result: Comparison) -> Cells:
    """A line appears only if it says something about either arm."""
    row, unit = result.overall, result.cost_unit
    a, b = row.a, row.b
    notation = Notation.of(row)
    lines: list[tuple[str, object, Callable[[ArmFigures], str]]] = [
        (
            f"{'rate' if row.pass_fail else result.metric} per repetition",
            len(a.repetitions) > 1,
            lambda arm: _per_repetition(arm, notation),
        ),
        (
            f"{result.metric}, min–max",
            len(a.repetitions) > 1 and not row.pass_fail,
            lambda arm: notation.span(arm.rate),
        ),
        ("cost per repetition", True, lambda arm: numbers.cost_range(arm.cost, unit)),
        (
            _cost_per_pass(result),
            unit and row.pass_fail and not row.lower_is_better,
            lambda arm: numbers.amount(arm.cost_per_caught, unit) if arm.rate.mean else numbers.NO_VALUE,
        ),
        (
            "errors, timeouts",
            result.paired,
            lambda arm: f"{arm.errors:,}, {arm.timeouts:,} of {arm.trials:,} trials",
        ),
        ("false alarms", a.false_alarms or b.false_alarms, lambda arm: numbers.share(arm.false_alarms)),
        (
            "extension used",
            a.extension_used or b.extension_used,
            lambda arm: numbers.share(arm.extension_used),
        ),
        (
            "baseline side's rate",
            a.baseline_catch_rate is not None,
            lambda arm: numbers.percent(arm.baseline_catch_rate),
        ),
        ("false approvals cut by", a.baseline_catch_rate is not None and not result.ablation, _reduction),
        (
            "graded agreement",
            result.measure == "catch" and (result.ablation or a.grader_agreement or b.grader_agreement),
            lambda arm: numbers.share(arm.grader_agreement, "ungraded"),
        ),
    ]
    rows = [[label, cell(a), cell(b)] for label, shown, cell in lines if shown]
    rows += [
        [f"failure: {name}", *(f"{arm.failures.get(name, 0):,}" for arm in (a, b))]
        for name in sorted({*a.failures, *b.failures})
    ]
    sides = [result.provenance[side] for side in "ab"]
    if any(side.spend_usd for side in sides):
        spent = [numbers.spend(side.spend_usd, side.unpriced_attempts > 0) for side in sides]
        rows.append(["spent in all", *spent])
    return Cells(["", a.name, b.name], rows)


def _cost_per_pass(result: Comparison) -> str:
    return f"cost per {result.metric if result.overall.pass_fail else 'pass'}"


def _per_repetition(arm: ArmFigures, notation: Notation) -> str:
    shown = [notation.value(each.rate).rstrip("%") for each in arm.repetitions[:6]]
    return " ".join(shown) + (" …" if len(arm.repetitions) > 6 else "")


def _reduction(arm: ArmFigures) -> str:
    cut = arm.false_approval_reduction_pct
    return "undefined" if cut is None else f"{numbers.points(cut / 100, 1)}%"


def claims(label: str, rows: Mapping[str, Row]) -> Cells:
    """What B keeps and costs in each group, and the claim if there is one."""
    return Cells(
        [label, "n", "kept", "cost ratio", "claim"],
        [
            [
                name,
                f"{row.n_cases:,}",
                numbers.ratio(row.retention),
                numbers.ratio(row.cost_ratio),
                row.claim or numbers.NO_VALUE,
            ]
            for name, row in rows.items()
        ],
    )


def stratum_costs(result: Comparison) -> Cells:
    """Each arm's costs, errors and false alarms in each stratum."""
    unit = result.cost_unit
    return Cells(
        [
            result.by,
            "arm",
            "cost per repetition",
            _cost_per_pass(result),
            "errors",
            "false alarms",
        ],
        [
            [
                name,
                arm.name,
                numbers.cost_range(arm.cost, unit),
                numbers.amount(arm.cost_per_caught, unit)
                if arm.rate.mean and row.pass_fail and not row.lower_is_better
                else numbers.NO_VALUE,
                f"{arm.errors:,} of {arm.trials:,}",
                numbers.share(arm.false_alarms),
            ]
            for name, row in result.strata.items()
            for arm in (row.a, row.b)
        ],
    )
