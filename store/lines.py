"""Git's line diff, as ranges of lines or as text."""

import io

import pygit2
from pygit2.enums import DiffOption

Hunk = tuple[range, range]
"""Lines of the old text, and the lines of the new one that take their place."""


def lines_of(content: bytes) -> list[bytes]:
    """Split as git does, at LF alone, and keep the line ends."""
    return io.BytesIO(content).readlines()


def hunks(old: bytes, new: bytes) -> list[Hunk]:
    flag = DiffOption.FORCE_TEXT | DiffOption.INDENT_HEURISTIC
    patch = pygit2.Patch.create_from(old, new, flag=flag, context_lines=0)
    return [
        (_span(hunk.old_start, hunk.old_lines), _span(hunk.new_start, hunk.new_lines))
        for hunk in patch.hunks
    ]


def unified(old: bytes, new: bytes, context: int) -> str:
    """The hunks as `git diff` prints them, without its header. Binary files have none."""
    patch = pygit2.Patch.create_from(old, new, context_lines=context).data
    return b"".join(patch.partition(b"\n@@")[1:])[1:].decode(errors="replace")


def _span(start: int, count: int) -> range:
    """Git counts from 1, and names an empty span by the line before it."""
    first = start - 1 if count else start
    return range(first, first + count)
