"""One job's access to models: its address, its token, and the account of what it used."""

import asyncio
import secrets
import socket
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web

from germline.adapters.models.listener import Listener
from germline.adapters.models.wire import Json
from germline.evolve.errors import GermlineError, MachineryError
from germline.evolve.results import Usage


class Lease:
    """Made by `Gateway.lease`. Its fields may be read after it has ended."""

    def __init__(
        self,
        port: int,
        model: str,
        handler: Callable[[Lease, web.BaseRequest], Awaitable[web.StreamResponse]],
        concurrency: int,
    ) -> None:
        self.port = port
        self.token = f"germline-{secrets.token_hex(24)}"
        self.env = {
            "OPENAI_BASE_URL": f"http://127.0.0.1:{port}/v1",
            "OPENAI_API_KEY": self.token,
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{port}",
            "ANTHROPIC_API_KEY": self.token,
            "GERMLINE_MODEL": model,
        }
        self.usage = Usage()
        self.messages: tuple[Json, ...] = ()
        """The latest conversation that was answered, with its reply, in chat shapes."""
        self.failure: GermlineError | None = None
        """Why a request got no reply. If set, the job's outcome is not the candidate's own."""
        self.retrying: dict[object, MachineryError] = {}
        """The last error of each request that is being tried again."""
        self.bodies = asyncio.Semaphore(concurrency)
        """Bounds the request bodies that the driver holds for this job."""
        self._listener = Listener(partial(handler, self))

    @property
    def ended(self) -> bool:
        return self._listener.closed

    async def serve(self, listener: socket.socket) -> None:
        """Answer on a listening socket, from any network namespace. The lease will close it."""
        await self._listener.serve(listener)

    def authorises(self, request: web.BaseRequest) -> bool:
        bearer = request.headers.get("Authorization", "").partition(" ")[2]
        return not self.ended and any(
            secrets.compare_digest(offered.encode(errors="replace"), self.token.encode())
            for offered in (bearer, request.headers.get("X-Api-Key", ""))
        )

    def fail(self, error: GermlineError) -> None:
        """Keep the first failure, unless a later one ends the run and the first does not."""
        passing = isinstance(self.failure, MachineryError) and not isinstance(error, MachineryError)
        if self.failure is None or passing:
            self.failure = error

    def end(self) -> None:
        self._listener.close()
        # A job that ran out of time during an outage did not fail on its own account.
        for error in self.retrying.values():
            self.fail(error)
