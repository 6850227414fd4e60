"""Git's object database: read through libgit2, written loose, made durable by packing."""

import contextlib
import hashlib
import os
import time
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

import pygit2

from germline.store import disk
from germline.store.errors import StoreError
from germline.store.git import git

T = TypeVar("T")

_FAILURES = (KeyError, OSError, ValueError, pygit2.GitError)
_CACHED_OBJECTS, _CACHED_SIZE = 512, 32 << 10
_REOPEN_SECONDS = 5.0
"""libgit2 holds on to packs that git has since deleted, until its database is dropped."""


def object_id(kind: str, content: bytes) -> str:
    digest = hashlib.sha1(_header(kind, content), usedforsecurity=False)
    digest.update(content)
    return digest.hexdigest()


def _header(kind: str, content: bytes) -> bytes:
    return f"{kind} {len(content)}\0".encode()


class Objects:
    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir
        self._folder = str(git_dir / "objects")
        self._recent: dict[str, bytes] = {}
        self._reopen()

    def read(self, oid: str) -> bytes:
        content = self._recent.get(oid)
        return self._remember(oid, self._read_from_disk(oid)) if content is None else content

    def size(self, oid: str) -> int:
        if (content := self._recent.get(oid)) is not None:
            return len(content)
        return self._ask(oid, lambda database: database.read_header(oid)[1])

    def __contains__(self, oid: str) -> bool:
        return os.access(f"{self._folder}/{oid[:2]}/{oid[2:]}", os.F_OK) or self.is_intact(oid)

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
        with contextlib.suppress(FileNotFoundError, PermissionError):
            os.utime(path)  # It is there already, and `git gc` spares what is recent.
            return oid
        temporary = f"{self.git_dir}/tmp_obj_{os.urandom(8).hex()}"
        # No compression, and a small window: packing compresses it a moment later, on another core.
        data = zlib.compress(_header(kind, content) + content, level=0, wbits=9)
        disk.create(temporary, data, 0o444)
        while True:
            try:
                os.rename(temporary, path)
                return oid
            except FileNotFoundError:  # git removes a folder whenever it finds it empty.
                os.stat(temporary)
                with contextlib.suppress(FileExistsError):
                    os.mkdir(folder)

    def pack(self, lines: Iterable[str], *options: str) -> None:
        """Copy the listed objects into one pack: a single sync instead of one for each."""
        listing = os.fsencode("".join(f"{line}\n" for line in lines))
        if listing:
            usual = ("-q", "--incremental", "--non-empty", "--delta-base-offset", "--window=4")
            stem = f"{self._folder}/pack/pack"
            git(self.git_dir, "pack-objects", *usual, "--threads=1", *options, stem, feed=listing)

    def _read_from_disk(self, oid: str) -> bytes:
        return self._ask(oid, lambda database: database.read(oid)[1])

    def _remember(self, oid: str, content: bytes) -> bytes:
        """A search reads the same few small files again and again, soon after writing them."""
        if len(self._recent) >= _CACHED_OBJECTS:
            self._recent = {}
        if len(content) <= _CACHED_SIZE:
            self._recent[oid] = content
        return content

    def _reopen(self) -> None:
        self._database = pygit2.Odb(self._folder)
        self._opened = time.monotonic()

    def _ask(self, oid: str, question: Callable[[pygit2.Odb | pygit2.OdbBackend], T]) -> T:
        if time.monotonic() - self._opened > _REOPEN_SECONDS:
            self._reopen()
        for _ in range(3):  # A repack may move the object while we look for it.
            with contextlib.suppress(*_FAILURES):
                return question(self._database)
            self._reopen()
        with contextlib.suppress(*_FAILURES):  # A damaged loose copy hides a sound packed one.
            return question(pygit2.OdbBackendPack(self._folder))
        raise StoreError(f"Object {oid} is missing or damaged in {self.git_dir}")
