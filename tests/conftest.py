import pytest

from tests.support import Workspace


@pytest.fixture
def ws(tmp_path):
    """An empty working directory, with a space and an accent in its path."""
    return Workspace(tmp_path / "my projét")
