"""Attempts as Dask's tasks: on a cluster that adapts, when Dask repeats one, and behind other work."""

import contextlib
import signal
import time
from collections import Counter

import psutil
import pytest

from tests.dask_cluster.support import Cluster, finish, is_running, rows, write_ablation
from tests.support import wait_until


def states(client):
    """Of the tasks that are bound to a worker, by key."""
    return client.run_on_scheduler(
        lambda dask_scheduler: {
            key: task.state for key, task in dask_scheduler.tasks.items() if task.worker_restrictions
        }
    )


def books(ws):
    """Attempts, those of unknown cost, and dollars."""
    manifests = [ws.manifest("far", arm) for arm in "ab"]
    return (
        sum(row.get("attempts", 1) for row in rows(ws, "far")),
        sum(manifest.get("unpriced_attempts", 0) for manifest in manifests),
        round(sum(manifest["spend_usd"] for manifest in manifests), 6),
    )


def test_an_adaptive_cluster_grows_from_nothing_replaces_a_killed_worker_and_shrinks(
    ws, machines, tmp_path_factory
):
    folder = tmp_path_factory.mktemp("c")  # short, because the path of a socket in it is limited
    write_ablation(ws, cases=2)
    with (
        contextlib.closing(Cluster(folder, machines, adaptive=True)) as cluster,
        cluster.client() as client,
    ):
        cluster.hold([0, 1])
        run = ws.start("run", "abl", "--out", "far", "--scheduler", cluster.address)
        wait_until(lambda: len(cluster.held()) == 4, seconds=120)
        assert [len(keys) for keys in client.processing().values()] == [1, 1, 1, 1]
        first, child = set(client.nthreads()), cluster.held()[0]
        _trial, _host, worker, *_ = psutil.Process(child).parents()
        worker.kill()
        wait_until(lambda: len(cluster.held()) == 5 and not is_running(child))
        assert len(set(client.nthreads()) - first) == 1
        cluster.release()
        assert "errors of unknown cost" in finish(run)
        assert Counter(Counter(cluster.starts()).values()) == {1: 11, 2: 1}
        assert books(ws) == (13, 1, 0.12)
        wait_until(lambda: not client.nthreads() and not cluster.leftovers())
        assert not client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))


@pytest.mark.smoke
def test_a_task_that_dask_repeats_spends_nothing(ws, cluster):
    write_ablation(ws, cases=1)
    cluster.hold([0])
    run = ws.start("run", "abl", "--jobs", 1, "--out", "far", "--scheduler", cluster.address)
    with cluster.client() as client:
        wait_until(cluster.held)
        run.send_signal(signal.SIGSTOP)  # so that the result is still on the worker when Dask loses it
        try:
            cluster.release()
            wait_until(lambda: list(states(client).values()) == ["memory"])
            [key] = states(client)
            client.run_on_scheduler(
                lambda dask_scheduler: dask_scheduler.transitions({key: "released"}, "lost")
            )
            wait_until(lambda: states(client) == {key: "memory"})
            assert len(cluster.starts()) == 1
        finally:
            run.send_signal(signal.SIGCONT)
    finish(run)
    assert len(cluster.starts()) == 7 and books(ws) == (7, 1, 0.06)


@pytest.mark.slow
def test_an_attempt_that_waited_on_a_lost_worker_moves_for_free(ws, empty_cluster):
    cluster = empty_cluster
    cluster.add_workers("busy", threads=1)
    write_ablation(ws, cases=1, settings="budget.retries = 0")
    with cluster.client() as client:
        other_work = client.submit(time.sleep, 300)
        run = ws.start("run", "abl", "--out", "far", "--scheduler", cluster.address)
        wait_until(lambda: states(client))
        cluster.workers["busy"].kill()
        other_work.cancel()
    cluster.add_workers("late")
    assert "unknown cost" not in finish(run)
    assert [start[0] for start in cluster.starts()] == ["late"] * 6 and books(ws) == (6, 0, 0.06)
