"""Looking up the runs of the working directory."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from niki_ablate.runner.journal import is_in_use
from niki_ablate.runner.store import RunRecord, Store
from niki_ablate.runner.workdir import Workdir


@dataclass(frozen=True, slots=True)
class RunStatus:
    ablation: str
    state: str
    """One of "running", "interrupted", "incomplete" and "complete"."""
    done: int
    planned: int
    spend_usd: float | None
    verdict: str | None
    folder: str | None
    commit: str | None = None
    """Of the repository around the ablation, when the run began."""
    dirty: bool | None = None
    metric: str | None = None
    means: Mapping[str, float | None] = field(default_factory=dict)
    """Arm → its mean of the primary metric."""
    partial: bool = False
    """The means cover only a slice or a pilot."""
    spend_is_partial: bool = False


@contextlib.contextmanager
def existing_store(workdir: Workdir, warn: Callable[[str], None]) -> Iterator[Store | None]:
    """The store if anything has run here. Looking does not create one."""
    with (
        contextlib.closing(Store(workdir, warn))
        if workdir.events.is_dir()
        else contextlib.nullcontext() as store
    ):
        yield store


def list_runs(workdir: Workdir, warn: Callable[[str], None]) -> list[RunStatus]:
    with existing_store(workdir, warn) as store:
        if store is None:
            return []
        runs = store.runs()
        latest = {(journal, record.agent): record for journal, record in runs}
        listed = []
        for journal, record in runs:
            state = record.status
            if state == "started":
                state = (
                    "running"
                    if latest[journal, record.agent] is record and is_in_use(journal)
                    else "interrupted"
                )
            done, spend, is_partial = store.progress(journal, record)
            name = "-".join(filter(None, (record.ablation, record.agent))) + " (search)" * bool(record.search)
            folder = record.folder if record.verdict else None
            listed.append(
                RunStatus(
                    name,
                    state,
                    done,
                    record.planned,
                    spend,
                    record.verdict,
                    folder,
                    record.commit,
                    record.dirty,
                    record.metric,
                    record.means,
                    partial=any((record.slice or {}).values()),
                    spend_is_partial=is_partial,
                )
            )
        return listed


def earlier_runs(workdir: Workdir, ablation_folder: Path, warn: Callable[[str], None]) -> list[RunRecord]:
    """The ablation's runs, oldest first."""
    with existing_store(workdir, warn) as store:
        return [record for _, record in store.runs(workdir.journal(ablation_folder))] if store else []
