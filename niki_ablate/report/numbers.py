"""How figures are printed, the same in every format."""

import math
import re
from dataclasses import dataclass

from niki_ablate.analysis.result import Row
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
    return signed(100 * value, digits)


def signed(value: float, digits: int) -> str:
    """A value that would round to 0 gets another digit, since its sign may carry the verdict."""
    if not value:
        return "0"
    return f"{value:+,.{digits + (round(value, digits) == 0)}f}".replace("-", "−")


@dataclass(frozen=True, slots=True)
class Notation:
    """How one metric's figures are written: a rate in percent and points, a score as it is."""

    pass_fail: bool
    digits: int

    @classmethod
    def of(cls, row: Row) -> "Notation":
        """A score gets the digits that its interval can bear."""
        if row.pass_fail:
            return cls(True, decimals(row.n_cases))
        width = row.difference and row.difference.upper - row.difference.low
        size = max(abs(arm.rate.mean or 0) for arm in (row.a, row.b))
        return cls(False, max(0, 2 - math.floor(math.log10(5 * max(width or 0, size / 1000) or 1))))

    def value(self, value: float | None) -> str:
        if value is None or self.pass_fail:
            return percent(value)
        return f"{value:,.{self.digits}f}".replace("-", "−")

    def span(self, rate: Rate) -> str:
        """The lowest and the highest repetition."""
        if rate.min is None or rate.max is None:
            return NO_VALUE
        return (" to " if rate.min < 0 else "–").join(
            self.value(end).rstrip("%") for end in (rate.min, rate.max)
        )

    def change(self, value: float) -> str:
        return points(value, self.digits) if self.pass_fail else signed(value, self.digits)

    def limits(self, estimate: Estimate) -> str:
        return f"[{self.change(estimate.low)}, {self.change(estimate.upper)}]"

    def difference(self, estimate: Estimate | None) -> str:
        return NO_VALUE if estimate is None else f"{self.change(estimate.estimate)} {self.limits(estimate)}"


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


def without_infinity(text: str) -> str:
    """For the terminal. Committed reports keep the sign, since `verify` holds them to their wording."""
    return re.sub(r"\[([\d.]+), ∞\]", r"[\1, unbounded]", text)


def p_value(value: float | None) -> str:
    return "" if value is None else "p < 0.0001" if value < 0.0001 else f"p = {value:.2g}"


def amount(value: float | None, unit: str | None = "usd") -> str:
    if value is None or unit is None:
        return UNKNOWN
    number = _number(value, unit)
    return {"usd": f"${number}", "tokens": f"{number} tokens"}.get(unit, f"{number} CPU s")


def spend(usd: float | None, is_partial: bool) -> str:
    return f"≥ {amount(usd)}" if is_partial and usd is not None else amount(usd)


def cost_range(cost: Cost | None, unit: str | None) -> str:
    if cost is None or unit is None:
        return UNKNOWN
    return f"{amount(cost.mean, unit)} ({_number(cost.min, unit)}–{_number(cost.max, unit)})"


def _number(value: float, unit: str) -> str:
    if unit == "tokens":
        return f"{value:,.0f}"
    return f"{value:,.{min(8, 1 - math.floor(math.log10(value))) if 0 < value < 0.1 else 2}f}"


def share(value: Share | None, otherwise: str = NO_VALUE) -> str:
    return otherwise if value is None else f"{round(value.count):,} of {value.of:,} ({percent(value.rate)})"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
