"""Text for a terminal."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that what a model wrote cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def score(value: float | None) -> str:
    return "none" if value is None else f"{value:.7g}"


def duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def dollars(amount: float) -> str:
    return f"${amount:,.4f}" if 0 < amount < 1 else f"${amount:,.2f}"


def argument(path: Path) -> str:
    """A path as one would type it from here."""
    return shlex.quote(str(path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path))


def program() -> str:
    """This program as one would type it. `uv run` puts it on the path only while it runs."""
    return "uv run germline" if "UV_RUN_RECURSION_DEPTH" in os.environ else "germline"


def fields(rows: Mapping[str, object]) -> str:
    """Names and values in two columns. Empty values are left out."""
    width = max(map(len, rows)) + 2
    return "\n".join(
        name.ljust(width) + printable(str(value)).strip().replace("\n", "\n" + " " * width)
        for name, value in rows.items()
        if value not in (None, "")
    )
