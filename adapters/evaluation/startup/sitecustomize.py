"""Makes every Python process of an evaluation import the candidate, never the start's own files.

Those lie beside the evaluator, or are installed as editable, so Python would find them first and
every candidate would get the start's score. Only the standard library may be used here.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location


def _in_checkout(path: str) -> str | None:
    """The checkout's counterpart of a path in the start's folder."""
    origin, checkout = os.environ.get("GERMLINE_ORIGIN"), os.environ.get("GERMLINE_CHECKOUT")
    if not (origin and checkout and f"{path}/".startswith(f"{origin}/")):
        return None
    return None if f"{path}/".startswith(f"{checkout}/") else checkout + path[len(origin) :]


class _Redirected:
    """Wraps a finder, and answers with the candidate's version of any file of the start."""

    def __init__(self, finder: object) -> None:
        self._finder = finder

    def __getattr__(self, name: str) -> object:
        return getattr(self._finder, name)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        spec: ModuleSpec | None = self._finder.find_spec(name, path, target)  # type: ignore[attr-defined]
        if not (spec and spec.origin and spec.has_location):
            return spec
        file = _in_checkout(os.path.realpath(spec.origin))
        if file is None or file in os.environ.get("GERMLINE_DELETED", "").split("\n"):
            return None if file else spec
        if not os.path.isfile(file):  # No rule selects it, so it stays the user's.
            return spec
        found = spec_from_file_location(name, file)
        if found and found.submodule_search_locations:
            found.submodule_search_locations += spec.submodule_search_locations or ()
        return found


class _LastResort:
    """Finds the candidate's other modules. Being last, it lets none stand in for a library."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        places = [_in_checkout(os.path.realpath(each)) for each in path or sys.path]
        if path is None:
            places += map(os.environ.get, ("GERMLINE_PROGRAM_DIR", "GERMLINE_CHECKOUT"))
        return PathFinder.find_spec(name, [place for place in places if place])


def _run_the_interpreters_own() -> None:
    later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]
    spec = PathFinder.find_spec("sitecustomize", later)
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    _run_the_interpreters_own()
    sys.meta_path[:] = [
        *(_Redirected(each) if hasattr(each, "find_spec") else each for each in sys.meta_path),
        _LastResort,
    ]
