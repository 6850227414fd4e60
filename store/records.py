"""An ordered, transactional store of JSON values by kind and key."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from germline.store.errors import StoreError, explains_os_errors
from germline.store.index import Place
from germline.store.wal import Transaction, name_of, value_of
lazy from germline.store.store import Store

GENERATIONS, BRANCHES, NOTES = "@gen", "@branch", "@note"
"""The store's own kinds."""
MAX_RECORD_BYTES = 64 << 20

_NAME = re.compile("[^\0\ud800-\udfff]{0,1024}")

Write = tuple[str, str, Any]


def generation_key(generation: int) -> str:
    return f"{generation:08d}"


class Records:
    """A write is safe from a kill when it returns, and from a power cut within a second."""

    def __init__(self, store: Store) -> None:
        self._store, self._journal = store, store._journal

    def put(self, kind: str, key: str, value: Any) -> None:
        self.write([(kind, key, value)])

    def write(self, entries: Iterable[Write]) -> None:
        """Apply all the entries or none. A value of None deletes."""
        if entries := checked(entries):
            self._append(entries)

    @explains_os_errors
    def get(self, kind: str, key: str) -> Any | None:
        self._store._check_open()
        _check_names(kind, key)
        record = self._journal.get(kind, self._store.secrets.redact(key))
        return value_of(record) if record else None

    def scan(
        self, kind: str, prefix: str = "", *, reverse: bool = False
    ) -> Iterator[tuple[str, Any]]:
        """Keys and values in key order, read as they are asked for."""
        _check_names(kind, prefix)
        low, high, size = prefix, _after(prefix), 16
        read_page = explains_os_errors(self._journal.page)
        while True:
            self._store._check_open()
            page = read_page(kind, low, high, reverse=reverse, size=size)
            yield from self._values(page)
            if len(page) < size:
                return
            low, high = (low, page[-1][0]) if reverse else (page[-1][0] + "\1", high)
            size = min(size * 4, 4096)

    def scan_unordered(self, kind: str) -> Iterator[tuple[str, Any]]:
        """All of a kind, as it lies in git. That is much quicker where the keys are hashes."""
        self._store._check_open()
        _check_names(kind)
        page = explains_os_errors(self._journal.page)(kind, "", None, reverse=False, size=1 << 60)
        page.sort(key=lambda item: item[1] if isinstance(item[1], tuple) else ())
        return self._values(page)

    def _values(self, page: list[tuple[str, bytes | Place]]) -> Iterator[tuple[str, Any]]:
        for key, found in page:
            if (value := value_of(self._journal.read(found))) is not None:
                yield key, value

    @explains_os_errors
    def _append(
        self, entries: Sequence[Write], needs: Sequence[str] = (), keeps: Sequence[str] = ()
    ) -> None:
        writer, secrets = self._store._writer(), self._store.secrets
        records = [secrets.to_json(entry).encode() for entry in entries]
        for record in records:
            if len(record) > MAX_RECORD_BYTES:
                limit = f"{MAX_RECORD_BYTES >> 20} MiB"
                raise StoreError(f"Record {name_of(record)} is over the limit of {limit}")
        with writer.lock:
            self._journal.append(Transaction(records, needs, keeps))
        writer.flush_soon()


def checked(entries: Iterable[Write]) -> list[Write]:
    entries = list(entries)
    for kind, key, _ in entries:
        _check_names(kind, key)
        if kind.startswith("@"):
            raise StoreError(f"Kinds that start with @ are the store's own: {kind}")
    return entries


def _check_names(*names: object) -> None:
    for name in names:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise StoreError(f"A kind or key must be text of at most 1024 characters: {name!r:.80}")


def _after(prefix: str) -> str | None:
    """The least string above all that start with `prefix`."""
    stem = prefix.rstrip("\U0010ffff")
    if not stem:
        return None
    return stem[:-1] + ("\ue000" if stem[-1] == "\ud7ff" else chr(ord(stem[-1]) + 1))
