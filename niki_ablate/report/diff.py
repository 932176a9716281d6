"""A diff of two manifests, for a terminal, as Markdown or as CSV."""

import json
from collections.abc import Iterator

from niki_ablate.analysis.context import slice_name
from niki_ablate.analysis.diff import Diff, Figure, Spread
from niki_ablate.analysis.red import BY_RED
from niki_ablate.core.errors import some
from niki_ablate.core.metrics import PASS_NAMES
from niki_ablate.evidence.figures import Share
from niki_ablate.report import numbers
from niki_ablate.report.text import markdown, table, wrap
from niki_ablate.spec.guard import Difference

_LABELS = {
    "n_cases": "cases",
    BY_RED: "trials caught by Red",
    "cost_usd": "cost per repetition",
    "cpu_seconds": "CPU s per repetition",
    "spend_usd": "spent in all",
    "unpriced_attempts": "attempts that may have cost more",
    "false_approval_reduction_pct": "false approval reduction",
}
_CSV_HEADER = ("section", "key", "a", "b", "a_min", "a_max", "b_min", "b_max", "unit", "stratum", "slice")


def render_diff(diff: Diff, style: str = "table") -> str:
    if style == "csv":
        cut = {"slice": diff.slice and slice_name(diff.slice)}
        return table(_CSV_HEADER, ([*map((row | cut).get, _CSV_HEADER)] for row in _records(diff)), style)
    return "\n\n".join(_parts(diff, style))


def _records(diff: Diff) -> Iterator[dict[str, object]]:
    yield {"section": "arm", "key": "name", "a": diff.a, "b": diff.b}
    for section, found in (("provenance", diff.provenance), ("config", diff.config), ("inputs", diff.inputs)):
        for each in found or ():
            yield {"section": section, "key": each.name, "a": _cell(each.a), "b": _cell(each.b)}
    for figure in diff.all_figures:
        a, b = figure.a, figure.b
        values = {"a": a.value, "b": b.value, "a_min": a.min, "a_max": a.max, "b_min": b.min, "b_max": b.max}
        yield {"section": "figures", "key": ".".join(figure.key), "unit": figure.unit, **values}
    for case in diff.flipped or ():
        means = {"a": case.a and case.a.rate, "b": case.b and case.b.rate}
        yield {"section": "flipped", "key": case.case_id, "stratum": case.difficulty, **means}
    for section in ("only_in_a", "only_in_b", "edited_cases"):
        yield from ({"section": section, "key": case} for case in getattr(diff, section))


def _cell(value: object) -> object:
    return value if isinstance(value, int | float | None) else _value(value)


def _parts(diff: Diff, style: str) -> Iterator[str]:
    line = markdown if style == "markdown" else wrap
    cut = f" · {slice_name(diff.slice)}" if diff.slice else ""
    yield line(f"{diff.a} → {diff.b} · harness {diff.harness}{cut}")
    if diff.provenance:
        yield table(
            ["provenance", diff.a, diff.b],
            [[d.name, _value(d.a), _value(d.b)] for d in diff.provenance],
            style,
        )
    if changes := diff.changes or [*map(str, diff.config or ())]:
        yield "\n".join([line("config"), *(_item(change, style) for change in changes)])
    else:
        yield line(
            "The configs are equal." if diff.config == [] else "Configs are not recorded in both files."
        )
    if diff.inputs:
        yield "\n".join([line("inputs"), *(_item(_input(each), style) for each in diff.inputs)])
    if shown := [figure for figure in diff.all_figures if _is_shown(figure, diff)]:
        yield table(["figure (min–max)", diff.a, diff.b], [_row(figure) for figure in shown], style)
    if not diff.figures:
        yield line("No figure changed.")
    if diff.flipped:
        rows = [
            [
                flip.case_id,
                flip.difficulty,
                _result(flip.a, flip.caught_by_red[0], diff),
                _result(flip.b, flip.caught_by_red[1], diff),
            ]
            for flip in diff.flipped
        ]
        yield table(
            ["flipped case" if diff.pass_fail else f"case, by {diff.metric}", "stratum", diff.a, diff.b],
            rows,
            style,
        )
    else:
        yield line(
            ("No case flipped." if diff.pass_fail else f"No case changed in {diff.metric}.")
            if diff.flipped == []
            else "Results per case are not recorded in both files."
        )
    listed = {
        f"Only in {diff.a}": diff.only_in_a,
        f"Only in {diff.b}": diff.only_in_b,
        "Edited": diff.edited_cases,
    }
    yield from (line(f"{label}: {some(ids, 50)}") for label, ids in listed.items() if ids)


def _item(text: str, style: str) -> str:
    return f"- {markdown(text)}" if style == "markdown" else wrap(f"- {text}", "  ")


def _is_primary(figure: Figure, diff: Diff) -> bool:
    return figure.key in (("rate",), ("mean", diff.metric)) or figure.key[0].endswith(" in")


def _is_shown(figure: Figure, diff: Diff) -> bool:
    """The primary metric and a gap in the spend always are. Of the others, those that differ and are not restated."""
    if _is_primary(figure, diff) or figure.key == ("unpriced_attempts",):
        return True
    is_restated = figure.key in (("mean", BY_RED), ("mean", "cost_usd"))
    return figure.a.value != figure.b.value and not is_restated


def _row(figure: Figure) -> list[str]:
    label = (
        " ".join(figure.key)
        if figure.key[1:]
        else _LABELS.get(figure.key[0], figure.key[0].replace("_", " "))
    )
    if figure.key == ("rate",):
        label = "rate overall"
    cells = [[_written(side, figure.unit, extra) for side in (figure.a, figure.b)] for extra in range(3)]
    # Values that differ get the digits which show it.
    return [label, *next((c for c in cells if c[0].split()[0] != c[1].split()[0]), cells[0])]


def _written(spread: Spread, unit: str, extra_digits: int) -> str:
    def number(value: float) -> str:
        if unit == "usd":
            return f"{value:.6f}" if extra_digits else numbers.amount(value).removeprefix("$")
        if unit == "number":
            return (
                f"{value:,.0f}"
                if abs(value) >= 1000 and not extra_digits
                else f"{value:,.{3 + 2 * extra_digits}g}"
            )
        return f"{value * (100 if unit == 'share' else 1):.{extra_digits}f}"

    if spread.value is None:
        return numbers.NO_VALUE
    text = {"usd": "${}", "number": "{}"}.get(unit, "{}%").format(number(spread.value))
    if spread.min is not None and spread.max is not None:
        text += f" ({number(spread.min)}{' to ' if spread.min < 0 else '–'}{number(spread.max)})"
    return text.replace("-", "−")


def _input(changed: Difference) -> str:
    only = "first" if changed.b is None else "second" if changed.a is None else None
    return f"{changed.name}: {f'recorded only in the {only}' if only else 'its content differs'}"


def _value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    return (
        "–" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    )


def _result(share: Share | None, by_red: int, diff: Diff) -> str:
    if share is None:
        return "no result"
    red = f", {by_red} by Red" if by_red and diff.metric in PASS_NAMES else ""
    return f"{share.count} of {share.of}{red}" if diff.pass_fail else _value(share.rate)
