"""One attempt at a trial, the same on this machine and on a cluster's worker."""

import re
import time
import traceback
from dataclasses import dataclass, replace

from niki_ablate.core import limits
from niki_ablate.core.errors import AblateError, TrialError
from niki_ablate.core.records import Outcome, Trial, errored
from niki_ablate.evidence.outcomes import as_amount, checked
from niki_ablate.harnesses.protocol import Harness
from niki_ablate.system import excerpts
from niki_ablate.system.redact import MASK, Redactor
from niki_ablate.system.secrets import is_secret


@dataclass(frozen=True, slots=True)
class AttemptResult:
    """A redacted outcome and, if it is an error, what to do about it."""

    outcome: Outcome
    retry_after: float | None = None
    fatal: bool = False


async def attempt(
    harness: Harness, trial: Trial, redactor: Redactor, stored: Outcome | None = None
) -> AttemptResult:
    """Carries out the trial, or scores its `stored` outcome. Whatever goes wrong harms only this trial."""
    began = time.monotonic()
    try:
        scorer = harness.scorer()
        work = scorer.score(trial, stored) if scorer and stored else harness.run(trial)
        result = AttemptResult(checked(await work))
    except TrialError as error:
        outcome = errored(
            str(error),
            spend_usd=as_amount(error.spend_usd),
            spend_is_partial=error.spend_is_partial,
            failure=error.failure,
            raw=error.raw,
            inputs=error.inputs,
        )
        result = AttemptResult(outcome, error.retry_after, error.fatal)
    except AblateError as error:
        result = AttemptResult(errored(str(error)), fatal=True)
    except Exception as error:
        raw = {"traceback.txt": traceback.format_exc()}
        result = AttemptResult(errored(f"{type(error).__name__}: {error}", raw=raw))
    outcome = _redacted(result.outcome, redactor, round(time.monotonic() - began, 3))
    return AttemptResult(outcome, result.retry_after, result.fatal)


def _redacted(outcome: Outcome, redactor: Redactor, seconds: float) -> Outcome:
    def short(text: str) -> str:
        # Masked before the final cut, which could otherwise leave half a secret standing.
        text = (
            redactor.text(excerpts.head(text, 4 * limits.TEXT_CHARACTERS)).encode(errors="replace").decode()
        )
        return text if len(text) <= limits.TEXT_CHARACTERS else text[: limits.TEXT_CHARACTERS] + "…"

    return replace(
        outcome,
        duration_seconds=seconds if outcome.duration_seconds is None else outcome.duration_seconds,
        error=outcome.error and short(outcome.error),
        metrics={redactor.name(name): value for name, value in outcome.metrics.items()},
        unread=tuple(map(redactor.name, outcome.unread)),
        labels={
            redactor.name(name): MASK if is_secret(name, text) else short(text)
            for name, text in outcome.labels.items()
        },
        models=tuple(map(short, outcome.models)),
        findings=tuple(
            replace(finding, text=short(finding.text), location=finding.location and short(finding.location))
            for finding in outcome.findings[: limits.FINDINGS]
        ),
        details=outcome.details and redactor.data(outcome.details),
        raw={re.sub(r"^\.|[^\w.-]", "_", name): redactor.secrets(text) for name, text in outcome.raw.items()},
    )
