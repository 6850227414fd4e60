"""A candidate as a patch for the files that the run started from, or as a branch beside them."""

from pathlib import Path
from shlex import quote

from germline.adapters.export.destinations import STANDARD_OUTPUT, Writing, plan_file, shown
from germline.adapters.export.source import Source
from germline.evolve.candidates import read_candidate
from germline.evolve.errors import SetupError
from germline.store import Snapshot
from germline.store.origin import Repository
from germline.store.patches import patch


def plan_patch(candidate: Snapshot, path: Path, repo: Path | None, *, force: bool) -> Writing:
    """Paths start at the top of the repository, where `git apply` looks for them."""
    source = Source.of(candidate)
    folder = repo or source.folder
    repository = folder and Repository.around(folder)
    prefix = ""
    if folder and repository:
        found = _locate(source, repository, folder)
        prefix = found[1] if found else _prefixes(source, repository, folder)[0]
    before, after = source.changes(candidate, prefix)
    _require_change(candidate, after)
    write = plan_file(candidate.store, path, patch(before, after), force=force)

    def writing() -> str:
        write()
        done = f"Wrote gen_{candidate.generation} as a patch to {shown(path)}"
        if folder is None or path == STANDARD_OUTPUT:
            return done
        top = repository.top if repository else folder
        return f"{done}. To apply it: git -C {quote(str(top))} apply {quote(str(path.absolute()))}"

    return writing


def plan_branch(candidate: Snapshot, name: str, repo: Path | None, message: str | None) -> Writing:
    source = Source.of(candidate)
    folder = repo or source.folder
    repository = folder and Repository.around(folder)
    if not folder or not repository:
        raise SetupError(
            f"{folder or 'the start'} is not in a git repository of yours; "
            "say where that is with --repo, or export a --patch"
        )
    repository.check_new_branch(name)
    if (found := _locate(source, repository, folder)) is None:
        if commit := source.origin.imported_from:
            raise SetupError(
                f"{repository.top} does not hold the run's start, commit {commit[:10]}; "
                "name the folder that it started from with --repo"
            )
        raise SetupError(
            f"no commit in the history of HEAD in {repository.top} has the files that the run "
            "started from; commit them as they were, or export a --patch"
        )
    base, prefix = found
    before, after = source.changes(candidate, prefix)
    _require_change(candidate, after)
    if path := repository.difference(base, before):
        raise SetupError(f"gen_{candidate.generation} adds {path}, which {base[:10]} already has")
    text = f"{(message or '').strip() or _message(candidate)}\n"

    def writing() -> str:
        commit = repository.add_branch(name, base, after, text)
        return f"Made the branch {name} in {repository.top}: {commit[:10]}, on top of {base[:10]}"

    return writing


def _locate(source: Source, repository: Repository, folder: Path) -> tuple[str, str] | None:
    """The commit that the run started from, and the folder in it. The files must prove both."""
    origin = source.origin
    if origin.imported_from:
        commits = [origin.imported_from] if repository.has(origin.imported_from) else []
    else:
        commits = [*repository.commits_around(origin.time)]
    for prefix in _prefixes(source, repository, folder):
        files = source.files(origin.snapshot, prefix)
        for commit in commits:
            if repository.difference(commit, files) is None:
                return commit, prefix
    return None


def _prefixes(source: Source, repository: Repository, folder: Path) -> list[str]:
    """Where the start may lie. When the top of a clone is named, it may be in a folder of that."""
    inside = folder.resolve().relative_to(repository.top).parts
    was = source.folder.parts[1:] if source.folder and folder != source.folder else ()
    tails = [] if inside else [was[first:] for first in range(len(was))]
    return ["".join(f"{name}/" for name in names) for names in (inside, *tails)]


def _require_change(candidate: Snapshot, changes: object) -> None:
    if not changes:
        raise SetupError(f"gen_{candidate.generation} is the same as the start: nothing to export")


def _message(candidate: Snapshot) -> str:
    """The scores, if one evaluator gave both and `gen_0` is what the commit changes."""
    store, start = candidate.store, candidate.store.get(0)
    old, new = read_candidate(store, start), read_candidate(store, candidate)
    if new.score is None:
        return candidate.message
    if old.score is None or old.evaluator != new.evaluator or _continues(candidate):
        return f"Reach a score of {new.score:.7g}"
    return f"Take the score from {old.score:.7g} to {new.score:.7g}"


def _continues(candidate: Snapshot) -> bool:
    return bool((candidate.store.records.get("run", "config") or {}).get("continues"))
