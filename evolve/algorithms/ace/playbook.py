"""The playbook: bullets with ids and counters, after a marker at the end of the instruction."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from math import ceil
from typing import Self

from pydantic import BaseModel

from germline.evolve.algorithms.replies import Words

MARKER = "<!-- playbook -->"
PREAMBLE = "# Playbook\n\nLessons from earlier tasks, with how often each has helped and harmed.\n"
SECTIONS = ("strategies", "formulas", "code", "mistakes", "heuristics", "context clues", "other")

_BULLET = re.compile(r"^- \[b(\d{1,9})\] helpful=(\d{1,9}) harmful=(\d{1,9}) :: (.*)$", re.M)


class Addition(BaseModel):
    section: str = "other"
    content: Words


@dataclass(frozen=True)
class Playbook:
    """It is edited in place, so whatever a person wrote among the bullets stays."""

    head: str
    """The instruction before the marker."""
    text: str = ""

    @classmethod
    def parse(cls, instruction: str) -> Self:
        head, _, text = instruction.partition(MARKER)
        return cls(head, text)

    def __str__(self) -> str:
        return f"{self.head}{MARKER}{self.text}" if self.text else self.head

    @property
    def tokens(self) -> int:
        return ceil(len(self.text) / 4)

    def tagged(self, tags: Mapping[str, str]) -> Self:
        """Count the helpful and harmful tags. Other tags and unknown ids change nothing."""

        def count(bullet: re.Match[str]) -> str:
            number, helpful, harmful, content = bullet.groups()
            tag = tags.get(f"b{number}", "").strip().lower()
            counts = (int(helpful) + (tag == "helpful"), int(harmful) + (tag == "harmful"))
            return _line(number, *counts, content)

        return replace(self, text=_BULLET.sub(count, self.text))

    def novel(self, additions: Iterable[Addition]) -> list[Addition]:
        """Those that repeat neither a bullet nor each other, whatever their case and spacing."""
        seen = {_gist(bullet[4]) for bullet in _BULLET.finditer(self.text)}
        found = []
        for addition in additions:
            if (gist := _gist(addition.content)) not in seen:
                seen.add(gist)
                found.append(addition)
        return found

    def adding(self, addition: Addition) -> Self:
        head, text = self.head, self.text
        if not text:
            head += "\n" * (2 - head.endswith("\n")) if head else ""
            text = f"\n{PREAMBLE}"
        section = " ".join(addition.section.lower().replace("_", " ").split())
        heading = f"## {section if section in SECTIONS else 'other'}"
        number = max((int(bullet[1]) for bullet in _BULLET.finditer(text)), default=0) + 1
        bullet = _line(str(number), 0, 0, " ".join(addition.content.split()))
        # A section runs from its heading to the last line of text before the next one.
        if found := re.search(rf"^{heading}\r?$(?:\s*\n(?!## )[^\n]*\S\r?)*", text, re.M):
            text = f"{text[: found.end()]}\n{bullet}{text[found.end() :]}"
        else:
            text = f"{text.rstrip()}\n\n{heading}\n{bullet}\n"
        return replace(self, head=head, text=text)


def _line(number: str, helpful: int, harmful: int, content: str) -> str:
    return f"- [b{number}] helpful={helpful} harmful={harmful} :: {content}"


def _gist(content: str) -> str:
    return "".join(content.casefold().split())
