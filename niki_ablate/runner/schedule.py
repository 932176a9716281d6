"""Starts trials case by case with the arms interleaved, retries errors, and stops when it should."""

import asyncio
import random
from collections.abc import Callable, Sequence

from niki_ablate.core.hashing import case_rank
from niki_ablate.core.records import Trial
from niki_ablate.runner.active_run import CHANGED_DURING_RUN, ActiveRun
from niki_ablate.runner.attempt import AttemptResult
from niki_ablate.runner.executor import Executor
from niki_ablate.runner.listener import Progress
from niki_ablate.runner.plan import Plan
from niki_ablate.runner.spend import SCORING, SpendCap
from niki_ablate.runner.store import Store
from niki_ablate.system import files, process

_FIRST_BACKOFF_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 600
_SYNC_SECONDS = 1.0
_FATAL = "fatal-error"


class Scheduler:
    """Carries out several runs as one, so that a trial that they share runs once and beside all its partners."""

    def __init__(
        self,
        runs: Sequence[ActiveRun],
        caps: dict[ActiveRun, SpendCap],
        executor: Executor,
        store: Store,
        on_progress: Callable[[Progress], None],
    ) -> None:
        self._runs, self._caps, self._executor, self._store = runs, caps, executor, store
        self._on_progress = on_progress
        self._wanted_by: dict[object, list[tuple[ActiveRun, Trial]]] = {}
        for run in runs:
            run.judge_cases()
            for trial in () if run.is_over else run.plan.trials:
                if not run.is_done(trial):
                    self._wanted_by.setdefault(sharing_key(run, trial), []).append((run, trial))
        self.progress = Progress(len(self._wanted_by))
        self._running = 0
        self._changed = asyncio.Event()

    async def run(self) -> None:
        """Cancelling this ends its own trials and no others."""
        with process.stoppable() as stop:
            try:
                if self._wanted_by:
                    await self._executor.open(lambda: len(self._wanted_by))
                    await self._run_trials()
            except ExceptionGroup as group:
                raise group.exceptions[0] from None
            finally:
                stop.set()
                await self._executor.close()
                for run in self._runs:
                    await run.plan.harness.close()

    async def _run_trials(self) -> None:
        self._on_progress(self.progress)
        async with asyncio.TaskGroup() as tasks:
            syncing = tasks.create_task(self._keep_syncing())
            await self._feed(tasks)
            await self._until(lambda: not self._running)
            syncing.cancel()

    async def _feed(self, tasks: asyncio.TaskGroup) -> None:
        turns = sorted(
            (self._goes_last(run, position), rank, repetition, number, position)
            for number, run in enumerate(self._runs)
            for position, rank in enumerate(_ranks(run.plan))
            for repetition in range(run.plan.repetitions)
        )
        for _, _, repetition, number, position in turns:
            run = self._runs[number]
            block = run.plan.blocks[run.plan.cases[position].id][repetition]
            if todo := [t for t in block if not run.is_done(t) and sharing_key(run, t) in self._wanted_by]:
                await self._until(lambda: self._running < self._executor.slots)
                if await self._admit(run, todo, position):
                    for trial in sorted(todo, key=lambda trial: trial.id):  # a hash, so a seeded shuffle
                        await self._until(lambda: self._running < self._executor.slots)
                        if run.halted and run.halted.code in (_FATAL, CHANGED_DURING_RUN):
                            break
                        self._running += 1
                        tasks.create_task(
                            self._carry_out(run, trial, self._wanted_by.pop(sharing_key(run, trial)))
                        )

    def _goes_last(self, run: ActiveRun, position: int) -> bool:
        """A cap without prices allows one pair, which must not be the broken one every time."""
        cap = self._caps.get(run)
        if not cap or cap.has_prices or not run.errored_before:
            return False
        blocks = run.plan.blocks[run.plan.cases[position].id]
        return any(trial.id in run.errored_before for block in blocks for trial in block)

    async def _admit(self, run: ActiveRun, block: Sequence[Trial], position: int) -> bool:
        """Decide on a whole block, so that the arms stay balanced wherever the run stops."""
        if run.plan.options.stop_early:  # run no further ahead of the stopping rule than fills the slots
            ahead = 1 + 2 * self._executor.slots // (len(run.plan.arms) * run.plan.repetitions)
            await self._until(
                lambda: run.is_over or position - run.cases_judged <= ahead or not self._running
            )
        if (cap := self._caps.get(run)) is None or run.is_over:
            return not run.is_over
        arms = [_payer(run, trial) for trial in block]
        await self._until(
            lambda: (
                not self._running or not cap.in_flight or (cap.trusts_estimate(arms) and cap.affords(arms))
            )
        )
        if not run.is_over and cap.is_blind(arms):
            errors = [a.outcome.error for a in run.attempts() if a.outcome and a.paid_usd is None]
            run.halt(
                "unknown-costs",
                f"its first attempts ended without a cost ({errors[-1] if errors and errors[-1] else 'timed out'}), "
                f"so the spend cap of ${cap.limit:g} cannot count them. Mend the cause, or report cost_usd for "
                "failures too. The same command tries one more pair.",
            )
        if not run.is_over and not cap.affords(arms):
            run.halt(
                "spend-cap",
                f"the next pair of trials could pass the spend cap of ${cap.limit:g}. "
                "Raise the cap and run the same command again to go on.",
            )
        if not run.is_over:
            cap.reserve(arms)
        return not run.is_over

    async def _carry_out(
        self, run: ActiveRun, trial: Trial, takers: Sequence[tuple[ActiveRun, Trial]]
    ) -> None:
        """For the run whose turn it is. The others take its result over, or else go their own way."""
        await self._settle(run, trial)
        for taker, own in takers:
            if taker is not run:
                before = len(taker.history.get(own.id, ()))
                taker.adopt(own, run.history[trial.id])
                outcome = taker.outcome(own)
                is_settled = outcome and len(taker.history[own.id]) > before
                if not is_settled and not taker.is_over and self._reserve(taker, own):
                    await self._settle(taker, own)
            outcome = taker.outcome(own)
            if outcome and outcome.errored:
                taker.give_up(own, outcome.error)
            taker.judge_cases()
        self.progress.done += 1
        self.progress.errors += not run.is_done(trial)
        self._on_progress(self.progress)
        self._running -= 1
        self._changed.set()

    async def _settle(self, run: ActiveRun, trial: Trial) -> None:
        """Runs the trial and scores its output, with retries. The cap has admitted the first attempt."""
        cap, retry = self._caps.get(run), 0
        while True:
            payer = _payer(run, trial)
            result = await self._attempt(run, trial)
            if cap:
                cap.settle(payer, result.outcome)
            if result.fatal:
                run.halt(_FATAL, f"no trial can succeed: {result.outcome.error}")
            if run.is_done(trial) or run.history[trial.id][-1].stale:
                return
            if not result.outcome.errored:  # the output is paid for, and the cap has held back for its score
                if cap:
                    cap.reserve([SCORING])
                continue
            if retry == run.plan.ablation.budget.retries or run.is_over or not self._reserve(run, trial):
                return
            backoff = _FIRST_BACKOFF_SECONDS * 2**retry * random.uniform(0.5, 1)
            await asyncio.sleep(min(max(backoff, result.retry_after or 0), _LONGEST_WAIT_SECONDS))
            retry += 1

    def _reserve(self, run: ActiveRun, trial: Trial) -> bool:
        cap, payers = self._caps.get(run), [_payer(run, trial)]
        if cap and (cap.is_blind(payers) or not cap.affords(payers)):
            return False
        if cap:
            cap.reserve(payers)
        return True

    async def _attempt(self, run: ActiveRun, trial: Trial) -> AttemptResult:
        unscored = run.unscored(trial)
        run.begin(trial)
        result = await self._executor.attempt(
            run.plan, trial, run.with_output(unscored) if unscored else None
        )
        outcome = result.outcome
        run.finish(trial, outcome)
        for name, text in outcome.raw.items():
            folder = run.plan.options.folders.raw(trial.id, run.history[trial.id][-1].number)
            files.write_atomic(folder / name, text, durable=False)
        if outcome.paid_usd is not None and (outcome.paid_usd or not unscored):
            self.progress.spend_usd = (self.progress.spend_usd or 0) + outcome.paid_usd
        self.progress.spend_is_partial |= outcome.may_have_paid_more
        return result

    async def _until(self, condition: Callable[[], bool]) -> None:
        """Only the feeder waits, for the end of a trial or for more slots."""
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def _keep_syncing(self) -> None:
        journals = {run.journal for run in self._runs}
        while True:
            await asyncio.sleep(_SYNC_SECONDS)
            self._changed.set()  # a Dask cluster may have grown
            for journal in journals:
                await asyncio.to_thread(journal.flush)
                self._store.sync(journal.path)


def sharing_key(run: ActiveRun, trial: Trial) -> object:
    """Equal for the trials of several runs that may turn out to be one."""
    return trial.id, run.plan.key(trial), run.plan.ablation.scorer is None


def _payer(run: ActiveRun, trial: Trial) -> str:
    return SCORING if run.unscored(trial) else run.plan.arms[trial.arm.name].hash


def _ranks(plan: Plan) -> list[tuple[str, str]]:
    """What sorts the cases of several runs into one order, in which each run keeps its own."""
    return [(case_rank(plan.seed, unit[0].id), case.id) for unit in plan.units for case in unit]
