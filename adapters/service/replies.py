"""Reading what the analysis agent has written."""

import re

from germline.evolve.text import clip

MAX_DIAGNOSIS = 4000
_HEADING = re.compile(r"^#{1,6} *+evaluator: *+`?(\w{1,40})(?:\.py)?`? *$", re.I | re.M | re.A)
_FENCE = re.compile(r"^(`{3,}+)[^`\n]*+\n", re.M)


def read_reply(reply: str) -> tuple[str, dict[str, str]]:
    """The diagnosis, and each evaluator's source by its name."""
    diagnosis, *rest = _HEADING.split(reply.encode(errors="replace").decode().replace("\r\n", "\n"))
    sections = zip(rest[::2], map(_fenced, rest[1::2]), strict=True)
    written = {name.lower(): f"{source.rstrip()}\n" for name, source in sections if source}
    return clip(diagnosis.strip(), MAX_DIAGNOSIS), written


def _fenced(section: str) -> str | None:
    """The first block of code, unless it is cut off."""
    if opening := _FENCE.search(section):
        source, closing, _ = section[opening.end() :].partition(f"\n{opening[1]}")
        return source if closing else None
    return None
