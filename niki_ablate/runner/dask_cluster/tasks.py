"""All that runs inside Dask's own processes: an attempt's task, its claim, and the care of a run's host."""

import asyncio
import pickle
import socket
import subprocess
import sys
from multiprocessing.connection import Pipe
from typing import Any

from niki_ablate.system import process

_hosts: dict[str, tuple[socket.socket, subprocess.Popen[bytes]]] = {}


def attempt(host: str, question: bytes, beyond_threads: bool) -> bytes | None:
    """The task. Dask may repeat it, and then it finds its key claimed and gives None, having spent nothing."""
    import distributed

    if beyond_threads:
        distributed.secede()  # type: ignore[no-untyped-call]
    worker: Any = distributed.get_worker()
    renew(host)  # without a host, fail before the claim, so that the attempt is known to be free
    is_first = worker.client.run_on_scheduler(claim, worker.get_current_task())
    return _ask(host, question) if is_first else None


def claim(key: str, dask_scheduler: Any) -> bool:
    """True for the first who asks. The claim is kept on its task, so the scheduler forgets both at once."""
    task = dask_scheduler.tasks.get(key)
    if task is None or "claimed" in (task.metadata or {}):
        return False
    task.metadata = {"claimed": True}
    return True


def start(host: str, lease_seconds: float) -> None:
    for ended in [name for name, (_, child) in _hosts.items() if child.poll() is not None]:
        _hosts.pop(ended)[0].close()
    ours, theirs = socket.socketpair()
    with theirs:
        argv = [sys.executable, "-P", "-m", "niki_ablate.runner.dask_cluster.host", str(lease_seconds)]
        _hosts[host] = ours, process.detached(argv, stdin=theirs)


async def set_up(host: str, question: bytes) -> Any:
    """Returns the reasons to refuse this worker."""
    try:
        return pickle.loads(await asyncio.to_thread(_ask, host, question))
    except (EOFError, OSError):
        return ["niki-ablate ended while it was starting; the worker's log has the cause"]


def renew(host: str) -> None:
    _hosts[host][0].send(b".", socket.MSG_DONTWAIT)


async def stop(host: str) -> None:
    if host in _hosts:
        line, child = _hosts.pop(host)
        line.close()
        await asyncio.to_thread(child.wait)


def _ask(host: str, question: bytes) -> bytes:
    """Each question hands the host a pipe of its own."""
    ours, theirs = Pipe()
    with ours:
        with theirs:
            socket.send_fds(_hosts[host][0], [b"?"], [theirs.fileno()])
        ours.send_bytes(question)
        return ours.recv_bytes()
