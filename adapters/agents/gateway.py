"""The gateway of confined agents."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from germline.adapters.agents import attempt
from germline.adapters.models.gateway import Gateway
from germline.adapters.models.lease import Lease


class AttemptGateway(Gateway):
    """Lends each job its attempt's model, which does the metering and judges the failures."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency

    @asynccontextmanager
    async def lease(self, port: int | None = None) -> AsyncIterator[Lease]:
        model = attempt.current.get().model
        assert model is not None
        gateway = Gateway(
            [model], admit=lambda: None, record=lambda *_: None, concurrency=self._concurrency
        )
        async with gateway.lease(port) as lease:
            yield lease
        lease.failure = None
