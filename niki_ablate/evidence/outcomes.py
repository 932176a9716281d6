"""An outcome as JSON, the same in the event log and in a manifest's trial rows."""

import dataclasses
from operator import attrgetter
from typing import Any

from niki_ablate.core import limits
from niki_ablate.core.metrics import PASS_NAMES
from niki_ablate.core.records import Finding, Outcome, Status, Table
from niki_ablate.evidence import format1
from niki_ablate.system import excerpts

_ALWAYS = ("status", "metrics", "cost_usd")
_STATE_ONLY = ("raw", "output", "scored_by", "inputs")
_OPTIONAL = tuple(f.name for f in dataclasses.fields(Outcome) if f.name not in (*_ALWAYS, *_STATE_ONLY))
_AMOUNTS = ("cost_usd", "spend_usd", "input_tokens", "output_tokens", "cpu_seconds", "duration_seconds")
_STORED = frozenset((*_ALWAYS, *_OPTIONAL))
_NUMBER, _SCALAR = (int, float), (int, float, str)
_optional_values, _amounts = attrgetter(*_OPTIONAL), attrgetter(*_AMOUNTS)


def outcome_to_json(outcome: Outcome) -> dict[str, Any]:
    """Status, metrics and cost always appear; other fields only where they say something."""
    metrics = dict(sorted(outcome.metrics.items()))
    data: dict[str, Any] = {"status": str(outcome.status), "metrics": metrics, "cost_usd": outcome.cost_usd}
    for name, value in zip(_OPTIONAL, _optional_values(outcome), strict=False):
        if value is not None and (value or isinstance(value, _SCALAR)):
            data[name] = list(value) if isinstance(value, tuple) else value
    if outcome.findings:
        data["findings"] = [
            {key: value for key, value in dataclasses.asdict(finding).items() if value is not None}
            for finding in outcome.findings
        ]
    return data


def outcome_from_json(data: Table) -> Outcome:
    """From either format. Raises KeyError, ValueError or TypeError for what no outcome could hold."""
    fields = data if "status" in data else format1.outcome_fields(data)
    known = {name: value for name, value in fields.items() if name in _STORED}
    known["status"] = Status(known["status"])
    for name in ("models", "unread"):
        if name in known:
            known[name] = tuple(known[name])
    if "findings" in known:
        known["findings"] = tuple(Finding(**finding) for finding in known["findings"])
    outcome = Outcome(**known)
    check_outcome(outcome)
    return outcome


def is_metric(value: object) -> bool:
    """Whether statistics can take the value: a boolean, or a number that is neither NaN nor huge."""
    return isinstance(value, _NUMBER) and abs(value) < limits.LARGEST_VALUE


def as_amount(value: Any) -> float | None:
    """A Decimal, a Fraction or a number of numpy's as Python's own. What is no number is left as it is."""
    is_foreign = type(value) not in (int, float, bool) and hasattr(value, "__float__")
    plain: float | None = (
        (int(value) if hasattr(value, "__index__") else float(value)) if is_foreign else value
    )
    return plain


def checked(outcome: Outcome) -> Outcome:
    """An outcome from a plugin, with numpy's numbers as Python's and with NaN as text, like any result's."""
    if not all(type(value) in (bool, int, float) and is_metric(value) for value in outcome.metrics.values()):
        given = {name: v.item() if hasattr(v, "item") else v for name, v in outcome.metrics.items()}
        odd = {name: str(v) for name, v in given.items() if isinstance(v, float) and not is_metric(v)}
        metrics = {name: value for name, value in given.items() if name not in odd}
        outcome = dataclasses.replace(outcome, metrics=metrics, labels={**outcome.labels, **odd})
    amounts: dict[str, Any] = {name: getattr(outcome, name) for name in _AMOUNTS}
    if any(as_amount(amount) is not amount for amount in amounts.values()):
        amounts = {name: as_amount(amount) for name, amount in amounts.items()}
        outcome = dataclasses.replace(outcome, **amounts)
    check_outcome(outcome)
    return outcome


def check_outcome(outcome: Outcome) -> None:
    if len(outcome.metrics) > limits.METRICS:
        raise ValueError(f"it has more than the limit of {limits.METRICS:,} metrics")
    for name, value in outcome.metrics.items():
        if name in PASS_NAMES and not isinstance(value, bool):
            raise ValueError(f"{name} is {excerpts.head(repr(value), 200)}, not true or false")
        if not is_metric(value):
            raise ValueError(f"{name} is {excerpts.head(repr(value), 200)}, not a finite number")
    for name, amount in zip(_AMOUNTS, _amounts(outcome), strict=False):
        if amount is not None and not (type(amount) in _NUMBER and 0 <= amount < 1e18):
            raise ValueError(f"{name} is {amount!r}, not a number of 0 or more")
