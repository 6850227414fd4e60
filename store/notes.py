"""A candidate's note, and its readable form."""

import io
from collections.abc import Mapping
from typing import Any

import yaml

from germline.store.errors import StoreError

MAX_NOTE_DEPTH = 20


class _Dumper(yaml.CSafeDumper):
    """Keeps each value on one line, so that text cannot pose as another key in `git log`."""

    def represent_str(self, data: str) -> yaml.ScalarNode:
        text = data.encode(errors="replace").decode()
        style = None if text.isprintable() else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def updated_note(note: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    _check_depth(fields, 0)
    merged = {**note, **fields}
    score = {"score": merged.pop("score")} if "score" in merged else {}
    return score | {key: value for key, value in merged.items() if value is not None}


def _check_depth(value: object, depth: int) -> None:
    """A note is rendered later, in the background, where nothing could be refused any more."""
    if isinstance(value, Mapping | list | tuple):
        if depth > MAX_NOTE_DEPTH:
            raise StoreError(f"A note's values may be nested at most {MAX_NOTE_DEPTH} deep")
        for inner in value.values() if isinstance(value, Mapping) else value:
            _check_depth(inner, depth + 1)


def render_note(fields: dict[str, Any]) -> bytes:
    dumper = _Dumper(io.StringIO(), default_flow_style=True, sort_keys=False)
    document = dumper.represent_mapping("tag:yaml.org,2002:map", fields, flow_style=False)
    text: str = yaml.serialize(document, Dumper=_Dumper, width=1 << 30, allow_unicode=True)
    return text.encode()
