"""Commit objects, and messages in which untrusted text stays text."""

import re
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from germline.store.errors import StoreError

AUTHOR = "Germline <germline@localhost>"
GENERATION = "Generation"
MAX_SUBJECT, MAX_BODY, MAX_TRAILER = 300, 20_000, 2_000

_UNPRINTABLE = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_HEADER = re.compile(r"tree ([0-9a-f]{40})\n((?:parent .{40}\n)*)(?:author (.*>))?")
_TRAILER_KEY = re.compile(r"[A-Za-z0-9][A-Za-z0-9-]*")
_TRAILER = re.compile(rf"^({_TRAILER_KEY.pattern}): ?(.*)$", re.MULTILINE)
# What git would take for a trailer, the start of a patch, or a comment.
_MARKUP = re.compile(r"^(?=[\w-]+[ \t]*:|---|#)", re.MULTILINE)
_SUBJECT_MARKUP = re.compile("^(?:(?:#+|---+)(?: |$))+")


class Commit(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]
    author: str
    subject: str
    body: str
    trailers: dict[str, str]
    claimed_generation: int | None
    """Only the tag proves it: commits from other runs, and amended ones, claim one too."""


def parse(oid: str, content: bytes) -> Commit:
    head, _, message = content.decode(errors="replace").partition("\n\n")
    if not (header := _HEADER.match(head)):
        raise StoreError(f"{oid} is not a commit")
    subject, _, rest = message.strip("\n").partition("\n")
    body, _, last = rest.rpartition("\n\n")
    tree, parents, author = header[1], tuple(header[2].split()[1::2]), header[3] or ""
    trailers = dict(_TRAILER.findall(last))
    claim = trailers.get(GENERATION, "")
    generation = int(claim) if claim.isascii() and claim.isdigit() and len(claim) <= 12 else None
    return Commit(oid, tree, parents, author, subject, body.strip("\n"), trailers, generation)


def signature() -> str:
    return f"{AUTHOR} {int(time.time())} +0000"


def serialise(tree: str, parents: Iterable[str], message: str) -> bytes:
    who = signature()
    lines = [f"tree {tree}", *(f"parent {parent}" for parent in parents)]
    return "\n".join([*lines, f"author {who}", f"committer {who}", "", message, ""]).encode()


def compose(text: str, generation: int, trailers: Mapping[str, str]) -> str:
    """A message whose last paragraph holds exactly these trailers, whatever `text` says."""
    text = _UNPRINTABLE.sub(" ", "\n".join(text.splitlines()))
    subject, _, body = text.strip().partition("\n")
    subject = _SUBJECT_MARKUP.sub("", _one_line(subject, MAX_SUBJECT))
    body = _MARKUP.sub("  ", body[:MAX_BODY].strip("\n").rstrip())
    lines = [f"{GENERATION}: {generation}"]
    for key, value in trailers.items():
        if not _TRAILER_KEY.fullmatch(key) or key.lower() == GENERATION.lower():
            raise StoreError(f"{key!r} cannot name a trailer: use letters, digits and '-'")
        lines.append(f"{key}: {_one_line(value, MAX_TRAILER)}")
    return "\n\n".join(filter(None, [subject or "(no message)", body, "\n".join(lines)]))


def _one_line(text: str, limit: int) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", text).split())[:limit].rstrip()
