"""Reading the YAML that people write."""

import re
from pathlib import Path
from typing import Any

import yaml

from germline.evolve.errors import SetupError

MAX_BYTES = 1_000_000
MAX_DEPTH = 50
MAX_VALUES = 200_000


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} appears twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return node


# YAML 1.1 reads 1e-3 as text; people mean a number.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+(\.\d*)?[eE][-+]?\d+$"), list("-+0123456789")
)


def read_mapping(path: Path) -> dict[str, Any]:
    """Read a YAML file of settings. An empty file has none."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from error
    if len(content) > MAX_BYTES:
        raise SetupError(f"{path} is over the limit of {MAX_BYTES:,} bytes for settings")
    document = parse(content, source=str(path))
    if document is not None and not isinstance(document, dict):
        raise SetupError(f"{path} must hold `key: value` lines, with a space after each colon")
    return document or {}


def parse(text: str | bytes, *, source: str) -> Any:
    """Parse one YAML value. An error gives the line but never quotes it, as it may hold a key."""
    try:
        document = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise SetupError(f"{source}{line}: {error.problem}{_advice(error)}") from None
    except yaml.YAMLError:
        raise SetupError(f"{source} is not UTF-8 text") from None
    except (RecursionError, ValueError) as error:
        raise SetupError(f"{source} is not readable YAML: {error}") from None
    _check_size(document, source)
    return document


def _advice(error: yaml.MarkedYAMLError) -> str:
    if error.problem_mark and "\xa0" in (error.problem_mark.buffer or ""):
        return "; replace the no-break spaces in it with plain ones"
    if error.problem == "mapping values are not allowed here":
        return "; check the indentation, and quote any text that holds a colon"
    return ""


def _check_size(document: Any, source: str) -> None:
    """Aliases let a small file stand for a huge or endless value."""
    pending = [(document, 0)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise SetupError(f"{source} is nested more than {MAX_DEPTH} deep")
        if isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            pending.extend((item, depth + 1) for item in items)
        if len(pending) > MAX_VALUES:
            break
    raise SetupError(f"{source} holds more than {MAX_VALUES:,} values")
