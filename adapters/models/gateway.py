"""The only way from confined code to a model. It holds the keys, the budget and the record."""

import asyncio
import socket
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Self

from aiohttp import web

from germline.adapters.models import openai_responses, screening
from germline.adapters.models.anthropic_messages import to_chat
from germline.adapters.models.client import Model
from germline.adapters.models.failures import RequestRefused
from germline.adapters.models.lease import Lease
from germline.adapters.models.responses import (
    chat_response,
    error_response,
    failure_response,
    messages_response,
    responses_response,
)
from germline.adapters.models.wire import HEADERS, MALFORMED, Json
from germline.evolve.errors import GermlineError, MachineryError, SetupError
from germline.evolve.results import Trajectory

CHAT = "/v1/chat/completions"
MESSAGES = "/v1/messages"
RESPONSES = "/v1/responses"
_PROVIDERS = {CHAT: None, MESSAGES: "anthropic", RESPONSES: "openai"}
"""Whose models each path serves. Chat is translated, so it serves any."""
CLOSING_SECONDS = 10.0
"""How long a gateway that is closing waits for replies that are already being paid for."""


@dataclass(frozen=True)
class _Call:
    model: Model
    request: Json
    """Screened, and in the model's own protocol."""
    conversation: list[Json]
    stream: bool
    stream_usage: bool


class Gateway:
    """Lends `models` to jobs, with at most `concurrency` requests in flight among them all.

    `admit` is called before each request and may raise `BudgetReached`. `record` is called with
    each reply, before the job sees it. The models stay open when the gateway closes.
    """

    def __init__(
        self,
        models: Sequence[Model],
        *,
        admit: Callable[[], None],
        record: Callable[[str, Trajectory], None],
        concurrency: int,
    ) -> None:
        if not models:
            raise SetupError("the gateway needs at least one model")
        self.models = tuple(models)
        self._admit = admit
        self._record = record
        self._concurrency = concurrency
        self._slots = asyncio.Semaphore(concurrency)
        self._upstream: set[asyncio.Task[tuple[Trajectory, Json]]] = set()
        self._fault: BaseException | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, *exception: object) -> None:
        try:
            if self._upstream and kind is None:
                await asyncio.wait(self._upstream, timeout=CLOSING_SECONDS)
        finally:
            for task in self._upstream:
                task.cancel()
            await asyncio.gather(*self._upstream, return_exceptions=True)
        if kind is None:
            self._raise_fault()

    @asynccontextmanager
    async def lease(self, port: int | None = None) -> AsyncIterator[Lease]:
        """Serve one job: on this host's loopback, or on the socket for `port` given to `serve`."""
        own = None
        if port is None:
            own = socket.create_server(("127.0.0.1", 0))
            port = int(own.getsockname()[1])
        lease = Lease(port, self.models[0].name, self._handle, self._concurrency)
        try:
            if own:
                await lease.serve(own)
            yield lease
        finally:
            lease.end()
        self._raise_fault()

    async def _handle(self, lease: Lease, http: web.BaseRequest) -> web.Response:
        if not lease.authorises(http):
            return error_response(401, "authentication_error", "use the key in OPENAI_API_KEY")
        if http.method != "POST" or http.path not in _PROVIDERS:
            return error_response(404, "not_found_error", f"POST to {' or '.join(_PROVIDERS)}")
        try:
            async with lease.bodies:
                call = await self._read(http)
                await self._slots.acquire()
                task = asyncio.create_task(self._relay(lease, call))
                self._upstream.add(task)
                task.add_done_callback(self._finished)
                # A reply that is being paid for is recorded even if its caller hangs up.
                await asyncio.wait([task])
            reply, body = task.result()
        except GermlineError as error:
            lease.fail(error)
            return failure_response(error)
        if http.path == MESSAGES:
            return messages_response(body, stream=call.stream)
        if http.path == RESPONSES:
            return responses_response(body, stream=call.stream)
        return chat_response(call.model.name, reply, stream=call.stream, usage=call.stream_usage)

    async def _read(self, http: web.BaseRequest) -> _Call:
        try:
            raw = await http.clone(client_max_size=screening.MAX_BODY_BYTES).read()
        except web.HTTPRequestEntityTooLarge:
            megabytes = screening.MAX_BODY_BYTES // 2**20
            raise RequestRefused(f"the request is larger than {megabytes} MiB") from None
        try:
            body = screening.parse(raw)
            model = self._find(body.get("model"), _PROVIDERS[http.path])
            if http.path == MESSAGES:
                request = screening.screen_messages(body)
                conversation = to_chat(request)
            elif http.path == RESPONSES:
                request = openai_responses.wrap(screening.screen_responses(body))
                conversation = request["messages"]
            else:
                chat = screening.screen_chat(
                    body, for_anthropic=model.route.provider == "anthropic"
                )
                request, conversation = model.from_chat(chat), chat["messages"]
                screening.check_depth(request)  # Translation unpacks tools' arguments.
            if http.path != CHAT and (headers := screening.screen_headers(http.headers)):
                request[HEADERS] = headers
            stream_usage = (body.get("stream_options") or {}).get("include_usage")
        except MALFORMED as error:
            cause = f"{type(error).__name__}: {error}"[:200]
            raise RequestRefused(f"the request is malformed ({cause})") from None
        return _Call(model, request, conversation, bool(body.get("stream")), bool(stream_usage))

    def _find(self, name: object, provider: str | None) -> Model:
        named = [each for each in self.models if name in (None, each.name, each.route.model)]
        if not named:
            names = ", ".join(each.name for each in self.models)
            raise RequestRefused(f"model {name!r:.100} is not configured; choose from: {names}")
        for model in named:
            if provider in (None, model.route.provider):
                return model
        maker = "Anthropic" if provider == "anthropic" else "OpenAI"
        raise RequestRefused(f"model {named[0].name} is not {maker}'s; use {CHAT}")

    async def _relay(self, lease: Lease, call: _Call) -> tuple[Trajectory, Json]:
        attempt = object()

        def on_retry(error: MachineryError) -> None:
            if lease.ended:
                raise error
            lease.retrying[attempt] = error

        try:
            if lease.ended:
                raise MachineryError("the job ended before its request was sent")
            self._admit()
            try:
                reply, body = await call.model.exchange(call.request, on_retry)
            except RequestRefused as refusal:
                if refusal.usage:
                    paid = Trajectory(
                        status="crashed", usage=refusal.usage, error_message=str(refusal)
                    )
                    self._account(lease, call.model, paid)
                raise
            self._account(lease, call.model, reply)
            lease.messages = (*call.conversation, *map(dict, reply.messages))
            return reply, body
        except GermlineError as error:
            lease.fail(error)
            raise
        except Exception as fault:
            # Such as a full disk in `record`. It is the driver's to handle, not the job's.
            self._fault = self._fault or fault
            failure = MachineryError(f"the gateway failed: {fault}")
            lease.fail(failure)
            raise failure from fault
        finally:
            lease.retrying.pop(attempt, None)

    def _account(self, lease: Lease, model: Model, reply: Trajectory) -> None:
        lease.usage += reply.usage
        self._record(model.name, reply)

    def _finished(self, task: asyncio.Task[tuple[Trajectory, Json]]) -> None:
        self._slots.release()
        self._upstream.discard(task)
        if not task.cancelled():
            task.exception()  # The lease has it, even if no caller is left to hear.

    def _raise_fault(self) -> None:
        if self._fault:
            raise self._fault
