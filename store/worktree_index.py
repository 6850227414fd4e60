"""Git's side of a worktree, kept current by difference, so that `git status` shows just the edit.

The index's entries carry no file times, so git compares contents and cannot miss a quick edit.
"""

import bisect
import hashlib
import os
import stat
import struct
from pathlib import Path

from germline.store import disk, folders
from germline.store.files import MAX_FILE_BYTES
from germline.store.trees import Entry

_OURS = {"HEAD", "index", "commondir", "gitdir"}
_PAGE = 4096
_EXTENDED = 0x4000
_SKIP_WORKTREE = b"\x40\x00"


class WorktreeIndex:
    def __init__(self) -> None:
        self._paths: list[bytes] = []
        self._rows: list[bytes] = []
        self._serialised = b""

    def set(self, path: str, entry: Entry | None, *, hidden: bool) -> None:
        name, self._serialised = os.fsencode(path), b""
        start = bisect.bisect_left(self._paths, name)
        place = slice(start, start + (self._paths[start : start + 1] == [name]))
        if entry is None:
            del self._paths[place], self._rows[place]
            return
        flags = len(name) | (_EXTENDED if hidden else 0)
        row = struct.pack(">24xI12x20sH", entry.mode, bytes.fromhex(entry.id), flags)
        row += (_SKIP_WORKTREE if hidden else b"") + name
        self._paths[place], self._rows[place] = [name], [row + bytes(8 - len(row) % 8)]

    def serialise(self) -> bytes:
        if not self._serialised:
            content = b"".join([struct.pack(">4sII", b"DIRC", 3, len(self._rows)), *self._rows])
            self._serialised = content + hashlib.sha1(content, usedforsecurity=False).digest()
        return self._serialised


def tell_git(admin: Path, worktree: Path, head: str, index: WorktreeIndex) -> None:
    """Write git's folder for a worktree, dropping what git commands have left there."""
    try:
        present = set(os.listdir(admin))
    except FileNotFoundError:
        admin.mkdir(parents=True)
        present = set()
    with folders.opened(admin) as folder:
        for name in present - _OURS:
            folders.remove(name, folder)
        for name, content in ("HEAD", f"{head}\n".encode()), ("index", index.serialise()):
            if not (name in present and _update(folder, name, content)):
                disk.create("new", content, dir_fd=folder)
                if name == "index":  # Git can do without it, and ext4 forces out a replacement.
                    folders.remove(name, folder)
                os.rename("new", name, src_dir_fd=folder, dst_dir_fd=folder)
        if "commondir" not in present:
            disk.create("commondir", b"../..\n", dir_fd=folder)
        if "gitdir" not in present:
            disk.create("gitdir", bytes(worktree / ".git") + b"\n", dir_fd=folder)


def _update(folder: int, name: str, content: bytes) -> bool:
    """Whether the file now has this content, without being replaced."""
    found = folders.Found(name, folder, name, status := os.lstat(name, dir_fd=folder))
    # With `core.preferSymlinkRefs`, git makes HEAD a link to the branch.
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1 or status.st_size != len(content):
        return False
    if len(content) > _PAGE:  # `git gc` may be reading it, so only one short copy may change it.
        return len(content) <= MAX_FILE_BYTES and found.read().content == content
    found.overwrite(content)
    return True
