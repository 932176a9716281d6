"""What `plan` prints."""

from datetime import timedelta

from niki_ablate.analysis.forecast import Forecast
from niki_ablate.report.numbers import UNKNOWN, amount, counted
from niki_ablate.report.text import table, wrap

_WORTHWHILE = 0.9


def render_forecast(plan: Forecast) -> str:
    basis = (
        f"from {counted(plan.earlier_trials, 'earlier trial')}"
        if plan.earlier_trials
        else "no earlier trials; try --limit"
    )
    time = (
        UNKNOWN
        if plan.seconds is None
        else f"{timedelta(seconds=round(plan.seconds))} with --jobs {plan.jobs}"
    )
    cases = counted(plan.cases + plan.controls, "case")
    controls = f" ({counted(plan.controls, 'control')})" if plan.controls else ""
    rows = [
        [
            "trials",
            f"{plan.trials:,} = {plan.arms} arms × {cases}{controls} × {plan.repetitions}",
        ],
        ["still to run", f"{plan.trials - plan.reusable:,}"],
        ["expected cost", f"{amount(plan.cost_usd)} ({basis})"],
        ["expected time", time],
        ["smallest detectable effect", _points(plan.smallest_effect)],
        ["with twice the cases", _points(plan.with_twice_the_cases)],
        ["with twice the repetitions", _points(plan.with_twice_the_repetitions)],
        [f"cases to detect {100 * plan.effect:g} points", f"about {plan.cases_for_effect:,}"],
    ]
    noise = (
        "as measured in the earlier trials"
        if plan.spread_measured
        else "assumed: two trials of a case disagree one time in five"
    )
    helps = (plan.with_twice_the_repetitions or 1) <= _WORTHWHILE * (plan.smallest_effect or 1)
    advice = "More cases help more than more repetitions" + (
        ", though those help too." if helps else ", which add little."
    )
    return "\n\n".join(
        [
            wrap(f"{plan.ablation} · harness {plan.harness}"),
            table(["", ""], rows).partition("\n")[2],
            wrap(f"{advice} Detectable means a verdict four times in five, with noise {noise}."),
        ]
    )


def _points(effect: float | None) -> str:
    return (
        "none: too few cases for any verdict"
        if effect is None
        else f"about {100 * effect:.{int(effect < 0.1)}f} points"
    )
