"""`germline export`."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from germline.adapters.cli.commands import Run
lazy from germline.adapters import export
lazy from germline.adapters.cli.terminal import printable
lazy from germline.evolve.errors import SetupError
lazy from germline.store import Store

Stream = Annotated[Path | None, Parameter(allow_leading_hyphen=True)]


def main(
    run: Run,
    rev: str | None = None,
    /,
    *,
    files: Path | None = None,
    patch: Stream = None,
    branch: str | None = None,
    folders: Path | None = None,
    csv: Stream = None,
    repo: Path | None = None,
    message: str | None = None,
    force: bool = False,
) -> None:
    """Take a result home as files, a patch, a branch or a table.

    Name any number of forms. With none, the files go to a new folder named after the run.

    Parameters
    ----------
    run
        The run's folder.
    rev
        A generation, tag, branch or commit, such as minimal (best).
    files
        A folder for the candidate's files.
    patch
        A file for its difference from the start, for `git apply`; - is standard output.
    branch
        A new branch for it, in the repository that the run started from.
    folders
        A folder for the gen_N folders with their results: all of them, unless REV names one.
    csv
        A file for a table of all candidates; - is standard output.
    repo
        Where the start's repository is now, if it has moved.
    message
        The message of the branch's commit.
    force
        Overwrite files that exist. A branch is never overwritten.
    """
    if message is not None and branch is None:
        raise SetupError("--message is for the commit on a --branch")
    if repo is not None and patch is None and branch is None:
        raise SetupError("--repo is for a --branch or a --patch")
    if repo is not None and not repo.is_dir():
        raise SetupError(f"--repo names {repo}, which is not a folder")
    places = [each.resolve() for each in (files, patch, folders, csv) if each]
    if len(set(places)) < len(places):
        raise SetupError("--files, --patch, --folders and --csv need a destination each")
    with Store.open(run, read_only=True) as store:
        candidate = store.get(rev or "best")
        number = candidate.generation or 0
        if not (files or patch or folders or csv) and branch is None:
            files = Path(f"{store.path.name}-gen_{number}")
        writings: list[export.Writing] = []
        if branch is not None:
            writings.append(export.plan_branch(candidate, branch, repo, message))
        if files:
            writings.append(export.plan_files(candidate, files, force=force))
        if patch:
            writings.append(export.plan_patch(candidate, patch, repo, force=force))
        if folders:
            generations = [number] if rev else range((store.latest_generation or 0) + 1)
            writings.append(export.plan_generations(store, generations, folders, force=force))
        if csv:
            writings.append(export.plan_csv(store, csv, force=force))
        for write in writings:
            print(printable(write()), file=sys.stderr)
