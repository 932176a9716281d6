"""Whose doing a failed request is. A refusal and an overflow are the arm's; all else is an error."""

import json

from pydantic_ai import exceptions, messages

from niki_ablate.core.errors import TrialError
from niki_ablate.harnesses.niki_config import Stage
from niki_ablate.harnesses.review.models.endpoints import Endpoint
from niki_ablate.harnesses.review.work import GaveUp
from niki_ablate.system import excerpts
from niki_ablate.system.redact import MASK

REFUSED, OVERFLOW = "refused", "context_overflow"
_POLICY_CODES = ("content_filter", "content_policy_violation", "cyber_policy", "invalid_prompt")
_BROKEN_OFF = ("error", "insufficient_system_resource")
_UNSENT = ("ConnectError", "ConnectTimeout", "ClientConnectorError")
_LOST_ON_THE_WAY = (408, 502, 504, 520, 524)
"""A gateway gave up on the model, which may have gone on to answer."""


def of_reply(
    stage: Stage, endpoint: Endpoint, response: messages.ModelResponse
) -> GaveUp | TrialError | None:
    """For a reply that did not end as it should."""
    details, who = response.provider_details or {}, f"the {stage.role} ({stage.model})"
    if response.finish_reason == "content_filter":
        said = details.get("refusal") or details.get("block_reason") or details.get("finish_reason")
        return GaveUp(REFUSED, f"The request of {who} was refused: {_masked(str(said), endpoint)}")
    if details.get("finish_reason") == "model_context_window_exceeded":
        return GaveUp(OVERFLOW, f"The reply of {who} ran past the model's context window.")
    if response.finish_reason == "length":
        return TrialError(
            f"The reply of {who} was cut off at {stage.max_tokens} tokens, any reasoning included. "
            "Raise max_tokens in all arms."
        )
    if response.finish_reason == "error" or details.get("finish_reason") in _BROKEN_OFF:
        return TrialError(
            f"The provider broke off the reply of {who}: {details.get('finish_reason', 'error')}."
        )
    return None


def of_request(stage: Stage, endpoint: Endpoint, error: Exception) -> GaveUp | TrialError:
    who = f"The request of the {stage.role} to {stage.provider} ({stage.model})"
    if not isinstance(error, exceptions.ModelHTTPError):
        cause = f"{type(error).__name__}: {_masked(str(error), endpoint)}"
        return TrialError(f"{who} failed, or its reply could not be read: {cause}")
    body = _masked(
        error.body if isinstance(error.body, str) else json.dumps(error.body, default=str), endpoint
    )
    if isinstance(error, exceptions.ModelContextWindowExceededError):
        return GaveUp(OVERFLOW, f"{who} is too long for the model's context window: {body}")
    is_about_key = isinstance(error, exceptions.ModelAuthenticationError)
    is_flagged = stage.provider == "openrouter" and error.status_code == 403 and not is_about_key
    if is_flagged or error.provider_error_code in _POLICY_CODES:
        return GaveUp(REFUSED, f"{who} was refused: {body}")
    remedy = ""
    if error.status_code in (401, 403) or is_about_key:
        remedy = f" Check the key in {endpoint.key_variable}."
    elif error.status_code == 402 or isinstance(error, exceptions.ModelQuotaExceededError):
        remedy = " Check the account's credit and quota."
    elif error.status_code == 404 or isinstance(error, exceptions.ModelNotFoundError):
        remedy = " Check the model's name and the provider's base URL."
    message = f"{who} got HTTP {error.status_code}: {body}{remedy}"
    return TrialError(message, retry_after=error.retry_after, fatal=bool(remedy))


def is_busy(error: Exception) -> bool:
    return isinstance(error, exceptions.ModelHTTPError) and (
        error.status_code == 429 or error.status_code >= 500
    )


def may_be_billed(stage: Stage, error: BaseException) -> bool:
    """Unless the provider turned the request down, or it never left. Each SDK wraps its HTTP library's error."""
    if isinstance(error, exceptions.ModelHTTPError):
        # OpenRouter also reports a host that failed after it began as 500, inside HTTP 200.
        host_failed = stage.provider == "openrouter" and error.status_code == 500
        return host_failed or error.status_code in _LOST_ON_THE_WAY
    if isinstance(error, exceptions.UserError) or type(error).__name__ in _UNSENT:
        return False
    return error.__cause__ is None or may_be_billed(stage, error.__cause__)


def _masked(text: str, endpoint: Endpoint) -> str:
    """Masked before it is cut short: half a key would no longer be recognised."""
    return excerpts.head(text.replace(endpoint.key, MASK) if endpoint.key else text, 500)
