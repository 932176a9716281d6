"""Models that their makers have retired or will retire, as far as we and the installed pydantic-ai know."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache
from typing import Any

_DATED_NAMES = {
    **dict.fromkeys(("claude-opus-4", "claude-opus-4-0"), "claude-opus-4-20250514"),
    **dict.fromkeys(("claude-sonnet-4", "claude-sonnet-4-0"), "claude-sonnet-4-20250514"),
    "claude-opus-4-1": "claude-opus-4-1-20250805",
}


@dataclass(frozen=True, slots=True)
class Retirement:
    """From `day`, requests fail, or else `rerouted_to` answers them."""

    day: date | None
    replacement: str | None
    rerouted_to: str | None = None

    @property
    def is_past(self) -> bool:
        return self.day is not None and self.day <= datetime.now(UTC).date()


_UNKNOWN_TO_PYDANTIC_AI = {
    **dict.fromkeys(
        (
            *("gpt-4o", "gpt-4o-2024-08-06", "gpt-4o-2024-11-20", "gpt-4o-mini", "gpt-4o-mini-2024-07-18"),
            *("gpt-4.1", "gpt-4.1-2025-04-14", "gpt-4.1-mini", "gpt-4.1-mini-2025-04-14"),
        ),
        Retirement(date(2027, 1, 14), "gpt-6-luna"),
    ),
    **dict.fromkeys(("deepseek-chat", "deepseek-reasoner"), Retirement(date(2026, 7, 24), "deepseek-flash")),
    "deepseek-v4-flash": Retirement(date(2026, 9, 10), "deepseek-flash", "deepseek-flash"),
}


@cache
def retirement(model: str) -> Retirement | None:
    """Raises ImportError if telling takes the [llm] extra, and that is missing."""
    if model in _UNKNOWN_TO_PYDANTIC_AI:
        return _UNKNOWN_TO_PYDANTIC_AI[model]
    found = _profile(_DATED_NAMES.get(model, model)).get("deprecation")
    return Retirement(found.retirement_date, found.replacement, found.rerouted_to) if found else None


def warning(model: str) -> str | None:
    if not (found := retirement(model)):
        return None
    when = (
        "is deprecated"
        if not found.day
        else f"{'was retired' if found.is_past else 'retires'} on {found.day}"
    )
    then = f", and from that day {found.rerouted_to} answers in its place" if found.rerouted_to else ""
    return f"At its maker's own API, {model} {when}{then}. Name {found.replacement or 'another model'} in the arms."


def _profile(model: str) -> Any:
    """Each client takes seconds to load, so only the maker's is asked."""
    if model.startswith("claude-"):
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicProvider.model_profile(model) or {}
    if model.startswith("gemini-"):
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(model, provider=GoogleProvider(api_key="unused")).profile
    if re.match(r"gpt-|chatgpt-|codex-|o\d", model):
        from pydantic_ai.providers.openai import OpenAIProvider

        return OpenAIProvider.model_profile(model) or {}
    return {}
