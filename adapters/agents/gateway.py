"""The gateway of confined agents."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from germline.adapters.agents import attempt, lending
from germline.adapters.models import screening
from germline.adapters.models.client import Model
from germline.adapters.models.gateway import Gateway
from germline.adapters.models.lease import Lease
from germline.adapters.models.wire import encode


class AttemptGateway(Gateway):
    """Lends each job its attempt's model, which does the metering and judges the failures."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency

    @asynccontextmanager
    async def lease(self, port: int | None = None) -> AsyncIterator[Lease]:
        model = attempt.current.get().model
        assert model is not None
        environment = attempt.current.get().environment
        async with _JobGateway(model, environment, self._concurrency).lease(port) as lease:
            if environment:
                lease.env[lending.VARIABLE] = f"http://127.0.0.1:{lease.port}{lending.PATH}"
            yield lease
        lease.failure = None


class _JobGateway(Gateway):
    """Also serves the attempt's environment, over MCP's HTTP transport and with the same token."""

    def __init__(self, model: Model, environment: lending.Lent | None, concurrency: int) -> None:
        super().__init__(
            [model], admit=lambda: None, record=lambda *_: None, concurrency=concurrency
        )
        self._environment = environment

    async def _handle(self, lease: Lease, http: web.BaseRequest) -> web.Response:
        if not (self._environment and http.path == lending.PATH and lease.authorises(http)):
            return await super()._handle(lease, http)
        if http.method != "POST":
            return web.Response(status=405, headers={"Allow": "POST"})
        async with lease.bodies:
            body = await http.clone(client_max_size=screening.MAX_BODY_BYTES).read()
            answer = await self._environment.answer(body)
        if answer is None:
            return web.Response(status=202)
        return web.Response(body=encode(answer), content_type="application/json")
