import pytest


@pytest.fixture
def here(ws, monkeypatch):
    """The workspace, as the working directory of this process too."""
    monkeypatch.chdir(ws.path)
    return ws
