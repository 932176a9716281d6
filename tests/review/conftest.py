import asyncio
import os
import ssl
import time
from functools import cache
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from tests.review.provider_rules import RULES
from tests.review.provider_server import ProviderServer

_version = cache(version)


@pytest.fixture
def server(monkeypatch):
    """Every provider of these tests, on loopback, with none of the user's keys or proxies in reach."""
    pytest.importorskip("pydantic_ai", reason="needs the [llm] extra")
    for name in list(os.environ):
        if name.upper().endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "_PROXY")):
            monkeypatch.delenv(name)
    # Each new client would read all root certificates, which plain HTTP has no use for.
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *_, **__: None)
    monkeypatch.setattr("niki_ablate.harnesses.review.llm.version", _version)
    with ProviderServer() as running:
        for provider in RULES:
            monkeypatch.setenv(f"{provider.upper()}_BASE_URL", running.url)
        yield running
        running.shutdown()


@pytest.fixture
def quick(server, monkeypatch):
    """For tests of the client in this process. Its waits and the server's move the clock on, and take no time.

    Nor is the task's answer key proved again before each trial.
    """
    real, skipped = time.monotonic, []

    async def sleep(seconds):
        skipped.append(seconds)

    async def sound(*_):
        pass

    server.sleep = skipped.append
    monkeypatch.setattr(time, "monotonic", lambda: real() + sum(skipped))
    waits = SimpleNamespace(sleep=sleep, timeout=asyncio.timeout)
    monkeypatch.setattr("niki_ablate.harnesses.review.models.client.asyncio", waits)
    monkeypatch.setattr("niki_ablate.harnesses.review.scorer.ReviewScorer.require_sound", sound)


@pytest.fixture
def cli(ws, server, monkeypatch):
    """The command line in this process, which has loaded the providers' clients. Gives the words that it wrote."""
    from typer.testing import CliRunner

    from niki_ablate.cli.app import app

    def run(*args, code=0):
        done = CliRunner().invoke(app, [*map(str, args)], catch_exceptions=False)
        assert done.exit_code == code, done.output
        return " ".join(done.output.split())

    monkeypatch.chdir(ws.path)
    return run
