"""The functions that a driver has Dask call on its workers.

They are coroutines, so all of a worker's jobs share its event loop, as they would the driver's.
"""

import asyncio
from collections import Counter, deque

from distributed import Worker, get_worker

from germline.adapters.cluster.messages import Assignment, Done, Failure, Lacking
from germline.adapters.cluster.site import Site
from germline.evolve.errors import GermlineError, MachineryError
from germline.store import StoreError

IDLE_SECONDS = 900
"""A driver that was killed says no goodbye, so a site without work is closed after this long."""


async def carry_out(assignment: Assignment) -> Done | Lacking | Failure:
    worker = get_worker()
    try:
        return await _sites(worker).run(assignment)
    except (GermlineError, StoreError, OSError) as error:
        return Failure.of(error, f"on the worker {worker.address}: ")


async def cancel(key: str, dask_worker: Worker) -> None:
    """Dask itself never stops a task that has started."""
    await _sites(dask_worker).cancel(key)


async def dismiss(driver: str, dask_worker: Worker) -> None:
    await _sites(dask_worker).dismiss(driver)


def _sites(worker: Worker) -> _Sites:
    if "germline" not in worker.extensions:
        worker.extensions["germline"] = _Sites(worker)
    sites: _Sites = worker.extensions["germline"]
    return sites


class _Sites:
    """A worker closes its extensions when it stops."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._sites: dict[str, Site] = {}
        self._busy: Counter[str] = Counter()
        self._expiries: dict[str, asyncio.Task[None]] = {}
        self._jobs: dict[str, asyncio.Task[Done | Lacking]] = {}
        self._cancelled: deque[str] = deque(maxlen=4096)
        """A cancellation can overtake its job."""

    async def run(self, assignment: Assignment) -> Done | Lacking:
        key, driver = assignment.key, assignment.driver
        if key in self._cancelled:
            raise MachineryError("the job was cancelled")
        if driver not in self._sites:
            self._sites[driver] = Site(self._worker, driver, assignment.recipe)
        if expiry := self._expiries.pop(driver, None):
            expiry.cancel()
        self._busy[driver] += 1
        job = self._jobs[key] = asyncio.create_task(self._sites[driver].run(assignment))
        try:
            await asyncio.wait([job])
        finally:
            job.cancel()
            self._jobs.pop(key, None)
            self._busy -= Counter([driver])
            if driver not in self._busy and driver in self._sites:
                self._expiries[driver] = asyncio.create_task(self._expire(driver))
        if job.cancelled():
            raise MachineryError("the job was cancelled")
        return job.result()

    async def cancel(self, key: str) -> None:
        self._cancelled.append(key)
        if job := self._jobs.get(key):
            job.cancel()
            await asyncio.wait([job])

    async def dismiss(self, driver: str) -> None:
        if expiry := self._expiries.pop(driver, None):
            expiry.cancel()
        if site := self._sites.pop(driver, None):
            await site.close()

    async def close(self) -> None:
        await asyncio.gather(*map(self.cancel, list(self._jobs)))
        await asyncio.gather(*map(self.dismiss, list(self._sites)))

    async def _expire(self, driver: str) -> None:
        await asyncio.sleep(IDLE_SECONDS)
        del self._expiries[driver]
        await self.dismiss(driver)
