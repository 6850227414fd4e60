"""What every operator returns, or raises."""

from collections.abc import Mapping
from dataclasses import dataclass

from germline.evolve.errors import Refused

SUBJECT_WIDTH = 72


class EditError(Refused):
    """An edit was refused. The message tells a model what to do differently."""


@dataclass(frozen=True)
class Edit:
    """A change to a parent's files."""

    changes: Mapping[str, bytes | None]
    """The new content of each changed path, or None to delete it."""
    summary: str
    """One line, for the commit's subject."""
    description: str = ""


def one_line(text: str) -> str:
    """Fit untrusted text into a commit subject or a message."""
    text = text.strip()[: 10 * SUBJECT_WIDTH]
    if not text.isprintable():
        text = "".join(c if c.isprintable() else " " for c in text)
    line = " ".join(text.split())
    return line if len(line) <= SUBJECT_WIDTH else line[: SUBJECT_WIDTH - 1].rstrip() + "…"
