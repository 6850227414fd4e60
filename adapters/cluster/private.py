"""A run's own cluster on loopback. Run as a module, this is one of its workers.

Dask's `LocalCluster` would run the user's main script again in each worker, and change variables
that evaluators inherit.
"""

import asyncio
import logging
import math
import os
import pickle
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import cryptography  # noqa: F401  Dask would miss it only once a run has begun.
import dask
from distributed import Scheduler, Security, Worker

from germline.adapters.cluster.connection import quieten
from germline.evolve.errors import SetupError

log = logging.getLogger("germline")

_LOOPBACK: dict[str, Any] = {
    "host": "127.0.0.1",
    "protocol": "tls://",
    "dashboard_address": "127.0.0.1:0",
}
_SETTINGS = {
    # Dask always opens an HTTP port, with no authentication. Without routes it serves nothing.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}
_PARTING_SECONDS = 15


@asynccontextmanager
async def private_cluster(
    slots: int, processes: int, scratch_dir: Path | None
) -> AsyncIterator[tuple[str, Security]]:
    """Whoever reaches a scheduler can run code, so even on loopback it takes a throwaway key."""
    quieten()
    security, processes = Security.temporary(), min(slots, processes)
    if scratch_dir:
        scratch_dir.mkdir(parents=True, exist_ok=True)
    with (
        dask.config.set(_SETTINGS),
        tempfile.TemporaryDirectory(prefix="germline-dask-", dir=scratch_dir) as folder,
    ):
        shared = {"security": security, "local_directory": folder}
        async with Scheduler(**_LOOPBACK, **shared, port=0, dashboard=False) as scheduler:
            options = shared | {
                "scheduler_ip": scheduler.address,
                "nthreads": math.ceil(slots / processes),
            }
            started = [asyncio.get_running_loop().create_future() for _ in range(processes)]
            keepers = [asyncio.create_task(_keep_running(options, each)) for each in started]
            try:
                if not all(await asyncio.gather(*started)):
                    raise SetupError("a Dask worker could not start; its error is above")
                yield scheduler.address, security
            finally:
                for keeper in keepers:
                    keeper.cancel()
                await asyncio.wait(keepers)


async def _keep_running(options: dict[str, Any], started: asyncio.Future[bool]) -> None:
    """The key goes through a pipe, whose closing ends the worker, however the driver ends."""
    while True:
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", __name__),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        try:
            process.stdin.write(pickle.dumps(options))
            ready = bool(await process.stdout.readline())
            if not started.done():
                started.set_result(ready)
            log.warning("A Dask worker ended with %d, and is started again.", await process.wait())
        finally:
            process.stdin.close()
            try:
                await asyncio.wait_for(process.wait(), _PARTING_SECONDS)
            except TimeoutError:
                process.kill()
        await asyncio.sleep(1)


async def _work(options: dict[str, Any]) -> None:
    # Evaluations are processes of their own, under the sandbox's limit on memory.
    async with Worker(**_LOOPBACK, **options, dashboard=False, memory_limit=0) as worker:
        driver_gone = asyncio.Event()
        asyncio.get_running_loop().add_reader(sys.stdin, driver_gone.set)
        print("ready", flush=True)
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        ends = [asyncio.create_task(each) for each in (driver_gone.wait(), worker.finished())]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        asyncio.get_running_loop().remove_reader(sys.stdin)


if __name__ == "__main__":
    quieten()
    with dask.config.set(_SETTINGS):
        asyncio.run(_work(pickle.load(sys.stdin.buffer)))
