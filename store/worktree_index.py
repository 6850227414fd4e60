"""A worktree's git index, kept current by difference, so that `git status` shows just the edit.

The entries carry no file times, so git compares contents and cannot miss a quick edit.
"""

import bisect
import hashlib
import os
import struct

from germline.store.trees import Entry

_EXTENDED = 0x4000
_SKIP_WORKTREE = b"\x40\x00"


class WorktreeIndex:
    def __init__(self) -> None:
        self._paths: list[bytes] = []
        self._rows: list[bytes] = []

    def set(self, path: str, entry: Entry | None, *, hidden: bool) -> None:
        name = os.fsencode(path)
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
        content = b"".join([struct.pack(">4sII", b"DIRC", 3, len(self._rows)), *self._rows])
        return content + hashlib.sha1(content, usedforsecurity=False).digest()
