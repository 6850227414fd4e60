"""Makes `spawn` the default of `multiprocessing`, in place of `forkserver`.

That one, the default since Python 3.14, needs a named Unix socket, which may be refused. Both
import the script anew. Only the standard library may be used here.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec
from types import ModuleType


class _Spawning(SourceFileLoader):
    @classmethod
    def find_spec(
        cls, name: str, path: list[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "multiprocessing.context" else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        # `set_start_method` may be called only once, and that call is the script's.
        default = module._default_context
        if default._default_context.get_start_method() == "forkserver":
            default._default_context = default.get_context("spawn")


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Spawning)  # type: ignore[arg-type]
    later = sys.path[sys.path.index(os.path.dirname(__file__)) + 1 :]
    if (following := PathFinder.find_spec("sitecustomize", later)) and following.loader:
        following.loader.exec_module(module_from_spec(following))
