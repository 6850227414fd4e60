"""Choosing what a prompt shows of a candidate, within a size limit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, filterfalse, islice
from random import Random

from germline.evolve.edits import as_text
from germline.evolve.edits.tuning import shuffled
from germline.evolve.text import clip
from germline.store import File, Snapshot
from germline.store.lines import unified

MAX_DIFF_CHARS = 6000
MAX_LISTED = 200
MAX_MISSES = 50
"""Files that do not fit, after which the search for one that does is given up."""


@dataclass(frozen=True)
class Shown:
    editable: dict[str, str]
    read_only: dict[str, str]
    left_out: list[str]


def show_files(snapshot: Snapshot, limit: int, random: Random) -> Shown:
    """All the visible text files if they fit. If not, each prompt gets another sample.

    The files that the candidate last changed come first, so work on one part can go on.
    """
    files, parents = snapshot.files, snapshot.parents
    changed = parents[0].changed_paths(snapshot) if parents else ()
    recent = [path for path in changed if snapshot.access(path) == "rw" and path in files]
    random.shuffle(recent)
    editable = files.paths("rw")
    others = filterfalse(set(recent).__contains__, shuffled(editable, random))
    read_only = _fit(files, files.paths("r"), limit // 3)
    room = limit - sum(map(len, read_only.values()))
    chosen = _fit(files, chain(recent, others) if len(editable) > 1 else editable, room)
    left_out = (path for path in files if path not in chosen and path not in read_only)
    return Shown(chosen, read_only, [*islice(left_out, MAX_LISTED)])


def _fit(files: Mapping[str, File], paths: Iterable[str], room: int) -> dict[str, str]:
    texts, misses = {}, 0
    for path in paths:
        file = files[path]
        if (size := file.size) > room:
            if (misses := misses + 1) == MAX_MISSES:
                break
        elif not file.is_link and (text := as_text(file.content)) is not None:
            texts[path] = text
            room -= size
    return dict(sorted(texts.items()))


def difference(old: Snapshot, new: Snapshot, limit: int = MAX_DIFF_CHARS) -> str:
    """A unified diff of the files in scope."""
    text, sides = "", (old.files, new.files)
    for path in old.changed_paths(new):
        if len(text) >= limit:
            break
        if old.access(path) != "none":
            before, after = (file.content if (file := side.get(path)) else b"" for side in sides)
            text += f"--- {path}\n+++ {path}\n{unified(before, after, context=1)}"
    return clip(text, limit)
