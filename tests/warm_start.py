"""Runs commands one after another in a process that stays, because starting one is most of a short command's time.

Each command gets its own folder, environment and streams, and the processes that it starts are real. Two such
processes take turns, so that successive commands share neither a hash seed nor anything that they keep in memory.
"""

import atexit
import gc
import io
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import traceback

_turns = itertools.cycle(range(2))
_servers = {}


class _Server:
    def __init__(self, under):
        self._line, theirs = socket.socketpair()
        self._home = tempfile.TemporaryDirectory(prefix="warm-")
        with theirs:
            self._process = subprocess.Popen(
                [*under, sys.executable, "-P", __file__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                env={"HOME": self._home.name, "PATH": os.environ["PATH"]},
                pass_fds=[theirs.fileno()],
            )
        atexit.register(self.close)

    def run(self, request, streams, timeout):
        self._line.settimeout(timeout)
        socket.send_fds(self._line, [b"\n"], [stream.fileno() for stream in streams])
        self._line.sendall(json.dumps(request).encode() + b"\n")
        return int(self._line.recv(16) or self._process.wait())

    @property
    def has_ended(self):
        return self._process.poll() is not None

    def close(self):
        self._line.close()
        self._process.kill()
        self._process.wait()
        self._home.cleanup()


def run(args, cwd, env, stdin, timeout, under=()):
    """The command's exit code, and what it wrote to each stream. `under` is a command that starts its process."""
    key = under or next(_turns)
    server = _servers.pop(key, None) or _Server(under)
    with (
        tempfile.TemporaryFile("w+", encoding="utf-8") as given,
        tempfile.TemporaryFile("a+", encoding="utf-8") as out,
        tempfile.TemporaryFile("a+", encoding="utf-8") as err,
    ):
        given.write(stdin)
        given.seek(0)
        try:
            code = server.run([args, str(cwd), env], (given, out, err), timeout)
        except BaseException:
            server.close()
            raise
        if not server.has_ended:
            _servers[key] = server
        out.seek(0)
        err.seek(0)
        return code, out.read(), err.read()


def _enter(streams, args, cwd, env):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout, sys.stderr = (
        io.TextIOWrapper(io.FileIO(number, mode, closefd=False), "utf-8", errors, write_through=True)
        for number, mode, errors in ((0, "r", "strict"), (1, "w", "strict"), (2, "w", "backslashreplace"))
    )
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update({"LC_CTYPE": "C.UTF-8"} | env)  # as Python does where no locale is set
    tempfile.tempdir = None
    sys.argv[1:] = args


def _exit_code():
    from niki_ablate.cli import main

    try:
        main()
    except SystemExit as leaving:
        return leaving.code or 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _leave():
    """What the end of a process would do."""
    from niki_ablate.system import git, process, redact

    while process._held:
        process._held.pop().release()
    git._trust.cache_clear()
    redact._is_local_root.cache_clear()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.collect()
    gc.freeze()  # or each collection would search the libraries again
    os.chdir("/")


def _serve(line):
    line.set_inheritable(False)
    while streams := socket.recv_fds(line, 1, 3)[1]:
        with line.makefile() as request:
            _enter(streams, *json.loads(request.readline()))
        code = _exit_code()
        _leave()
        line.sendall(str(code).encode())
    os._exit(0)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
