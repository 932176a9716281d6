"""The tables of a comparison, as cells that every format renders in its own way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from niki_ablate.analysis.result import Comparison, Row
from niki_ablate.evidence.figures import ArmFigures
from niki_ablate.report import numbers


@dataclass(frozen=True, slots=True)
class Cells:
    header: list[str]
    rows: list[list[str]]


def rates(result: Comparison) -> Cells:
    overall = result.overall
    digits = numbers.decimals(overall.n_cases)
    level = overall.difference.level if overall.difference else 0.95
    header = ["stratum" if result.by == "difficulty" else result.by, "n", overall.a.name, overall.b.name]
    rows = [
        [
            name,
            f"{row.n_cases:,}",
            _rate(row, row.a),
            _rate(row, row.b),
            numbers.difference(row.difference, digits),
            _verdict(row),
        ]
        for name, row in (*result.strata.items(), ("all", overall))
    ]
    same_level = all(
        row.difference is None or row.difference.level == level for row in result.strata.values()
    )
    return Cells([*header, f"B − A ({100 * level:.3g}%)" if same_level else "B − A", "verdict"], rows)


def _rate(row: Row, arm: ArmFigures) -> str:
    if len(arm.repetitions) == 1 and arm.rate.mean is not None and row.differing_cases is not None:
        return f"{numbers.percent(arm.rate.mean)} ({round(arm.rate.mean * row.n_cases):,} of {row.n_cases:,})"
    return "not measurable" if arm.rate.mean is None and row.n_cases else numbers.rate_range(arm.rate)


def _verdict(row: Row) -> str:
    hopeless = row.difference is None or row.n_cases < (row.differing_needed or 0)
    return "no verdict" if hopeless and row.verdict == "inconclusive" else row.verdict


def arms(result: Comparison) -> Cells:
    """A line appears only if it says something about either arm."""
    row, unit = result.overall, result.cost_unit
    a, b = row.a, row.b
    caught = "caught" if result.measure == "catch" else result.measure
    lines: list[tuple[str, object, Callable[[ArmFigures], str]]] = [
        ("rate per repetition", len(a.repetitions) > 1, _per_repetition),
        ("cost per repetition", True, lambda arm: numbers.cost_range(arm.cost, unit)),
        (
            f"cost per {caught}",
            unit,
            lambda arm: numbers.amount(arm.cost_per_caught, unit) if arm.rate.mean else numbers.NO_VALUE,
        ),
        (
            "errors, timeouts",
            result.paired,
            lambda arm: f"{arm.errors:,}, {arm.timeouts:,} of {arm.trials:,} trials",
        ),
        ("false alarms", a.false_alarms or b.false_alarms, lambda arm: numbers.share(arm.false_alarms)),
        ("mean duration", result.measure == "success" and a.mean_duration_seconds is not None, _duration),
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
            result.measure == "catch" and result.ablation,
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
        spent = [
            ("≥ " if s.unpriced_attempts and s.spend_usd else "") + numbers.amount(s.spend_usd) for s in sides
        ]
        rows.append(["spent in all", *spent])
    return Cells(["", a.name, b.name], rows)


def _per_repetition(arm: ArmFigures) -> str:
    shown = [numbers.percent(each.rate).rstrip("%") for each in arm.repetitions[:6]]
    return " ".join(shown) + (" …" if len(arm.repetitions) > 6 else "")


def _reduction(arm: ArmFigures) -> str:
    cut = arm.false_approval_reduction_pct
    return "undefined" if cut is None else f"{numbers.points(cut / 100, 1)}%"


def _duration(arm: ArmFigures) -> str:
    return numbers.UNKNOWN if arm.mean_duration_seconds is None else f"{arm.mean_duration_seconds:,.1f} s"


def claims(label: str, rows: Mapping[str, Row]) -> Cells:
    """What B keeps and costs in each group, and the claim if there is one."""
    return Cells(
        [label, "n", "rate kept", "cost ratio", "claim"],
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
            f"cost per {'caught' if result.measure == 'catch' else result.measure}",
            "errors",
            "false alarms",
        ],
        [
            [
                name,
                arm.name,
                numbers.cost_range(arm.cost, unit),
                numbers.amount(arm.cost_per_caught, unit) if arm.rate.mean else numbers.NO_VALUE,
                f"{arm.errors:,} of {arm.trials:,}",
                numbers.share(arm.false_alarms),
            ]
            for name, row in result.strata.items()
            for arm in (row.a, row.b)
        ],
    )
