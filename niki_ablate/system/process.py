"""The one way to start a process: no shell, bounded output, and a tree that always ends whole."""

import atexit
import contextlib
import itertools
import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from niki_ablate.core import limits
from niki_ablate.system import reaper

Argv = Sequence[str | Path]
_POLL_SECONDS = 0.05


class Stopped(Exception):
    """The process was ended, or not started, because the whole run is stopping."""


@dataclass(frozen=True, slots=True)
class Finished:
    """A process that has ended. Of each stream the last `limits.CAPTURED_BYTES` are kept."""

    returncode: int
    stdout: str
    stderr: str
    timed_out: bool
    truncated: bool
    cpu_seconds: float


def detached(argv: Argv, **streams: Any) -> "subprocess.Popen[bytes]":
    """A helper of ours that must outlive a killed parent. It ends by itself when its input closes."""
    return subprocess.Popen(argv, start_new_session=True, **streams)


class _Cleanup:
    """This process's scratch root, and the reaper that clears it and its children after a crash."""

    def __init__(self) -> None:
        self.mark = os.urandom(8).hex()
        self.root = Path(tempfile.mkdtemp(prefix="niki-ablate-")).resolve()
        # The shell waits, so that a run that ends well never pays for starting a second Python.
        waiting = ("/bin/sh", "-c", 'read -r _; exec "$@"', "sh")
        self.reaper = detached(
            [*waiting, sys.executable, "-P", reaper.__file__, self.mark, self.root],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        atexit.register(self.release)

    def release(self) -> None:
        reaper.kill_marked(self.mark)
        shutil.rmtree(self.root, ignore_errors=True)
        self.reaper.kill()
        self.reaper.communicate()


_lock = threading.Lock()
_held: list[_Cleanup] = []
_numbers = itertools.count()
_stop: ContextVar[threading.Event] = ContextVar("stop")


def _cleanup() -> _Cleanup:
    with _lock:
        if not _held:
            _held.append(_Cleanup())
        return _held[0]


def scratch_root() -> Path:
    return _cleanup().root


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder that is removed afterwards, even if this process is killed."""
    with tempfile.TemporaryDirectory(dir=scratch_root(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextlib.contextmanager
def stoppable() -> Iterator[threading.Event]:
    """Once the event is set, every `run` that was called from inside ends its process and raises `Stopped`.

    Tasks and `asyncio.to_thread` inherit it, and nothing outside does: one run never stops another.
    """
    stop = threading.Event()
    token = _stop.set(stop)
    try:
        yield stop
    finally:
        _stop.reset(token)


def minimal_env(names: Iterable[str] = ()) -> dict[str, str]:
    """PATH, HOME, TMPDIR and the named variables, where they are set."""
    passed = {name: os.environ[name] for name in ("PATH", "HOME", *names) if name in os.environ}
    return {"TMPDIR": tempfile.gettempdir(), **passed}


class ProcessTree:
    """A running process and all that it starts. `streams` are Popen's stdin, stdout, stderr, pass_fds."""

    def __init__(self, argv: Argv, *, cwd: Path | None, env: Mapping[str, str], **streams: Any) -> None:
        import psutil

        self._mark = f"{_cleanup().mark}-{next(_numbers)}."
        self._older = set(psutil.pids())
        self.popen = subprocess.Popen(
            argv, cwd=cwd, env={**env, reaper.MARK: self._mark}, start_new_session=True, **streams
        )

    def kill(self) -> None:
        reaper.kill_marked(self._mark, self._older)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.popen.pid, signal.SIGKILL)


def run(
    argv: Argv,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
    timeout: float | None = None,
    on_line: Callable[[str], None] | None = None,
    whole: bool = False,
) -> Finished:
    """Run a program to its end, then kill whatever it left behind. Raises OSError if it cannot start.

    This blocks, so coroutines call it through `asyncio.to_thread`. `env` defaults to `minimal_env()`.
    `on_line` sees every line of standard output as it comes; an exception from it ends the process.
    `whole` keeps all of standard output, for a program whose output is data.
    """
    stop = _stop.get(None) or threading.Event()
    if stop.is_set():
        raise Stopped
    with tempfile.TemporaryFile() as given:
        given.write(stdin.encode())
        given.seek(0)
        tree = ProcessTree(
            argv,
            cwd=cwd,
            env=minimal_env() if env is None else env,
            stdin=given,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )
    out, err = _Capture(on_line, sys.maxsize if whole else limits.CAPTURED_BYTES), _Capture(None)
    deadline = None if timeout is None else time.monotonic() + timeout
    with tree.popen as child, selectors.DefaultSelector() as pipes:
        assert child.stdout and child.stderr
        pipes.register(child.stdout, selectors.EVENT_READ, out)
        pipes.register(child.stderr, selectors.EVENT_READ, err)
        try:
            timed_out, pause = False, 0.0005
            while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
                if stop.is_set():
                    raise Stopped
                if deadline is not None and time.monotonic() > deadline and not timed_out:
                    timed_out = True
                    tree.kill()
                if pipes.get_map():
                    _pump(pipes, _POLL_SECONDS)
                else:
                    time.sleep(pause := min(2 * pause, _POLL_SECONDS))
            child.returncode = os.waitstatus_to_exitcode(ended[1])
        finally:
            tree.kill()
        for _ in range(64):  # enough to empty the pipes; bounded in case a writer escaped the kill
            if not _pump(pipes, 0):
                break
    return Finished(
        child.returncode,
        out.text(),
        err.text(),
        timed_out,
        truncated=out.total > out.limit or err.total > err.limit,
        cpu_seconds=ended[2].ru_utime + ended[2].ru_stime,
    )


class _Capture:
    def __init__(self, on_line: Callable[[str], None] | None, limit: int = limits.CAPTURED_BYTES) -> None:
        self._on_line, self.limit = on_line, limit
        self._tail = bytearray()
        self._line = b""
        self.total = 0

    def add(self, chunk: bytes) -> None:
        """Take the next bytes; no bytes mean the end of the stream."""
        self.total += len(chunk)
        self._tail += chunk
        del self._tail[: -self.limit]
        if self._on_line:
            *lines, rest = (self._line + (chunk or b"\n")).split(b"\n")
            self._line = rest[-limits.CAPTURED_BYTES :]
            for line in filter(None, lines):
                self._on_line(line.decode(errors="replace"))

    def text(self) -> str:
        return self._tail.decode(errors="replace")


def _pump(pipes: selectors.BaseSelector, wait: float) -> bool:
    ready = pipes.select(wait)
    for key, _ in ready:
        chunk = os.read(key.fd, 65536)
        key.data.add(chunk)
        if not chunk:
            pipes.unregister(key.fileobj)
    return bool(ready)


def foreground(argv: Argv, *, env: Mapping[str, str]) -> tuple[int, set[int]]:
    """Run a program as a shell would: it keeps our streams and terminal, gets our signals, and is never killed.

    Returns its return code and the signals that arrived meanwhile. Raises OSError if it cannot start.
    """
    keys = (signal.SIGINT, signal.SIGQUIT)
    arrived: list[int] = []
    child = None

    def forward(number: int, _: object) -> None:
        arrived.append(number)
        with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            if number in keys and os.tcgetpgrp(terminal.fileno()) == os.getpgrp():
                return  # the terminal sent Ctrl-C to the child as well, and a second one often means "quit"
        if child:
            child.send_signal(number)

    before = {
        number: signal.signal(number, forward)
        for number in (*keys, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)
        if signal.getsignal(number) != signal.SIG_IGN
    }
    try:
        child = subprocess.Popen(argv, env=env, close_fds=False)
        for early in list(arrived):
            child.send_signal(early)
        return child.wait(), set(arrived)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
