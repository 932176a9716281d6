"""Starts Python code as a fork of a process that has already imported Dask, which is most of a start's time."""

import contextlib
import gc
import importlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile

_LIBRARIES = ("pandas", "distributed", "distributed.cli.dask_scheduler", "distributed.cli.dask_worker")


class Server:
    """`modules` are imported beforehand too. `under` is a command that starts the server."""

    def __init__(self, home, modules=(), under=()):
        self._line, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [*under, sys.executable, "-P", __file__, *_LIBRARIES, *modules],
                stdin=theirs,
                env={"HOME": home, "PATH": os.environ["PATH"], "OPENBLAS_NUM_THREADS": "1"},
            )

    def start(self, code, args, cwd, env, stdout, stderr):
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._line, [b"."], [stream.fileno() for stream in (theirs, stdout, stderr)])
        ours.sendall(json.dumps([code, args, cwd, env], default=str).encode() + b"\n")
        return Fork(ours)

    def close(self):
        self._line.close()
        self._process.wait()


class Fork:
    """A process that leads a session of its own."""

    def __init__(self, line):
        self._line, self.returncode = line, None
        self.pid = self._number()

    def _number(self):
        return int(self._line.recv(16, socket.MSG_WAITALL))

    def wait(self, timeout=120):
        """The exit code, or None if it still runs."""
        if self.returncode is None and select.select([self._line], [], [], timeout)[0]:
            self.returncode = self._number()
            self._line.close()
        return self.returncode

    def send_signal(self, number):
        if self.wait(0) is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
        self.wait()


def _next_request(server):
    """Returns in a new process for each request. The server itself ends when its input closes."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(server, 1, 3)[1]:
        if not os.fork():
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return descriptors
        for descriptor in descriptors:
            os.close(descriptor)
    os._exit(0)


def _become(line, stdout, stderr):
    """Returns the code to run in a further process, whose exit code this one reports."""
    import dask.config

    with socket.socket(fileno=line) as test, test.makefile() as request:
        code, args, cwd, env = json.loads(request.readline())
        if child := os.fork():
            with contextlib.suppress(OSError):
                test.sendall(b"%16d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            os._exit(0)
        os.setsid()
        test.sendall(b"%16d" % os.getpid())
    for number, stream in enumerate((os.open(os.devnull, os.O_RDONLY), stdout, stderr)):
        os.dup2(stream, number)
        os.close(stream)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update({"LC_CTYPE": "C.UTF-8"} | env)  # as Python does where no locale is set
    tempfile.tempdir = None
    dask.config.refresh()
    sys.argv[1:] = map(str, args)
    sys.path[:0] = filter(None, [env.get("PYTHONPATH")])
    return code


if __name__ == "__main__":
    for module in sys.argv[1:]:
        importlib.import_module(module)
    gc.freeze()  # a collection would copy the shared pages
    exec(_become(*_next_request(socket.socket(fileno=os.dup(0)))), {})
