"""Carries a peer's configuration over key by key, and keeps track of what is left behind."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from germline.evolve.errors import SetupError

COMPUTED = sentinel("COMPUTED")
"""Stands for a value that only running the peer's script would tell."""


@dataclass(frozen=True)
class PeerSettings:
    """What a peer's task folder says about a run. It never names a model, an endpoint or a key."""

    settings: dict[str, Any]
    """Germline's settings, to be laid under the user's own."""
    unused: list[str]
    """The dotted keys of the peer's configuration that do not carry over."""
    source: Path | None
    """The file that they were read from."""


class Translation:
    """A peer's configuration on its way to becoming Germline's settings."""

    def __init__(self, config: Mapping[str, Any], source: Path | None) -> None:
        self._config = config
        self._source = source
        self._used: set[str] = set()
        self._settings: dict[str, Any] = {}

    def peek(self, key: str, kind: Any) -> Any:
        """The value at a dotted key, checked against a type, or None if it is not given."""
        value: Any = self._config
        for part in key.split("."):
            if value is None or value is COMPUTED:
                break
            if not isinstance(value, Mapping):
                raise self.error(key, f"expected a mapping that holds {part!r}")
            value = value.get(part)
        if value is None or value is COMPUTED:
            return None
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as invalid:
            raise self.error(key, invalid.errors()[0]["msg"]) from None

    def take(self, key: str, kind: Any) -> Any:
        """Like `peek`, for a value that carries over."""
        if (value := self.peek(key, kind)) is not None:
            self._used.add(key)
        return value

    def put(self, setting: str, value: object, *used: str) -> None:
        """Set a dotted setting, unless the value is None. `used` are the keys that it came from."""
        if value is None:
            return
        *sections, name = setting.split(".")
        section = self._settings
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = value
        self._used.update(used)

    def carry(self, table: Mapping[str, tuple[str, Any]]) -> None:
        """Copy values as they are. The table gives each setting's key and type."""
        for setting, (key, kind) in table.items():
            self.put(setting, self.take(key, kind))

    def total(self, setting: str, defaults: Mapping[str, int]) -> None:
        """Set a count to the sum of several keys, if any of them is given."""
        counts = {key: self.take(key, int) for key in defaults}
        if any(count is not None for count in counts.values()):
            self.put(setting, sum(defaults[key] if n is None else n for key, n in counts.items()))

    def operators(self, weights: Mapping[str, float], *used: str) -> None:
        """Take the peer's mix of edits, and add `merge`, which only combines what those made."""
        self.put("algorithm.operators", {**weights, "merge": sum(weights.values()) / 4}, *used)

    def error(self, key: str, problem: str) -> SetupError:
        return SetupError(f"{self._source}: {key}: {problem}")

    def finish(self) -> PeerSettings:
        return PeerSettings(self._settings, list(self._unused(self._config)), self._source)

    def _unused(self, config: Mapping[str, Any]) -> Iterator[str]:
        # Two levels name every option. Deeper keys are the user's data, which may be secret.
        for key, value in config.items():
            inner = value.items() if isinstance(value, Mapping) else ()
            given = [(f"{key}.{name}", each) for name, each in inner] or [(str(key), value)]
            for dotted, each in given:
                if each is not None:
                    yield from self._leftovers(dotted, each)

    def _leftovers(self, key: str, value: object) -> Iterator[str]:
        if isinstance(value, Mapping) and any(used.startswith(f"{key}.") for used in self._used):
            yield from (f"{key}.{name}" for name in value if f"{key}.{name}" not in self._used)
        elif key not in self._used:
            yield key
