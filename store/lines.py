"""Git's line diff, as ranges of lines."""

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


def _span(start: int, count: int) -> range:
    """Git counts from 1, and names an empty span by the line before it."""
    first = start - 1 if count else start
    return range(first, first + count)
