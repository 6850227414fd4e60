"""From a model's reply to an edit: all of it, or an error that says why not."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import PurePosixPath

from germline.evolve.edits.answers import without_reasoning
from germline.evolve.edits.edit import Edit, EditError, one_line
from germline.evolve.edits.markers import check_regions, mentions
from germline.evolve.edits.parts import Block, Deletion, Listing, Part
from germline.evolve.edits.replies import Reader
from germline.evolve.edits.rewriting import likeliest, refuse_elision, rewrite
from germline.evolve.edits.searching import replace_block
from germline.evolve.edits.text import Document, as_text, common_ends, split_lines

_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")
_LONGEST_DESCRIPTION = 4000


def apply_reply(
    reply: str, files: Mapping[str, bytes], *, may_create: Callable[[str], bool]
) -> Edit:
    """Apply SEARCH/REPLACE blocks, whole files and deletions to the editable `files`."""
    reply = without_reasoning(reply)
    if _NOT_TEXT.search(reply):
        raise EditError("The reply holds characters that are not text.")
    reader = Reader(split_lines(reply), files)
    changes: dict[str, bytes | None] = {}
    for path, parts in _by_file(reader.read(), files).items():
        if path not in files:
            _check_new_path(path, parts, files, may_create)
        before = files.get(path)
        if (after := _apply(path, before, parts)) != before:
            changes[path] = after
    if not changes:
        raise EditError("The edit changes nothing: the new text is the same as the old.")
    description = _CONTROL.sub("", reader.notes.get("DESCRIPTION", ""))[:_LONGEST_DESCRIPTION]
    summary = one_line(reader.notes.get("NAME", "")) or one_line(description.partition("\n")[0])
    return Edit(changes, summary or one_line(_summarise(changes, files)), description)


def _by_file(parts: list[Part], files: Mapping[str, bytes]) -> dict[str, list[Part]]:
    """Group the parts of the answer by path, leaving out illustrations."""
    if not parts:
        raise _no_edit()
    named = {part.path for part in parts if part.path}
    pathless = any(isinstance(part, Block) and not part.path for part in parts) or not named
    only = _only_text_file(files) if pathless or len(files) == 1 else None
    if pathless and only is None:
        raise EditError(
            "The reply does not say which file to change. Put its path on a line of its own "
            f"before each block or fence. {_editable(files)}"
        )
    grouped: defaultdict[str, list[Part]] = defaultdict(list)
    for part in parts:
        if part.path or isinstance(part, Block):
            grouped[part.path or only or ""].append(part)
    unnamed = [part for part in parts if isinstance(part, Listing) and not part.path]
    if only and only not in grouped and (listing := likeliest(only, unnamed)):
        # Beside new files, a short listing shows how to use them.
        whole = mentions(listing.lines) or 2 * len("\n".join(listing.lines)) >= len(files[only])
        if whole or not named:
            grouped[only].append(listing)
    if not grouped:
        raise _no_edit()
    return grouped


def _apply(path: str, before: bytes | None, parts: list[Part]) -> bytes | None:
    blocks = [part for part in parts if isinstance(part, Block)]
    listings = [part for part in parts if isinstance(part, Listing)]
    if any(isinstance(part, Deletion) for part in parts):
        if blocks or listings:
            raise EditError(f"The reply both deletes and edits {path}. Do one or the other.")
        check_regions(path, before or b"", None)
        return None
    text = as_text(before or b"")
    if text is None:
        raise EditError(f"{path} is not UTF-8 text, so it cannot be edited.")
    document = Document(path, text)
    listing = likeliest(path, listings)
    # Beside blocks, a listing of an existing file shows their context or their result.
    if listing and (before is None or not blocks):
        rewrite(document, listing)
    for block in blocks:
        refuse_elision(document, block.replace)
        replace_block(document, block.search, block.replace)
    return None if before is None and not (blocks or listing) else bytes(document)


def _check_new_path(
    path: str, parts: list[Part], files: Mapping[str, bytes], may_create: Callable[[str], bool]
) -> None:
    first = parts[0]
    creates = isinstance(first, Listing) or (
        isinstance(first, Block) and not "".join(first.search).strip()
    )
    plain = path.isprintable() and ":" not in path and "\\" not in path
    plain = plain and not {"", ".", "..", ".git"}.intersection(path.lower().split("/"))
    if not (creates and plain and may_create(path)):
        raise EditError(f"{one_line(path)!r} is not an editable file. {_editable(files)}")
    if any(str(folder) in files for folder in PurePosixPath(path).parents) or any(
        other.startswith(f"{path}/") for other in files
    ):
        raise EditError(f"{path} cannot be added: a file and a folder would share a name.")


def _only_text_file(files: Mapping[str, bytes]) -> str | None:
    if len(files) == 1:
        return next(iter(files))
    found = list(islice((path for path in files if as_text(files[path]) is not None), 2))
    return found[0] if len(found) == 1 else None


def _editable(files: Mapping[str, bytes]) -> str:
    more = f" and {len(files) - 10} more" if len(files) > 10 else ""
    return f"The editable files are: {', '.join(islice(files, 10)) or 'none'}{more}."


def _no_edit() -> EditError:
    return EditError(
        "The reply holds no edit: no SEARCH/REPLACE block, and no whole file in a code fence."
    )


def _summarise(changes: Mapping[str, bytes | None], files: Mapping[str, bytes]) -> str:
    if len(changes) > 1:
        return f"Change {len(changes)} files: {', '.join(changes)}"
    ((path, after),) = changes.items()
    if after is None:
        return f"Delete {path}"
    if path not in files:
        return f"Add {path}"
    was, now = files[path].splitlines(), after.splitlines()
    head, tail = common_ends(was, now)
    old, new = Counter(was[head : len(was) - tail]), Counter(now[head : len(now) - tail])
    removed, added = (old - new).total(), (new - old).total()
    if not (count := max(removed, added)):
        return f"Reorder lines in {path}"
    verb = "Change" if removed and added else "Add" if added else "Remove"
    return f"{verb} {count} line{'s' * (count > 1)} in {path}"
