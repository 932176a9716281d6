"""Every way in which a command or a trial can fail on purpose."""

from collections.abc import Iterable

from niki_ablate.core.inputs import InputSet


def some(names: Iterable[str], most: int = 5) -> str:
    """The first few names, for a message."""
    listed = sorted(names)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most:,} more" if len(listed) > most else "")


class AblateError(Exception):
    """Bad input or a refused design. The message names the file, the key and the remedy."""

    exit_code = 2


class DesignError(AblateError):
    """The arms, as given, cannot be compared fairly."""


class StorageError(AblateError):
    """State or evidence could not be read or written."""


class RunStopped(AblateError):
    """The run ended with nothing to report, and can be resumed."""

    exit_code = 3


class MissingExtra(AblateError):
    """An optional dependency is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs the [{extra}] extra. "
            f"In a checkout of niki-ablate, run: pip install '.[{extra}]'"
        )


class TrialError(Exception):
    """One attempt at a trial gave no result. That is an error, never a miss.

    `spend_usd` is what the attempt cost (None if unknown) and `retry_after` the wait that a
    provider asked for. A `fatal` error, such as a rejected key, would hit every trial and stops
    the run. `failure` is a category for reports; `raw` maps file names to output worth keeping.
    """

    def __init__(
        self,
        message: str,
        *,
        spend_usd: float | None = None,
        retry_after: float | None = None,
        fatal: bool = False,
        failure: str | None = None,
        raw: dict[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.spend_usd = spend_usd
        self.spend_is_partial: bool | None = None
        self.retry_after = retry_after
        self.fatal = fatal
        self.failure = failure
        self.raw = raw or {}
        self.inputs: tuple[InputSet, ...] = ()

    def having_read(self, inputs: tuple[InputSet, ...]) -> "TrialError":
        self.inputs = inputs
        return self
