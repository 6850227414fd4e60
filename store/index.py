"""An SQLite index from each record's name to its line in git. It can always be rebuilt."""

import json
import sqlite3
from contextlib import closing
from itertools import compress
from pathlib import Path

from germline.store import wal
from germline.store.batches import Batches
from germline.store.disk import FileLock
from germline.store.errors import StoreError

Place = tuple[str, int]
"""A segment's blob id, and a line in it."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS progress (batches INTEGER, last_tree TEXT);
CREATE TABLE IF NOT EXISTS segments (segment INTEGER PRIMARY KEY, blob TEXT);
CREATE TABLE IF NOT EXISTS records (
    kind TEXT, key TEXT, segment INTEGER, line INTEGER, PRIMARY KEY (kind, key)
) WITHOUT ROWID;
"""
_SELECT = "SELECT key, blob, line FROM records JOIN segments USING (segment) WHERE kind = ?"
_FIND = f"{_SELECT} AND key = ?"
# One statement for a whole segment, as each statement has to win the GIL back.
_NAMES = "json_extract(value, '$[0]'), json_extract(value, '$[1]')"
_INSERT = f"REPLACE INTO records SELECT {_NAMES}, ?, key FROM json_each(?)"
_DELETE = f"DELETE FROM records WHERE (kind, key) IN (SELECT {_NAMES} FROM json_each(?))"


def update(path: Path, batches: Batches, *, rebuild: bool = False) -> None:
    """Bring the index up to date. One that turns out to be damaged is built again."""
    with closing(FileLock(path.with_suffix(".lock"))) as lock, lock:
        for afresh in (rebuild, True):
            if afresh:
                path.unlink(missing_ok=True)
                Path(f"{path}-journal").unlink(missing_ok=True)
            try:
                with closing(Index(path, batches, writable=True)) as index:
                    index.catch_up()
                break
            except sqlite3.DatabaseError as error:
                if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                    raise StoreError(f"The disk is full: {path}") from error
                if afresh:
                    raise StoreError(f"Cannot build the index {path}: {error}") from error


class Index:
    """A connection for one thread at a time. Damage shows as `sqlite3.DatabaseError`."""

    def __init__(self, path: Path, batches: Batches, *, writable: bool) -> None:
        self._batches = batches
        # The default rollback journal, as SQLite's WAL mode is unsafe on network file systems.
        address = f"{path.as_uri()}?mode={'rwc' if writable else 'ro'}"
        self._db = sqlite3.connect(address, uri=True, timeout=120, check_same_thread=False)
        self._last_keys: dict[str, str] = {}
        if writable:
            self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT;")

    def batches(self) -> int:
        """How many batches it covers."""
        rows = self._db.execute("SELECT batches, last_tree FROM progress").fetchall()
        count: int = rows[0][0] if rows else 0
        if rows and self._batches.identity(count - 1) != rows[0][1]:
            raise sqlite3.DatabaseError("the index describes other records")
        return count

    def find(self, kind: str, key: str) -> Place | None:
        """It may miss what has been taken in since this connection's first look."""
        if kind not in self._last_keys:
            last = self.page(kind, "", None, reverse=True, size=1)
            self._last_keys[kind] = last[0][0] if last else ""
        if key > self._last_keys[kind]:  # Most keys count upwards, so this is the usual miss.
            return None
        rows = self._db.execute(_FIND, (kind, key)).fetchall()
        return rows[0][1:] if rows else None

    def page(
        self, kind: str, low: str, high: str | None, *, reverse: bool, size: int
    ) -> list[tuple[str, Place]]:
        """The first records with `low <= key < high`, from either end."""
        query = f"{_SELECT} AND key >= ? AND key < ? ORDER BY key {'DESC' if reverse else 'ASC'}"
        # In SQLite any blob sorts after all text.
        rows = self._db.execute(
            f"{query} LIMIT ?", (kind, low, b"" if high is None else high, size)
        )
        return [(key, (blob, line)) for key, blob, line in rows]

    def catch_up(self) -> None:
        """Take in the batches that have reached git since last time."""
        start, end = self.batches(), self._batches.count()
        if start >= end:
            return
        with self._db as db:
            for batch in range(start, end):
                for blob in self._batches.segments(batch):
                    self._add_segment(blob)
            db.execute("DELETE FROM progress")
            db.execute("INSERT INTO progress VALUES (?, ?)", (end, self._batches.identity(end - 1)))

    def close(self) -> None:
        self._db.close()

    def _add_segment(self, blob: str) -> None:
        records = self._batches.lines(blob)
        names = [*map(wal.name_of, records)]
        deleted = [*compress(names, map(wal.is_deletion, records))]
        segment = self._db.execute("INSERT INTO segments (blob) VALUES (?)", (blob,)).lastrowid
        self._db.execute(_INSERT, (segment, json.dumps(names, ensure_ascii=False)))
        if deleted:
            self._db.execute(_DELETE, (json.dumps(deleted, ensure_ascii=False),))
