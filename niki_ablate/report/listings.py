"""What `doctor`, `status` and `show` print."""

import contextlib
import json
from collections.abc import Sequence

from niki_ablate.core import limits
from niki_ablate.core.metrics import CAUGHT, PASS_NAMES
from niki_ablate.core.records import Finding
from niki_ablate.evidence.model import CaseInfo, Manifest, TrialRow
from niki_ablate.report import numbers
from niki_ablate.report.text import one_line, printable, table
from niki_ablate.runner.diagnosis import Diagnosis
from niki_ablate.runner.history import RunStatus
from niki_ablate.runner.trial_files import CaseFiles


def diagnosis(found: Diagnosis) -> str:
    strata = ", ".join(f"{name} {count:,}" for name, count in found.strata.items())
    lines = [
        f"{found.name} · {found.dimension} · harness {found.harness}",
        f"{numbers.counted(found.cases, 'case')} ({strata}) × {found.repetitions} repetitions × "
        f"{len(found.arms)} arms = {found.cases * found.repetitions * len(found.arms):,} trials",
    ]
    if found.metric:
        lines.append(f"primary metric: {found.metric}")
    if found.cluster:
        lines.append(f"{numbers.counted(found.clusters or 0, 'cluster')} by {found.cluster}")
    for variant, differences in found.differences.items():
        lines += [
            "",
            f"{found.arms[0]} → {variant}",
            *(f"  {text}" for text in differences or ["no difference"]),
        ]
    lines += ["", " tokens  (estimated at four bytes a token)"] if found.sizes else []
    for size in found.sizes:
        count = "?" if size.tokens is None else f"{size.tokens:,}"
        lines.append(f"{count:>7}  {size.name}{f' ({size.note})' if size.note else ''}")
    lines += [
        "",
        *(f"{'ok     ' if check.ok else 'MISSING'}  {check.name}: {check.detail}" for check in found.checks),
        *(f"warning  {warning.code}: {warning.message}" for warning in found.warnings),
    ]
    return "\n".join(map(one_line, lines))


def status(runs: Sequence[RunStatus]) -> str:
    if not runs:
        return "No runs here yet. Start one with: niki-ablate run ABLATION"
    rows = [
        [
            run.ablation,
            run.state,
            f"{run.done:,}/{run.planned:,}",
            numbers.spend(run.spend_usd, run.spend_is_partial),
            run.commit and run.commit[:7] + "+" * bool(run.dirty),
            _means(run),
            run.verdict,
            run.folder,
        ]
        for run in runs
    ]
    return table(
        ["ablation", "state", "trials", "spend", "commit", "primary metric", "verdict", "evidence"], rows
    )


def _means(run: RunStatus) -> str | None:
    is_rate = run.metric in PASS_NAMES
    shown = [
        f"{arm} {numbers.percent(mean) if is_rate or mean is None else f'{mean:.4g}'}"
        for arm, mean in run.means.items()
    ]
    more = f" and {len(shown) - 3} more" if shown[3:] else ""
    return f"{run.metric}{' (some cases)' * run.partial}: {', '.join(shown[:3])}{more}" if shown else None


def case(info: CaseInfo, arms: Sequence[Manifest], kept: CaseFiles | None = None) -> str:
    kept = kept or CaseFiles()
    kind = [] if info.expected_caught else ["control"]
    lines = [one_line(" · ".join([info.id, info.difficulty, *kind, f"harness {arms[0].harness}"]))]
    given = {name: value for name, value in (kept.fields or {}).items() if name not in ("id", "difficulty")}
    lines += ["", "input"] if given else []
    lines += [_shortened(name, json.dumps(value)) for name, value in given.items()]
    for arm in arms:
        lines += ["", one_line(arm.arm)]
        for row in arm.by_case[info.id]:
            lines += [f"  repetition {row.repetition}: {_summary(row, info, arm)}"]
            lines += map(indented, filter(None, (measured(row, arm), row.outcome.error)))
            lines += map(finding, row.outcome.findings)
            if row.id and row.id in kept.outputs:
                lines.append(_shortened("output", kept.outputs[row.id]))
            lines += [indented(f"raw files: {folder}") for folder in kept.raw.get(row.id or "", ())]
    return "\n".join(lines)


def _shortened(name: str, text: str) -> str:
    """JSON is shown as its value."""
    with contextlib.suppress(ValueError, RecursionError):
        value = json.loads(text)
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    more = len(text) - limits.TEXT_CHARACTERS
    return indented(
        f"{name}: {text[: limits.TEXT_CHARACTERS]}" + (f"… ({more:,} more characters)" if more > 0 else "")
    )


def ending(row: TrialRow, info: CaseInfo, arm: Manifest) -> str:
    """How a trial ended, in a word or two."""
    outcome, metric = row.outcome, arm.primary
    value = arm.value(outcome, metric)
    if outcome.errored or outcome.timed_out:
        return "timed out" if outcome.timed_out else "errored"
    if value is None or metric not in PASS_NAMES:
        return f"no {metric}" if value is None else _metric(metric, value)
    if not info.expected_caught:
        return "false alarm" if value else "no alarm"
    return (("missed", "caught") if metric == CAUGHT else ("failed", "succeeded"))[bool(value)]


def measured(row: TrialRow, arm: Manifest) -> str:
    """A trial's metrics beside the primary, and its labels."""
    said = (
        PASS_NAMES
        if arm.primary in PASS_NAMES and len(row.outcome.metrics.keys() & PASS_NAMES) < 2
        else (arm.primary,)
    )
    metrics = [_metric(name, value) for name, value in row.outcome.metrics.items() if name not in said]
    return ", ".join([*metrics, *(f"{name} {text}" for name, text in row.outcome.labels.items())])


def _metric(name: str, value: float) -> str:
    return f"{name} {str(value).lower() if isinstance(value, bool) else format(value, '.6g')}"


def _summary(row: TrialRow, info: CaseInfo, arm: Manifest) -> str:
    outcome = row.outcome
    cost = (outcome.cpu_seconds, "cpu_seconds") if arm.traits.compares_cpu else (outcome.cost_usd, "usd")
    parts = [
        ending(row, info, arm) + (" by Red" if outcome.value("caught_by_red") else ""),
        outcome.failure,
        f"cost {numbers.amount(*cost)}",
        f"{row.attempts} attempts" if row.attempts > 1 else None,
        f"trial {row.id}",
    ]
    return one_line(", ".join(filter(None, parts)))


def finding(found: Finding) -> str:
    source = " ".join(filter(None, (found.role, found.location, "(scored)" if found.scored else None)))
    return indented(f"{source}: {found.text}" if source else found.text)


def indented(text: str) -> str:
    return "    - " + printable(text.rstrip()).replace("\n", "\n      ")
