"""The process that carries out one run's trials on one worker. It lives while its standard input is open.

Trials thus have an event loop and a working directory of their own, as on the client, and
stopping one run touches no other run on that worker.
"""

import asyncio
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from niki_ablate import process
from niki_ablate.errors import AblateError, some
from niki_ablate.harnesses import create_harness
from niki_ablate.harnesses.protocol import Harness
from niki_ablate.records import Arm, Case, Trial
from niki_ablate.redact import Redactor
from niki_ablate.runner.attempt import attempt
from niki_ablate.runner.cluster import wire
from niki_ablate.runner.cluster.shipment import Order, Shipment, identities, relocated
from niki_ablate.runner.plan import case_hash, plan_arms
from niki_ablate.spec.ablation import Ablation
from niki_ablate.spec.guard import differences

_THREADS = 10_000  # started only as needed; the client decides how many trials run
_CLOSING_SECONDS = 20


class _MirrorRedactor(Redactor):
    """Masks this machine's secrets, and the client's folders, whose names the mirror repeats."""

    def __init__(self, ablation: Ablation, shipment: Shipment, root: Path) -> None:
        folders = [
            shipment.cwd / folder for folder in (ablation.folder, ablation.project or "", shipment.home)
        ]
        super().__init__([*(arm.config for arm in ablation.arms), ablation.settings], folders)
        self._root = str(root)

    def text(self, text: str) -> str:
        return super().text(text.replace(self._root, ""))


@dataclass(frozen=True, slots=True)
class _Station:
    """An order that is ready to run here."""

    harness: Harness
    redactor: Redactor
    arms: dict[str, Arm]
    cases: dict[str, Case]
    timeout_seconds: float


class _Host:
    def __init__(self, root: Path, writer: asyncio.StreamWriter) -> None:
        self._root, self._writer = root, writer
        self._stations: list[_Station] = []

    async def serve(self, reader: asyncio.StreamReader) -> None:
        self._writer.write(wire.encode(wire.greeting()))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._prepare(await wire.read(reader)))
            while True:
                tasks.create_task(self._carry_out(await wire.read(reader)))

    async def _prepare(self, shipment: Shipment) -> None:
        self._writer.write(wire.encode(await asyncio.to_thread(self._set_up, shipment)))

    def _set_up(self, shipment: Shipment) -> list[str]:
        """Returns the reasons to refuse this worker."""
        try:
            shipment.unpack(self._root)
        except OSError as error:
            return [f"the files cannot be written: {error.strerror}. Free some space, or set TMPDIR there."]
        os.chdir(f"{self._root}{shipment.cwd}")
        reasons = []
        for order in shipment.orders:
            redactor = _MirrorRedactor(order.ablation, shipment, self._root)
            try:
                found = self._examine(order, redactor)
            except (AblateError, OSError) as error:
                found = [str(error)]
            reasons += [redactor.secrets(reason.replace(str(self._root), "")) for reason in found]
        return list(dict.fromkeys(reasons))

    def _examine(self, order: Order, redactor: Redactor) -> list[str]:
        ablation = relocated(order.ablation, self._root)
        harness = create_harness(ablation)
        arms, cases = {arm.name: arm for arm in ablation.arms}, {c.id: c for c in ablation.dataset.cases}
        self._stations.append(_Station(harness, redactor, arms, cases, ablation.budget.timeout_seconds))
        if unmet := [f"{check.name}: {check.detail}" for check in harness.check() if not check.ok]:
            return unmet
        reasons = []
        for name, own in identities(ablation, plan_arms(ablation, harness, redactor)).items():
            if own.hash != (wanted := order.arms[name]).hash:
                found = [str(difference) for difference in differences(wanted.parts, own.parts)]
                reasons += [f"the harness differs (client, then worker) in {each}" for each in found[:5]] or [
                    f"arm {name} has another identity"
                ]
        if other := [i for i, wanted in order.case_hashes.items() if case_hash(harness, cases[i]) != wanted]:
            reasons.append(f"the files that these cases name differ: {some(sorted(other))}")
        return reasons

    async def _carry_out(self, request: wire.Request) -> None:
        station = self._stations[request.order]
        arm, case = station.arms[request.arm], station.cases[request.case]
        trial = Trial(request.trial, arm, case, request.repetition, request.seed, station.timeout_seconds)
        self._writer.write(wire.encode((trial.id, await attempt(station.harness, trial, station.redactor))))

    async def close(self) -> None:
        with process.stopping():
            for station in self._stations:
                await station.harness.close()
            await asyncio.get_running_loop().shutdown_default_executor()


async def _main() -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    reader, writer = await asyncio.open_connection(sock=socket.socket(fileno=0))
    with process.scratch() as root:
        host = _Host(root, writer)
        try:
            await host.serve(reader)
        except* (EOFError, ConnectionError):
            pass
        finally:
            signal.alarm(_CLOSING_SECONDS)  # if closing hangs, this ends the process and the reaper cleans up
            await host.close()


if __name__ == "__main__":
    asyncio.run(_main())
