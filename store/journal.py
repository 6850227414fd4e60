"""This process's view of the records: the index, then later batches in git, then the log."""

import contextlib
import os
import sqlite3
import threading
from bisect import bisect_left
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from germline.store import wal
from germline.store.batches import Batches
from germline.store.errors import StoreError
from germline.store.index import Index, Place, update

_CHECK_INDEX_EVERY = 4
"""In batches. What the index has taken in meanwhile is dropped from memory."""
_WORTH_INDEXING = 100
"""In batches. Past this even a reader keeps an index, as of a clone that no writer has opened."""


class Journal:
    def __init__(self, batches: Batches, log_dir: Path, index_path: Path, *, writable: bool):
        self.batches, self.log_dir, self.index_path = batches, log_dir, index_path
        self._writable = writable
        self._lock = threading.RLock()
        self._log: wal.Log | None = None
        self._index: Index | None = None
        self._recent: dict[str, dict[str, tuple[int, bytes | Place]]] = {}
        """By kind and key, the batch and record of all that the index may lack."""
        self._in_order: dict[str, list[str]] = {}
        """Those keys sorted, as they were when last asked for."""
        self._batch = self._covered = self._news = 0
        self.index_is_damaged = False

    def load(self, *, use_index: bool = True) -> None:
        with self._lock:
            self.close()
            self._recent, self._in_order, self._batch, self._covered = {}, {}, 0, 0
            self.index_is_damaged = not use_index
            if use_index:
                self._adopt_index()
            if use_index and self.batches.count() - self._covered > _WORTH_INDEXING:
                self._build_index()

    def news(self) -> int:
        """A number that changes whenever another process has written."""
        with self._lock:
            self._catch_up()
            return self._news

    def get(self, kind: str, key: str) -> bytes | None:
        def look() -> bytes | Place | None:
            recent = self._recent.get(kind, {}).get(key)
            return recent[1] if recent else self._index.find(kind, key) if self._index else None

        found = self._current(look)
        return self.read(found) if found else None

    def page(
        self, kind: str, low: str, high: str | None, *, reverse: bool, size: int
    ) -> list[tuple[str, bytes | Place]]:
        """The first records with `low <= key < high`, from either end."""

        def look() -> list[tuple[str, bytes | Place]]:
            index, keys = self._index, self._recent_keys(kind)
            older = index.page(kind, low, high, reverse=reverse, size=size) if index else []
            start = bisect_left(keys, low)
            end = len(keys) if high is None else bisect_left(keys, high)
            places = range(start, end)[-size:] if reverse else range(start, end)[:size]
            newer = {keys[place]: self._recent[kind][keys[place]][1] for place in places}
            return sorted((dict(older) | newer).items(), reverse=reverse)[:size]

        return self._current(look)

    def read(self, found: bytes | Place) -> bytes:
        return found if isinstance(found, bytes) else self.batches.lines(found[0])[found[1]]

    def append(self, transaction: wal.Transaction) -> None:
        """Call it under the store's lock."""
        line = transaction.serialise()
        with self._lock:
            self._open_log().append(line)
            for record in transaction.records:
                self._remember(wal.name_of(record), record)

    def seal(self) -> int:
        """End the open batch unless it is empty, and return how many are sealed.

        Call it under the store's lock.
        """
        with self._lock:
            log = self._open_log()
            if log.offset:
                (self.log_dir / str(self._batch + 1)).touch()
                log.append(wal.SEAL)
                self._catch_up()
            return self._batch

    def close(self) -> None:
        with self._lock:
            for handle in (self._log, self._index):
                if handle:
                    handle.close()
            self._log = self._index = None

    def _current[T](self, look: Callable[[], T]) -> T:
        with self._lock:
            self._catch_up()
            try:
                return look()
            except sqlite3.DatabaseError:
                self.load(use_index=False)
                self._catch_up()
                return look()

    def _recent_keys(self, kind: str) -> list[str]:
        keys, records = self._in_order.setdefault(kind, []), self._recent.get(kind, {})
        if added := len(records) - len(keys):
            keys += islice(reversed(records), added)
            keys.sort()
        return keys

    def _open_log(self) -> wal.Log:
        self._catch_up()
        if self._log is None:
            (self.log_dir / str(self._batch)).touch()
            self._catch_up()
        assert self._log
        return self._log

    def _catch_up(self) -> None:
        while True:
            if self._log is None:
                # The log first: its file goes only after the batch has reached git.
                with contextlib.suppress(FileNotFoundError):
                    self._log = wal.Log(self.log_dir / str(self._batch), writable=self._writable)
                if self._batch < self.batches.count():
                    self._read_batch()
                    self._next_batch()
                    continue
                if self._log is None:
                    return
            # A reader may come after a power cut, and before any writer has healed the store.
            is_intact = None if self._writable else self.batches.objects.is_intact
            for transaction in self._log.read_new(is_intact):
                self._news += 1
                for record in transaction.records:
                    self._remember(wal.name_of(record), record)
            if not self._log.sealed:
                return
            self._next_batch()

    def _read_batch(self) -> None:
        self._news += 1
        for segment in self.batches.segments(self._batch):
            for line, record in enumerate(self.batches.lines(segment)):
                self._remember(wal.name_of(record), (segment, line))

    def _next_batch(self) -> None:
        if self._log:
            self._log.close()
        self._log = None
        self._batch += 1
        if self._batch % _CHECK_INDEX_EVERY == 0 and not self.index_is_damaged:
            self._adopt_index()

    def _build_index(self) -> None:
        """Only as the store's owner, who could not write to files that root had left there."""
        with contextlib.suppress(OSError, StoreError):  # Its disk may be read-only, or full.
            if self.batches.objects.git_dir.stat().st_uid == os.geteuid():
                self.index_path.parent.mkdir(parents=True, exist_ok=True)
                update(self.index_path, self.batches)
                self._adopt_index()

    def _adopt_index(self) -> None:
        # A new connection, as another process may have replaced the file.
        try:
            index = Index(self.index_path, self.batches, writable=False)
            covered = index.batches()
        except sqlite3.DatabaseError:
            return
        if covered <= self._covered:
            index.close()
            return
        if self._index:
            self._index.close()
        self._news += covered > self._batch
        self._index, self._covered, self._batch = index, covered, max(self._batch, covered)
        self._in_order = {}
        self._recent = {
            kind: {key: found for key, found in records.items() if found[0] >= covered}
            for kind, records in self._recent.items()
        }

    def _remember(self, name: wal.Name, record: bytes | Place) -> None:
        self._recent.setdefault(name[0], {})[name[1]] = (self._batch, record)
