"""Warnings about a comparison, each with its symptom, its likely cause and the remedy.

Those about metrics and clusters are in `metric_warnings`.
"""

import heapq
from collections.abc import Iterator
from datetime import datetime, timedelta
from operator import itemgetter

import numpy as np

from niki_ablate.analysis.pairing import MAX_UNPRICED, Pair
from niki_ablate.analysis.result import Comparison, Row
from niki_ablate.core.errors import some
from niki_ablate.core.metrics import SUCCESS, USAGE
from niki_ablate.core.records import MIN_REPETITIONS, Notice, Outcome
from niki_ablate.evidence import format1
from niki_ablate.evidence.model import Manifest
from niki_ablate.spec.guard import NO_DIMENSION, differences

CEILING, FLOOR = 0.95, 0.05
_ENOUGH_CASES = 3
_NOTABLE_FEES = 0.1
MANY_CASES = 20


def find_warnings(result: Comparison, pair: Pair) -> tuple[Notice, ...]:
    found = [*pair.a.notices, *pair.b.notices, *_about_the_run(result, pair), *_about_provenance(pair)]
    if result.paired:
        found += [*_about_trials(result, pair), *_about_costs(result, pair), *_about_rates(result)]
        found += [*_about_sameness(result, pair), *_about_extensions(pair)]
    return tuple(dict.fromkeys(found))


def _about_the_run(result: Comparison, pair: Pair) -> Iterator[Notice]:
    arms = (pair.a, pair.b)
    if result.demo:
        yield Notice(
            "demo",
            f"This is a demo, not evidence: a result needs {MIN_REPETITIONS} or more repetitions of each arm "
            "in every stratum, and no --demo."
            + (" To accept fewer, pass --single-pass." if result.imported else ""),
        )
    if result.single_pass:
        yield Notice(
            "single-pass",
            f"There are fewer than {MIN_REPETITIONS} repetitions, which --single-pass accepts. The intervals cover "
            "how cases and their trials vary, but not what hit a whole pass, such as a provider's bad hour.",
        )
    for arm in arms:
        if not arm.complete:
            left = f"{arm.trials_left:,} trials are left" if arm.design else "it did not finish"
            unfinished = f"{left}, and " if arm.trials_left or arm.unfinished else ""
            yield Notice(
                "incomplete",
                f"The run of {arm.arm} is incomplete: {unfinished}{arm.errors:,} of {len(arm.trials):,} trials "
                + (
                    f"errored. {'Run the same command again to resume' if arm.design else 'Run those again'}."
                    if arm.errors == sum(row.outcome.errored for row in arm.trials)
                    else f"errored or have no {arm.primary}."
                ),
            )
        if arm.traits.unmeasurable and result.metric not in USAGE:
            yield Notice(
                "not-measurable", f"The rate of {arm.arm} is not measurable. {arm.traits.unmeasurable}"
            )
    if result.imported and result.dimension:
        if not differences(pair.a.config, pair.b.config):
            yield Notice(
                "same-configs",
                f"{pair.a.arm} and {pair.b.arm} have the same stored config. If they differ at all, it is in the "
                "tasks or the agent's code, where one dimension and equal budgets could not be checked.",
            )
    elif result.imported:
        yield Notice(
            "budgets-not-checked",
            "These files hold no configs, so equal budgets were not checked, nor that the arms differ in "
            "one dimension only. Check that yourself, or let `niki-ablate run` make both arms.",
        )
    if not result.paired:
        yield Notice(
            "totals-only",
            "Only totals are known, so pairing, strata and the p-value are missing, and the intervals of the rates "
            "are conservative unpaired ones. That of the cost ratio covers only how runs on these cases vary. "
            "Keep each eval_report.json beside its manifest.",
        )
    elif unmatched := pair.a.cases.keys() ^ pair.b.cases.keys():
        yield Notice(
            "common-cases",
            f"Cases that only one arm has are left out ({len(unmatched):,}): {some(unmatched)}. "
            "If they are missing for a reason, the result is biased: run them too.",
        )
    if result.stop_early and result.stop_early.stopped:
        yield Notice(
            "early-stop",
            f"The run stopped early, at {len(pair.a.cases):,} of {result.stop_early.planned_cases:,} cases. "
            "The overall interval is a 99% confidence sequence and the estimate tends to overstate the effect. "
            "Strata and ratios only describe, and a claim stays undetermined: run without --stop-early for those.",
        )


def _about_provenance(pair: Pair) -> Iterator[Notice]:
    a, b = pair.a, pair.b
    if a.dirty or b.dirty:
        yield Notice(
            "dirty-tree",
            "The working tree was dirty, so the recorded commit lacks some of its changes. Commit before you run.",
        )
    of_a, of_b = ({"niki": arm.niki_version, "commit": arm.commit, **arm.versions} for arm in (a, b))
    changed = [f"{k} {of_a[k]} and {of_b[k]}" for k in of_a if of_a[k] and of_b.get(k) and of_a[k] != of_b[k]]
    if changed and not (a.design and b.design and a.design.run_id == b.design.run_id):
        yield Notice(
            "different-versions",
            f"The arms ran on different versions ({'; '.join(changed)}), which is a second difference. "
            "Run both on one version.",
        )
    if a.period and b.period and min(len(arm.trials) or len(arm.totals) * 2 for arm in (a, b)) > 1:
        starts, ends = (
            [datetime.fromisoformat(getattr(p, end)) for p in (a.period, b.period)]
            for end in ("start", "end")
        )
        offset = max(abs(starts[0] - starts[1]), abs(ends[0] - ends[1]))
        if max(starts) > min(ends) or offset > max(timedelta(hours=1), (max(ends) - min(starts)) / 4):
            yield Notice(
                "different-periods",
                f"The arms were not run over the same period ({a.arm} from {a.period.start[:19]}, {b.arm} from "
                f"{b.period.start[:19]}), so drift in a model or service counts as an effect. "
                "Run them interleaved: niki-ablate run --fresh.",
            )


def _about_trials(result: Comparison, pair: Pair) -> Iterator[Notice]:
    row = result.overall
    for figures, arm in ((row.a, pair.a), (row.b, pair.b)):
        if errors := [row.outcome.error for row in pair.trials(arm, arm.columns.errored)]:
            cause = next((f" First cause: {error[:200]}" for error in errors if error), "")
            yield Notice(
                "errors",
                f"{len(errors):,} of {figures.trials:,} trials of {arm.arm} errored and are left out of "
                f"its {'rate' if row.pass_fail else 'mean'}. Run them again.{cause}",
            )
        if figures.timeouts:
            scores = [name for name in result.metrics if name not in (result.metric, *USAGE, *format1.FLAGS)]
            others = f"; in {some(scores)} they count as the worst too" if scores else ""
            yield Notice(
                "timeouts",
                f"{figures.timeouts:,} of {figures.trials:,} trials of {arm.arm} ran out of time and "
                f"{_timeouts_count_as(pair)}{others}. If the limit is not part of the question, raise "
                + ("budget.timeout_seconds." if arm.design else "it."),
            )
    rows = [row for arm in (pair.a, pair.b) for row in pair.trials(arm, arm.columns.having("details"))]
    if idle := {
        r.case_id
        for r in rows
        if r.outcome.details.get("files_changed") == 0 and pair.a.value(r.outcome, SUCCESS)
    }:
        yield Notice(
            "passed-unchanged",
            f"Some trials succeeded without changing a file: {some(idle)}. Their test passes before the task "
            "is done, which inflates the rates. Make it fail on the untouched revision.",
        )
    tried = [c.id for c in pair.cases if c.expected_caught and pair.a.by_case[c.id] and pair.b.by_case[c.id]]
    if lost := set(tried) - pair.rated:
        yield Notice(
            "cases-without-result",
            f"Cases without a result in one arm are left out of both arms ({len(lost):,}): "
            f"{some(lost)}. Mend the cause and run them again.",
        )
    if decided := [name for name, each in _rows(result) if each.errors_decide]:
        yield Notice(
            "errors-decide",
            f"The verdict or claim for {', '.join(decided)} would change with how the errored trials ended, "
            "so it is withheld. Run those trials again.",
        )
    counts = {len(arm.by_case[case_id]) for arm in (pair.a, pair.b) for case_id in tried}
    if len(counts) > 1 and result.complete:
        yield Notice(
            "uneven-repetitions",
            f"Cases have from {min(counts)} to {max(counts)} repetitions. Each case weighs the same, but "
            "min–max covers unequal sets. Check for missing or doubled rows.",
        )


def _timeouts_count_as(pair: Pair) -> str:
    scale = pair.scale
    if scale.metric in USAGE:
        return f"count with the {scale.metric} that they had reached, where that is known"
    if scale.pass_fail and not scale.lower_is_better:
        return "count as misses"
    counted = f"count as {scale.metric} = {scale.worst:g}"
    if pair.flattered(pair.cases):
        return f"{counted}, the worst seen. Until its range is declared, no verdict may favour that arm"
    return counted


def _about_costs(result: Comparison, pair: Pair) -> Iterator[Notice]:
    unpriced = pair.unpriced(result.cost_unit)
    if result.cost_unit is None:
        yield Notice(
            "cost-unknown", "Costs are unknown, not zero. To compare them, record cost_usd or tokens."
        )
    elif unpriced:
        effect = ", and no cost claim is judged" if unpriced > MAX_UNPRICED else ""
        yield Notice(
            "unpriced",
            f"The cost of {unpriced:.1%} of an arm's trials is unknown. Totals assume that they cost as much as "
            f"the others, the ratio covers the cases priced in both arms{effect}. Record every trial's cost.",
        )
    costs = pair.case_costs(pair.cases)
    for side, arm in enumerate((pair.a, pair.b), 1):
        ordered = heapq.nlargest(3, costs, key=itemgetter(side))
        total, dearest = (sum(map(itemgetter(side), cases)) for cases in (costs, ordered))
        if len(costs) >= MANY_CASES and dearest >= total / 2 > 0:
            yield Notice(
                "cost-in-few-cases",
                f"Three cases carry {dearest / total:.0%} of the cost of {arm.arm}: "
                f"{some(case.id for case, _, _ in ordered)}. Other such cases may not have been sampled, so "
                "the cost ratio's interval is too narrow. Add cases, or cap what a trial may use.",
            )
        detailed = [row.outcome for row in pair.trials(arm, arm.columns.having("details"))]
        fees = sum(outcome.details.get("billed_above_cost_usd", 0) for outcome in detailed)
        if fees > _NOTABLE_FEES * (listed := sum(outcome.cost_usd or 0 for outcome in detailed)):
            yield Notice(
                "billed-above-cost",
                f"The provider billed ${listed + fees:.4g} for calls of {arm.arm} whose tokens cost ${listed:.4g}. The "
                "cost ratio leaves the rest out. If it is a fee, as for a web search, compare the spend as well.",
            )
    if result.cost_unit == "tokens":
        yield Notice(
            "cost-in-tokens",
            "Dollars are unknown or zero, so costs are compared in tokens, which weighs all models and both "
            "directions alike. Supply prices to compare dollars.",
        )


def levels(row: Row) -> list[float | None]:
    """Each arm's mean from 0, the worst end of the range, to 1, the best. None without a range."""
    if row.range is None:
        return [None, None]
    worst, best = row.range[::-1] if row.lower_is_better else row.range
    return [
        None if arm.rate.mean is None else (arm.rate.mean - worst) / (best - worst) for arm in (row.a, row.b)
    ]


def _about_rates(result: Comparison) -> Iterator[Notice]:
    for code, low, high, cause in (
        ("ceiling", CEILING, 1, "too easy to show a difference. Add harder ones"),
        (
            "floor",
            0,
            FLOOR,
            "too hard to show a difference, or scoring is broken. Read some trials",
        ),
    ):
        stuck = [
            name
            for name, row in (result.strata.items() or _rows(result))
            if all(level is not None and low <= level <= high for level in levels(row))
        ]
        if stuck:
            yield Notice(
                code, f"Both arms are at the {code} in: {', '.join(stuck)}. Those tasks look {cause}."
            )
    few = [
        f"{name} has {row.differing_cases} and needs {row.differing_needed}"
        for name, row in _rows(result)
        if row.verdict == "inconclusive"
        and row.p_value is not None
        and (row.differing_cases or 0) < (row.differing_needed or 0)
    ]
    if few:
        units = "clusters" if result.cluster else "cases"
        yield Notice(
            "too-few-differences",
            f"Too few {units} differ between the arms to show a difference: {'; '.join(few[:8])}. Add {units}.",
        )
    row = result.overall
    for more, less in ((row.a, row.b), (row.b, row.a)):
        rose = (more.rate.mean or 0) > (less.rate.mean or 0) and less.rate.mean is not None
        if (
            rose
            and more.false_alarms
            and less.false_alarms
            and more.false_alarms.rate > less.false_alarms.rate
        ):
            yield Notice(
                "false-alarms",
                f"{more.name} catches more, but its false alarms on controls rose too ({less.false_alarms.rate:.0%} "
                f"to {more.false_alarms.rate:.0%}): it may just flag more. Grade its catches with `niki-ablate grade`.",
            )


def _about_extensions(pair: Pair) -> Iterator[Notice]:
    for arm in (pair.a, pair.b):
        outcomes = [row.outcome for row in pair.trials(arm, ~np.isnan(arm.columns.given("extension_used")))]
        unused = [
            set(outcome.details.get("unused", () if outcome.extension_used else ["extension"]))
            for outcome in outcomes
            if outcome.extension_used is not None
        ]
        if unused and (never := set.intersection(*unused)):
            yield Notice(
                "extension-unused",
                f"No trial of {arm.arm} used its {some(never)}, so the result shows only what offering it does. "
                "Check that the tasks call for it, and that its description says when to use it.",
            )


def _about_sameness(result: Comparison, pair: Pair) -> Iterator[Notice]:
    if len(pair.rated) < _ENOUGH_CASES:
        return
    for arm in (pair.a, pair.b):
        repeated = (len(set(case.values())) == 1 for case in _outputs(arm, pair) if len(case) > 1)
        if arm.traits.samples is not False and next(repeated, False) and all(repeated):
            yield Notice(
                "identical-repetitions",
                f"Every repetition of {arm.arm} is identical. Unless it is deterministic, a cache is answering "
                "or the seed is fixed: turn the cache off, or pass each trial's seed on.",
            )
    a, b = (_outputs(arm, pair) for arm in (pair.a, pair.b))
    same = all(of_a[n] == of_b[n] for of_a, of_b in zip(a, b, strict=True) for n in of_a.keys() & of_b.keys())
    if same and result.dimension != NO_DIMENSION:
        yield Notice(
            "identical-outputs",
            "Both arms gave the same outputs in every trial. Did the change arrive? "
            "Check that the system under test really reads it.",
        )


def _outputs(arm: Manifest, pair: Pair) -> Iterator[dict[int, object]]:
    return (
        {
            row.repetition: _signature(arm, row.outcome)
            for row in arm.by_case[case.id]
            if not row.outcome.errored
        }
        for case in pair.cases
    )


def _signature(arm: Manifest, outcome: Outcome) -> object:
    results = [arm.value(outcome, name) or 0 for name in (arm.primary, SUCCESS)]
    return *results, outcome.output_hash or outcome.findings or (outcome.cost_usd, outcome.tokens)


def _rows(result: Comparison) -> list[tuple[str, Row]]:
    return [("all cases", result.overall), *result.strata.items()]
