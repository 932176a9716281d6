"""Reads what one `niki eval` process left behind, and accepts it only if it is the arm's run of the case."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from datetime import datetime
from pathlib import Path

from niki_ablate.core import hashing
from niki_ablate.core.errors import AblateError, TrialError
from niki_ablate.core.metrics import CAUGHT
from niki_ablate.core.records import Outcome, Status, Table, Trial
from niki_ablate.harnesses.niki.findings import Artifacts, read_findings
from niki_ablate.harnesses.niki.providers import corrected
from niki_ablate.harnesses.niki.release import Release
from niki_ablate.harnesses.niki_config import Chain
from niki_ablate.system import excerpts, files
from niki_ablate.system.process import Finished

REPORT = "eval_report.json"
MANIFEST = "eval-manifest.json"

_REJECTED_KEY = re.compile(r"HTTP 40[13]\b|API_KEY_INVALID|API key not (?:valid|configured)")
_HITS_EVERY_TRIAL = re.compile(r"HTTP 402\b|insufficient_quota|missing required tools|Unknown provider")


@dataclass(frozen=True, slots=True)
class StageCall:
    """One stage's entry in a task record."""

    role: str
    provider: str
    model: str
    input_tokens: int
    output_tokens: int
    cost_usd: float


@dataclass(frozen=True, slots=True)
class TaskRecord:
    """One of the two pipelines that niki runs for a case."""

    folder: Path
    last_saved: float
    calls: tuple[StageCall, ...]


@dataclass(frozen=True, slots=True)
class NikiOutput:
    """A finished process, when it started, and the folders that it wrote."""

    process: Finished
    started: float
    out: Path
    tasks: Path


def read_outcome(
    output: NikiOutput, trial: Trial, chain: Chain, release: Release, given: Mapping[str, str]
) -> Outcome:
    """`given` holds the files that niki was started with, to be kept beside those that it wrote."""
    raw = {**given, "stdout.txt": output.process.stdout, "stderr.txt": output.process.stderr}
    sides: list[TaskRecord] = []
    try:
        raw |= _texts(output.out / name for name in (REPORT, MANIFEST))
        sides = sorted(map(_side, output.tasks.glob("*/task.json")), key=lambda side: side.last_saved)
        for label, side in zip(("arm", "baseline"), sides, strict=False):
            kept = _texts(side.folder / name for name in ("task.json", "checkpoint.json"))
            raw |= {f"{label}-{name}": text for name, text in kept.items()}
        return _outcome(output, sides, raw, trial, chain, release)
    except (AblateError, LookupError, TypeError, ValueError, AttributeError) as error:
        failure = TrialError(f"niki's files are not in a known form: {type(error).__name__}: {error}")
    except TrialError as error:
        failure = error
    failure.raw = raw
    calls = [call for side in sides for call in side.calls]
    failure.spend_usd = 0.0 if failure.fatal and not calls else _dollars(calls)
    if REPORT not in raw and not failure.fatal:
        failure.spend_is_partial = True  # a failed stage is not recorded
    raise failure


def _outcome(
    output: NikiOutput,
    sides: Sequence[TaskRecord],
    raw: Mapping[str, str],
    trial: Trial,
    chain: Chain,
    release: Release,
) -> Outcome:
    process = output.process
    if process.timed_out:
        if len(sides) > 1 and sides[0].last_saved - output.started <= trial.timeout_seconds:
            raise TrialError(
                "The arm finished in time, but niki's baseline side did not, so niki wrote no report."
            )
        cut_off = replace(_metered(sides, raw), status=Status.TIMED_OUT, spend_is_partial=True)
        return (
            cut_off if sides[1:] else replace(cut_off, cost_usd=None, input_tokens=None, output_tokens=None)
        )
    if process.returncode not in (0, 1) or REPORT not in raw:
        raise _crash(process)
    case = _reported_case(raw, trial, release)
    _check_sides(sides, chain, case)
    own, score = sides[0], case["niki"]
    if own.last_saved - output.started > trial.timeout_seconds:
        return replace(_metered(sides, raw), status=Status.TIMED_OUT)
    artifacts: Artifacts = json.loads(raw.get("arm-checkpoint.json", "{}")).get("produced_artifacts", [])
    metered = _metered(sides, raw)
    return replace(
        metered,
        metrics={
            CAUGHT: _flag(score["caught"]),
            "caught_by_red": _flag(score["caught_by_red"]),
            "baseline_caught": _flag(case["baseline"]["caught"]),
        },
        duration_seconds=own.last_saved - output.started,
        findings=read_findings(artifacts, process.stdout, trial.case.fields["seeded_defect"], score),
        output_hash=hashing.digest(artifacts) if artifacts else None,
        details={**metered.details, "niki": score},
    )


def _crash(process: Finished) -> TrialError:
    output = process.stderr.strip() or process.stdout.strip()
    cause = excerpts.tail(output[max(output.rfind("Error: "), 0) :], 1500) or "It printed nothing."
    if _REJECTED_KEY.search(cause):
        return TrialError(f"The provider rejected the key; set a valid one. niki said: {cause}", fatal=True)
    ending = "and wrote no report" if process.returncode in (0, 1) else "after a crash"
    return TrialError(
        f"niki exited with {process.returncode} {ending}: {cause}",
        fatal=bool(_HITS_EVERY_TRIAL.search(cause)),
    )


def _reported_case(raw: Mapping[str, str], trial: Trial, release: Release) -> Table:
    cases: list[Table] = json.loads(raw[REPORT])["cases"]
    if (ids := [case["case_id"] for case in cases]) != [trial.case.id]:
        raise TrialError(f"niki reported the cases {ids}, not {trial.case.id!r} alone.")
    if release.writes_manifest and json.loads(raw.get(MANIFEST, "{}")).get("mode") != "live":
        raise TrialError(f"niki wrote no {MANIFEST} of a live run.")
    return cases[0]


def _check_sides(sides: Sequence[TaskRecord], chain: Chain, case: Table) -> None:
    if len(sides) != 2:
        raise TrialError(f"niki left {len(sides)} task records, not 2, so the arm's own cannot be told.")
    # Revision rounds repeat stages, so only each stage's first appearance is compared.
    ran = list(dict.fromkeys(f"{call.role} ({call.provider} {call.model})" for call in sides[0].calls))
    wanted = list(dict.fromkeys(f"{stage.role} ({stage.provider} {stage.model})" for stage in chain.stages))
    if ran != wanted:
        raise TrialError(
            f"niki did not run the arm. It ran: {', '.join(ran)}. The arm is: {', '.join(wanted)}."
        )
    total = sum(call.cost_usd for side in sides for call in side.calls)
    if not math.isclose(case.get("cost_usd", total), total, abs_tol=1e-6):
        raise TrialError(
            f"niki reports ${case['cost_usd']:.6f}, but its task records add up to ${total:.6f}."
        )


def _metered(sides: Sequence[TaskRecord], raw: Mapping[str, str]) -> Outcome:
    """A miss that carries what the task records say was used."""
    calls = sides[0].calls if sides else ()
    roles = {call.role: [other for other in calls if other.role == call.role] for call in calls}
    return Outcome(
        metrics={CAUGHT: False},
        cost_usd=_dollars(calls),
        spend_usd=_dollars([call for side in sides for call in side.calls]),
        input_tokens=_tokens(calls, "input_tokens"),
        output_tokens=_tokens(calls, "output_tokens"),
        models=tuple(sorted({call.model for call in calls})),
        details={"roles": {role: _usage(made) for role, made in roles.items()}},
        raw=raw,
    )


def _usage(calls: Sequence[StageCall]) -> Table:
    tokens = {name: _tokens(calls, name) for name in ("input_tokens", "output_tokens")}
    return {"calls": len(calls), **tokens, "cost_usd": _dollars(calls)}


def _counted(calls: Sequence[StageCall]) -> bool:
    """Where a provider reports no usage, niki records 0 input tokens and guesses the output."""
    return bool(calls) and all(call.input_tokens for call in calls)


def _tokens(calls: Sequence[StageCall], name: str) -> int | None:
    return sum(getattr(call, name) for call in calls) if _counted(calls) else None


def _dollars(calls: Sequence[StageCall]) -> float | None:
    """niki records $0 for a model that it cannot price, which would make the sum a partial one."""
    costs = [corrected(call.model, call.input_tokens, call.output_tokens, call.cost_usd) for call in calls]
    return round(math.fsum(costs), 10) if _counted(calls) and all(costs) else None


def _side(path: Path) -> TaskRecord:
    record = files.read_json(path)
    calls = tuple(
        StageCall(*(entry[field.name] for field in fields(StageCall))) for entry in record["agent_metrics"]
    )
    # niki makes the record anew at each save, so its created_at is the time of the last one.
    return TaskRecord(path.parent, datetime.fromisoformat(record["created_at"]).timestamp(), calls)


def _texts(paths: Iterable[Path]) -> dict[str, str]:
    return {path.name: files.read_text(path) for path in paths if path.is_file()}


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{value!r} stands where true or false belongs")
    return value
