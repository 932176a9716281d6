"""Carries out each attempt as a task of a Dask cluster, on whichever checked workers it has at the time.

Dask's own care of workers does not fit. A worker plugin outlives a killed client and crashes a late worker that
lacks our code, and the scheduler waits five minutes for a silent worker and forever for a suspended client.
"""

import asyncio
import contextlib
import pickle
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from niki_ablate.core.errors import AblateError, some
from niki_ablate.core.records import Outcome, Trial, errored
from niki_ablate.runner.attempt import AttemptResult
from niki_ablate.runner.dask_cluster import connection, tasks
from niki_ablate.runner.dask_cluster.packing import pack
from niki_ablate.runner.dask_cluster.shipment import installation, without_keys
from niki_ablate.runner.plan import Plan

_POLL_SECONDS = 0.25
_STOP_SECONDS = 0.8
_FREE_TRIES = 3
_PLACEHOLDERS = 100
_UPLOADS = 4
_WAIT_LONGER = "If workers need longer to start, set DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT=1h."
_DESERTED = f"the cluster has no usable worker left, or cannot be reached. {_WAIT_LONGER}"
_LOST = AttemptResult(errored("the worker was lost during this attempt; what it cost is unknown"))


def _new_key(kind: str) -> str:
    """Dask times tasks by what stands before the random part."""
    return f"niki-ablate-{kind}-{uuid.uuid4().hex}"


@dataclass(slots=True)
class _Worker:
    """One try at using a worker. `serving` ends when it is refused or lost; `fault` may be the last try's."""

    address: str
    threads: int
    fault: str
    host: str = field(default_factory=lambda: _new_key("host"))
    is_ready: bool = False
    refusal: str = ""
    flying: int = 0
    serving: asyncio.Task[None] = field(init=False)

    @property
    def is_new(self) -> bool:
        return not (self.is_ready or self.refusal or self.fault or self.serving.done())

    def give_up(self) -> None:
        self.is_ready = False
        if not self.serving.cancelling():  # a second time would interrupt the stopping of its host
            self.serving.cancel()


class DaskExecutor:
    def __init__(
        self, address: str, plans: Sequence[Plan], jobs: int | None, warn: Callable[[str], None]
    ) -> None:
        self._address, self._plans, self._jobs = address.strip(), plans, jobs
        self._warn = cache(warn)  # each warning once
        self._workers: dict[str, _Worker] = {}
        self._placeholders: list[Any] = []
        self._uploads = asyncio.Semaphore(_UPLOADS)
        self._cleanup = contextlib.AsyncExitStack()

    @property
    def slots(self) -> int:
        return self._jobs or max(self._threads, 1)

    async def open(self, waiting: Callable[[], int]) -> None:
        self._client = await self._cleanup.enter_async_context(connection.connected(self._address))
        self._cleanup.push_async_callback(self._stop_hosts)
        shipment = pickle.dumps(await asyncio.to_thread(pack, self._plans, self._warn))
        self._set_up = pickle.dumps(("set_up", *installation(), shipment))
        self._patience = connection.seconds("distributed.comm.timeouts.tcp")
        self._wait = connection.seconds("distributed.scheduler.no-workers-timeout") or self._patience
        self._last_hope = time.monotonic()
        await self._keep_up(waiting())
        first = list(self._workers.values())
        if not first:
            self._warn(f"The cluster has no workers yet. Waiting up to {self._wait:g} s for one.")
        while any(worker.is_new for worker in first) or not (
            self._ready or self._refusals or self._is_deserted
        ):
            await asyncio.sleep(_POLL_SECONDS)
            await self._keep_up(waiting())
        if self._refusals:
            remedy = (
                "Make these workers equal to the client, with keys in their own environment, or stop them."
            )
            raise AblateError("\n".join([*self._refusals, f"Nothing was spent. {remedy} See docs/dask.md."]))
        faults = [
            f"worker {w.address} does not answer: {w.fault}." for w in self._workers.values() if w.fault
        ]
        if not self._ready:
            none = f"the cluster has no workers. Start one with `dask worker {self._address}`. {_WAIT_LONGER}"
            raise AblateError(f"--scheduler {self._address}: {faults[0] if faults else none}")
        for fault in faults:
            self._warn(fault)
        self._cleanup.callback(asyncio.create_task(self._follow(waiting)).cancel)

    async def attempt(self, plan: Plan, trial: Trial, stored: Outcome | None) -> AttemptResult:
        order = next(number for number, known in enumerate(self._plans) if known is plan)
        question = pickle.dumps(("attempt", order, replace(trial, arm=without_keys(trial.arm)), stored))
        for _ in range(_FREE_TRIES):
            while not (worker := self._freest()):
                if self._is_deserted:
                    return AttemptResult(errored(_DESERTED, spend_usd=0.0), fatal=True)
                await asyncio.sleep(_POLL_SECONDS)
            if result := await self._submit(worker, _new_key("score" if stored else "trial"), question):
                return result
        return AttemptResult(errored("no worker could begin this attempt; see their logs", spend_usd=0.0))

    async def close(self) -> None:
        await self._cleanup.aclose()

    async def _submit(self, worker: _Worker, key: str, question: bytes) -> AttemptResult | None:
        """None if nothing was spent. The task is bound to a checked worker, since another may lack our code."""
        arguments = (worker.host, question, self.slots > self._threads)
        try:
            task = self._client.submit(tasks.attempt, *arguments, key=key, workers=[worker.address])
        except Exception:  # the scheduler is gone
            return None
        answer = asyncio.ensure_future(task.result())
        worker.flying += 1
        try:
            await asyncio.wait([answer, worker.serving], return_when=asyncio.FIRST_COMPLETED)
            if answer.done() and not answer.cancelled() and not answer.exception():
                return pickle.loads(answer.result()) if answer.result() else _LOST
            worker.give_up()
            with contextlib.suppress(Exception):  # without the scheduler's word, it may have spent
                async with asyncio.timeout(self._patience / 4):
                    if await self._client.run_on_scheduler(tasks.claim, key):  # now it can never begin
                        return None
            self._warn(
                f"Lost worker {worker.address}. Its attempts count as errors of unknown cost, and are retried."
            )
            return _LOST
        finally:
            worker.flying -= 1
            answer.cancel()
            task.release()

    @property
    def _ready(self) -> list[_Worker]:
        return [worker for worker in self._workers.values() if worker.is_ready]

    @property
    def _threads(self) -> int:
        return sum(worker.threads for worker in self._ready)

    @property
    def _has_hope(self) -> bool:
        return any(worker.is_ready or worker.is_new for worker in self._workers.values())

    @property
    def _is_deserted(self) -> bool:
        return not self._has_hope and time.monotonic() - self._last_hope > self._wait

    @property
    def _refusals(self) -> list[str]:
        alike: dict[str, list[str]] = {}
        for address, worker in self._workers.items():
            alike.setdefault(worker.refusal, []).append(address)
        return [f"Refused worker {some(addresses)}:\n  {why}" for why, addresses in alike.items() if why]

    def _freest(self) -> _Worker | None:
        """Without --jobs no worker gets more trials than it has threads, even if others are gone."""
        worker = min(self._ready, key=lambda worker: worker.flying / worker.threads, default=None)
        return worker if worker and (self._jobs or worker.flying < worker.threads) else None

    async def _follow(self, waiting: Callable[[], int]) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await self._keep_up(waiting())
            for refusal in self._refusals:
                self._warn(refusal.replace("\n ", ""))

    async def _keep_up(self, waiting: int) -> None:
        with contextlib.suppress(Exception):  # a lost scheduler shows as the loss of every worker
            self._show_demand(waiting)
            present = await asyncio.wait_for(self._client.nthreads(), connection.CONNECT_SECONDS)
            for address in self._workers.keys() - present.keys():
                self._workers.pop(address).give_up()
            for address, threads in present.items():
                known = self._workers.get(address)
                if not known or (known.serving.done() and not known.refusal):
                    self._workers[address] = worker = _Worker(address, threads, known.fault if known else "")
                    worker.serving = asyncio.create_task(self._serve(worker))
        if self._has_hope:
            self._last_hope = time.monotonic()

    def _show_demand(self, waiting: int) -> None:
        """An adaptive cluster grows with its queue. Attempts must not queue, since one that is submitted is on
        the record and under the spend cap. So tasks that no worker can take stand in for the next trials.
        """
        threads, flying = self._threads, sum(worker.flying for worker in self._ready)
        room = self._jobs - threads if self._jobs else _PLACEHOLDERS
        wanted = max(min(room, waiting), 0 if threads else 1) if flying >= threads else 0
        del self._placeholders[wanted:]
        while len(self._placeholders) < wanted:
            task = self._client.submit(int, key=_new_key("trial"), resources={"niki-ablate-placeholder": 1})
            self._placeholders.append(task)

    async def _serve(self, worker: _Worker) -> None:
        try:
            await self._run(worker, tasks.start, self._patience, within=self._patience)
            async with asyncio.TaskGroup() as group:
                renewing = group.create_task(self._keep_renewing(worker))
                async with self._uploads:
                    worker.refusal = "\n  ".join(await self._run(worker, tasks.set_up, self._set_up))
                worker.is_ready = not worker.refusal
                if worker.refusal:
                    renewing.cancel()
        except (OSError, ExceptionGroup) as error:
            worker.fault = connection.cause(error)
        except Exception as error:  # Dask loses the type of an error in finding our function
            worker.refusal = f"niki-ablate is missing there, or another version: {connection.cause(error)}"
        finally:
            worker.is_ready = False
            with contextlib.suppress(Exception):  # a host that cannot be told lets its lease run out
                await self._run(worker, tasks.stop, within=_STOP_SECONDS)

    async def _keep_renewing(self, worker: _Worker) -> None:
        """The host's lease. Raises when the worker is silent."""
        while True:
            await asyncio.sleep(self._patience / 10)
            await self._run(worker, tasks.renew, within=self._patience * 0.9)

    async def _run(
        self, worker: _Worker, call: object, *arguments: object, within: float | None = None
    ) -> Any:
        async with asyncio.timeout(within):
            answers = await self._client.run(call, worker.host, *arguments, workers=[worker.address])
        return answers[worker.address]

    async def _stop_hosts(self) -> None:
        for worker in self._workers.values():
            worker.give_up()
        await asyncio.gather(*(worker.serving for worker in self._workers.values()), return_exceptions=True)
