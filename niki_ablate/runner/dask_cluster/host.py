"""The process that carries out one run's trials on one worker. It lives while the client renews its lease.

Trials thus have an event loop and a working directory of their own, as on the client, and
stopping one run touches no other run on that worker.
"""

import asyncio
import os
import signal
import socket
import sys
from dataclasses import replace
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path

from niki_ablate.core import inputs
from niki_ablate.core.errors import AblateError, some
from niki_ablate.core.records import Outcome, Trial
from niki_ablate.harnesses import create_harness
from niki_ablate.harnesses.protocol import Harness
from niki_ablate.runner.attempt import AttemptResult, attempt
from niki_ablate.runner.dask_cluster.shipment import (
    Order,
    Shipment,
    identities,
    installation,
    mirrored,
    unpack,
)
from niki_ablate.runner.plan import case_hash, plan_arms
from niki_ablate.spec.ablation import Ablation
from niki_ablate.spec.guard import differences
from niki_ablate.system import process
from niki_ablate.system.loops import run_to_end
from niki_ablate.system.redact import Redactor

_CLOSING_SECONDS = 20


class _MirrorRedactor(Redactor):
    """Masks this machine's secrets, and the client's folders, whose names the mirror repeats."""

    def __init__(self, ablation: Ablation, shipment: Shipment, root: Path) -> None:
        self._root = str(root)
        here = (shipment.cwd / folder for folder in (ablation.folder, ablation.project or "", shipment.home))
        folders = [Path(str(folder).removeprefix(self._root)) for folder in here]
        super().__init__([*(arm.config for arm in ablation.arms), ablation.settings], folders)

    def text(self, text: str) -> str:
        return super().text(text.replace(self._root, ""))


class _Host:
    """A question is the name of a method, with its arguments."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.ready: list[tuple[Harness, Redactor, Path]] = []

    async def answer(self, descriptor: int) -> None:
        with Connection(descriptor) as pipe:
            method, *arguments = mirrored(await asyncio.to_thread(pipe.recv_bytes), self._root)
            await asyncio.to_thread(pipe.send, await getattr(self, method)(*arguments))

    async def set_up(self, version: str, code: dict[str, str], shipment: bytes) -> list[str]:
        """Returns the reasons to refuse this worker. Only the same code can read the shipment."""
        own_version, own_code = installation()
        if version != own_version:
            return [f"it has niki-ablate {own_version}, and the client {version}"]
        if differing := {name for name, _ in code.items() ^ own_code.items()}:
            return [f"its niki-ablate {version} has other code than the client's: {some(differing)}"]
        return await asyncio.to_thread(self._set_up, shipment)

    def _set_up(self, pickled: bytes) -> list[str]:
        try:
            shipment = unpack(pickled, self._root)
        except OSError as error:
            return [f"the files cannot be written: {error.strerror}. Free some space, or set TMPDIR there."]
        os.chdir(shipment.cwd)
        reasons = []
        for order in shipment.orders:
            redactor = _MirrorRedactor(order.ablation, shipment, self._root)
            try:
                harness = create_harness(order.ablation)
                self.ready.append((harness, redactor, order.ablation.folder.resolve()))
                found = _objections(order, harness, redactor)
            except (AblateError, OSError) as error:
                found = [str(error)]
            reasons += [redactor.secrets(reason.replace(str(self._root), "")) for reason in found]
        return list(dict.fromkeys(reasons))

    async def attempt(self, order: int, trial: Trial, stored: Outcome | None) -> AttemptResult:
        harness, redactor, folder = self.ready[order]
        result = await attempt(harness, trial, redactor, stored)
        read = tuple(_as_on_the_client(entries, folder, self._root) for entries in result.outcome.inputs)
        return replace(result, outcome=replace(result.outcome, inputs=read))


def _objections(order: Order, harness: Harness, redactor: Redactor) -> list[str]:
    if unmet := [f"{check.name}: {check.detail}" for check in harness.check() if not check.ok]:
        return unmet
    ablation, reasons = order.ablation, []
    for name, (own_hash, own_parts) in identities(ablation, plan_arms(ablation, harness, redactor)).items():
        clients_hash, clients_parts = order.arms[name]
        if own_hash != clients_hash:
            found = differences(clients_parts, own_parts)[:5]
            said = [f"the harness differs (client, then worker) in {each}" for each in found]
            reasons += said or [f"arm {name} has another identity"]
    cases = {case.id: case for case in ablation.dataset.cases}
    if other := [i for i, wanted in order.case_hashes.items() if case_hash(harness, cases[i]) != wanted]:
        reasons.append(f"the files that these cases name differ: {some(other)}")
    return reasons


@cache
def _as_on_the_client(entries: inputs.InputSet, folder: Path, root: Path) -> inputs.InputSet:
    """A trial's inputs without what only this worker has or lacks. `folder` is the ablation's, in the mirror."""
    kept = {f"{inputs.UNSEEN}:Trials ran on a Dask cluster, whose variables and own files are not bound.": ""}
    for entry, found in entries:
        kind, name = inputs.subject(entry)
        is_there = kind != inputs.VARIABLE and (found != inputs.ABSENT or kind == inputs.WROTE)
        if kind in (inputs.FIELD, inputs.UNSEEN, inputs.IGNORED, inputs.REREAD):
            kept[entry] = found
        elif is_there and Path(os.path.normpath(folder / name)).is_relative_to(root):
            kept[entry.replace(str(root), "")] = found
    return inputs.input_set(kept)


async def _main() -> None:
    """Ends when the worker hangs up, or is silent for the length of the lease."""
    worker = socket.socket(fileno=0)
    worker.settimeout(float(sys.argv[1]))
    with process.scratch() as root, process.stoppable() as stop:
        host = _Host(root)
        try:
            async with asyncio.TaskGroup() as answers:
                while (message := await asyncio.to_thread(socket.recv_fds, worker, 1, 1))[0]:
                    for descriptor in message[1]:
                        answers.create_task(host.answer(descriptor))
                raise EOFError
        except* (EOFError, ConnectionError, TimeoutError):
            pass
        finally:
            signal.alarm(_CLOSING_SECONDS)  # if closing hangs, this ends the process and the reaper cleans up
            stop.set()
            for harness, _, _ in host.ready:
                await harness.close()
            await asyncio.get_running_loop().shutdown_default_executor()


if __name__ == "__main__":
    run_to_end(_main())
