import pytest

from tests.agent.bench import Bench


@pytest.fixture
def bench(ws):
    return Bench(ws)
