"""Measures a command with everything that it starts."""

import contextlib
import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_SECONDS = 0.1
_STRAGGLER_SECONDS = 5
_MB = 1e6


@dataclass(frozen=True, slots=True)
class Usage:
    wall: float
    cpu: float
    memory_mb: float
    """The most resident memory of all the processes together, sampled ten times a second."""


def isolate() -> None:
    """Start again as the first process of new namespaces: only loopback, and the parent of every orphan."""
    connected = any(stats.isup for name, stats in psutil.net_if_stats().items() if name != "lo")
    if os.getpid() != 1 or connected:
        options = ["--map-root-user", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
        os.execvp("unshare", ["unshare", *options, sys.executable, *sys.orig_argv[1:]])
    subprocess.run(
        ["ip", "link", "set", "lo", "up"], check=True, env={"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    )


def measure(argv: Sequence[str], folder: Path, env: Mapping[str, str], codes: Sequence[int] = (0,)) -> Usage:
    """Wall time ends with the command. CPU also covers the processes that it leaves behind."""
    ended, peaks = threading.Event(), [0]

    def sample() -> None:
        while not ended.wait(_SAMPLE_SECONDS):
            with contextlib.suppress(psutil.Error):
                peaks.append(
                    sum(child.memory_info().rss for child in psutil.Process().children(recursive=True))
                )

    threading.Thread(target=sample, daemon=True).start()
    log = folder / "output.txt"
    before, start = _children_cpu(), time.perf_counter()
    with log.open("w") as out:
        code = subprocess.call(argv, cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
    wall = time.perf_counter() - start
    ended.set()
    _reap()
    if code not in codes:
        raise SystemExit(f"{' '.join(argv)} exited with {code}:\n{log.read_text(errors='replace')[-3000:]}")
    return Usage(wall, _children_cpu() - before, max(peaks) / _MB)


def _children_cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def _reap() -> None:
    """A process's CPU is counted once it has been waited for."""
    while orphans := psutil.Process().children():
        for straggler in psutil.wait_procs(orphans, timeout=_STRAGGLER_SECONDS)[1]:
            straggler.kill()
