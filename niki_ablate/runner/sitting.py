"""One `run` command: lock, plan, resume, carry out the trials, and write the manifests."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from niki_ablate.errors import AblateError, RunStopped
from niki_ablate.evidence.manifest import write_manifest
from niki_ablate.records import Notice
from niki_ablate.runner import staleness
from niki_ablate.runner.executor import Executor, LocalExecutor
from niki_ablate.runner.job import Job
from niki_ablate.runner.journal import Journal, now
from niki_ablate.runner.manifests import build_manifests
from niki_ablate.runner.options import RunOptions
from niki_ablate.runner.plan import make_plan
from niki_ablate.runner.run_record import choose_seed, open_record, with_notice
from niki_ablate.runner.schedule import Progress, Scheduler
from niki_ablate.runner.selection import select_arms
from niki_ablate.runner.spend import caps_for
from niki_ablate.runner.store import RunRecord, Store
from niki_ablate.spec.ablation import Ablation, Overrides, load_ablation


class Listener:
    """Hears what a run has to say while it goes on. This one ignores it."""

    def note(self, message: str) -> None:
        return

    def warn(self, message: str) -> None:
        return

    def progress(self, progress: Progress) -> None:
        return


@dataclass(frozen=True, slots=True)
class WrittenRun:
    """A run whose manifests are on disk. `close` records its verdict."""

    job: Job
    record: RunRecord

    @property
    def folder(self) -> Path:
        return Path(self.record.folder)

    def close(self, verdict: str, complete: bool) -> None:
        self.job.log(replace(self.record, verdict=verdict, status="complete" if complete else "incomplete"))


def load_ablations(locations: Sequence[Path], options: RunOptions) -> list[Ablation]:
    """One per ablation and agent, with the chosen arms."""
    overrides = Overrides(options.harness, options.dataset, options.project)
    distinct = {(a := load_ablation(path, overrides)).folder.resolve(): a for path in locations}
    return [select_arms(one, options.arms) for a in distinct.values() for one in a.for_agents(options.agents)]


@contextlib.contextmanager
def sitting(locations: Sequence[Path], options: RunOptions, listener: Listener) -> Iterator[list[WrittenRun]]:
    """Run the ablations. They stay locked until the caller has finished their evidence."""
    began = now()
    ablations = load_ablations(locations, options)
    with contextlib.ExitStack() as stack:
        journals = {
            folder: stack.enter_context(contextlib.closing(Journal(folder)))
            for folder in dict.fromkeys(ablation.folder for ablation in ablations)
        }
        for journal in journals.values():
            journal.end_torn_line()
        store = stack.enter_context(contextlib.closing(Store(listener.warn)))
        records = _open_runs(ablations, journals, store, options, listener)
        jobs = list(records)
        caps = caps_for(jobs)
        for job, record in records.items():
            job.log(record)
        try:
            asyncio.run(
                Scheduler(jobs, caps, _executor(jobs, options, listener), store, listener.progress).run()
            )
        finally:
            for job in jobs:
                _note_edits(job, records, began)
        for cap in caps.values():
            cap.refuse_if_unenforceable()
        for cap in set(caps.values()):
            if cap.paid > cap.limit * (1 + 1e-9):
                listener.warn(
                    f"${cap.paid:.4g} is spent, over the cap of ${cap.limit:g}: the first pair always "
                    "runs, and a trial can cost more than any before it."
                )
        yield [_write(job, record) for job, record in records.items() if _has_results(job)]
        store.sync(*(journal.path for journal in journals.values()))
        if empty := [job for job in jobs if not _has_results(job)]:
            for job in empty:
                job.log(replace(records[job], status="incomplete"))
            raise _nothing_measured(empty[0])


def _open_runs(
    ablations: Sequence[Ablation],
    journals: dict[Path, Journal],
    store: Store,
    options: RunOptions,
    listener: Listener,
) -> dict[Job, RunRecord]:
    new_seed = 1 + secrets.randbelow(999_999)
    earlier = {journal: [record for _, record in store.runs(journal.path)] for journal in journals.values()}
    jobs = []
    for ablation in ablations:
        journal = journals[ablation.folder]
        seed = choose_seed(options, earlier[journal], new_seed)
        plan = make_plan(ablation, options, seed, needs_keys=options.scheduler is None)
        jobs.append(Job(plan, journal, store.attempts(journal.path, {trial.id for trial in plan.trials})))
    for job in jobs if len(jobs) > 1 else ():
        for trial in job.plan.trials:
            giver = next((other for other in jobs if other.is_done(trial)), None)
            if giver and not job.is_done(trial):
                job.adopt(trial, giver.history[trial.id])
    outs = [_out(job, options, len(jobs)) for job in jobs]
    if options.out and len(set(outs)) < len(outs):
        raise AblateError(
            "--out: two of these ablations have the same name and would share a folder. Rename one."
        )
    records = {job: open_record(job, earlier[job.journal], out) for job, out in zip(jobs, outs, strict=True)}
    for job in jobs:
        _announce(job, listener)
    if shared := sum(len(job.plan.trials) for job in jobs) - len({t.id for j in jobs for t in j.plan.trials}):
        listener.note(f"{shared:,} trials are shared between these ablations and run only once.")
    return records


def _out(job: Job, options: RunOptions, runs: int) -> Path | None:
    return options.out / job.plan.ablation.title if options.out and runs > 1 else options.out


def _announce(job: Job, listener: Listener) -> None:
    plan = job.plan
    message = (
        f"{job.plan.ablation.title}: {len(plan.arms)} arms × {len(plan.cases):,} cases × {plan.repetitions} repetitions "
        f"= {len(plan.trials):,} trials, seed {plan.seed}."
    )
    if ended := [a.finished_at for a in job.attempts() if a.valid and a.finished_at]:
        message += f" Reused {len(ended):,} finished trials, up to {_age(min(ended))} old."
    listener.note(message)
    if ended and (
        changed := staleness.unwatched_changes(plan.ablation, plan.harness.files(plan.cases), max(ended))
    ):
        listener.warn(
            f"{', '.join(map(str, changed[:5]))} changed after the reused trials ran. If trials read "
            "that, they are stale: list it under `watch` in ablation.toml."
        )
    if plan.options.stop_early and plan.ablation.claim.stated:
        listener.warn(
            "If this run stops early, its [claim] stays undetermined. Drop --stop-early to judge it."
        )


def _age(moment: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(moment)).total_seconds()
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def _executor(jobs: Sequence[Job], options: RunOptions, listener: Listener) -> Executor:
    if options.scheduler is None:
        return LocalExecutor(options.local_jobs)
    from niki_ablate.runner.cluster.executor import ClusterExecutor

    return ClusterExecutor(options.scheduler, [job.plan for job in jobs], options.jobs, listener.warn)


def _note_edits(job: Job, records: dict[Job, RunRecord], began: str) -> None:
    ablation = job.plan.ablation
    if changed := staleness.changed_since(staleness.bound_files(ablation), began):
        names = ", ".join(os.path.relpath(path, ablation.folder) for path in changed[:5])
        message = (
            f"{names} changed while the run went on, so its trials may mix two versions. "
            "Run it again with --fresh."
        )
        records[job] = with_notice(records[job], Notice("changed-during-run", message))
        job.log(records[job])


def _has_results(job: Job) -> bool:
    return any(attempt.valid for attempt in job.attempts())


def _write(job: Job, record: RunRecord) -> WrittenRun:
    for manifest in build_manifests(job, record):
        write_manifest(manifest, Path(record.folder) / manifest.arm)
    return WrittenRun(job, record)


def _nothing_measured(job: Job) -> RunStopped:
    errors = [attempt.outcome.error for attempt in job.attempts() if attempt.outcome]
    cause = job.halted.message if job.halted else f"Every trial errored: {errors[-1]}"
    return RunStopped(
        f"{job.plan.ablation.title}: {cause}\nNo evidence was written. Mend the cause, then run the same command."
    )
