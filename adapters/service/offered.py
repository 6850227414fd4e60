"""One of the service's primary evaluators. It outlives runs, and may be edited between them."""

import asyncio
from functools import partial
from typing import Self

from germline.adapters.evaluation.pool import LocalPool
from germline.adapters.models.gateway import Gateway
from germline.adapters.service.offers import shared_settings
from germline.adapters.service.protocol import Offer, Order
from germline.adapters.service.settings import Primary
from germline.evolve.errors import SetupError
from germline.evolve.executor import Job
from germline.evolve.results import Trajectory
from germline.store import Store


class Offered:
    """Runs jobs inside `async with`."""

    def __init__(self, primary: Primary, store: Store, gateway: Gateway | None) -> None:
        config = primary.config
        self._new_pool = partial(
            LocalPool,
            config.evaluator,
            config.sandbox,
            task_dir=config.task_dir,
            workers=config.workers,
            run_dir=store.path,
            start_paths=primary.start_paths,
            gateway=gateway,
        )
        self._pool = self._newest = pool = self._new_pool()
        self.offer = Offer(
            module=primary.module,
            function=primary.function,
            fingerprint=pool.fingerprint,
            timeout=pool.timeout,
            slots=pool.slots,
            settings=shared_settings(config.evaluator),
        )
        self._fingerprints = {pool.fingerprint}
        """A run keeps the one that it was given, as it would on its own machine."""
        self._running = 0
        self._idle, self._changing = asyncio.Event(), asyncio.Lock()

    async def __aenter__(self) -> Self:
        await self._pool.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._pool.__aexit__(*exception)

    async def present_offer(self) -> Offer:
        """For a run that starts or resumes: the evaluator as its files are now."""
        pool = await asyncio.to_thread(self._new_pool)
        if pool.fingerprint != self.offer.fingerprint:
            self._newest, self.offer.fingerprint = pool, pool.fingerprint
            self._fingerprints.add(pool.fingerprint)
        return self.offer

    def check(self, order: Order) -> None:
        """Refuse an order whose outcome its run would take for something that it is not."""
        if order.fingerprint and order.fingerprint not in self._fingerprints:
            raise SetupError(
                f"the service's evaluator {self.offer.module} has changed since the run began; "
                "`germline resume` scores the population again and carries on"
            )
        if order.timeout and order.timeout > self.offer.timeout:
            raise SetupError(
                f"the service now ends an evaluation after {self.offer.timeout:g} s, and the run "
                f"counts on {order.timeout:g} s; `germline resume` carries on with the new limit"
            )

    async def run(self, job: Job, timeout: float | None) -> Trajectory:
        async with self._changing:
            if self._pool is not self._newest:  # Its warm processes hold the script as it was.
                if self._running:
                    await self._idle.wait()
                await self._pool.__aexit__()
                self._pool = await self._newest.__aenter__()
        self._running += 1
        self._idle.clear()
        try:
            return await self._pool.run(job, timeout=timeout)
        finally:
            self._running -= 1
            if not self._running:
                self._idle.set()
