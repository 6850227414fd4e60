"""EVOLVE-BLOCK markers, and the rule that only the text between them may change."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate

from germline.evolve.edits.edit import EditError, one_line
from germline.evolve.edits.text import BOM, common_ends

START, END = "EVOLVE-BLOCK-START", "EVOLVE-BLOCK-END"

_OPENER = r"(?:<!--|\(\*|/\*|//|--|[#!%;])"
_NAME = r"EVOLVE[-_]BLOCK[-_](START|END)\b"
_MENTION = re.compile(r"EVOLVE[-_]BLOCK", re.I)
_LOWER_MENTION = re.compile(rb"evolve[-_]block")  # Many times quicker than ignoring case.
_MARKER = re.compile(rf"{_OPENER}[-#!%;/*= \t]*+{_NAME}(?!.*EVOLVE[-_]BLOCK)|{_NAME}$", re.I)
_AFTER_CODE = re.compile(rf"{_OPENER}[ \t]*+{_NAME}[ \t]*+(?:-->|\*[)/])?$", re.I)


def regions(text: str) -> list[range]:
    """Find the editable regions, as ranges of line indexes that leave out the markers.

    A text without markers has no regions, and is editable throughout.
    """
    return marked_regions(text.removeprefix(BOM).split("\n")) if _MENTION.search(text) else []


def marked_regions(lines: Sequence[str]) -> list[range]:
    found, opened = [], None
    for index in mentions(lines):
        line = lines[index].strip()
        if not (marker := _MARKER.match(line)):
            if _AFTER_CODE.search(line) and len(_MENTION.findall(line)) == 1:
                raise EditError(f"line {index + 1}: a marker needs a comment line of its own")
        elif (marker[1] or marker[2]).upper() == "START":
            if opened is not None:
                raise EditError(f"line {index + 1}: {START} inside the region of line {opened}")
            opened = index + 1
        elif opened is None:
            raise EditError(f"line {index + 1}: {END} has no {START} before it")
        else:
            found.append(range(opened, index))
            opened = None
    if opened is not None:
        raise EditError(f"line {opened}: {START} has no {END} after it")
    return found


def mentions(lines: Sequence[str]) -> tuple[int, ...]:
    """The indexes of the lines that hold a marker or something like one."""
    return _mentions("\n".join(lines).rstrip("\n"))  # Callers differ on a last, empty line.


@lru_cache(2)  # One edit checks its two versions several times.
def _mentions(text: str) -> tuple[int, ...]:
    *before_each, _ = _LOWER_MENTION.split(text.encode(errors="surrogatepass").lower())
    return tuple(dict.fromkeys(accumulate(part.count(b"\n") for part in before_each)))


def fixed_parts(length: int, editable: Sequence[range]) -> list[slice]:
    """The stretches around the regions, markers included."""
    starts = [0, *(region.stop for region in editable)]
    return list(map(slice, starts, [*(region.start for region in editable), length], strict=True))


def check_regions(path: str, before: bytes, after: bytes | None) -> None:
    """Refuse a change that deletes a marked file, alters its markers or reaches outside them."""
    old = _lines(before)
    if after is not None:
        check_lines(path, old, _lines(after))
    elif file_regions(path, old):
        raise EditError(f"{path} has EVOLVE-BLOCK markers, so it cannot be deleted.")


def check_lines(path: str, old: Sequence[str], new: Sequence[str]) -> None:
    old_regions = file_regions(path, old)
    keep = "Keep every marker line as it is, and add none."
    try:
        new_regions = marked_regions(new)
    except EditError as error:
        raise EditError(f"The edit damages the markers of {path} ({error}). {keep}") from None
    if len(old_regions) != len(new_regions):
        raise EditError(f"The edit adds or removes EVOLVE-BLOCK markers in {path}. {keep}")
    if not old_regions:
        return
    parts = zip(fixed_parts(len(old), old_regions), fixed_parts(len(new), new_regions), strict=True)
    for was, now in parts:
        if old[was] != new[now]:
            index = min(was.start + common_ends(old[was], new[now])[0], was.stop - 1)
            raise outside(path, f"line {index + 1}, {one_line(old[index])!r}")


def file_regions(path: str, lines: Sequence[str]) -> list[range]:
    try:
        return marked_regions(lines)
    except EditError as error:
        raise EditError(f"{path}, {error}") from None


def outside(path: str, where: str) -> EditError:
    return EditError(
        f"The edit reaches outside the editable regions of {path}, at {where}. "
        f"Change only the lines between the markers {START} and {END}."
    )


def _lines(content: bytes) -> list[str]:
    return content.decode(errors="surrogateescape").removeprefix(BOM).split("\n")
