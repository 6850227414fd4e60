"""Imports follow the layers, and only the store knows pygit2."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = ["store", "evolve", "adapters", "benchmarks"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_those_below_it(layer):
    above = [f"germline.{name}" for name in LAYERS[LAYERS.index(layer) + 1 :]]
    forbidden = tuple(above + ([] if layer == "store" else ["pygit2"]))
    files = list((ROOT / layer).rglob("*.py"))
    found = [(path, name) for path in files for name in imports(path) if name.startswith(forbidden)]
    assert files and not found
