"""A model's settings."""

import re
from collections.abc import Mapping
from typing import Literal
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from germline.evolve.errors import SetupError
from germline.evolve.schema import FrozenDict, FrozenMapping, Settings

Provider = Literal["openai", "anthropic"]

_KEY_ENTRY = re.compile(r"(api|auth|access|secret)?[-_ ]?(key|token)|authorization", re.IGNORECASE)
# Keys mix cases or digits with lower case, so this tells a name from a key pasted in its place.
_VARIABLE_NAME = re.compile(r"[A-Z_][A-Z0-9_]*|[a-z_]+")
_USE_A_VARIABLE = "put the key in an environment variable and give its name as api_key_env"


class Price(Settings):
    """Dollars per million tokens."""

    input: float = Field(ge=0)
    cached: float | None = Field(default=None, ge=0)
    """For input read from the provider's cache. By default, the same as `input`."""
    output: float = Field(ge=0)


class ModelConfig(Settings):
    """One model at one endpoint. A bare string is taken as its name."""

    name: str = Field(min_length=1)
    provider: Provider | None = None
    """The protocol. By default `anthropic` for a Claude name with no `base_url`, else `openai`."""
    base_url: str | None = None
    api_key_env: str | None = None
    """The name of the environment variable that holds the key."""
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, gt=0)
    """The most output tokens in one reply, reasoning included."""
    reasoning_effort: str | None = None
    timeout: float = Field(default=600.0, gt=0)
    """Seconds for one attempt."""
    retries: int = Field(default=6, ge=0)
    weight: float = Field(default=1.0, gt=0)
    """The bandit's prior preference for this model."""
    price: Price | None = None
    """Overrides the list price."""
    extra_body: FrozenMapping = Field(default_factory=FrozenDict)
    """More fields for every request, as the endpoint spells them."""

    @model_validator(mode="before")
    @classmethod
    def _from_name_and_without_secrets(cls, data: object) -> object:
        if isinstance(data, str):
            return {"name": data}
        if isinstance(data, Mapping):
            _refuse_secrets(data)
        return data

    @field_validator("name", "base_url", mode="before")
    @classmethod
    def _strip(cls, value: object) -> object:
        return value.strip() if isinstance(value, str) else value

    @field_validator("provider", "reasoning_effort", mode="before")
    @classmethod
    def _lower(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value

    @field_validator("extra_body")
    @classmethod
    def _leave_our_fields_alone(cls, extra: Mapping[str, object]) -> Mapping[str, object]:
        if taken := sorted(extra.keys() & {"model", "messages", "stream", "n"}):
            raise ValueError(f"extra_body cannot set {taken[0]!r}")
        return extra


def check_url(url: str, setting: str) -> None:
    """Refuse anything but a plain HTTP address, without repeating it: it may hold a key."""
    if any(mark in url for mark in "@?#"):
        raise SetupError(f"{setting} cannot hold credentials or a query; {_USE_A_VARIABLE}")
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        raise SetupError(f"{setting} must be an address such as http://localhost:8000/v1")


def _refuse_secrets(data: Mapping[object, object]) -> None:
    # These are SetupErrors because pydantic would quote the input beside a ValueError.
    extra = data.get("extra_body")
    for entry in [*data, *(extra if isinstance(extra, Mapping) else ())]:
        if _KEY_ENTRY.fullmatch(str(entry)):
            raise SetupError(f"a model's settings cannot hold {entry!r}; {_USE_A_VARIABLE}")
    variable = data.get("api_key_env")
    if variable is not None and not _VARIABLE_NAME.fullmatch(str(variable)):
        raise SetupError(
            "api_key_env must be the name of an environment variable, such as MY_API_KEY, "
            "with no $ and never the key itself"
        )
    if (url := data.get("base_url")) is not None:
        check_url(str(url).strip(), "base_url")
