"""The files that a run started from, as their owner knows them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from germline.store import File, Snapshot
from germline.store.origin import Origin, find_origin


@dataclass(frozen=True)
class Source:
    origin: Origin
    folder: Path | None
    """Where the root of the snapshots was, if among the user's own files."""
    names: dict[str, str]
    """The name that a single starting file had, by the `main.<ext>` that it is stored as."""

    @classmethod
    def of(cls, candidate: Snapshot) -> Self:
        origin = find_origin(candidate)
        config = candidate.store.records.get("run", "config") or {}
        place = config.get("start") or (config.get("target") or {}).get("folder")
        if place is None:
            return cls(origin, None, {})
        start = Path(place)
        main = f"main{start.suffix}"
        is_file = not (origin.imported_from or start.is_dir()) and [*origin.snapshot.files] == [
            main
        ]
        is_built_in = config.get("task") and start.is_relative_to(config["task_dir"])
        folder = None if is_built_in else start.parent if is_file else start
        renames = is_file and start.name not in candidate.files
        return cls(origin, folder, {main: start.name} if renames else {})

    def files(self, snapshot: Snapshot, prefix: str = "") -> dict[str, File]:
        return {prefix + self.names.get(path, path): file for path, file in snapshot.files.items()}

    def changes(
        self, candidate: Snapshot, prefix: str
    ) -> tuple[dict[str, File | None], dict[str, File | None]]:
        """The paths at which a candidate differs: as they were, and as it has them."""
        before, after = self.files(self.origin.snapshot, prefix), self.files(candidate, prefix)
        paths = [path for path in before | after if before.get(path) != after.get(path)]
        return {path: before.get(path) for path in paths}, {path: after.get(path) for path in paths}
