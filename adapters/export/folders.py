"""A candidate as plain files, and candidates as the `gen_N/` folders of a run."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from germline.adapters.export.destinations import Writing, check_folder
from germline.adapters.export.source import Source
from germline.evolve.errors import SetupError
from germline.evolve.evaluations import read_outcomes
from germline.evolve.folders import write_changes
from germline.store import Manifest, Snapshot, Store, folders
from germline.store.artifacts import UNLISTED


def plan_files(candidate: Snapshot, folder: Path, *, force: bool) -> Writing:
    """A single file gets its name back, unless that is `initial`, which a result is not."""
    source = Source.of(candidate)
    was_initial = any(Path(name).stem.lower() == "initial" for name in source.names.values())
    files = candidate.files if was_initial else source.files(candidate)
    check_folder(candidate.store, folder, files, force=force)
    deleted = [path for path in source.origin.snapshot.files if path not in candidate.files]

    def writing() -> str:
        folder.mkdir(parents=True, exist_ok=True)
        with folders.opened(folder.resolve()) as root:
            for path, file in files.items():
                folders.put(root, path, file)
        done = f"Wrote the files of gen_{candidate.generation} to {folder}"
        if left := [path for path in deleted if (folder / path).is_file()]:
            return f"{done}. It deleted these, which are still there: {', '.join(left)}"
        return done

    return writing


def plan_generations(
    store: Store, generations: Sequence[int], folder: Path, *, force: bool
) -> Writing:
    check_folder(store, folder, (), force=force)
    is_run = folder.resolve() == store.path
    for place in (folder / f"gen_{each}" for each in generations):
        if place.is_symlink() or place.is_file():
            raise SetupError(f"{place} is in the way: the export needs a real folder there")
        if place.exists() and not force and not is_run:
            raise SetupError(f"{place} exists; export somewhere else, or pass --force to overwrite")
    # The run's own folders may hold the only copy of a big file, or an evaluation under way.
    wanted = [each for each in generations if not (is_run and (folder / f"gen_{each}").exists())]

    def writing() -> str:
        lost = []
        for generation in wanted:
            lost += _write_generation(store.get(generation), folder.resolve())
        done = f"Wrote {len(wanted):,} gen_N folder{'' if len(wanted) == 1 else 's'} to {folder}"
        if lost:
            return f"{done}. Results that neither git nor the disk has: {len(lost)}, as {lost[0]}"
        return done

    return writing


def _write_generation(candidate: Snapshot, parent: Path) -> list[str]:
    """Returns the results that could not be written."""
    store, folder, lost = candidate.store, parent / f"gen_{candidate.generation}", []
    write_changes(candidate, folder)
    for outcome in read_outcomes(store, candidate):
        if outcome.folder is None:
            continue
        # A snapshot may have been scored as a draft, in a folder with a longer name.
        results = folder / outcome.folder[outcome.folder.rindex("results") :]
        manifest = outcome.artifacts or {}
        store.artifacts.restore(manifest, results)
        source = store.path / outcome.folder
        for name in _only_on_disk(manifest, source):
            if not _copy(source / name, results / name):
                lost.append(f"{outcome.folder}/{name}")
    return lost


def _only_on_disk(manifest: Manifest, results: Path) -> list[str]:
    """The results that were too big for git, or too many. `*` stands for names that are gone."""
    names = [name for name, item in manifest.items() if "omitted" in item and item["size"]]
    if UNLISTED not in manifest:
        return names
    files = (path for path in results.rglob("*") if path.is_file() and not path.is_symlink())
    unlisted = {str(path.relative_to(results)) for path in files} - manifest.keys()
    return names + sorted(unlisted or "*")


def _copy(source: Path, target: Path) -> bool:
    """Copy a file, but never through a link."""
    if source.resolve() != source or target.resolve() != target or not source.is_file():
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    return True
