"""A search's result for the terminal, as Markdown, JSON and CSV, and as a claim block."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from urllib.parse import quote

from niki_ablate.core.records import Notice
from niki_ablate.report import numbers, sentences, tables
from niki_ablate.report.numbers import NO_VALUE, Notation, counted, spend
from niki_ablate.report.text import WIDTH, markdown, one_line, table, wrap
from niki_ablate.search.result import ORIGINAL_READ, Pick, Search, is_dearer, setting
from niki_ablate.stats.bootstrap import Estimate

_MOST_NAMED = 6
CSV_HEADER = (
    *("ablation", "agent", "name"),
    *(f"{name}_{end}" for name in ("effect", "cost_effect") for end in ("estimate", "low", "high")),
    *("in_candidate", "confirmed"),
)


def render_search(results: Sequence[Search], style: str = "table") -> str:
    """`results` in the `style` "table", "markdown", "json" or "csv". Only Markdown and JSON carry the warnings."""
    if style == "json":
        documents = [asdict(result) for result in results]
        return json.dumps(documents[0] if len(results) == 1 else documents, indent=2, allow_nan=False)
    if style == "csv":
        return table(CSV_HEADER, [row for result in results for row in csv_rows(result)], "csv")
    parts = {"table": _terminal, "markdown": _markdown}[style]
    return "\n\n\n".join("\n\n".join(filter(None, parts(result))) for result in results)


def title(result: Search) -> str:
    marks = (None if result.complete else "INCOMPLETE", "DEMO" if result.demo else None)
    agent, only = result.agent and f"agent {result.agent}", result.slice and f"only {result.slice}"
    return " · ".join(
        filter(None, (*marks, result.ablation, agent, "search", f"harness {result.harness}", only))
    )


def headline(result: Search) -> str:
    if result.chosen:
        return f"Confirmed: {_described(result, result.chosen)}"
    return "Nothing cheaper could be confirmed"


def conclusion(result: Search) -> list[str]:
    """The sentences to paste."""
    pick, confirmation = result.candidate, result.confirmation
    status = "Demo, not evidence. " * result.demo + (f"Only {result.slice}. " if result.slice else "")
    nothing = f"{status}Nothing cheaper could be confirmed"
    more = result.cases_needed and f" A dataset of about {result.cases_needed:,} cases would"
    lossless = f"{more} be needed to confirm a config that loses nothing." if more else ""
    if not (pick and confirmation):
        if not result.complete:
            return [f"{nothing}: the spend cap stopped the search before it had a candidate."]
        return [
            f"{nothing}: on {counted(result.searched_cases, 'case')}, no cheaper config looked likely to meet "
            f"the claim ({_terms(result)}).{lossless}"
        ]
    row = confirmation.overall
    unit = {"cpu_seconds": " in CPU seconds", "tokens": " in tokens"}.get(confirmation.cost_unit or "", "")
    cost = f"{numbers.ratio(row.cost_ratio)} of the cost{unit}" if row.cost_ratio else "an unknown cost"
    noun = f"{'performance in ' * row.lower_is_better}{sentences.noun(confirmation)}"
    kept = f"{numbers.ratio(row.retention) if row.retention else 'an undefined share'} of the {noun}"
    clusters = f" in {counted(row.n_units, 'cluster')}" if row.n_clusters else ""
    cases = f"{counted(row.n_cases, 'held-out case')}{clusters}"
    found = f"{_described(result, pick)} keeps {kept} at {cost}, on {cases}."
    why = "; errored trials decide it" if row.errors_decide and not result.chosen else ""
    claim = f"Claim ({_terms(result)}): {row.claim}{why}."
    looks = len(confirmation.earlier_looks)
    seen = (
        [f"These cases were not unseen: {counted(looks, 'earlier look')} used some of them."] if looks else []
    )
    if any(warning.code == ORIGINAL_READ for warning in result.warnings):
        seen.append("The trials may have read the dropped sections all the same.")
    if result.chosen:
        return [f"{status}Confirmed: {found}", claim, *seen]
    unfinished = "" if result.complete else ": the confirmation is incomplete"
    if result.complete and is_dearer(confirmation):
        return [f"{nothing}: the best candidate costs more than the base. {found}", claim, *seen]
    return [
        f"{nothing}{unfinished}. The best candidate: {found}",
        claim + (f"{more} settle it." if more and row.cases_for_claim else lossless),
        *seen,
    ]


def claim_text(result: Search, folder: str) -> str:
    codes = ", ".join(dict.fromkeys(warning.code for warning in all_warnings(result)))
    said = (result.opening, *conclusion(result), codes and f"Warnings: {codes}.")
    lines = (
        f"**{markdown(title(result))}**",
        "",
        *map(markdown, filter(None, said)),
        "",
        f"[Evidence]({quote(folder)})",
    )
    return "\n".join(f"> {line}".rstrip() for line in lines)


def all_warnings(result: Search) -> list[Notice]:
    return [*result.warnings, *(result.confirmation.warnings if result.confirmation else ())]


def _terms(result: Search) -> str:
    ceiling = result.claim.max_cost_ratio
    return f"≥ {100 * (result.claim.min_retention or 0):g}%" + (
        f" at ≤ {100 * ceiling:g}%" if ceiling else ""
    )


def _described(result: Search, pick: Pick) -> str:
    kept = [part for part in result.parts if part not in pick.dropped]
    words = [setting(key, value) for key, value in pick.values.items()]
    if len(pick.dropped) > max(len(kept), 3):
        words.append(
            f"only {_listed(kept)} of its {len(result.parts)} optional parts"
            if kept
            else f"none of its {len(result.parts)} optional parts"
        )
    elif pick.dropped:
        return (
            f"{result.base}{f' with {_listed(words)} and' if words else ''} without {_listed(pick.dropped)}"
        )
    return f"{result.base} with {_listed(words)}"


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[: _MOST_NAMED - 1])} and {len(names) - _MOST_NAMED + 1} more"
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def effort(result: Search) -> str:
    sides = result.confirmation.provenance.values() if result.confirmation else ()
    is_partial = any(s.unpriced_attempts for s in sides) or any(
        w.code == "spend-incomplete" for w in result.warnings
    )
    spent = f" for {spend(result.spend_usd, is_partial)}" if result.spend_usd else ""
    return (
        f"{counted(result.configs, 'config')} tried on {counted(result.searched_cases, 'case')}, with "
        f"{result.held_out_cases:,} held out · {counted(result.trials, 'trial')}{spent} · seed {result.seed}"
    )


def is_picked(result: Search, name: str) -> bool | None:
    pick = result.candidate
    if pick is None:
        return None
    return (
        name not in pick.dropped
        if name in result.parts
        else name in map(setting, pick.values, pick.values.values())
    )


def effect_names(result: Search) -> list[str]:
    """The parts that earn most come first, and then the values in the order of the grid."""
    sign = 1 if result.lower_is_better else -1
    parts = sorted(
        (name for name in result.effects if name in result.parts),
        key=lambda n: sign * result.effects[n].estimate,
    )
    return [*parts, *(name for name in result.effects if name not in result.parts)]


def effects_table(result: Search) -> tables.Cells:
    widest = max((each.upper - each.low for each in result.effects.values()), default=0)
    largest = max((abs(each.estimate) for each in result.effects.values()), default=0)
    digits = max(0, 2 - math.floor(math.log10(5 * max(widest, largest / 100) or 1)))
    notation = Notation(result.pass_fail, 0 if result.pass_fail else digits)
    rows = []
    for name in (*effect_names(result), *result.untested):
        words = ("keep", "drop") if name in result.parts else ("use", "")
        picked = is_picked(result, name)
        cells = (notation.difference(result.effects.get(name)), _cost(result.cost_effects.get(name)))
        rows.append([name, *cells, "" if picked is None else words[not picked]])
    earns = f"{'points' if result.pass_fail else result.metric}{' ↓' * result.lower_is_better}"
    last = "chosen" if result.chosen else "tried" if result.candidate else ""
    header = ["part" if result.parts else "value", f"adds {earns} (95%)", "adds % of cost (95%)", last]
    return tables.Cells(header, rows)


def _cost(share: Estimate | None) -> str:
    return Notation(True, 0).difference(share) if share else NO_VALUE


def legend(result: Search) -> str:
    untested = " A dash means that the trials cannot tell." if result.untested else ""
    return f"Unadjusted averages over the configs tried. Only held-out cases are evidence.{untested}"


def _terminal(result: Search) -> Iterator[str | None]:
    yield result.opening and wrap(result.opening)
    spent = effort(result)
    lines = [spent] if len(spent) <= WIDTH else spent.split(" · ", 1)
    yield "\n".join(map(wrap, (title(result), *lines)))
    effects = effects_table(result)
    header, rows = effects.header, effects.rows
    room = WIDTH - sum(max(len(row[n]) for row in (header, *rows)) + 4 for n in (1, 2, 3))
    shown = [[_shortened(one_line(name), max(room, 12)), *cells] for name, *cells in rows]
    yield f"{table(header, shown)}\n{wrap(legend(result))}"
    yield "\n".join(map(wrap, conclusion(result)))


def _shortened(name: str, room: int) -> str:
    return name if len(name) <= room else f"{name[: room // 3]}…{name[room // 3 + 1 - room :]}"


def _markdown(result: Search) -> Iterator[str | None]:
    yield f"## {markdown(title(result))}"
    yield result.opening and f"> {markdown(result.opening)}"
    first, *rest = map(markdown, conclusion(result))
    yield " ".join([f"**{first}**", *rest])
    yield markdown(f"{effort(result)} · {result.date_utc}")
    effects = effects_table(result)
    yield table(effects.header, effects.rows, "markdown")
    yield markdown(legend(result))
    if result.confirmation:
        yield "### On the held-out cases"
        rates = tables.rates(result.confirmation)
        yield table(rates.header, rates.rows, "markdown")
    if warnings := all_warnings(result):
        yield "### Warnings and limits"
        yield "\n".join(f"- {markdown(f'{warning.code}: {warning.message}')}" for warning in warnings)


def csv_rows(result: Search) -> Iterator[list[object]]:
    for name in (*result.effects, *result.untested):
        found = (result.effects.get(name), result.cost_effects.get(name))
        limits = [getattr(each, end, None) for each in found for end in ("estimate", "low", "high")]
        yield [result.ablation, result.agent, name, *limits, is_picked(result, name), bool(result.chosen)]
