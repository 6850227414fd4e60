"""Base classes for configuration and for immutable records."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, NoReturn

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator


class Frozen(BaseModel):
    """An immutable record."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Settings(Frozen):
    """Configuration that people write: an unknown key is an error that suggests the right one."""

    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: object) -> object:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}; {suggest(str(key), [*cls.model_fields])}")
        return data


def suggest(name: str, known: list[str]) -> str:
    """Say what a misspelt name probably meant."""
    if close := get_close_matches(name.lower(), known, n=1):
        return f"did you mean {close[0]!r}?"
    return f"choose from: {', '.join(known)}"


class FrozenDict(dict[str, Any]):
    """A read-only dictionary. Unlike a mapping proxy, it pickles and dumps as JSON."""

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError("this mapping is frozen")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[type, tuple[dict[str, Any]]]:
        return FrozenDict, (dict(self),)


def freeze(value: Any) -> Any:
    """Make nested mappings and lists read-only."""
    if isinstance(value, (list, tuple)):
        return tuple(map(freeze, value))
    if isinstance(value, (str, float, int)) or not isinstance(value, Mapping):  # That test is slow.
        return value
    return FrozenDict({key: freeze(item) for key, item in value.items()})


FrozenMapping = Annotated[Mapping[str, Any], AfterValidator(freeze)]
