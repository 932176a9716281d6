"""A run's progress on stderr: a bar on a terminal, an occasional line in a log."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from niki_ablate.cli.shared import say
from niki_ablate.report.numbers import spend
from niki_ablate.runner.listener import Listener, Progress

if TYPE_CHECKING:
    import rich.progress

_LOG_EVERY_SECONDS = 15


class TerminalListener(Listener):
    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._on_terminal = sys.stderr.isatty()
        self._began = self._shown = 0.0
        self._latest: Progress | None = None
        self.lines = 0
        """Those printed so far, without a log's earlier progress."""

    def note(self, message: str) -> None:
        self.lines += say(message)

    def warn(self, message: str) -> None:
        self.lines += say(f"warning: {message}")

    def progress(self, progress: Progress) -> None:
        moment, self._latest = time.monotonic(), progress
        if not self._began:
            self._began = self._shown = moment
            self._bar = _start_bar(progress.total) if self._on_terminal else None
        elif (
            moment - self._shown < (0.1 if self._bar else _LOG_EVERY_SECONDS)
            and progress.done < progress.total
        ):
            return
        self._shown = moment
        parts = _parts(progress)
        if 0 < progress.done < progress.total:
            left = (moment - self._began) * (progress.total / progress.done - 1)
            parts.append(f"{timedelta(seconds=round(left))} left")
        if self._bar:
            self._bar.update(
                self._bar.task_ids[0],
                completed=progress.done,
                total=progress.total,
                description=" · ".join(parts),
            )
        elif progress.done:
            self.lines += say(" · ".join(parts)) * (progress.done == progress.total)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        # A run that stops short has spent too.
        if self._latest and 0 < self._latest.done < self._latest.total:
            self.lines += say(" · ".join(_parts(self._latest)))


def _parts(progress: Progress) -> list[str]:
    spent = spend(progress.spend_usd, progress.spend_is_partial)
    errors = [f"{progress.errors:,} errored"] if progress.errors else []
    return [f"{progress.done:,}/{progress.total:,} trials", f"spent {spent}", *errors]


def _start_bar(total: int) -> "rich.progress.Progress":
    from rich.console import Console
    from rich.progress import BarColumn
    from rich.progress import Progress as Bar

    bar = Bar(
        BarColumn(24),
        "{task.description}",
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    )
    bar.add_task("", total=total)
    bar.start()
    return bar
