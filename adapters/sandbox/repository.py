"""A repository for one job, so that `git diff` works where the store must stay out of reach."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from germline.adapters.sandbox.warden.files import remove_tree
from germline.evolve.errors import MachineryError, SetupError

_CONFIG = "[user]\nname = worker\nemail = worker@localhost\n[gc]\nauto = 0\n"
_EXACT_BYTES = "* -text -ident -filter -working-tree-encoding\n"


@asynccontextmanager
async def throwaway_repository(directory: Path) -> AsyncIterator[str]:
    """Point `.git` at a repository whose one commit holds the files there, and yield its path.

    Afterwards `.git` is as it was, whatever the job made of it.
    """
    directory, pointer = directory.absolute(), directory / ".git"
    if pointer.is_dir():
        raise SetupError(f"{directory} is a repository; a worker needs a checkout of a snapshot")
    original = pointer.read_bytes() if pointer.exists() else None
    repository = os.path.realpath(tempfile.mkdtemp(prefix="germline-repository-"))
    try:
        await asyncio.to_thread(_fill, Path(repository), directory)
        pointer.write_bytes(os.fsencode(f"gitdir: {repository}\n"))
        yield repository
    finally:
        remove_tree(repository)
        directory.chmod(directory.stat().st_mode | 0o700)
        remove_tree(str(pointer))
        if original is not None:
            pointer.write_bytes(original)


def _fill(repository: Path, directory: Path) -> None:
    env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}

    def git(*arguments: str) -> None:
        argv = ["git", "--git-dir", str(repository), "--work-tree", str(directory), *arguments]
        try:
            subprocess.run(argv, cwd=directory, env=env, check=True, capture_output=True)
        except FileNotFoundError:
            raise SetupError("a worker that edits a checkout needs git on the PATH") from None
        except subprocess.CalledProcessError as error:
            raise MachineryError(f"git failed: {error.stderr.decode(errors='replace')}") from None

    git("init", "--quiet", "--template=")
    with (repository / "config").open("a") as config:
        config.write(_CONFIG)
    (repository / "info").mkdir()
    (repository / "info/attributes").write_text(_EXACT_BYTES)
    git("add", "--all", "--force")
    git("commit", "--quiet", "--allow-empty", "--message=Start")
