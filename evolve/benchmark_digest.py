"""A digest of a benchmark's tasks and grader that is the same in any process and any folder."""

import ast
import inspect
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import xxhash
from pydantic import BaseModel
from pydantic_core import to_jsonable_python


def digest(values: Iterable[object]) -> str:
    """Files count by their content, and classes, functions and modules by their source files."""
    hasher = xxhash.xxh3_128()
    for value in values:
        hasher.update(_serialise(value).encode())
    return hasher.hexdigest()


def _serialise(value: object) -> str:
    return json.dumps(value, default=_content)


def _content(value: object) -> object:
    if isinstance(value, BaseModel):
        return value.__dict__
    if isinstance(value, Path):
        return xxhash.xxh3_128_hexdigest(value.read_bytes()) if value.is_file() else None
    if isinstance(value, set | frozenset):
        return sorted(map(_serialise, value))
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if inspect.isclass(value) or inspect.isfunction(value) or inspect.ismodule(value):
        return _source(value)
    return to_jsonable_python(value, bytes_mode="hex", fallback=repr)


def _source(definition: Any) -> object:
    members = vars(definition).values() if inspect.isclass(definition) else [definition]
    code = [inspect.unwrap(each).__code__ for each in members if inspect.isfunction(each)]
    # A code object names its file even if its module was never registered under a name.
    names = [each.co_filename for each in code] or [getattr(_module(definition), "__file__", "")]
    files = {Path(name) for name in names if name and Path(name).is_file()}
    # Code typed at a prompt has no file.
    return _with_helpers(files) if files else code


def _module(definition: Any) -> object:
    return definition if inspect.ismodule(definition) else sys.modules.get(definition.__module__)


def _with_helpers(scripts: set[Path]) -> set[Path]:
    """Python files, and those beside them that they import, directly or not."""
    found: set[Path] = set()
    pending = set(scripts)
    while pending:
        found.add(script := pending.pop())
        pending.update(each for each in _neighbours(script) if each not in found)
    return found


def _neighbours(script: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(script.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None)
            for name in [module] if module else [alias.name for alias in node.names]:
                top = script.parent / name.partition(".")[0]
                if top.with_suffix(".py").is_file():
                    yield top.with_suffix(".py")
                elif top.is_dir():
                    yield from top.rglob("*.py")
