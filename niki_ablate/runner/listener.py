"""What a run says while it goes on."""

from dataclasses import dataclass


@dataclass(slots=True)
class Progress:
    """Of this command's trials. `spend_usd` is None until some attempt has reported a cost."""

    total: int
    done: int = 0
    errors: int = 0
    spend_usd: float | None = None
    spend_is_partial: bool = False


class Listener:
    """Hears a run's notes, warnings and progress. This one ignores them."""

    def note(self, message: str) -> None:
        return

    def warn(self, message: str) -> None:
        return

    def progress(self, progress: Progress) -> None:
        return
