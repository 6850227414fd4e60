"""What a reply is made of."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Block:
    path: str | None
    search: list[str]
    replace: list[str]


@dataclass(frozen=True)
class Listing:
    """A fence's contents: a whole file, or else an illustration."""

    path: str | None
    language: str
    lines: list[str]
    named: bool = False
    """Whether the path stood right at the fence, rather than in a heading further up."""


@dataclass(frozen=True)
class Deletion:
    path: str


Part = Block | Listing | Deletion
