"""Checking that an export overwrites nothing unasked."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from germline.evolve.errors import SetupError
from germline.store import Store

Writing = Callable[[], str]
STANDARD_OUTPUT = Path("-")


def check_folder(store: Store, folder: Path, paths: Iterable[str], *, force: bool) -> None:
    """Even `force` replaces only files with files, never a folder or a link to one."""
    _check_place(store, folder)
    if os.path.lexists(folder) and not folder.is_dir():
        raise SetupError(f"{folder} is not a folder")
    for path in paths:
        for above in (folder / each for each in Path(path).parents[:-1]):
            if above.is_symlink() or (above.exists() and not above.is_dir()):
                raise SetupError(f"{above} is in the way: the export needs a real folder there")
        _check_free(folder / path, force=force)


def plan_file(store: Store, path: Path, content: bytes, *, force: bool) -> Callable[[], None]:
    if path == STANDARD_OUTPUT:
        return lambda: sys.stdout.buffer.writelines([content])
    _check_place(store, path)
    _check_free(path, force=force)
    # Even `force` must not replace what another form of the same export writes.
    mode = "wb" if os.path.lexists(path) else "xb"

    def write() -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open(mode) as file:
            file.write(content)

    return write


def shown(path: Path) -> str:
    return "standard output" if path == STANDARD_OUTPUT else str(path)


def _check_place(store: Store, path: Path) -> None:
    # A mirror clone is its own git folder, and keeps its plain files there too.
    if store.git_dir != store.path and path.resolve().is_relative_to(store.git_dir):
        raise SetupError(f"{path} is inside the run's store; export somewhere else")
    if (above := next(filter(Path.exists, path.absolute().parents))).is_file():
        raise SetupError(f"{above} is not a folder")


def _check_free(path: Path, *, force: bool) -> None:
    if path.is_dir() and not path.is_symlink():
        raise SetupError(f"{path} is a folder, and the export needs a file there")
    if os.path.lexists(path) and not force:
        raise SetupError(f"{path} exists; export somewhere else, or pass --force to overwrite it")
