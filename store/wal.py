"""The write-ahead log: one file for each batch that has not reached git yet.

All writers append to the same file under one lock, so there is one order of events. A line is one
transaction: a checksum, the objects it needs, the blobs to keep, then its records, split by tabs.
"""

import json
import os
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from germline.store import disk

SEAL = b"sealed\n"
"""The last line of a full batch. The next batch's file exists before it is written."""

_NAME = re.compile(rb'\["((?:[^"\\]++|\\.)*+)","((?:[^"\\]++|\\.)*+)"')

Name = tuple[str, str]
"""A record's kind and key."""


class Transaction(NamedTuple):
    records: Sequence[bytes]
    """Each is the JSON array `[kind, key, value]`."""
    needs: Sequence[str] = ()
    """Objects written for it, which a power cut may have damaged."""
    keeps: Sequence[str] = ()
    """Blobs that only records refer to."""

    def serialise(self) -> bytes:
        fields = [" ".join(self.needs).encode(), " ".join(self.keeps).encode(), *self.records]
        body = b"\t".join(fields)
        return b"%08x\t%s\n" % (zlib.crc32(body), body)


def name_of(record: bytes) -> Name:
    """Read a record's kind and key without parsing its value."""
    found = _NAME.match(record)
    assert found
    if b"\\" not in found[0]:
        return found[1].decode(), found[2].decode()
    kind, key = json.loads(found[0].decode() + "]")
    return kind, key


def value_of(record: bytes) -> Any:
    return json.loads(record.decode())[2]


def is_deletion(record: bytes) -> bool:
    name = record.endswith(b",null]") and _NAME.match(record)
    return bool(name and record[name.end() :] == b",null]")


def parse(
    data: bytes, is_intact: Callable[[str], bool] | None = None
) -> Iterator[tuple[Transaction, int]]:
    """Each transaction with the offset of its end, as far as the log and its objects are whole."""
    start = 0
    while (end := data.find(b"\n", start)) >= 0:
        body = data[start + 9 : end]
        if data[start : start + 9] != b"%08x\t" % zlib.crc32(body):
            return
        first, second, *records = body.split(b"\t")
        needs, keeps = first.decode().split(), second.decode().split()
        if is_intact and not all(map(is_intact, needs + keeps)):
            return
        start = end + 1
        yield Transaction(records, needs, keeps), start


class Log:
    """One batch's file, read or appended to from where we last were."""

    def __init__(self, path: Path, *, writable: bool) -> None:
        self._file = open(path, "r+b" if writable else "rb", buffering=0)  # noqa: SIM115
        self.offset = 0
        self.sealed = False
        self._torn = False

    def read_new(self, is_intact: Callable[[str], bool] | None) -> list[Transaction]:
        descriptor = self._file.fileno()
        unread = os.lseek(descriptor, 0, os.SEEK_END) - self.offset
        if unread <= 0:
            return []
        data = os.pread(descriptor, unread, self.offset)
        found = list(parse(data, is_intact))
        end = found[-1][1] if found else 0
        self.offset += end
        self.sealed = data[end:] == SEAL
        self._torn = end < len(data)
        return [transaction for transaction, _ in found]

    def append(self, line: bytes) -> None:
        """Call it under the store's lock, having just read all that is new."""
        if self._torn:  # A writer was killed, or ran out of space, in the middle of a line.
            self._file.truncate(self.offset)
            self._torn = False
        self._file.seek(self.offset)
        disk.write_all(self._file.fileno(), line)
        if line != SEAL:
            self.offset += len(line)

    def close(self) -> None:
        self._file.close()
