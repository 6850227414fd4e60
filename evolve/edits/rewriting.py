"""Applying a whole new text to a file, and telling one from a fragment."""

import re
from collections.abc import Sequence

from germline.evolve.edits.edit import EditError, one_line
from germline.evolve.edits.lexer import UNKNOWN, language_of
from germline.evolve.edits.markers import (
    check_lines,
    file_regions,
    fixed_parts,
    marked_regions,
    mentions,
    outside,
)
from germline.evolve.edits.parts import Listing
from germline.evolve.edits.replies import SEARCH
from germline.evolve.edits.sketching import sketch
from germline.evolve.edits.text import Document, common_ends, indent_of

_DOTS = r"(?:\.\.\.|…)"
_COMMENT = r"(?:#|//|/\*|<!--|\(\*|--|!|%)"
_ASIDE = rf"(?:{_COMMENT}|[\[(<])"
_SAME = r"(?:unchanged|omitted|(?:remains?|stays?|is|are) the same|as before|as is|goes? here)"
_CODE = r"(?:code|file|program|functions?|class(?:es)?|methods?|implementation|imports|lines)"
_ELISION = re.compile(
    # "# ..."
    rf"{_COMMENT}\W?{_DOTS}\W{{0,5}}$"
    # "... rest unchanged", "// ... existing code ...", but not JavaScript's "...rest,"
    rf"|(?!{_DOTS}\w+\W*$)(?=.*{_DOTS})(?:{_DOTS}|{_ASIDE})\W{{0,8}}(?:the |keep )?"
    rf"(?:rest|remain\w+|existing|previous|original|other|same|.*\b{_SAME})\b"
    # "# (the rest of the file is the same)"
    rf"|{_ASIDE}\W{{0,8}}(?:the )?(?:"
    rf"(?:rest|remainder)(?: of (?:the |your )?(?:\w+ )?{_CODE})?(?: \w+)?,? \W?{_SAME}"
    rf"|(?:rest|remainder) of (?:the |your )?{_CODE}"
    rf"|(?:existing|remaining|other|previous|original) {_CODE}(?: \w+)? {_SAME}"
    rf"|(?:everything else|all else)(?: \w+)? {_SAME})\W*$",
    re.I,
)
_LONGEST_ELISION = 200


def refuse_elision(document: Document, new: Sequence[str]) -> None:
    """Refuse a placeholder such as "... rest unchanged", unless the file already has that line."""
    placeholders = [line.strip() for line in new if _is_elision(line)]
    present = set(map(str.strip, document.lines)) if placeholders else set()
    for line in placeholders:
        if line not in present:
            raise EditError(
                f"The new text of {document.path} leaves something out at {one_line(line)!r}. "
                "Write out every line, with no placeholder."
            )


def likeliest(path: str, listings: list[Listing]) -> Listing | None:
    """Tell the file from snippets around it: the last one in its language that is not short."""
    language = language_of(path)
    if language is not UNKNOWN:
        names = {"", path.rpartition(".")[2], *language.names.split()}
        names |= {"markdown", "md", "text", "txt"} if language.layout == "prose" else set()
        listings = [each for each in listings if each.named or each.language in names]
    listings = [each for each in listings if mentions(each.lines)] or listings
    sizes = [sum(map(len, each.lines)) for each in listings]
    longest = max(sizes, default=0)
    long_enough = [each for each, size in zip(listings, sizes, strict=True) if 2 * size >= longest]
    return long_enough[-1] if long_enough else None


def rewrite(document: Document, listing: Listing) -> None:
    """Replace a file's text, or the text of each of its regions."""
    path, old, new = document.path, list(document.lines), listing.lines
    if listing.language in ("diff", "patch") and not path.endswith((".diff", ".patch")):
        raise EditError("A unified diff cannot be applied. Use the format that was asked for.")
    if old and any(map(SEARCH.match, new)) and not any(map(SEARCH.match, old)):
        raise EditError(f"The new text of {path} has a SEARCH block in it. Give one or the other.")
    editable = file_regions(path, old)
    if not editable:
        editable, bodies = [range(len(old))], [new]
        _refuse_fragment(path, old, new)
    elif len(editable) == 1 and not mentions(new):
        _refuse_dropped_markers(path, old, editable[0], new)
        _refuse_fragment(path, old[editable[0].start : editable[0].stop], new)
        bodies = [new]
    else:
        bodies = _region_bodies(path, old, editable, new)
    if any(map(str.strip, old)) and not any(map(str.strip, new)):
        raise EditError(f"The new text of {path} is empty.")
    refuse_elision(document, [line for body in bodies for line in body])
    for region, body in zip(editable[::-1], bodies[::-1], strict=True):
        document.splice(region.start, region.stop, body)
    check_lines(path, old, document.lines)


def _region_bodies(
    path: str, old: list[str], editable: list[range], new: list[str]
) -> list[list[str]]:
    try:
        found = marked_regions(new)
    except EditError as error:
        raise EditError(f"The new text of {path} damages the markers ({error}).") from None
    if len(found) != len(editable):
        raise EditError(
            f"{path} has {len(editable)} pair(s) of EVOLVE-BLOCK markers, and its new text has "
            f"{len(found)}. Keep every marker line as it is, and add none."
        )
    for was, now in zip(fixed_parts(len(old), editable), fixed_parts(len(new), found), strict=True):
        _refuse_changes(path, _significant(old[was]), _significant(new[now]))
    return [new[region.start : region.stop] for region in found]


def _refuse_changes(path: str, fixed: list[str], given: list[str]) -> None:
    """Fixed text may be repeated or left out. A change to it cannot be honoured, so it fails."""
    if not given or given == fixed:
        return
    if any(map(_is_elision, given)):
        known = set(fixed)
        if all(line in known or _is_elision(line) for line in given):
            return
    if sketch(path, "\n".join(given).encode()) in (
        sketch(path, "\n".join(fixed).encode()),
        sketch(path, b""),
    ):
        return
    same, _ = common_ends(fixed, given)
    raise outside(path, repr(one_line((given[same:] or fixed[same:])[0])))


def _refuse_dropped_markers(path: str, old: list[str], region: range, new: list[str]) -> None:
    """A text without markers is the region's body. The whole file there would appear twice."""
    body = _significant(old[region.start : region.stop])
    fixed = set(_significant(old)) - set(body)
    repeated = fixed.intersection(_significant(new))
    if len(repeated) >= 2 and 2 * len(repeated) > len(fixed):
        raise EditError(f"The new text of {path} drops its EVOLVE-BLOCK markers. Keep them.")


def _refuse_fragment(path: str, old: list[str], new: list[str]) -> None:
    """Refuse a snippet that would replace far more than it was meant to."""
    old, new = _significant(old), _significant(new)
    if not old or not new:
        return
    whole = f"Give all of {path}, with any EVOLVE-BLOCK markers."
    if 2 * len(new) < len(old) and "\n".join(["", *new, ""]) in "\n".join(["", *old, ""]):
        raise EditError(f"The code fence only quotes a part of the file. {whole}")
    if language_of(path).layout == "indented" and _code_indent(old) != _code_indent(new):
        raise EditError(f"The new text is a fragment, not indented like the old. {whole}")


def _code_indent(lines: list[str]) -> str:
    return next((indent_of(line) for line in lines if not line.lstrip().startswith("#")), "")


def _significant(lines: list[str]) -> list[str]:
    markers = set(mentions(lines))
    return [line.rstrip() for i, line in enumerate(lines) if line.strip() and i not in markers]


def _is_elision(line: str) -> bool:
    return len(line) <= _LONGEST_ELISION and bool(_ELISION.match(line.strip()))
