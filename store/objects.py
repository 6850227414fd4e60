"""Git's object database: read through libgit2, written loose, made durable by packing."""

import contextlib
import hashlib
import os
import struct
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import pygit2

from germline.store import disk
from germline.store.cache import Recent
from germline.store.errors import StoreError
from germline.store.git import fast_import, git

_FAILURES = (KeyError, OSError, ValueError, pygit2.GitError)
_CACHED_BYTES, _CACHED_SIZE = 4 << 20, 1 << 20
_WORTH_A_PACK = 200
_REOPEN_SECONDS = 5.0
"""libgit2 holds on to packs that git has since deleted, until its database is dropped."""


def object_id(kind: str, content: bytes) -> str:
    digest = hashlib.sha1(_header(kind, content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def _header(kind: str, content: bytes) -> bytes:
    return f"{kind} {len(content)}\0".encode()


def _uncompressed(header: bytes, content: bytes) -> bytes:
    """A zlib stream of stored blocks (RFC 1951, 3.2.4), which zlib itself is slow to write.

    Packing compresses it a moment later, on another core.
    """
    view = memoryview(content)
    blocks = [memoryview(header), *(view[at : at + 0xFFFF] for at in range(0, len(view), 0xFFFF))]
    pieces: list[bytes | memoryview] = [b"\x78\x01"]
    for block in blocks:
        pieces += struct.pack("<?HH", block is blocks[-1], len(block), len(block) ^ 0xFFFF), block
    return b"".join([*pieces, zlib.adler32(content, zlib.adler32(header)).to_bytes(4)])


class Objects:
    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir
        self._folder = str(git_dir / "objects")
        self._recent = Recent[bytes](_CACHED_BYTES)
        self._reopen()

    def read(self, oid: str) -> bytes:
        content = self._recent.get(oid)
        return self._remember(oid, self._read_from_disk(oid)) if content is None else content

    def size(self, oid: str) -> int:
        content = self._recent.get(oid)
        return self._size_on_disk(oid) if content is None else len(content)

    def __contains__(self, oid: str) -> bool:
        if os.access(f"{self._folder}/{oid[:2]}/{oid[2:]}", os.F_OK):
            return True
        try:
            self._size_on_disk(oid)
        except StoreError:
            return False
        return True

    def is_intact(self, oid: str) -> bool:
        try:
            self._read_from_disk(oid)
        except StoreError:
            return False
        return True

    def write(self, kind: str, content: bytes, oid: str | None = None) -> str:
        """Pass `oid` only to spare hashing the content twice."""
        oid = oid or object_id(kind, content)
        self._remember(oid, content)
        folder = f"{self._folder}/{oid[:2]}"
        path = f"{folder}/{oid[2:]}"
        if os.access(path, os.F_OK):
            with contextlib.suppress(FileNotFoundError, PermissionError):
                os.utime(path)  # `git gc` spares what is recent.
                return oid
        temporary = f"{self.git_dir}/tmp_obj_{os.urandom(8).hex()}"
        disk.create(temporary, _uncompressed(_header(kind, content), content), 0o444)
        while True:
            try:
                os.rename(temporary, path)
                return oid
            except FileNotFoundError:  # git removes a folder whenever it finds it empty.
                os.stat(temporary)
                with contextlib.suppress(FileExistsError):
                    os.mkdir(folder)

    def write_blobs(self, blobs: Sequence[tuple[bytes, str | None]]) -> None:
        """Write contents, each with its id if that is known. Many go straight into a pack."""
        if len(blobs) >= _WORTH_A_PACK:
            # Git gives up if another import of the same blobs has claimed the pack's name.
            with contextlib.suppress(StoreError):
                script = (b"blob\ndata %d\n%s\n" % (len(each), each) for each, _ in blobs)
                fast_import(self.git_dir, script)
                return
        for content, oid in blobs:
            self.write("blob", content, oid)

    def pack(self, lines: Iterable[str], *options: str) -> None:
        """Copy the listed objects into one pack: a single sync instead of one for each."""
        listing = os.fsencode("".join(f"{line}\n" for line in lines))
        if listing:
            usual = ("-q", "--incremental", "--non-empty", "--delta-base-offset", "--window=4")
            stem = f"{self._folder}/pack/pack"
            git(self.git_dir, "pack-objects", *usual, "--threads=1", *options, stem, feed=listing)

    def _read_from_disk(self, oid: str) -> bytes:
        return self._ask(oid, lambda database: database.read(oid)[1])

    def _size_on_disk(self, oid: str) -> int:
        return self._ask(oid, lambda database: database.read_header(oid)[1])

    def _remember(self, oid: str, content: bytes) -> bytes:
        size = len(content)
        return self._recent.put(oid, content, size) if size <= _CACHED_SIZE else content

    def _reopen(self) -> None:
        self._database = pygit2.Odb(self._folder)
        self._opened = time.monotonic()

    def _ask[T](self, oid: str, question: Callable[[pygit2.Odb | pygit2.OdbBackend], T]) -> T:
        if time.monotonic() - self._opened > _REOPEN_SECONDS:
            self._reopen()
        for _ in range(3):  # A repack may move the object while we look for it.
            with contextlib.suppress(*_FAILURES):
                return question(self._database)
            self._reopen()
        with contextlib.suppress(*_FAILURES):  # A damaged loose copy hides a sound packed one.
            return question(pygit2.OdbBackendPack(self._folder))
        raise StoreError(f"Object {oid} is missing or damaged in {self.git_dir}")
