"""A real Dask scheduler and workers on loopback, and a small ablation whose trials leave a trace."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from functools import cache

import psutil

from tests.dask_cluster.forks import Server
from tests.support import REPO, Workspace, wait_until

CLIENT_KEY = "the-clients-own-key"
WORKER_KEY = "a-key-of-the-workers-own"
CLIENT_MODULES = (
    *("genai_prices", "tomlkit", "tabulate", "niki_ablate.cli.app"),
    *("niki_ablate.api.running", "niki_ablate.api.reporting", "niki_ablate.harnesses.python"),
    "niki_ablate.runner.dask_cluster.executor",
)
IMPATIENT = """
import dask.config, distributed.comm.tcp
distributed.comm.tcp.set_tcp_timeout = lambda comm: None  # it takes no less than 11 s
dask.config.set({"distributed.comm.timeouts.tcp": "4s"})
"""
_CLI = "from niki_ablate.cli import main; main()"
_DASK = "from distributed.cli.dask_{} import main; main()"
_IDLE_CHEAPLY = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
    "DASK_DISTRIBUTED__WORKER__MULTIPROCESSING_METHOD": "forkserver",
    "OPENBLAS_NUM_THREADS": "1",
}
_SANDBOX = ["bwrap", "--dev-bind", "/", "/"]
_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
_ADAPTIVE = """
import json, pathlib, sys, threading
from distributed import LocalCluster

cluster = LocalCluster(n_workers=0, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
cluster.adapt(maximum=4)
pathlib.Path(sys.argv[1]).write_text(json.dumps({"address": cluster.scheduler_address}))
threading.Event().wait()
"""

TRIAL = """
import json, os, random, subprocess, time

def trial(config, case, repetition, seed):
    trace = os.environ["TRACE"]
    with open(trace + "/starts", "a") as log:
        print(json.dumps([os.environ.get("WORKER"), config["skill"], case["id"], repetition]), file=log)
    if os.path.exists(trace + "/hold") and case["id"] in open(trace + "/hold").read().split():
        child = subprocess.Popen(["sleep", "300"], start_new_session=True)
        open(f"{trace}/held-{child.pid}", "w").close()
        while os.path.exists(trace + "/hold"):
            time.sleep(0.02)
    time.sleep(config.get("seconds", 0))
    return {"caught": random.Random(seed).random() < config["skill"], "cost_usd": 0.01}
"""


def write_ablation(ws, cases=4, code=TRIAL, arm="", settings=""):
    ws.write("data/cases.csv", "id\n" + "".join(f"c{number}\n" for number in range(cases)))
    ws.write("abl/trial.py", code)
    ws.write("abl/a.toml", f"skill = 0.4\n{arm}")
    ws.write("abl/b.toml", f"skill = 0.7\n{arm}")
    ws.write(
        "abl/ablation.toml",
        f'dimension = "skill"\nharness = "python"\ndataset = "../data/cases.csv"\n{settings}\n'
        '[arms]\na = "a.toml"\nb = "b.toml"\n[python]\nfunction = "trial:trial"\n',
    )


def rows(ws, run, arms="ab"):
    return [row for arm in arms for row in ws.manifest(run, arm)["trials"]]


def events(ws):
    lines = ws.written_text(".niki-ablate/events").splitlines()
    return [json.loads(line) for line in lines if line.endswith("}")]


def words(text):
    return " ".join(text.split())


def finish(run, code=0):
    returned, err = run.wait(), said(run)
    assert returned == code and "Traceback" not in err, err
    return err


def said(run):
    """What a started command has written to its standard error so far."""
    return words(_text(run.stderr))


def _text(stream):
    return os.pread(stream.fileno(), os.fstat(stream.fileno()).st_size, 0).decode(errors="replace")


def is_running(pid):
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def copy_package(folder, source=REPO):
    """An installation of its own, as another machine has. Returns the folder for PYTHONPATH."""
    shutil.copytree(source / "niki_ablate", folder / "niki_ablate")
    (folder / "schemas").symlink_to(REPO / "schemas")
    return folder


@cache
def can_hide():
    return bool(shutil.which("bwrap")) and not subprocess.run([*_SANDBOX, "true"]).returncode


class Client(Workspace):
    """Its commands are forks of `server`. They first run the Python code `before`."""

    def __init__(self, path, server):
        super().__init__(path)
        self._server, self._cleanup = server, contextlib.ExitStack()

    def start(self, *args, env=None, before=""):
        streams = [self._cleanup.enter_context(tempfile.TemporaryFile("a+b")) for _ in range(2)]  # noqa: SIM115
        run = self._server.start(f"{before}\n{_CLI}", args, self.path, self.env | (env or {}), *streams)
        run.stdout, run.stderr = streams
        self._cleanup.callback(run.kill)
        return run

    def cli(self, *args, code=0, **options):
        run = self.start(*args, **options)
        finish(run, code)
        return subprocess.CompletedProcess(args, code, _text(run.stdout), _text(run.stderr))

    def close(self):
        self._cleanup.close()


class Machines(Server):
    """Where schedulers and workers run. If bubblewrap works, they see an empty folder in place of `clients`."""

    def __init__(self, folder):
        self.package, self.clients = copy_package(folder / "installed"), folder / "clients"
        self.clients.mkdir()
        super().__init__(folder, under=[*_SANDBOX, "--tmpfs", self.clients] if can_hide() else [])


class Cluster:
    def __init__(self, folder, machines, adaptive=False):
        self.folder, self.package, self.trace = folder, machines.package, folder / "trace"
        self.trace.mkdir(parents=True)
        self._machines, self.workers = machines, {}
        contact = folder / "scheduler.json"
        if adaptive:
            self.scheduler = self._start("scheduler", _ADAPTIVE, [contact], TRACE=self.trace)
        else:
            options = ["--port=0", *_LOOPBACK, f"--scheduler-file={contact}"]
            self.scheduler = self._start("scheduler", _DASK.format("scheduler"), options)
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        self.address = json.loads(contact.read_text())["address"]

    def _start(self, name, code, args, **env):
        home = self.folder / name
        (home / "tmp").mkdir(parents=True)
        own = {"HOME": home, "TMPDIR": home / "tmp", "PYTHONPATH": self.package, "PATH": os.environ["PATH"]}
        with (home / "log").open("w") as log:
            return self._machines.start(code, args, home, _IDLE_CHEAPLY | own | env, log, log)

    def add_workers(self, *names, threads=2, **env):
        args = [self.address, "--no-nanny", *_LOOPBACK, f"--nthreads={threads}"]
        for name in names:
            own = {"WORKER": name, "TRACE": self.trace, "SERVICE_API_KEY": WORKER_KEY}
            self.workers[name] = self._start(name, _DASK.format("worker"), args, **own | env)
        wait_until(lambda: all("Registered to" in self.log(name) for name in names))

    def client(self):
        import distributed

        return distributed.Client(self.address, set_as_default=False)

    def log(self, name):
        return (self.folder / name / "log").read_text()

    def starts(self):
        log = self.trace / "starts"
        return [tuple(json.loads(line)) for line in log.read_text().splitlines()] if log.exists() else []

    def hold(self, cases):
        """Trials of these cases start a child process and wait for `release`."""
        (self.trace / "hold").write_text(" ".join(f"c{number}" for number in cases))

    def release(self):
        (self.trace / "hold").unlink()

    def held(self):
        return [int(file.name.removeprefix("held-")) for file in self.trace.glob("held-*")]

    def leftovers(self):
        """Shipped files, and processes that a run started on a worker."""
        found = [*self.folder.glob("*/tmp/niki-ablate-*"), *filter(is_running, self.held())]
        if found:  # spares a look at every process while a test waits
            return found
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                env = process.environ()  # a fork, such as the worker itself, shows its server's
                if env.get("TRACE") == str(self.trace) and "WORKER" in env:
                    found.append(process.cmdline())
        return found

    def close(self):
        for child in (*self.workers.values(), self.scheduler):
            child.kill()
        wait_until(lambda: not self.leftovers())
