"""What both protocols share: JSON on the wire, and a reply once it has been read."""

import json
import re
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
"""What reading JSON of the wrong shape can raise."""

HEADERS = "headers"
"""The field of a request that is sent as its headers. No caller of the gateway can set it."""

_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


@dataclass(frozen=True)
class Tokens:
    input: int
    """Includes those read from the cache and those written to it."""
    output: int
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that is kept for an hour, at a higher price."""


@dataclass(frozen=True)
class Reply:
    message: Json
    """The assistant's message, in OpenAI's chat shape."""
    tokens: Tokens | None
    """None where the endpoint does not count."""
    truncated: bool
    filtered: bool
    body: Json
    """As the endpoint sent it."""


def encode(value: object) -> bytes:
    """Write JSON as valid UTF-8. A lone surrogate becomes a question mark."""
    return json.dumps(value, ensure_ascii=False, default=dict).encode(errors="replace")


def decode(raw: bytes) -> Any:
    """Read JSON whose strings can all be written as UTF-8 again."""
    value = json.loads(raw.decode(errors="replace"))
    return json.loads(encode(value)) if _ESCAPED_SURROGATE.search(raw) else value


def count(usage: Json, name: str) -> int:
    return max(0, int(usage.get(name) or 0))


def text_of(content: Any) -> str:
    """The text in a message's content, which is a string, a list of parts or null."""
    if isinstance(content, str):
        return content
    return "".join(part["text"] for part in content or () if part["type"] == "text")


def without_nulls(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
