"""Records in git: numbered batches of JSON lines, in the tree of `refs/germline/records`."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from germline.store import commits, disk, refs, wal
from germline.store.errors import StoreError
from germline.store.git import fast_import
from germline.store.trees import EMPTY, REGULAR, Entry, Trees

FORMAT = b"1\n"
_SEGMENT_BYTES = 128 << 10
"""Enough to compress well, and little enough to unpack for one record."""
_BULKY_BYTES = 8 << 10


def first_commit(trees: Trees) -> str:
    write = trees.objects.write
    tree = trees.write(EMPTY, {"format": Entry(REGULAR, write("blob", FORMAT))})
    return write("commit", commits.serialise(tree, (), "Records: 0 batches"))


def _folder(batch: int) -> str:
    return "/".join(re.findall("..", f"{batch:08d}")) + "/"


class Batches:
    def __init__(self, trees: Trees, references: refs.Refs) -> None:
        self._trees, self._refs, self.objects = trees, references, trees.objects
        self.lines = functools.lru_cache(64)(self._read_lines)
        marker = trees.find(self._head().tree, "format")
        version = self.objects.read(marker.id) if marker else b"none"
        if version != FORMAT:
            raise StoreError(
                f"{self.objects.git_dir} has format version {version.decode().strip()}, "
                f"but this Germline reads only {FORMAT.decode().strip()}"
            )

    def count(self) -> int:
        return int(self._head().subject.split()[1])

    def identity(self, batch: int) -> str | None:
        """The id of a batch's tree, by which an index knows that it describes this store."""
        entry = self._trees.find(self._head().tree, _folder(batch))
        return entry.id if entry else None

    def segments(self, batch: int) -> list[str]:
        """The ids of the blobs that hold a batch's records."""
        files = self._trees.walk(self.identity(batch) or EMPTY)
        return [entry.id for path, entry in files if path.endswith(".jsonl")]

    def add(
        self,
        batch: int,
        records: Mapping[wal.Name, bytes],
        keeps: Iterable[str],
        notes: Mapping[str, bytes | None],
    ) -> None:
        """Commit the next batch with its notes, objects first and refs last, all durably."""
        folder = _folder(batch)
        segments = (segment for group in _groups(records) for segment in _segments(group))
        files = [_put(f"{folder}{n:04d}.jsonl", segment) for n, segment in enumerate(segments)]
        files += [f"M 100644 {oid} {folder}artifacts/{oid}\n".encode() for oid in keeps]
        # Git finds a note under any fan-out. This one keeps every tree small.
        note_files = [_put(f"{c[:2]}/{c[2:4]}/{c[4:]}", text) for c, text in notes.items()]
        updates = {refs.NOTES: ("Notes", note_files)} if notes else {}
        updates[refs.RECORDS] = (f"Records: {batch + 1} batches", files)
        script = []
        for ref, (subject, changes) in updates.items():
            parent = self._refs.read(ref)
            script += [f"commit {ref}\nmark :1\ncommitter {commits.signature()}\n".encode()]
            script += [_data(f"{subject}\n".encode()), f"from {parent or '0' * 40}\n".encode()]
            # The reset leaves the ref to us, to move once the pack's name is durable too.
            script += [*changes, f"\nget-mark :1\nreset {ref}\n\n".encode()]
        git_dir = self.objects.git_dir
        made = fast_import(git_dir, script)
        disk.sync(git_dir / "objects/pack")
        for ref, oid in zip(updates, made.decode().split(), strict=True):
            self._refs.write(ref, oid, durable=True)

    def _head(self) -> commits.Commit:
        oid = self._refs.read(refs.RECORDS)
        if oid is None:
            raise StoreError(f"{self.objects.git_dir} has lost {refs.RECORDS}")
        return commits.parse(oid, self.objects.read(oid))

    def _read_lines(self, segment: str) -> list[bytes]:
        return self.objects.read(segment).split(b"\n")[:-1]


def _groups(records: Mapping[wal.Name, bytes]) -> list[list[bytes]]:
    """A bulky kind lies apart, so that listing a run's scores does not unpack its prompts."""
    kinds: defaultdict[str, list[bytes]] = defaultdict(list)
    for (kind, _), record in records.items():
        kinds[kind].append(record)
    groups: list[list[bytes]] = [[]]
    for alike in kinds.values():
        if sum(map(len, alike)) >= _BULKY_BYTES:
            groups.append(alike)
        else:
            groups[0] += alike
    return groups


def _segments(records: Iterable[bytes]) -> Iterator[bytes]:
    segment = bytearray()
    for record in records:
        if segment and len(segment) + len(record) > _SEGMENT_BYTES:
            yield bytes(segment)
            segment.clear()
        segment += record + b"\n"
    yield bytes(segment)


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def _put(path: str, content: bytes | None) -> bytes:
    if content is None:
        return f"D {path}\n".encode()
    return f"M 100644 inline {path}\n".encode() + _data(content)
