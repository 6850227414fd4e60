"""Applying one SEARCH/REPLACE block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from heapq import nlargest

from germline.evolve.edits.edit import EditError, one_line
from germline.evolve.edits.markers import check_lines, file_regions
from germline.evolve.edits.text import Document, common_ends, indent_of

_MAX_MATCHES = 1000
_TAB = 4
_SHORTLIST, _COMPARED_CHARS = 10, 200
_WORD = re.compile(r"\w+")
_ONE_TOKEN = re.compile(r"\w\w|\d\.|\.\d")


@dataclass(frozen=True)
class _Match:
    line: int
    """Where the match starts, as an index."""
    column: int = 0


def replace_block(document: Document, search: list[str], replace: list[str]) -> None:
    """Replace the one place that `search` names. An empty one appends to the last region."""
    before = list(document.lines)
    editable = file_regions(document.path, before) or [range(len(before))]
    if any(line.strip() for line in search):
        document.splice(*_locate(document, editable, search, replace))
    else:
        document.splice(editable[-1].stop, editable[-1].stop, replace)
    check_lines(document.path, before, document.lines)


def _locate(
    document: Document, editable: list[range], search: list[str], replace: list[str]
) -> tuple[int, int, list[str]]:
    """Try the strictest reading first: whole lines, then re-indented lines, then parts of lines."""
    trimmed = _without_blank_edges(search, replace)
    readings = (
        (_exact, (search, replace)),
        (_exact, trimmed),
        (_reindented, trimmed),
        (_partial, trimmed),
    )
    for find, (old, new) in readings:
        if not (matches := list(find(document.lines, old))):
            continue
        match = _only(document.path, matches, editable, old, new)
        found = document.lines[match.line : match.line + len(old)]
        if find is _partial:
            text = "\n".join(found)
            stop = match.column + len("\n".join(old))
            lines = (text[: match.column] + "\n".join(new) + text[stop:]).split("\n")
        elif (shifted := _shifted(found, old, new)) is not None:
            lines = shifted
        else:
            continue
        return match.line, match.line + len(old), lines
    raise _miss(document, trimmed[0])


def _only(
    path: str, matches: list[_Match], editable: list[range], old: list[str], new: list[str]
) -> _Match:
    """The match whose changed lines are editable, or failing that the first, to be refused."""
    head, tail = common_ends(old, new)
    inside = [
        match
        for match in matches
        if any(
            region.start <= match.line + head and match.line + len(old) - tail <= region.stop
            for region in editable
        )
    ]
    if len(inside) > 1:
        places = ", ".join(str(match.line + 1) for match in inside[:5])
        raise EditError(
            f"The SEARCH text starting {_first(old)!r} is ambiguous: it matches {path} more than "
            f"once (lines {places}). Add neighbouring lines so that it matches one place."
        )
    return (inside or matches)[0]


def _occurrences(text: str, needle: str) -> Iterator[tuple[int, int]]:
    """The offset of each occurrence, overlapping ones too, and the line breaks before it."""
    offset, breaks, counted = text.find(needle), 0, 0
    for _ in range(_MAX_MATCHES):
        if offset < 0:
            return
        breaks += text.count("\n", counted, offset)
        yield offset, breaks
        counted, offset = offset, text.find(needle, offset + 1)
    raise EditError(f"The SEARCH text {one_line(needle)!r} is ambiguous. Add neighbouring lines.")


def _whole_lines(lines: Iterator[str], search: Iterator[str]) -> Iterator[_Match]:
    text, needle = ("\n" + "\n".join(each) + "\n" for each in (lines, search))
    return (_Match(line) for _, line in _occurrences(text, needle))


def _exact(lines: list[str], search: list[str]) -> Iterator[_Match]:
    return _whole_lines(map(str.rstrip, lines), map(str.rstrip, search))


def _reindented(lines: list[str], search: list[str]) -> Iterator[_Match]:
    return _whole_lines(map(str.strip, lines), map(str.strip, search))


def _partial(lines: list[str], search: list[str]) -> Iterator[_Match]:
    """Matches that begin or end within a line, though never within a name or a number."""
    text, needle = "\n".join(lines), "\n".join(search)
    for start, line in _occurrences(text, needle):
        edges = (start, start + len(needle))
        if not any(edge and _ONE_TOKEN.match(text, edge - 1) for edge in edges):
            yield _Match(line, start - text.rfind("\n", 0, start) - 1)


def _shifted(found: list[str], search: list[str], replace: list[str]) -> list[str] | None:
    """Move `replace` as far as `search` is from the lines it found. None if no one shift fits."""
    pairs = [(indent_of(a), indent_of(b)) for a, b in zip(found, search, strict=True) if a.strip()]
    shifts = {_width(a) - _width(b) for a, b in pairs}
    if len(shifts) > 1:
        return None
    shift = shifts.pop()
    tabs = any("\t" in indent for indent, _ in pairs)
    verbatim = all(a == b for a, b in pairs)

    def move(line: str) -> str:
        if verbatim or not line.strip():
            return line
        width = _width(indent_of(line)) + shift
        indent = "\t" * (width // _TAB) + " " * (width % _TAB) if tabs else " " * width
        return indent + line.lstrip(" \t")

    if any(line.strip() and _width(indent_of(line)) + shift < 0 for line in replace):
        return None
    # Lines that the block only repeats keep their own bytes, trailing spaces included.
    head, tail = common_ends(search, replace)
    repeated = dict(zip(search, found, strict=True))
    middle = [
        (line.strip() and repeated.get(line)) or move(line)
        for line in replace[head : len(replace) - tail]
    ]
    return [*found[:head], *middle, *found[len(found) - tail :]]


def _width(indent: str) -> int:
    return len(indent.expandtabs(_TAB))


def _without_blank_edges(search: list[str], replace: list[str]) -> tuple[list[str], list[str]]:
    for _ in ("start", "end"):
        blank = _leading_blanks(search)
        search, replace = (
            search[blank:][::-1],
            replace[min(blank, _leading_blanks(replace)) :][::-1],
        )
    return search, replace


def _leading_blanks(lines: list[str]) -> int:
    return next((index for index, line in enumerate(lines) if line.strip()), len(lines))


def _first(lines: list[str]) -> str:
    return one_line(lines[_leading_blanks(lines)])


def _closest(wanted: str, lines: list[str]) -> str | None:
    """difflib takes up to a millisecond a line, so it sees only those that are roughly alike."""
    wanted = wanted[:_COMPARED_CHARS]
    words = set(_WORD.findall(wanted))
    distinct = dict.fromkeys(line.strip()[:_COMPARED_CHARS] for line in lines)
    shortlist = [
        *nlargest(_SHORTLIST, distinct, lambda line: len(words.intersection(_WORD.findall(line)))),
        *nlargest(_SHORTLIST, distinct, lambda line: sum(common_ends(wanted, line))),
    ]
    return next(iter(get_close_matches(wanted, shortlist, 1)), None)


def _miss(document: Document, search: list[str]) -> EditError:
    present = {line.strip() for line in document.lines}
    absent = next(
        (line.strip() for line in search if line.strip() and line.strip() not in present), None
    )
    if absent is None:
        detail = "its lines are there, but not in that order with that indentation and spacing"
    else:
        detail = f"there is no line {one_line(absent)!r}"
        if close := _closest(absent, document.lines):
            detail += f" (the closest is {one_line(close)!r})"
    return EditError(
        f"The SEARCH text starting {_first(search)!r} was not found in {document.path}: {detail}. "
        "Copy the lines exactly, as they stand after any earlier blocks."
    )
