"""Keeping known credentials out of the store."""

import json
from collections.abc import Mapping
from typing import Any

from germline.store.errors import DraftRefused, StoreError

MIN_LENGTH = 12
"""Shorter values, such as the `EMPTY` or `not-needed` that local servers take, are no secrets."""
REDACTED = "[redacted]"

_encode = json.JSONEncoder(
    separators=(",", ":"), check_circular=False, default=lambda value: _as_dict(value)
).encode


def _as_dict(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} is not a JSON value")


class Secrets:
    """Values that this process knows to be secret. They are never written anywhere."""

    def __init__(self) -> None:
        self._values: tuple[str, ...] = ()
        self._in_json: tuple[str, ...] = ()

    def add(self, value: str) -> None:
        value = value.strip()
        if len(value) >= MIN_LENGTH:
            # Longest first, as one secret may contain another.
            self._values = tuple(sorted({*self._values, value}, key=len, reverse=True))
            self._in_json = tuple(json.dumps(value)[1:-1] for value in self._values)

    def __bool__(self) -> bool:
        return bool(self._values)

    def redact(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, REDACTED)
        return text

    def redact_bytes(self, data: bytes) -> bytes:
        for value in self._values:
            data = data.replace(value.encode(errors="surrogateescape"), REDACTED.encode())
        return data

    def check(self, path: str, content: bytes) -> None:
        if self.redact(path) != path or self.redact_bytes(content) != content:
            raise DraftRefused(f"{self.redact(path)} contains one of the run's credentials")

    def to_json(self, value: Any) -> str:
        """One line of JSON, with every string in it redacted."""
        try:
            text = _encode(value)
        except (TypeError, ValueError, RecursionError) as error:
            raise StoreError(f"Cannot record this value: {error}") from None
        for secret in self._in_json:
            if secret in text:
                return _encode(self._redact_within(json.loads(text)))
        return text

    def _redact_within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.redact(key): self._redact_within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._redact_within(item) for item in value]
        return self.redact(value) if isinstance(value, str) else value
