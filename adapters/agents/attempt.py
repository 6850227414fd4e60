"""One attempt's model requests: what they cost, what was said, and whose fault a failure is."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from contextvars import ContextVar

from germline.adapters.agents.config import AgentConfig
from germline.adapters.agents.host import Host
from germline.adapters.agents.lending import Lent
from germline.adapters.agents.transcript import Transcript
from germline.adapters.models import openai_responses
from germline.adapters.models.anthropic_messages import to_chat
from germline.adapters.models.client import Model
from germline.adapters.models.failures import RequestRefused
from germline.adapters.models.wire import Json
from germline.evolve.environment import Environment
from germline.evolve.errors import MachineryError
from germline.evolve.results import Trajectory, Usage

OnRetry = Callable[[MachineryError], None]
Answer = tuple[Trajectory, Json]

HANGING = 0.5
"""The share of an attempt's time after which a single request counts as hanging."""
HELD_UP = 0.1
"""The share lost to queues and retries after which a timeout is not the agent's own."""
START_SECONDS = 0.1
"""The longest that a command which has yet to call its model keeps others from starting."""
_PROBE = {"messages": [{"role": "user", "content": "Reply with OK."}]}

current: ContextVar[Attempt] = ContextVar("attempt")


class Attempt:
    """Made once one of the host's request slots is its own, so its time is not spent in queues."""

    def __init__(
        self,
        host: Host,
        config: AgentConfig,
        model: Model | None,
        environment: Environment | None = None,
    ) -> None:
        self.model = model and _Metered(model, self)
        self.environment = Lent(environment, self) if environment else None
        self.seconds = min(config.timeout, (environment and environment.seconds) or config.timeout)
        self.deadline = asyncio.timeout(self.seconds)
        self.usage = Usage()
        self.transcript = Transcript()
        self.last_reply: Trajectory | None = None
        self.calls = 0
        """How many the agent has asked for."""
        self.ended = False
        """Once set, no further request is sent."""
        self._host, self._config = host, config
        self._own_slot = asyncio.Semaphore(1)
        self._turn = ExitStack()
        self._open: dict[asyncio.Task[Answer], float] = {}
        self._failures: list[Exception] = []
        self._waits: list[float] = []
        self._longest = self._lost = 0.0

    async def exchange(self, model: Model, request: Json, on_retry: OnRetry | None) -> Answer:
        self._turn.close()
        if self._failures:
            raise self._failures[0]
        self.calls += 1
        if self.calls > self._config.max_calls:
            raise RequestRefused(f"the agent has made its {self._config.max_calls} max_calls")
        task = asyncio.create_task(self._answer(model, request, on_retry))
        self._open[task] = time.monotonic()
        task.add_done_callback(self._close)
        # A reply that is being paid for is charged even if the agent has run out of time.
        return await asyncio.shield(task)

    async def settle(self, *, timed_out: bool) -> None:
        """Wait for open requests, and raise if the outcome is not the agent's own doing."""
        self.ended, timeout = True, self.seconds
        if self._open:
            patience = max(self._open.values()) + HANGING * timeout - time.monotonic()
            await asyncio.wait(self._open, timeout=max(0, patience))
        if self._failures:
            raise min(self._failures, key=lambda error: isinstance(error, MachineryError))
        hung = self._open or self._longest > HANGING * timeout
        lost = self._lost + sum(time.monotonic() - began for began in self._waits)
        if timed_out and (hung or lost > HELD_UP * timeout):
            raise MachineryError(
                f"the agent's {timeout:g} s ran out while it waited for its model; "
                "if the model is just slow, raise --timeout (for a worker, worker.timeout)"
            )

    @asynccontextmanager
    async def starting(self) -> AsyncIterator[None]:
        """Around a command that calls the model. It waits its turn, which ends at its first call.

        Commands that all started at once would share the cores while the model stood idle, and
        then all wait for the model while the cores did.
        """
        await self._host.starts.acquire()
        with self._turn as turn:
            turn.callback(self._host.starts.release)
            turn.callback(asyncio.get_running_loop().call_later(START_SECONDS, turn.close).cancel)
            yield

    @contextmanager
    def noting_failures(self) -> Iterator[None]:
        """Around work whose failure is never the agent's own."""
        try:
            yield
        except Exception as error:
            self._failures.append(error)
            raise

    @contextmanager
    def held_up(self) -> Iterator[None]:
        """Around a wait that is not the agent's doing."""
        self._waits.append(began := time.monotonic())
        try:
            yield
        finally:
            self._waits.remove(began)
            self._lost += time.monotonic() - began

    def abandon(self) -> None:
        for task in self._open:
            task.cancel()

    def _close(self, task: asyncio.Task[Answer]) -> None:
        self._longest = max(self._longest, time.monotonic() - self._open.pop(task))
        error = None if task.cancelled() else task.exception()
        if isinstance(error, Exception) and not isinstance(error, RequestRefused):
            self._failures.append(error)

    async def _answer(self, model: Model, request: Json, on_retry: OnRetry | None) -> Answer:
        queued = time.monotonic()
        borrow = self._own_slot.locked() and not self._host.requests.locked()
        async with self._host.requests if borrow else self._own_slot:
            self._lost += time.monotonic() - queued
            if self.ended:
                raise RequestRefused("the attempt ended before its request was sent")
            answer = await self._insist(model, request, on_retry)
        asked = to_chat(request) if model.route.provider == "anthropic" else request["messages"]
        self.last_reply = answer[0]
        self.transcript.add([*asked], dict(answer[0].messages[0]))
        return answer

    async def _insist(self, model: Model, request: Json, on_retry: OnRetry | None) -> Answer:
        """A refusal is the agent's own only if it repeats, while a plain request is answered."""
        for _ in range(2):
            try:
                return await self._send(model, request, on_retry)
            except RequestRefused as error:
                refusal = error
        probe = model.from_chat({**_PROBE})
        if openai_responses.NATIVE in request:  # Some models speak only that protocol.
            probe = openai_responses.wrap({"input": _PROBE["messages"], "store": False})
        try:
            await self._send(model, probe, on_retry)
        except RequestRefused:
            raise MachineryError(str(refusal)) from None
        raise refusal

    async def _send(self, model: Model, request: Json, on_retry: OnRetry | None) -> Answer:
        began, retried = time.monotonic(), False

        def note_retry(error: MachineryError) -> None:
            nonlocal retried
            retried = True
            if on_retry:
                on_retry(error)

        self._host.admit()
        try:
            answer = await model.exchange(request, note_retry)
        except RequestRefused as refusal:
            if refusal.usage:
                self.charge(Trajectory(status="crashed", usage=refusal.usage))
            raise
        self._lost += retried * (time.monotonic() - began)
        self.charge(answer[0])
        return answer

    def charge(self, reply: Trajectory) -> None:
        self.usage += reply.usage
        self._host.charge(reply)


class _Metered(Model):
    """A model as one attempt sees it, whether it calls directly or through the gateway."""

    def __init__(self, model: Model, attempt: Attempt) -> None:
        self.name, self.route, self.from_chat = model.name, model.route, model.from_chat
        self._model, self._attempt = model, attempt

    async def exchange(self, request: Json, on_retry: OnRetry | None = None) -> Answer:
        return await self._attempt.exchange(self._model, request, on_retry)
