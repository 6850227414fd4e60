"""Text files as lines, keeping every byte that an edit does not touch."""

import re
from collections.abc import Sequence
from itertools import compress, count
from operator import ne

BOM = "\ufeff"


def as_text(content: bytes) -> str | None:
    """Decode a text file. A file that is not UTF-8, or holds a NUL, is binary and gives None."""
    try:
        return None if b"\0" in content else content.decode()
    except UnicodeDecodeError:
        return None


def split_lines(text: str) -> list[str]:
    """Split at LF and CRLF alone: `str.splitlines` also splits inside string literals."""
    lines = text.removeprefix(BOM).replace("\r\n", "\n").split("\n")
    return lines if lines[-1] else lines[:-1]


def indent_of(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def common_ends[Line: (bytes, str)](old: Sequence[Line], new: Sequence[Line]) -> tuple[int, int]:
    """Count the lines that two versions share at their start, and then at their end."""
    shortest = min(len(old), len(new))
    head = next(compress(count(), map(ne, old, new, strict=False)), shortest)
    tail = next(compress(count(), map(ne, reversed(old), reversed(new), strict=False)), shortest)
    return head, min(tail, shortest - head)


class Document:
    """A file being edited. Its line ends and byte-order mark are kept apart from `lines`."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.lines = split_lines(text)
        self._bom = BOM if text.startswith(BOM) else ""
        self._newline = "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
        self._ends = re.findall(r"\r?\n", text) if "\r" in text else ["\n"] * text.count("\n")
        self._unended = len(self.lines) > len(self._ends)
        self._ends += [self._newline] * self._unended

    def splice(self, start: int, stop: int, new: Sequence[str]) -> None:
        """Replace `lines[start:stop]`. A line that stays keeps its line end."""
        head, tail = common_ends(self.lines[start:stop], new)
        changed, new = slice(start + head, stop - tail), new[head : len(new) - tail]
        ends = dict(zip(self.lines[changed], self._ends[changed], strict=True))
        self.lines[changed] = new
        self._ends[changed] = [ends.get(line, self._newline) for line in new]

    def __bytes__(self) -> bytes:
        pieces = [""] * (2 * len(self.lines))
        pieces[::2], pieces[1::2] = self.lines, self._ends
        return (self._bom + "".join(pieces[:-1] if self._unended else pieces)).encode()
