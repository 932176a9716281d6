import contextlib

import pytest

from tests.dask_cluster.forks import Server
from tests.dask_cluster.support import CLIENT_MODULES, Client, Cluster, Machines


@pytest.fixture(scope="session")
def machines(tmp_path_factory):
    pytest.importorskip("distributed", reason="needs the [cluster] extra")
    with contextlib.closing(Machines(tmp_path_factory.mktemp("machines"))) as machines:
        yield machines


@pytest.fixture(scope="session")
def _client_server(tmp_path_factory, machines):
    with contextlib.closing(Server(tmp_path_factory.mktemp("home"), CLIENT_MODULES)) as server:
        yield server


@pytest.fixture
def ws(ws, request, tmp_path):
    """With `machines`, a client's directory that they cannot see."""
    if "machines" not in request.fixturenames:
        yield ws
        return
    path = request.getfixturevalue("machines").clients / tmp_path.name / ws.path.name
    with contextlib.closing(Client(path, request.getfixturevalue("_client_server"))) as client:
        yield client


@pytest.fixture
def empty_cluster(machines, tmp_path):
    """A scheduler without workers."""
    with contextlib.closing(Cluster(tmp_path / "cluster", machines)) as cluster:
        yield cluster


@pytest.fixture
def cluster(empty_cluster):
    """The worker "one", of two threads. A test may add others."""
    empty_cluster.add_workers("one")
    return empty_cluster
