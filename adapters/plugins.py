"""Finding algorithms, agents, benchmarks and tasks by name, ours and third parties' alike."""

import importlib
import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal

from germline.evolve.errors import SetupError
from germline.evolve.schema import suggest

Kind = Literal["algorithm", "agent", "benchmark", "task"]


def installed(kind: Kind) -> list[str]:
    return sorted(entry_points(group=f"germline.{kind}s").names)


def load(kind: Kind, name: str, search: Path | None = None) -> Any:
    """Load an entry point, or `module:Class` from the installed modules or the folder `search`."""
    if ":" not in name:
        for entry_point in entry_points(group=f"germline.{kind}s"):
            if entry_point.name.lower() != name.lower():
                continue
            try:
                return entry_point.load()
            except (Exception, SystemExit) as error:
                cause = f"{type(error).__name__}: {error}"
                raise SetupError(f"cannot load the {kind} {name}: {cause}") from error
        raise SetupError(f"there is no {kind} named {name!r}; {suggest(name, installed(kind))}")
    module, _, attribute = name.partition(":")
    for folder in map(str, filter(None, (search, Path.cwd()))):
        if folder not in sys.path:
            sys.path.append(folder)
    try:
        return getattr(importlib.import_module(module.removesuffix(".py")), attribute)
    except (ImportError, AttributeError, SyntaxError) as error:
        raise SetupError(f"cannot load the {kind} {name}: {error}") from error
