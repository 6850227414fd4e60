"""The parameters of a request: the configured ones, less those that the model does not take."""

import logging
import re

from germline.adapters.models.anthropic_messages import DEFAULT_MAX_TOKENS
from germline.adapters.models.config import ModelConfig
from germline.adapters.models.failures import Failure
from germline.adapters.models.route import Route
from germline.adapters.models.wire import Json

logger = logging.getLogger(__name__)

_SAMPLING = ("temperature", "top_p")
_OPENAI_REASONER = re.compile(r"o\d|gpt-([5-9]|\d\d+(?<!35))\b")
_UNSUPPORTED = re.compile(
    r"unsupported|not support|deprecated|not permitted|may only be set|cannot both", re.IGNORECASE
)


class Parameters:
    """Reasoning models refuse sampling parameters, and OpenAI's refuse `max_tokens`.

    Known ones are recognised by name. Any other says so in its first refusal, which is free.
    """

    def __init__(self, config: ModelConfig, route: Route, settings: Json) -> None:
        self._config = config
        self._anthropic = route.provider == "anthropic"
        self._fixed = {"model": route.model, **settings}
        self._unsupported: set[str] = set()
        reasoner = not self._anthropic and _OPENAI_REASONER.match(route.model)
        if reasoner or route.host == "api.openai.com":
            self.remember({"max_tokens"})
        if reasoner and config.reasoning_effort != "none":
            self.remember({*_SAMPLING})

    def apply(self, request: Json, unsupported: set[str]) -> Json:
        """The settings win over a request's own parameters, but it may ask for fewer tokens."""
        body = request | self._fixed
        if "output_config" in request:
            body["output_config"] = request["output_config"] | body["output_config"]
        if limits := [
            each for each in (request.get("max_tokens"), self._config.max_tokens) if each
        ]:
            body["max_tokens"] = min(limits)
        elif self._anthropic:
            body["max_tokens"] = DEFAULT_MAX_TOKENS
        for name in (self._unsupported | unsupported) & body.keys():
            value = body.pop(name)
            if name == "max_tokens":
                body["max_completion_tokens"] = value
        return body | dict(self._config.extra_body)

    def blamed(self, failure: Failure, body: Json, tried: set[str]) -> str | None:
        """The parameter to do without in the next attempt, if the failure calls one unsupported."""
        if failure.cause != "request" or not _UNSUPPORTED.search(failure.text):
            return None
        names = [*reversed(_SAMPLING)]  # Where only one is allowed, keep the temperature.
        if "max_completion_tokens" in failure.text and not self._anthropic:
            names.append("max_tokens")
        return next((n for n in names if n in body and n in failure.text and n not in tried), None)

    def remember(self, unsupported: set[str]) -> None:
        for name in (unsupported - self._unsupported) & self._fixed.keys():
            logger.warning("model %s does not take %s, so it is left out", self._config.name, name)
        self._unsupported |= unsupported

    def named_in(self, failure: Failure) -> bool:
        """Whether the failure is about something that the user configured."""
        names = {*self._fixed, *self._config.extra_body} - {"model"}
        if self._config.max_tokens:
            names |= {"max_tokens", "max_completion_tokens"}
        if self._config.reasoning_effort:
            names.add("effort")
        return any(name in failure.text for name in names)
