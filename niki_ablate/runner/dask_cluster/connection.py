"""The client's connection to a Dask scheduler."""

import asyncio
import contextlib
import logging
import warnings
from collections.abc import AsyncIterator
from typing import Any

from niki_ablate.core.errors import AblateError, MissingExtra
from niki_ablate.runner.dask_cluster import tasks
from niki_ablate.system import excerpts

CONNECT_SECONDS = 4
_DISCONNECT_SECONDS = 0.2


@contextlib.asynccontextmanager
async def connected(address: str) -> AsyncIterator[Any]:
    """A silent client: Dask logs a traceback for each broken connection, where we say in a line what it means."""
    try:
        import distributed
    except ImportError as error:
        raise MissingExtra("--scheduler", "cluster") from error
    async with contextlib.AsyncExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "distributed.client", "tornado.application")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="distributed")
        try:
            if not address:
                raise ValueError("the address is empty")
            options = {"asynchronous": True, "set_as_default": False, "direct_to_workers": False}
            client: Any = distributed.Client(address, timeout=CONNECT_SECONDS, **options)  # type: ignore[no-untyped-call]
            stack.push_async_callback(_disconnect, client)
            async with asyncio.timeout(CONNECT_SECONDS + 1):
                await client
        except Exception as error:
            raise AblateError(
                f"--scheduler {address}: no Dask scheduler answers there ({cause(error)}). Give the "
                "address that `dask scheduler` prints, such as tcp://HOST:8786, and not its dashboard's."
            ) from error
        try:
            await client.run_on_scheduler(tasks.claim, "")
        except Exception as error:
            raise AblateError(
                f"--scheduler {address}: the scheduler cannot run niki-ablate's code ({cause(error)}). "
                "Install the same niki-ablate there as here, and start it again."
            ) from error
        yield client


def seconds(setting: str) -> float:
    """One of Dask's settings, or 0 if it is not set."""
    import dask.config
    import dask.utils

    return float(dask.utils.parse_timedelta(dask.config.get(setting) or 0))


def cause(error: Exception) -> str:
    error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
    return excerpts.head(str(error).partition("\n")[0], 200) or type(error).__name__


async def _disconnect(client: Any) -> None:
    with contextlib.suppress(Exception):
        await asyncio.wait_for(client.close(), _DISCONNECT_SECONDS)
