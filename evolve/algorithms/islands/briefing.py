"""Choosing what a prompt shows of a candidate, within a size limit."""

from collections.abc import Iterable
from dataclasses import dataclass
from random import Random

from germline.evolve.edits import as_text
from germline.evolve.text import clip
from germline.store import Snapshot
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
    paths = {path: snapshot.access(path) for path in snapshot.files}
    editable = [path for path, access in paths.items() if access == "rw"]
    recent = snapshot.parents[0].changed_paths(snapshot) if snapshot.parents else ()
    random.shuffle(editable)
    editable.sort(key=lambda path: path not in recent)
    read_only = _fit(
        snapshot, (path for path, access in paths.items() if access == "r"), limit // 3
    )
    chosen = _fit(snapshot, editable, limit - sum(map(len, read_only.values())))
    left_out = [path for path in paths if path not in chosen and path not in read_only]
    return Shown(chosen, read_only, left_out[:MAX_LISTED])


def _fit(snapshot: Snapshot, paths: Iterable[str], room: int) -> dict[str, str]:
    texts, misses, files = {}, 0, snapshot.files
    for path in paths:
        file = files[path]
        if file.size > room:
            if (misses := misses + 1) == MAX_MISSES:
                break
        elif not file.is_link and (text := as_text(file.content)) is not None:
            texts[path] = text
            room -= file.size
    return dict(sorted(texts.items()))


def difference(old: Snapshot, new: Snapshot, limit: int = MAX_DIFF_CHARS) -> str:
    """A unified diff of the files in scope."""
    text = ""
    for path in old.changed_paths(new):
        if old.access(path) != "none" and len(text) < limit:
            hunks = unified(_content(old, path), _content(new, path), context=1)
            text += f"--- {path}\n+++ {path}\n{hunks}"
    return clip(text, limit)


def _content(snapshot: Snapshot, path: str) -> bytes:
    file = snapshot.files.get(path)
    return file.content if file else b""
