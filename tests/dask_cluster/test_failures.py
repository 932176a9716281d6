"""Workers, schedulers and clients that die, stall or were never there."""

import signal
import socket
from collections import Counter

import pytest

from tests.dask_cluster.support import (
    IMPATIENT,
    TRIAL,
    copy_package,
    events,
    finish,
    rows,
    said,
    words,
    write_ablation,
)
from tests.support import wait_until


def outcomes(ws, run):
    return [(row["case_id"], row["repetition"], row["caught"], row["cost_usd"]) for row in rows(ws, run)]


def test_a_worker_that_joins_and_is_killed_in_mid_run_changes_no_outcome(ws, cluster, tmp_path):
    cluster.add_workers("two")
    write_ablation(ws, cases=20)
    cluster.hold([7])
    run = ws.start("run", "abl", "--seed", 5, "--out", "far", "--scheduler", cluster.address)
    wait_until(lambda: len(cluster.held()) == 4)
    cluster.add_workers("three")
    wait_until(lambda: len(cluster.held()) == 6)
    before = cluster.starts()
    lost = [start[1:] for start in before if start[0] == "three" and start[2] == "c7"]
    assert len(lost) == 2 and 6 < len(before) < 110
    cluster.workers["three"].kill()
    wait_until(lambda: sum("was lost" in str(event) for event in events(ws)) == 2)
    cluster.release()
    assert "errors of unknown cost" in finish(run)

    executed = Counter(start[1:] for start in cluster.starts())
    assert len(executed) == 120 and sorted(key for key in executed if executed[key] > 1) == sorted(lost)
    assert executed.total() == 122 == sum(row.get("attempts", 1) for row in rows(ws, "far"))
    assert sum(ws.manifest("far", arm)["unpriced_attempts"] for arm in "ab") == 2
    assert sum(ws.manifest("far", arm)["spend_usd"] for arm in "ab") == pytest.approx(1.20)
    assert "127.0.0.1" not in ws.written_text("far")
    wait_until(lambda: not cluster.leftovers())

    (ws.path / ".niki-ablate").rename(tmp_path / "state")
    ws.cli("run", "abl", "--seed", 5, "--out", "near", env={"TRACE": str(cluster.trace)})
    assert len(cluster.starts()) == 242
    assert outcomes(ws, "far") == outcomes(ws, "near")
    assert {caught for _, _, caught, _ in outcomes(ws, "far")} == {True, False}


@pytest.mark.slow
def test_late_workers_are_set_up_or_refused_and_a_silent_one_is_given_up(ws, empty_cluster, tmp_path):
    cluster = empty_cluster
    cluster.add_workers("first")
    other = copy_package(tmp_path / "other", cluster.package)
    with (other / "niki_ablate/runner/attempt.py").open("a") as code:
        code.write("# changed\n")
    write_ablation(ws, cases=2)
    cluster.hold([0, 1])
    run = ws.start("run", "abl", "--out", "far", "--scheduler", cluster.address, before=IMPATIENT)
    wait_until(lambda: len(cluster.held()) == 2)
    cluster.add_workers("odd", PYTHONPATH=other)
    wait_until(lambda: "has other code than the client's: runner/attempt.py" in said(run))
    cluster.add_workers("late")
    wait_until(lambda: len(cluster.held()) == 4)
    cluster.workers["first"].send_signal(signal.SIGSTOP)
    wait_until(lambda: "errors of unknown cost" in said(run))
    cluster.release()
    finish(run)
    assert Counter(start[0] for start in cluster.starts()) == {"first": 2, "late": 12}
    assert Counter(row.get("attempts", 1) for row in rows(ws, "far")) == {1: 10, 2: 2}
    cluster.workers["first"].send_signal(signal.SIGCONT)
    wait_until(lambda: not cluster.leftovers())

    (other / "niki_ablate/__init__.py").write_text('__version__ = "0.0.0"\n')
    bare = copy_package(tmp_path / "bare", cluster.package)
    (bare / "niki_ablate/runner/dask_cluster/tasks.py").unlink()
    cluster.add_workers("bare", PYTHONPATH=bare)
    refusal = words(ws.cli("run", "abl", "--fresh", "--scheduler", cluster.address, code=2).stderr)
    assert "it has niki-ablate 0.0.0, and the client" in refusal and "Nothing was spent" in refusal
    assert "niki-ablate is missing there" in refusal and cluster.workers["bare"].wait(0) is None
    assert len(cluster.starts()) == 14


@pytest.mark.slow
def test_no_workers_at_the_start_and_no_scheduler_later(ws, empty_cluster):
    cluster = empty_cluster
    write_ablation(ws, cases=6)
    command = ("run", "abl", "--out", "far", "--scheduler", cluster.address)
    brief = {"DASK_DISTRIBUTED__SCHEDULER__NO_WORKERS_TIMEOUT": "1s"}
    error = words(ws.cli(*command, env=brief, code=2).stderr)
    assert "Waiting up to 1 s" in error and "the cluster has no workers. Start one" in error
    cluster.add_workers("one")
    cluster.hold([3])
    run = ws.start(*command, before=IMPATIENT)
    wait_until(lambda: len(cluster.held()) == 2)
    cluster.scheduler.kill()
    assert "no usable worker left, or cannot be reached" in finish(run, code=3)
    wait_until(lambda: not cluster.leftovers())
    cluster.release()
    ws.cli("run", "abl", "--out", "far", env={"TRACE": str(cluster.trace)})
    assert len(cluster.starts()) == 36 + 2


@pytest.mark.slow
def test_a_worker_that_falls_silent_while_it_is_set_up_is_not_waited_for(ws, cluster):
    stall = "import os, signal\nif os.environ.get('WORKER') == 'two':\n    os.kill({}, signal.SIGSTOP)\n"
    cluster.add_workers("two")
    write_ablation(ws, cases=1, code=stall.format(cluster.workers["two"].pid) + TRIAL)
    run = ws.start("run", "abl", "--scheduler", cluster.address, before=IMPATIENT)
    assert "does not answer" in finish(run)
    assert [start[0] for start in cluster.starts()] == ["one"] * 6
    wait_until(lambda: not cluster.leftovers())


def test_ctrl_c_ends_the_trials_on_the_workers(ws, cluster):
    cluster.add_workers("two")
    write_ablation(ws)
    cluster.hold(range(4))
    run = ws.start("run", "abl", "--scheduler", cluster.address)
    wait_until(lambda: len(cluster.held()) == 4)
    assert Counter(start[0] for start in cluster.starts()) == {"one": 2, "two": 2}
    assert cluster.leftovers()
    run.send_signal(signal.SIGINT)
    assert "Interrupted" in finish(run, code=130)
    wait_until(lambda: not cluster.leftovers(), seconds=20)  # sooner than the lease would end them
    assert len(cluster.starts()) == 4


def test_jobs_overrides_the_threads_and_a_killed_client_stops_spending(ws, cluster):
    cluster.add_workers("two")
    write_ablation(ws)
    cluster.hold(range(4))
    run = ws.start("run", "abl", "--jobs", 6, "--scheduler", cluster.address, before=IMPATIENT)
    wait_until(lambda: len(cluster.held()) == 6)
    run.kill()
    wait_until(lambda: not cluster.leftovers())
    assert Counter(start[0] for start in cluster.starts()) == {"one": 3, "two": 3}


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:{port}", "http://127.0.0.1:{port}/status", ""])
def test_an_address_without_a_scheduler(ws, machines, address):
    brief = "from niki_ablate.runner.dask_cluster import connection; connection.CONNECT_SECONDS = 0.5"
    write_ablation(ws)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        given = address.format(port=reserved.getsockname()[1])
        done = ws.cli("run", "abl", "--scheduler", given, before=brief, code=2)
    assert "no Dask scheduler answers there" in done.stderr


def test_without_the_extra(ws, tmp_path):
    write_ablation(ws)
    (tmp_path / "distributed.py").write_text("raise ImportError")
    done = ws.cli("run", "abl", "--scheduler", "", env={"PYTHONPATH": str(tmp_path)}, code=2)
    assert "needs the [cluster] extra" in done.stderr
