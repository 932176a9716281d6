"""How figures are printed, the same in every format."""

import math

from niki_ablate.evidence.figures import Cost, Rate, Share
from niki_ablate.stats.bootstrap import Estimate

UNKNOWN = "unknown"
NO_VALUE = "–"
_FINE_FROM_CASES = 200


def decimals(n_cases: int) -> int:
    """Tenths of a point mean something only with many cases."""
    return int(n_cases >= _FINE_FROM_CASES)


def percent(value: float | None, digits: int = 0) -> str:
    return NO_VALUE if value is None else f"{100 * value:.{digits}f}%"


def points(value: float, digits: int = 0) -> str:
    """Signed. A value that would round to 0 gets another digit, since its sign may carry the verdict."""
    if not value:
        return "0"
    return f"{100 * value:+.{digits + (round(100 * value, digits) == 0)}f}".replace("-", "−")


def rate_range(rate: Rate) -> str:
    if rate.mean is None or rate.min is None or rate.max is None:
        return NO_VALUE
    return f"{percent(rate.mean)} ({100 * rate.min:.0f}–{100 * rate.max:.0f})"


def difference(estimate: Estimate | None, digits: int = 0) -> str:
    return NO_VALUE if estimate is None else f"{points(estimate.estimate, digits)} {limits(estimate, digits)}"


def limits(estimate: Estimate, digits: int = 0) -> str:
    return f"[{points(estimate.low, digits)}, {points(estimate.upper, digits)}]"


def ratio(estimate: Estimate | None) -> str:
    """As a percentage, or as a multiple from twice upwards."""
    if estimate is None:
        return "undefined"
    scale, digits, unit = (1, 1, "×") if estimate.estimate >= 2 else (100, 0, "%")
    value, low, high = (
        f"{scale * x:.{digits}f}" if math.isfinite(x) else "∞"
        for x in (estimate.estimate, estimate.low, estimate.upper)
    )
    return f"{value}{unit} [{low}, {high}]"


def p_value(value: float | None) -> str:
    return "" if value is None else "p < 0.0001" if value < 0.0001 else f"p = {value:.2g}"


def amount(value: float | None, unit: str | None = "usd") -> str:
    if value is None or unit is None:
        return UNKNOWN
    number = _number(value, unit)
    return {"usd": f"${number}", "tokens": f"{number} tokens"}.get(unit, f"{number} CPU s")


def cost_range(cost: Cost | None, unit: str | None) -> str:
    if cost is None or unit is None:
        return UNKNOWN
    return f"{amount(cost.mean, unit)} ({_number(cost.min, unit)}–{_number(cost.max, unit)})"


def _number(value: float, unit: str) -> str:
    if unit == "tokens":
        return f"{value:,.0f}"
    return f"{value:,.{min(8, 1 - math.floor(math.log10(value))) if 0 < value < 0.1 else 2}f}"


def share(value: Share | None, otherwise: str = NO_VALUE) -> str:
    return otherwise if value is None else f"{value.count:,} of {value.of:,} ({percent(value.rate)})"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
