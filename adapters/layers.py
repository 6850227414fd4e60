"""Laying settings over each other, as plain mappings, before they are validated."""

from collections.abc import Mapping, Sequence
from typing import Any

from germline.evolve.errors import SetupError


def merge(base: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """Lay settings over others: sections merge, and any other value is replaced whole."""
    merged = dict(base)
    for key, value in layer.items():
        below = merged.get(key)
        if isinstance(value, Mapping) and isinstance(below, Mapping) and key not in _VALUES:
            value = merge(below, value)
        merged[key] = value
    return merged


_VALUES = {"operators", "components", "scope", "splits"}
"""Mappings that mean something only as a whole."""


def normalised(layer: Mapping[str, Any]) -> dict[str, Any]:
    """Spell out the short forms, so that layers merge key by key. Empty sections are dropped."""
    layer = {key: value for key, value in layer.items() if value is not None}
    if "model" in layer:
        if "models" in layer:
            raise SetupError("give either `model` or `models`, not both")
        layer["models"] = layer.pop("model")
    if "models" in layer:
        models = layer["models"] if isinstance(layer["models"], list) else [layer["models"]]
        layer["models"] = [each if isinstance(each, dict) else {"name": each} for each in models]
    for section, key in _SHORT_FORMS.items():
        if isinstance(layer.get(section), str):
            layer[section] = {key: layer[section]}
    for role in ("target", "worker"):
        if isinstance(layer.get(role), Mapping) and isinstance(layer[role].get("model"), str):
            layer[role] = {**layer[role], "model": {"name": layer[role]["model"]}}
    return layer


_NAME_KEYS = {"algorithm": "name", "benchmark": "name", "target": "agent", "worker": "agent"}
_SHORT_FORMS = _NAME_KEYS | {"evaluator": "script"}
DEFAULT_NAMES = {"algorithm": "islands", "target": "miniagent", "worker": "llm"}


def laid_over(settings: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """Merge, but drop the parameters of an algorithm, benchmark or agent that is replaced."""
    for section, key in _NAME_KEYS.items():
        old, new = settings.get(section), layer.get(section)
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            name = old.get(key, DEFAULT_NAMES.get(section))
            if name and new.get(key, name) != name:
                settings = without(settings, section)
    return merge(settings, layer)


def assigned(settings: Mapping[str, Any], dotted: str, value: Any) -> dict[str, Any]:
    section, *inner = dotted.split(".")
    if section in ("model", "models") and inner:
        return _assigned_to_models(settings, inner, value)
    if not inner and value is None:
        return without(settings, section)
    return laid_over(settings, normalised(_nested([section, *inner], value, settings)))


def _assigned_to_models(settings: Mapping[str, Any], keys: list[str], value: Any) -> dict[str, Any]:
    """`models.0.temperature` sets one model, and `models.temperature` all of them."""
    models = list(settings.get("models") or [{}])
    chosen = range(len(models))
    if keys[0].isdecimal() and len(keys) > 1:
        index, *keys = keys
        if not (chosen := chosen[int(index) : int(index) + 1]):
            raise SetupError(f"there is no models.{index}: the run has {len(models)}")
    for each in chosen:
        models[each] = merge(models[each], _nested(keys, value, models[each]))
    return {**settings, "models": models}


def _nested(keys: Sequence[str], value: Any, present: object) -> dict[str, Any]:
    """The layer that sets one key. It keeps the key's neighbours even in a whole-value mapping."""
    key, *inner = keys
    if not inner:
        return {key: value}
    below = present.get(key) if isinstance(present, Mapping) else None
    return {key: {**(below if isinstance(below, Mapping) else {}), **_nested(inner, value, below)}}


def without(mapping: Mapping[str, Any], key: str) -> dict[str, Any]:
    return {name: value for name, value in mapping.items() if name != key}
