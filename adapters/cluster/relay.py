"""Model requests from workers, which the driver sends on. So keys and budget stay in one place.

A worker announces each request as an event. The scheduler keeps events, so the request itself is
fetched separately.
"""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

lazy from distributed import Client, Worker

from germline.adapters.cluster.messages import Failure, ModelCard
from germline.adapters.models import anthropic_messages, openai_chat
from germline.adapters.models.client import Model
from germline.adapters.models.failures import RequestRefused
from germline.adapters.models.route import Route
from germline.adapters.models.wire import Json
from germline.evolve.errors import GermlineError, MachineryError
from germline.evolve.meter import Meter
from germline.evolve.results import Trajectory

Answer = tuple[Trajectory, Json]
OnRetry = Callable[[MachineryError], None]


@dataclass
class _Call:
    model: int
    request: Json
    news: asyncio.Queue[Answer | Failure | str] = field(default_factory=asyncio.Queue)
    """Text says why the request is waiting."""


_calls: dict[str, _Call] = {}
"""On a worker: those that have no answer yet."""


class RelayedModel(Model):
    """A model as a worker has it: without an address or a key."""

    def __init__(self, card: ModelCard, index: int, worker: Worker, topic: str) -> None:
        self.name = card.name
        self.route = Route(card.provider, "", card.model, None, None, ambient=False)
        protocol = anthropic_messages if card.provider == "anthropic" else openai_chat
        self.from_chat = protocol.from_chat
        self._index, self._worker, self._topic = index, worker, topic

    async def exchange(self, request: Json, on_retry: OnRetry | None = None) -> Answer:
        name = secrets.token_hex(12)
        call = _calls[name] = _Call(self._index, request)
        try:
            self._worker.log_event(self._topic, [self._worker.address, name])
            while isinstance(news := await call.news.get(), str):
                if on_retry:
                    on_retry(MachineryError(news))
        finally:
            del _calls[name]
        if isinstance(news, Failure):
            raise news.error()
        return news


async def fetch(name: str) -> tuple[int, Json] | None:
    call = _calls.get(name)
    return (call.model, call.request) if call else None


async def tell(name: str, news: Answer | Failure | str) -> None:
    if call := _calls.get(name):
        call.news.put_nowait(news)


class Relay:
    """The driver's end. Each reply is charged here, once, whatever becomes of its job."""

    def __init__(self, models: Sequence[Model], meter: Meter, slots: asyncio.Semaphore) -> None:
        self.cards = [
            ModelCard(name=each.name, provider=each.route.provider, model=each.route.model)
            for each in models
        ]
        self._models, self._meter, self._slots = models, meter, slots
        self._open: set[asyncio.Task[Any]] = set()

    def listen(self, client: Client, topic: str) -> None:
        client.subscribe_topic(topic, lambda event: self._spawn(self._serve(client, *event[1])))

    async def close(self, seconds: float) -> None:
        """Replies that are already being paid for get some time to arrive."""
        if self._open and seconds:
            await asyncio.wait(self._open, timeout=seconds)
        for task in self._open:
            task.cancel()
        await asyncio.gather(*self._open, return_exceptions=True)

    def _spawn(self, work: Any) -> None:
        task = asyncio.create_task(work)
        self._open.add(task)
        task.add_done_callback(self._open.discard)

    async def _serve(self, client: Client, worker: str, name: str) -> None:
        async def ask(function: Callable[..., Any], *arguments: object) -> Any:
            # A worker that is lost takes its job with it, and that job is run again.
            with contextlib.suppress(OSError, KeyError):
                return (await client.run(function, name, *arguments, workers=[worker]))[worker]

        def on_retry(error: MachineryError) -> None:
            self._spawn(ask(tell, str(error)))

        if (call := await ask(fetch)) is None:
            return
        try:
            news: Answer | Failure = await self._send(self._models[call[0]], call[1], on_retry)
        except GermlineError as error:
            news = Failure.of(error)
        except Exception as fault:  # Such as a full disk: it is never the job's own doing.
            news = Failure.of(fault, "the driver could not relay a model request: ")
        await ask(tell, news)

    async def _send(self, model: Model, request: Json, on_retry: OnRetry) -> Answer:
        if self._slots.locked():
            on_retry(MachineryError("the request waited for its turn (concurrency)"))
        async with self._slots:
            self._meter.admit_call()
            try:
                answer = await model.exchange(request, on_retry)
            except RequestRefused as refusal:
                if refusal.usage:
                    self._meter.charge_call(Trajectory(status="crashed", usage=refusal.usage))
                raise
            self._meter.charge_call(answer[0])
            return answer
