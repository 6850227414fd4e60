"""Git's refs, by git's own locking protocol.

libgit2 reads all of `packed-refs` to write or list a ref, so its cost grows with every candidate.
Here a packed ref is found by bisection.
"""

import contextlib
import mmap
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from germline.store import disk
from germline.store.errors import StoreError
from germline.store.git import git

BRANCHES = "refs/heads/"
TAGS = "refs/tags/gen_"
NOTES = "refs/notes/commits"
RECORDS = "refs/germline/records"

_OID = re.compile(rb"[0-9a-f]{40}")
_FORBIDDEN = re.compile(r"[\0-\x20\x7f~^:?*\[\\\ud800-\udfff]|\.\.|@\{|//|/\.|\.lock(/|$)|[./]$")
_PACKED_LINE = re.compile(rb"^([0-9a-f]{40}) (.+)", re.MULTILINE)
_SCANNED_BYTES = 8 << 10
"""Searching this much is quicker than halving it, and no line is as long."""
_STALE_SECONDS = 2.0


def tag(generation: int) -> str:
    return f"{TAGS}{generation}"


def is_valid(name: str) -> bool:
    return not _FORBIDDEN.search(name) and len(name.encode()) <= 240


def outwait(lock: Path) -> None:
    """Wait for one of git's lock files to go. Git holds them briefly, so an old one is stale."""
    deadline = time.monotonic() + _STALE_SECONDS
    with contextlib.suppress(FileNotFoundError):
        while time.time() - lock.stat().st_mtime < _STALE_SECONDS and time.monotonic() < deadline:
            time.sleep(0.002)
        lock.unlink()


class Refs:
    """Writers call `write` and `delete` under one of the store's locks."""

    def __init__(self, git_dir: Path) -> None:
        self._git_dir = git_dir
        self._packed_path = str(git_dir / "packed-refs")
        self._packed: tuple[object, mmap.mmap | bytes] = (None, b"")

    def read(self, name: str) -> str | None:
        """The id that a ref holds, or None if it is missing or unreadable."""
        try:
            descriptor = os.open(f"{self._git_dir}/{name}", os.O_RDONLY)
            try:
                found = _OID.match(os.read(descriptor, 64))
            finally:
                os.close(descriptor)
        except FileNotFoundError, NotADirectoryError, IsADirectoryError:
            return self.read_packed(name)
        return found[0].decode() if found else None

    def read_packed(self, name: str) -> str | None:
        first, oid = next(self._packed_under(name), (None, None))
        return oid if first == name else None

    def under(self, prefix: str) -> dict[str, str]:
        """The refs in a folder such as `refs/heads/`, by the rest of their names."""
        # Loose before packed: `git pack-refs` moves them in that direction.
        loose = {name: self.read(name) for name in self.loose(prefix)}
        found = dict(self._packed_under(prefix)) | loose
        return {name[len(prefix) :]: oid for name, oid in sorted(found.items()) if oid}

    def loose(self, prefix: str) -> list[str]:
        start = len(str(self._git_dir)) + 1
        return [
            os.path.join(folder, name)[start:]
            for folder, _, names in os.walk(f"{self._git_dir}/{prefix}")
            for name in names
            if not name.endswith(".lock")
        ]

    def check_room(self, name: str) -> None:
        """Refuse a new name that is another ref's folder, or whose folder is another ref."""
        above = [name[: slash.start()] for slash in re.finditer("/", name)]
        clashes = [other for other in above if self.read(other)]
        clashes += [f"{name}/{rest}" for rest in self.under(f"{name}/")]
        if clashes:
            raise StoreError(f"Git cannot hold both {name} and {clashes[0]}")

    def write(self, name: str, oid: str, *, durable: bool = False) -> None:
        path = f"{self._git_dir}/{name}"
        lock = f"{path}.lock"
        while True:
            try:
                disk.create(lock, f"{oid}\n".encode())
                break
            except FileExistsError:
                outwait(Path(lock))
            except FileNotFoundError:
                os.stat(self._git_dir)
                with contextlib.suppress(FileNotFoundError):  # git prunes empty folders.
                    os.makedirs(os.path.dirname(path), exist_ok=True)
        if durable:
            disk.sync(lock)
        try:
            disk.replace(lock, path)
        except IsADirectoryError:  # Left empty by refs that have been deleted.
            for folder, _, _ in os.walk(path, topdown=False):
                os.rmdir(folder)
            os.rename(lock, path)
        if durable:
            disk.sync(os.path.dirname(path), self._git_dir / "refs")

    def delete(self, name: str) -> None:
        # Holding the lock on packed-refs keeps `git pack-refs` from bringing the ref back.
        lock = Path(f"{self._packed_path}.lock")
        while True:
            try:
                disk.create(lock, b"")
                break
            except FileExistsError:
                outwait(lock)
        try:
            packed = self.read_packed(name)
            if not packed or not self.read(name):
                with contextlib.suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
                    os.unlink(self._git_dir / name)
        finally:
            lock.unlink(missing_ok=True)
        if packed:
            outwait(self._git_dir / f"{name}.lock")
            git(self._git_dir, "update-ref", "-d", name)

    def _packed_under(self, prefix: str) -> Iterator[tuple[str, str]]:
        text, wanted = self._packed_text(), os.fsencode(prefix)
        low, high = 0, len(text)
        while high - low > _SCANNED_BYTES:
            line = _PACKED_LINE.search(text, middle := (low + high) // 2)
            low, high = (middle, high) if line and line[2] < wanted else (low, middle)
        space = text.find(b" " + wanted, low, high + _SCANNED_BYTES)
        for line in _PACKED_LINE.finditer(text, space - 40) if space > 0 else ():
            if not line[2].startswith(wanted):
                return
            yield os.fsdecode(line[2]), line[1].decode()

    def _packed_text(self) -> mmap.mmap | bytes:
        try:
            status = os.stat(self._packed_path)
        except FileNotFoundError, NotADirectoryError:
            return b""
        version = (status.st_ino, status.st_size, status.st_mtime_ns)
        known, text = self._packed
        if version != known:
            with open(self._packed_path, "rb") as file:
                text = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if status.st_size else b""
            self._packed = (version, text)
        return text
