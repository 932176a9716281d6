"""Starts trials case by case with the arms interleaved, retries errors, and stops when it should."""

import asyncio
import random
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from niki_ablate import files, process
from niki_ablate.hashing import case_rank
from niki_ablate.records import Trial
from niki_ablate.runner.attempt import Result
from niki_ablate.runner.executor import Executor
from niki_ablate.runner.job import Job
from niki_ablate.runner.journal import now, raw_folder
from niki_ablate.runner.spend import SpendCap
from niki_ablate.runner.store import Store

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 600
_SYNC_SECONDS = 1.0
_FATAL = "fatal-error"


@dataclass(slots=True)
class Progress:
    """Of this sitting's trials. `spend_usd` is None until some attempt has reported a cost."""

    total: int
    done: int = 0
    errors: int = 0
    spend_usd: float | None = None


class Scheduler:
    """Runs several jobs as one, so that a trial that they share runs once and beside all its partners."""

    def __init__(
        self,
        jobs: Sequence[Job],
        caps: dict[Job, SpendCap],
        executor: Executor,
        store: Store,
        on_progress: Callable[[Progress], None],
    ) -> None:
        self._jobs, self._caps, self._executor, self._store = jobs, caps, executor, store
        self._on_progress = on_progress
        self._wanted_by: dict[str, list[tuple[Job, Trial]]] = {}
        for job in jobs:
            job.judge_cases()
            for trial in () if job.is_over else job.plan.trials:
                if not job.is_done(trial):
                    self._wanted_by.setdefault(trial.id, []).append((job, trial))
        self.progress = Progress(len(self._wanted_by))
        self._running = 0
        self._changed = asyncio.Event()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            if self._wanted_by:
                slots = await self._executor.open()
                loop.set_default_executor(ThreadPoolExecutor(2 * slots + 4))
                self._on_progress(self.progress)
                async with asyncio.TaskGroup() as tasks:
                    syncing = tasks.create_task(self._keep_syncing())
                    await self._feed(tasks, slots)
                    await self._until(lambda: not self._running)
                    syncing.cancel()
        except ExceptionGroup as group:
            raise group.exceptions[0] from None
        finally:
            with process.stopping():
                await self._executor.close()
                for job in self._jobs:
                    await job.plan.harness.close()
                await loop.shutdown_default_executor()

    async def _feed(self, tasks: asyncio.TaskGroup, slots: int) -> None:
        turns = sorted(
            (case_rank(job.plan.seed, case.id), repetition, number, position)
            for number, job in enumerate(self._jobs)
            for position, case in enumerate(job.plan.cases)
            for repetition in range(job.plan.repetitions)
        )
        for _, repetition, number, position in turns:
            job = self._jobs[number]
            block = job.plan.blocks[job.plan.cases[position].id][repetition]
            if todo := [t for t in block if t.id in self._wanted_by and not job.is_done(t)]:
                await self._until(lambda: self._running < slots)
                if await self._admit(job, todo, position, slots):
                    for trial in sorted(todo, key=lambda trial: trial.id):  # a hash, so a seeded shuffle
                        await self._until(lambda: self._running < slots)
                        if job.halted and job.halted.code == _FATAL:
                            break
                        self._running += 1
                        tasks.create_task(self._carry_out(job, trial, self._wanted_by.pop(trial.id)))

    async def _admit(self, job: Job, block: Sequence[Trial], position: int, slots: int) -> bool:
        """Decide on a whole block, so that the arms stay balanced wherever the run stops."""
        if job.plan.options.stop_early:  # run no further ahead of the stopping rule than fills the slots
            ahead = 1 + 2 * slots // (len(job.plan.arms) * job.plan.repetitions)
            await self._until(
                lambda: job.is_over or position - job.cases_judged <= ahead or not self._running
            )
        if (cap := self._caps.get(job)) is None or job.is_over:
            return not job.is_over
        arms = [job.plan.arms[trial.arm.name].hash for trial in block]
        await self._until(
            lambda: (
                not self._running or not cap.in_flight or (cap.trusts_estimate(arms) and cap.affords(arms))
            )
        )
        if not job.is_over and not cap.affords(arms):
            job.halt(
                "spend-cap",
                f"the next pair of trials could pass the spend cap of ${cap.limit:g}. "
                "Raise the cap and run the same command again to go on.",
            )
        if not job.is_over:
            cap.reserve(arms)
        return not job.is_over

    async def _carry_out(self, job: Job, trial: Trial, takers: Sequence[tuple[Job, Trial]]) -> None:
        cap, arm = self._caps.get(job), job.plan.arms[trial.arm.name].hash
        retries = job.plan.ablation.budget.retries
        for retry in range(retries + 1):
            result = await self._attempt(job, trial, takers)
            if cap:
                cap.settle(arm, result.outcome)
            if result.fatal:
                job.halt(_FATAL, f"no trial can succeed: {result.outcome.error}")
            if result.outcome.caught is not None or retry == retries or job.is_over:
                break
            if cap:
                if not cap.affords([arm]):
                    break
                cap.reserve([arm])
            backoff = _FIRST_BACKOFF_SECONDS * 2**retry * random.uniform(0.5, 1)
            await asyncio.sleep(min(max(backoff, result.retry_after or 0), _LONGEST_WAIT_SECONDS))
        errored = result.outcome.caught is None
        for taker, own in takers:
            if errored:
                taker.give_up(own, result.outcome.error)
            taker.judge_cases()
        self.progress.done += 1
        self.progress.errors += errored
        self._on_progress(self.progress)
        self._running -= 1
        self._changed.set()

    async def _attempt(self, job: Job, trial: Trial, takers: Sequence[tuple[Job, Trial]]) -> Result:
        started_at = now()
        for taker, own in takers:
            taker.begin(own, started_at)
        result = await self._executor.attempt(job.plan, trial)
        outcome, finished_at = result.outcome, now()
        for taker, own in takers:
            taker.finish(own, finished_at, replace(outcome, raw={}) if outcome.raw else outcome)
        for name, text in outcome.raw.items():
            folder = raw_folder(trial.id) / f"attempt-{job.history[trial.id][-1].number}"
            files.write_atomic(folder / name, text, durable=False)
        if outcome.paid_usd is not None:
            self.progress.spend_usd = (self.progress.spend_usd or 0) + outcome.paid_usd
        return result

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Only the feeder waits, and only the end of a trial can change what it waits for."""
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def _keep_syncing(self) -> None:
        journals = {job.journal for job in self._jobs}
        while True:
            await asyncio.sleep(_SYNC_SECONDS)
            for journal in journals:
                await asyncio.to_thread(journal.flush)
                self._store.sync(journal.path)
