"""Reading an evaluator's source for the libraries that a warm parent can import ahead of it."""

import ast
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from germline.adapters.evaluation.task_files import task_files

_SETS_CONSTANT = re.compile(
    r"os\.environ\['\w+'\] = '[^']*'|os\.environ\.setdefault\('\w+', '[^']*'\)"
)
_SETS_ENVIRONMENT = re.compile(
    r"environ\[.*\] \+?= |environ \|= |del .*environ|environ\.(setdefault|update|pop|clear)"
    r"|putenv|load_dotenv\(|monkey\.?_?patch"
)


def warm_imports(scripts: Iterable[Path], own: Collection[str]) -> list[str]:
    """The statements that can run once, in order, without changing what a script would do.

    A library may read the environment as it loads. So constant settings are made along the way,
    and the list ends where a script changes the environment in any other way.
    """
    steps: dict[str, None] = {}
    for index, script in enumerate(scripts):
        for node in _statements(script, script.parent, set(), with_lazy=False):
            if isinstance(node, ast.Import):
                modules = [alias.name for alias in node.names]
                steps |= {f"import {name}": None for name in modules if _library(name, own)}
            elif isinstance(node, ast.ImportFrom):
                if not node.level and _library(node.module or "", own):
                    steps[f"__import__({node.module!r}, fromlist={_names(node)!r})"] = None
            elif _SETS_CONSTANT.fullmatch(source := _source(node)) and index == 0:
                steps[source] = None
            elif _SETS_ENVIRONMENT.search(source):
                return list(steps)
    return list(steps)


def own_modules(script: Path, files: Iterable[str], start_paths: Iterable[Path]) -> set[str]:
    """The names under which the task's files, or the program's, could be imported.

    A library of such a name is not imported ahead, as it would then stand in for the candidate.
    """
    files = list(files)
    for path in start_paths:
        files += (
            [f"{path}/{name}" for name in task_files(path, ())] if path.is_dir() else [str(path)]
        )
    sources = {name.removesuffix(".py") for name in files if name.endswith(".py")}
    packages = {name.removesuffix("/__init__") for name in sources if name.endswith("/__init__")}
    places = (name.rpartition("/") for name in sources | packages)
    anywhere = {module for folder, _, module in places if folder not in packages}
    folder = script.resolve().parent
    beside = {path.stem for path in folder.glob("*.py")}
    beside |= {path.parent.name for path in folder.glob("*/__init__.py")}
    return (anywhere - sys.stdlib_module_names) | beside


def helpers(script: Path) -> set[Path]:
    """The script, and the files beside it that it imports at its top level."""
    seen: set[Path] = set()
    list(_statements(script, script.parent, seen, with_lazy=True))
    return seen


def _statements(file: Path, root: Path, seen: set[Path], *, with_lazy: bool) -> Iterator[ast.stmt]:
    """A file's outermost statements, with its helpers' statements where they are imported."""
    if file in seen:
        return
    seen.add(file)
    try:
        with warnings.catch_warnings(action="ignore"):
            pending = ast.parse(file.read_bytes()).body[::-1]
    except OSError, SyntaxError, ValueError, RecursionError:
        return  # It may be written for a newer Python. If it is broken, running it will say so.
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Try):
            pending += reversed(node.body)
        elif with_lazy or not getattr(node, "is_lazy", False):
            for helper in _imported_files(node, file, root):
                yield from _statements(helper, root, seen, with_lazy=with_lazy)
            yield node


def _imported_files(node: ast.stmt, file: Path, root: Path) -> Iterator[Path]:
    modules = []
    if isinstance(node, ast.Import):
        modules = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        modules = [f"{node.module or ''}.{name}" for name in _names(node)]
        root = file.parents[min(node.level, len(file.parents)) - 1] if node.level else root
    for module in modules:
        path = root
        for part in filter(None, module.split(".")):
            path /= part
            yield from filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py")))


def _source(node: ast.stmt) -> str:
    try:
        return ast.unparse(node)
    except RecursionError:
        return "putenv"  # What cannot be read may do anything.


def _names(node: ast.ImportFrom) -> list[str]:
    return [alias.name for alias in node.names]


def _library(module: str, own: Collection[str]) -> bool:
    return module.partition(".")[0] not in {"__future__", "__main__", *own}
