"""Edits to skill files, and the guidance block that only a slow update may write."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel, ConfigDict

from germline.evolve.algorithms.replies import Words
from germline.evolve.errors import Refused
from germline.evolve.text import first_line

BEGIN, END = "<!-- guidance:begin -->", "<!-- guidance:end -->"


class Edit(BaseModel):
    model_config = ConfigDict(frozen=True)

    file: Words
    op: Literal["append", "insert_after", "replace", "delete"]
    anchor: str | None = None
    text: str | None = None


class Patch(BaseModel):
    edits: list[Edit]

    def __str__(self) -> str:
        return self.model_dump_json(exclude_none=True)


class Ranking(BaseModel):
    ranking: list[int]


def apply(files: Mapping[str, str], edits: Sequence[Edit]) -> dict[str, str]:
    """The files that the edits change. They apply in order, all of them or none."""
    bodies: dict[str, str] = {}
    for edit in edits:
        if edit.file not in bodies:
            bodies[edit.file] = _split(files.get(edit.file, ""))[0]
        bodies[edit.file] = _edited(bodies[edit.file], edit)
    changes = {}
    for path, body in bodies.items():
        old, block = _split(files.get(path, ""))
        if body != old:
            changes[path] = _ended(_unmarked(body)) + block if block else _unmarked(body)
    return changes


def with_guidance(text: str, guidance: str) -> str:
    return f"{_ended(_split(text)[0])}{BEGIN}\n{_unmarked(guidance)}\n{END}\n"


def _edited(body: str, edit: Edit) -> str:
    text, anchor = edit.text or "", edit.anchor or ""
    if edit.op == "append":
        return _ended(body) + _ended(text) if text.strip() else body
    if "\r\n" in body:  # A prompt shows every file with plain line ends.
        text, anchor = (re.sub("\r?\n", "\r\n", each) for each in (text, anchor))
    start = body.find(anchor)
    if not anchor or start < 0 or start != body.rfind(anchor):
        raise Refused(
            f"the anchor {first_line(anchor, 80)!r} must occur exactly once in {edit.file}, "
            "outside the guidance block"
        )
    end = start + len(anchor)
    if edit.op != "insert_after":
        return body[:start] + (text if edit.op == "replace" else "") + body[end:]
    if not text.strip():
        return body
    line_end = body.find("\n", end - 1) + 1 or len(body)
    return _ended(body[:line_end]) + _ended(text) + body[line_end:]


def _split(text: str) -> tuple[str, str]:
    """The text outside the guidance block, and the block."""
    before, _, rest = text.partition(BEGIN)
    inside, end, after = rest.partition(END)
    if not end:
        return text, ""
    return before + after.lstrip("\r\n"), f"{BEGIN}{inside}{END}\n"


def _unmarked(text: str) -> str:
    if BEGIN in text or END in text:
        raise Refused("the new text holds a marker of the guidance block")
    return text


def _ended(text: str) -> str:
    return text if not text or text.endswith("\n") else f"{text}\n"
