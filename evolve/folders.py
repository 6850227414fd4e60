"""The run folder's plain files, `gen_N/` and `best/`. Git holds the truth; these are a view."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash

from germline.store import Manifest, Snapshot, Store, folders
from germline.store.secrets import REDACTED

_GENERATION = re.compile(r"gen_(\d+)")
_RESULTS = re.compile(r"results(\.[0-9a-f]{12})?(/|$)")
KEEP = ".keep"
"""Marks a generation's folder as holding the only copy of a file too big for git."""


class Folders:
    def __init__(self, store: Store) -> None:
        self._store = store
        matches = map(_GENERATION.fullmatch, os.listdir(store.path))
        self._on_disk = {int(match[1]) for match in matches if match}
        self._in_use: Counter[int | None] = Counter()
        self._best: Snapshot | None = None

    def begin_generation(self, snapshot: Snapshot) -> None:
        """Write the files that a candidate changed."""
        folder = self._generation(snapshot)
        # After a power cut, a lost candidate's results could be here under the same number.
        folders.remove(folder)
        write_changes(snapshot, folder)

    @contextmanager
    def results(self, snapshot: Snapshot, job_name: str, *, first: bool) -> Iterator[Path]:
        """Lend the path of a job's results folder. A candidate's `first` gets the plain name."""
        name = "results" if first else f"results.{xxhash.xxh64_hexdigest(job_name.encode())[:12]}"
        if snapshot.generation is None:
            folder = self._store.working_dir / "drafts" / f"{snapshot.id[:12]}.{name}"
        else:
            folder = self._generation(snapshot) / name
        self._in_use[snapshot.generation] += 1
        try:
            yield folder
        finally:
            self._in_use[snapshot.generation] -= 1
            if not self._in_use[snapshot.generation]:
                del self._in_use[snapshot.generation]
            if snapshot.generation is None:
                folders.remove(folder)

    def collect(self, folder: Path) -> Manifest:
        """Record a results folder, and take any secret out of its files."""
        artifacts = self._store.artifacts
        manifest = artifacts.collect(folder)
        if self._store.secrets:
            kept = (name for name, item in manifest.items() if "omitted" not in item)
            if leaky := [
                name for name in kept if REDACTED.encode() in artifacts.read(manifest, name)
            ]:
                artifacts.restore({name: manifest[name] for name in leaky}, folder)
        if "/" in manifest or any("omitted" in item and item["size"] for item in manifest.values()):
            (folder.parent / KEEP).touch()
        return manifest

    def expired(self, keep: int) -> list[int]:
        """The generations on disk that are neither among the newest `keep` nor being written."""
        newest_expired = (self._store.latest_generation or 0) - keep
        return sorted(n for n in self._on_disk if n <= newest_expired and n not in self._in_use)

    def remove(self, generation: int) -> None:
        folder = f"{self._store.path}/gen_{generation}"
        if not os.access(f"{folder}/{KEEP}", os.F_OK):
            folders.remove(folder)
        self._on_disk.discard(generation)

    def show_best(self, leader: Snapshot, results: Manifest) -> None:
        folder = self._store.path / "best"
        leader = leader.with_full_scope()
        if self._best is None:
            folders.remove(folder)
        else:
            folders.remove(folder / "results")
        paths = self._best.changed_paths(leader) if self._best else leader.files
        write_files(leader, paths, folder)
        # A candidate's own `results` keeps its place, at the price of a full copy each time.
        self._best = None if os.path.lexists(folder / "results") else leader
        if self._best:
            self._store.artifacts.restore(results, folder / "results")

    def _generation(self, snapshot: Snapshot) -> Path:
        assert snapshot.generation is not None
        self._on_disk.add(snapshot.generation)
        return self._store.path / f"gen_{snapshot.generation}"


def write_changes(snapshot: Snapshot, folder: Path) -> None:
    """Write what a candidate changed from its first parent, but leave `results` to evaluators."""
    snapshot = snapshot.with_full_scope()
    paths = snapshot.parents[0].changed_paths(snapshot) if snapshot.parents else snapshot.files
    write_files(snapshot, [path for path in paths if not _RESULTS.match(path)], folder)


def write_files(snapshot: Snapshot, paths: Iterable[str], folder: Path) -> None:
    """Make `paths` in the folder equal to the snapshot's, present or absent."""
    folder.mkdir(parents=True, exist_ok=True)
    files = {path: snapshot.files.get(path) for path in paths}
    for path in (path for path, file in files.items() if file is None):
        with suppress(FileNotFoundError, NotADirectoryError):
            (folder / path).unlink()
            for parent in Path(path).parents[:-1]:
                if any((folder / parent).iterdir()):
                    break
                (folder / parent).rmdir()
    with folders.opened(folder) as root:
        for path, file in files.items():
            if file:
                folders.put(root, path, file)
