"""A model that takes and gives OpenAI's chat shapes, whichever protocol its endpoint speaks."""

import asyncio
import logging
import random
import re
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from germline.adapters.models import anthropic_messages, openai_chat, openai_responses
from germline.adapters.models.config import ModelConfig
from germline.adapters.models.failures import Failure, RequestRefused
from germline.adapters.models.parameters import Parameters
from germline.adapters.models.prices import find_pricing
from germline.adapters.models.route import find_route
from germline.adapters.models.transport import Transport
from germline.adapters.models.wire import HEADERS, Json, Reply, Tokens, without_nulls
from germline.evolve.errors import GermlineError, MachineryError, SetupError
from germline.evolve.results import Trajectory, Usage

logger = logging.getLogger(__name__)

FIRST_BACKOFF = 0.5
LONGEST_BACKOFF = 30.0
LONGEST_WAIT = 600.0
"""An endpoint that asks for more seconds than this is given up on."""

# Local servers take placeholders such as "x" or "EMPTY". Redacting those would ruin ordinary text.
_SHORTEST_SECRET = 8
_ERROR_LENGTH = 500
_jitter = random.Random()  # Our own, so that retries leave a seeded run's draws alone.


class Model:
    """One model at one endpoint. Any number of calls may be in flight, on one event loop."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self.name = config.name
        self.route = route = find_route(config)
        key = route.key or ""
        self.secrets: tuple[str, ...] = (key,) if len(key) >= _SHORTEST_SECRET else ()
        protocol = anthropic_messages if route.provider == "anthropic" else openai_chat
        self.from_chat: Callable[[Json], Json] = protocol.from_chat
        self._parameters = Parameters(config, route, protocol.settings(config))
        self._transport = Transport(route, config.timeout)
        self._endpoint = protocol.PATH, protocol.read
        self._pricing = find_pricing(config, route)
        self.priced = self._pricing is not None
        self._paused_until = 0.0

    async def complete(
        self,
        messages: Sequence[Mapping[str, Any]],
        *,
        tools: Sequence[Mapping[str, Any]] | None = None,
    ) -> Trajectory:
        """Ask for the assistant's next message."""
        request = without_nulls(messages=list(messages), tools=list(tools) if tools else None)
        trajectory, _ = await self.exchange(self.from_chat(request))
        return trajectory

    async def exchange(
        self, request: Json, on_retry: Callable[[MachineryError], None] | None = None
    ) -> tuple[Trajectory, Json]:
        """Send a request in the endpoint's own protocol, and return its own reply too.

        `on_retry` hears why, each time the request must wait, and may raise to stop it.
        """
        started = time.monotonic()
        reply = await self._persist(request, on_retry)
        usage = self._usage(reply.tokens)
        if reply.filtered:
            raise RequestRefused(f"model {self.name}: a content filter withheld the reply", usage)
        trajectory = Trajectory(
            output=reply.message["content"],
            truncated=reply.truncated,
            messages=(reply.message,),
            usage=usage,
            seconds=time.monotonic() - started,
        )
        return trajectory, reply.body

    async def aclose(self) -> None:
        await self._transport.aclose()

    async def _persist(
        self, request: Json, on_retry: Callable[[MachineryError], None] | None
    ) -> Reply:
        failures = 0
        unsupported: set[str] = set()
        request = dict(request)
        headers, native = request.pop(HEADERS, {}), request.get(openai_responses.NATIVE)
        path, read = (openai_responses.PATH, openai_responses.read) if native else self._endpoint
        while True:
            while (pause := self._paused_until - time.monotonic()) > 0:
                if on_retry:
                    on_retry(MachineryError(f"model {self.name} is waiting out a rate limit"))
                await asyncio.sleep(pause)
            body = self._parameters.apply(native or request, unsupported)
            body = openai_responses.spell(body) if native else body
            outcome = await self._transport.send(path, read, body, headers)
            if isinstance(outcome, Reply):
                self._parameters.remember(unsupported)
                return outcome
            if name := self._parameters.blamed(outcome, body, unsupported):
                unsupported.add(name)
                continue
            if outcome.cause != "passing":
                raise self._fatal(outcome)
            failures += 1
            await self._back_off(outcome, failures, on_retry)

    async def _back_off(
        self, failure: Failure, failures: int, on_retry: Callable[[MachineryError], None] | None
    ) -> None:
        text = self._describe(failure)
        if (failure.wait or 0) > LONGEST_WAIT:
            raise MachineryError(f"{text} (it asks for a wait of {failure.wait:.0f} s)")
        if failure.wait is not None:
            # A rate limit is the endpoint's, so every call waits it out, not just this one.
            self._paused_until = max(self._paused_until, time.monotonic() + failure.wait)
        if failures > self.config.retries:
            raise MachineryError(f"{text} (attempt {failures} of {failures})")
        if on_retry:
            on_retry(MachineryError(text))
        logger.info("%s; trying again", text)
        if failure.wait is None:
            backoff = min(LONGEST_BACKOFF, FIRST_BACKOFF * 2 ** min(failures - 1, 16))
            await asyncio.sleep(backoff * _jitter.uniform(0.5, 1))

    def _fatal(self, failure: Failure) -> GermlineError:
        text = self._describe(failure)
        match failure.cause:
            case "key" if self.route.key_variable:
                return SetupError(f"{text}; check the key in {self.route.key_variable}")
            case "key":
                return SetupError(f"{text}; no key was sent, so name its variable in api_key_env")
            case "model":
                return SetupError(f"{text}; check the model's name and base_url")
            case "address":
                return SetupError(f"{text}; check base_url, and that the server is running")
            case "quota":
                return SetupError(f"{text}; the account's credit or quota is used up")
            case "request" if not self._transport.proven and self._parameters.named_in(failure):
                return SetupError(f"{text}; check the model's settings")
        return RequestRefused(text)

    def _describe(self, failure: Failure) -> str:
        text = failure.text
        if key := self.route.key:
            pattern = re.escape(key) if self.secrets else rf"(?<!\w){re.escape(key)}(?!\w)"
            text = re.sub(pattern, "[key]", text)
        # One printable line, because it is bound for a terminal.
        text = "".join(c if c.isprintable() else " " for c in text[:_ERROR_LENGTH])
        return f"model {self.name} at {self.route.base_url}: {text.rstrip('. ')}"

    def _usage(self, tokens: Tokens | None) -> Usage:
        if tokens is None:
            return Usage(calls=1, unpriced_calls=1)
        return Usage(
            calls=1,
            input_tokens=tokens.input,
            cached_tokens=tokens.cache_read,
            output_tokens=tokens.output,
            cost=self._pricing(tokens) if self._pricing else 0.0,
            unpriced_calls=0 if self._pricing else 1,
        )


def connect(config: ModelConfig) -> Model:
    """Make a model's client. No request is sent, but a missing key is a `SetupError`."""
    return Model(config)
