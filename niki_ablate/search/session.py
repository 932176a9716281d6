"""What the rounds and confirmations of one `search` command share: the lock, the store, the cap and the progress."""

import contextlib
from collections.abc import Collection
from dataclasses import asdict
from typing import Self, TypeVar

from niki_ablate.runner.active_run import ActiveRun
from niki_ablate.runner.journal import Journal
from niki_ablate.runner.listener import Listener, Progress
from niki_ablate.runner.options import RunOptions
from niki_ablate.runner.plan import Plan
from niki_ablate.runner.reuse.lookup import look_up
from niki_ablate.runner.reuse.past import Past, past_of
from niki_ablate.runner.schedule import Scheduler
from niki_ablate.runner.session import executor_for
from niki_ablate.runner.spend import SpendCap
from niki_ablate.runner.store import RunRecord, Store
from niki_ablate.spec.ablation import Ablation
from niki_ablate.system.loops import run_to_end

Run = TypeVar("Run", bound=ActiveRun)


class SearchSession:
    """The ablation stays locked until the `with` block ends."""

    def __init__(self, ablation: Ablation, options: RunOptions, listener: Listener) -> None:
        self._options = options
        self.listener = _EachWarningOnce(listener)
        self.limit = options.max_spend or ablation.budget.max_spend_usd
        self.agents_left = 1
        """Each gets an equal share of what the cap has left."""
        self._runs: list[ActiveRun] = []
        self._paid_by_others = 0.0
        self._before = Progress(0)
        with contextlib.ExitStack() as held:
            self._journal = held.enter_context(contextlib.closing(Journal(options.folders, ablation.folder)))
            self._journal.end_torn_line()
            self._store = held.enter_context(contextlib.closing(Store(options.folders, listener.warn)))
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def begin_agent(self, agents_left: int) -> None:
        self.agents_left, self._paid_by_others = agents_left, self.paid

    @property
    def paid(self) -> float:
        """For the trials of this command's runs, now or earlier."""
        attempts = {(a.trial, a.started_at): a for run in self._runs for a in run.attempts()}
        return sum(attempt.paid_usd or 0 for attempt in attempts.values())

    def past(self, ablation: Ablation) -> Past:
        self._store.sync(self._journal.path)
        return past_of(ablation, self._options.folders, self._store)

    def open(self, kind: type[Run], plan: Plan) -> Run:
        past = self.past(plan.ablation)
        run = kind(plan, self._journal, past, look_up(plan, past, self._store))
        self._runs.append(run)
        return run

    def log(self, record: RunRecord) -> None:
        self._journal.append("run", {"record": asdict(record)})
        self._journal.flush()

    def carry_out(
        self, run: ActiveRun, *, ahead: int = 0, kept_back: float = 0, modest: Collection[str] = ()
    ) -> None:
        """`ahead` is about how many trials will follow, and `kept_back` what they need of the cap."""
        before, caps = self._before, {}
        if self.limit:
            cap = caps[run] = SpendCap(self.limit, self._runs)
            others = (self.limit - self._paid_by_others) * (1 - 1 / self.agents_left)
            cap.kept_back, cap.modest = kept_back + others, {*modest}

        def report(own: Progress) -> None:
            paid = [usd for usd in (before.spend_usd, own.spend_usd) if usd is not None]
            self._before = Progress(
                before.done + own.total + ahead,
                before.done + own.done,
                before.errors + own.errors,
                sum(paid) if paid else None,
                before.spend_is_partial or own.spend_is_partial,
            )
            self.listener.progress(self._before)

        executor = executor_for([run], self._options, self.listener)
        run_to_end(Scheduler([run], caps, executor, self._store, report).run())
        for cap in caps.values():
            cap.refuse_if_unenforceable()
            if cap.paid > cap.limit * (1 + 1e-9):
                self.listener.warn(
                    f"${cap.paid:.4g} is spent, over the cap of ${cap.limit:g}: the first trial always runs, "
                    "and a trial can cost more than any before it."
                )


class _EachWarningOnce(Listener):
    """Every round would repeat those of the executor."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._said: set[str] = set()

    def note(self, message: str) -> None:
        self._listener.note(message)

    def warn(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._listener.warn(message)

    def progress(self, progress: Progress) -> None:
        self._listener.progress(progress)
