"""What a call costs, at one price for all arms, and what it was billed."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from typing import Any

import genai_prices

from niki_ablate.core.records import Table
from niki_ablate.harnesses.niki_config import Stage

_PROBE = genai_prices.Usage(input_tokens=1000, output_tokens=1000)


def dollars(stage: Stage, answered_by: str, usage: Any, own: Table) -> tuple[float | None, float | None]:
    """The cost by which arms are compared, and the spend. `own` is the user's price list.

    A listed cost takes no discount for cached input. Repetitions fill the provider's cache, and most
    for an arm whose prompts hold no model's words, which would look cheaper than it is on new work.
    A bill also depends on the host that answered, so it is the cost only of a model that no list has.
    """
    billed = None if getattr(usage, "cost", None) is None else float(usage.cost)
    if price := own.get(stage.model):
        cost = float(usage.input_tokens * price["input"] + usage.output_tokens * price["output"]) / 1e6
        return cost, cost if billed is None else billed
    model = answered_by if _by_hour(stage.provider, answered_by) else stage.model
    hourly = _by_hour(stage.provider, model)
    if not hourly or (billed is not None and not is_listed(stage, own)):  # `a:online` answers as `a`
        return billed, billed
    now = datetime.now(UTC)
    dearest = now.replace(hour=hourly.index(max(hourly)), minute=0)
    uncached = genai_prices.Usage(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
    spend = _listed(usage, stage.provider, model, now) if billed is None else billed
    return _listed(uncached, stage.provider, model, dearest), spend


def of_tokens(stage: Stage, model: str, input_tokens: int, output_tokens: int, own: Table) -> float | None:
    usage = genai_prices.Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    return dollars(stage, model, usage, own)[0]


def is_listed(stage: Stage, own: Table) -> bool:
    return stage.model in own or bool(_by_hour(stage.provider, stage.model))


def varies_by_hour(stage: Stage, own: Table) -> bool:
    return stage.model not in own and len(set(_by_hour(stage.provider, stage.model))) > 1


@cache
def _by_hour(provider: str, model: str) -> Sequence[float]:
    """Today's price of one request at each hour, UTC. Empty if the list lacks the model."""
    today = datetime.now(UTC).replace(minute=0)
    try:
        return (
            ()
            if provider == "ollama"
            else [_listed(_PROBE, provider, model, today.replace(hour=h)) for h in range(24)]
        )
    except LookupError:
        return ()


def _listed(usage: Any, provider: str, model: str, at: datetime) -> float:
    found = genai_prices.calc_price(usage, model, provider_id=provider, genai_request_timestamp=at)
    return float(found.total_price)
