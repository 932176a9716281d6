"""Tokens and dollars, by call and by role."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from niki_ablate.core.records import Table

N = TypeVar("N", int, float)


@dataclass(frozen=True, slots=True)
class ModelCall:
    """One answered request. `model` is as the server named it; None is what it did not report."""

    role: str
    model: str
    prompt: str
    reply: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    spend_usd: float | None = None


def total(values: Iterable[N | None]) -> N | None:
    """The sum, which is unknown if any part is."""
    parts = list(values)
    known = [part for part in parts if part is not None]
    return round(sum(known), 10) if len(known) == len(parts) else None


def by_role(calls: Sequence[ModelCall]) -> Table:
    roles = {call.role: [each for each in calls if each.role == call.role] for call in calls}
    return {
        role: {
            "calls": len(own),
            "input_tokens": total(call.input_tokens for call in own),
            "output_tokens": total(call.output_tokens for call in own),
            "cost_usd": total(call.cost_usd for call in own),
        }
        for role, own in roles.items()
    }


def billed_above_cost(calls: Sequence[ModelCall]) -> Table:
    """Fees that no price per token holds, such as those for a web search."""
    cost, billed = total(call.cost_usd for call in calls), total(call.spend_usd for call in calls)
    if cost is None or billed is None or billed <= cost:
        return {}
    return {"billed_above_cost_usd": round(billed - cost, 10)}


def transcript(calls: Sequence[ModelCall]) -> dict[str, str]:
    return {
        f"{number:02}-{call.role}.txt": f"{call.prompt}\n\n--- reply of {call.model} ---\n{call.reply}\n"
        for number, call in enumerate(calls, 1)
    }
