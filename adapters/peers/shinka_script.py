"""Reads the configuration in a ShinkaEvolve launch script, without running it."""

import ast
from pathlib import Path
from textwrap import dedent
from typing import Any

from germline.adapters.peers.translation import COMPUTED
from germline.evolve.errors import SetupError

SECTIONS = ("evo_config", "db_config", "job_config")
_SECTION_OF_CLASS = {
    "EvolutionConfig": "evo_config",
    "DatabaseConfig": "db_config",
    "LocalJobConfig": "job_config",
}
_LONGEST_TEXT = 1_000_000


class LaunchScript(ast.NodeVisitor):
    """What a `run_evo.py` spells out in literals and in names for them."""

    def __init__(self, path: Path) -> None:
        self.config: dict[str, Any] = {}
        """In the shape of ShinkaEvolve's YAML files."""
        self.yaml_names: list[str] = []
        self._names: dict[str, Any] = {}
        try:
            module = ast.parse(path.read_bytes(), path.name)
            # A function's body runs after the constants below it have been set.
            functions = (ast.FunctionDef, ast.AsyncFunctionDef)
            for statement in sorted(module.body, key=lambda node: isinstance(node, functions)):
                self.visit(statement)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise SetupError(f"cannot read the settings in {path}: {error}") from None

    def visit_Constant(self, node: ast.Constant) -> None:
        if isinstance(node.value, str) and node.value.endswith((".yaml", ".yml")):
            self.yaml_names.append(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        self.generic_visit(node)
        for target in node.targets:
            self._assign(target, node.value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.generic_visit(node)
        if node.value is not None:
            self._assign(node.target, node.value)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self._assign(node.target, ast.BinOp(node.target, node.op, node.value))

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        name = ast.unparse(node.func).rpartition(".")[2]
        if name in _SECTION_OF_CLASS:
            self._update(_SECTION_OF_CLASS[name], self._keywords(node))
        elif name.endswith(("EvolveRunner", "EvolutionRunner")):
            given = self._keywords(node)
            self.config |= {key: given[key] for key in given if key not in SECTIONS}

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        match target:
            case ast.Name(name):
                self._names[name] = self._value(value)
            case ast.Subscript(
                ast.Subscript(_, ast.Constant(str(section))), ast.Constant(str(key))
            ):
                if section in SECTIONS:
                    self._update(section, {key: self._value(value)})

    def _update(self, section: str, values: dict[str, Any]) -> None:
        self.config.setdefault(section, {}).update(values)

    def _keywords(self, call: ast.Call) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for keyword in call.keywords:
            value = self._value(keyword.value)
            if keyword.arg is not None:
                given[keyword.arg] = value
            elif isinstance(value, dict):
                given |= value
        return given

    def _value(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name):
                return self._names.get(name, COMPUTED)
            case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
                return -number
            case ast.List(items) | ast.Tuple(items):
                values = [self._value(item) for item in items]
                return COMPUTED if any(each is COMPUTED for each in values) else values
            case ast.Dict(keys, items):
                pairs = zip(map(self._value, keys), map(self._value, items), strict=True)
                return {key: value for key, value in pairs if isinstance(key, str)}
            case ast.Call(ast.Name("dict"), []):
                return self._keywords(node)
        return self._text(node)

    def _text(self, node: ast.expr | None) -> Any:
        match node:
            case ast.JoinedStr(parts):
                return _join([self._value(part) for part in parts])
            case ast.FormattedValue(value, -1, None):
                inserted = self._value(value)
                return str(inserted) if isinstance(inserted, int | float) else inserted
            case ast.BinOp(left, ast.Add(), right):
                return _join([self._value(left), self._value(right)])
            case ast.Call(ast.Attribute(value, "strip"), []):
                text = self._value(value)
                return type(text)(text.strip()) if isinstance(text, str) else COMPUTED
            case ast.Call(ast.Name("dedent") | ast.Attribute(_, "dedent"), [value]):
                text = self._value(value)
                return type(text)(dedent(text)) if isinstance(text, str) else COMPUTED
        return COMPUTED


class PartialText(str):
    """Text with `...` in place of the parts that the script computes."""


def _join(parts: list[Any]) -> Any:
    texts = [part for part in parts if isinstance(part, str)]
    if not texts or sum(map(len, texts)) > _LONGEST_TEXT:
        return COMPUTED
    text = "".join(part if isinstance(part, str) else " ... " for part in parts)
    return text if all(type(part) is str for part in parts) else PartialText(text)
