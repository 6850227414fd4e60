"""Picking the answer out of a reply that may reason, draft and comment around it."""

import json
import math
import re
from typing import Any

from germline.evolve.edits.edit import EditError, one_line

MAX_REPLY_CHARS = 2_000_000
MAX_REPLY_LINES = 100_000
MAX_JSON_DEPTH = 100

_THINKING = re.compile(r"\s*+<(think|thinking|reasoning)>(?:.*?(</\1>))?", re.I | re.DOTALL)
_JSON_FENCE = re.compile(r"^[ \t]*+`{3,}+json[ \t\r]*+\n", re.I | re.MULTILINE)
_JSON_START = re.compile(
    r"""\{(?=\s*+(?:["'}]|\w++\s*+:|\Z))"""
    r"""|\[(?![-\d., ]*+\))(?=\s*+(?:[]["'{\d-]|true|false|null|\Z))"""  # Not "[0, 1)".
)
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]|```', re.DOTALL)


def without_reasoning(reply: str) -> str:
    """Drop the `<think>` section that some endpoints leave at the start of a reply."""
    if len(reply) > MAX_REPLY_CHARS or reply.count("\n") > MAX_REPLY_LINES:
        limit = f"{MAX_REPLY_CHARS:,} characters or {MAX_REPLY_LINES:,} lines"
        raise EditError(f"The reply is over the limit of {limit}.")
    if not (thinking := _THINKING.match(reply)):
        return reply
    if not thinking[2]:
        raise EditError("The reply was cut off in its reasoning. Reason more briefly.")
    return reply[thinking.end() :]


def last_block(reply: str, tag: str) -> str | None:
    """The text inside the last complete `<tag>...</tag>`, stripped. Letter case is ignored."""
    try:
        reply = without_reasoning(reply)
    except EditError:
        return None
    found, start = None, None
    for match in re.finditer(rf"<(/?){re.escape(tag)}\s*+>", reply, re.I):
        if not match[1]:
            start = match.end()
        elif start is not None:
            found, start = reply[start : match.start()].strip(), None
    return found


def parse_json(reply: str) -> Any:
    """The last fenced JSON block, or else the last complete JSON value.

    A value inside a broken or cut-off one is never taken for the answer.
    """
    reply = without_reasoning(reply).removeprefix("\ufeff").strip()
    bracketed = _bracketed(reply)
    fenced = [rest.partition("\n```")[0] for rest in _JSON_FENCE.split(reply)[1:]]
    # Prose cites "[1]" and the like, so a list of numbers within a line is the last resort.
    likeliest_first = [text for _, text in sorted(bracketed, key=lambda span: span[0])][::-1]
    reasons = []
    for text in (reply, *fenced[::-1], *likeliest_first):
        try:
            return _DECODER.decode(text)
        except (ValueError, RecursionError) as error:
            reasons.append(f" ({error})")
    reason = reasons[1] if len(reasons) > 1 else ""
    raise EditError(f"The reply holds no complete, valid JSON{reason}. Answer with JSON alone.")


def _bracketed(reply: str) -> list[tuple[bool, str]]:
    """The outermost stretches that look like JSON, each after whether it is a likely answer."""
    spans, position = [], 0
    while opener := _JSON_START.search(reply, position):
        start, depth, position = opener.start(), 0, len(reply)
        for token in _JSON_TOKEN.finditer(reply, start):
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
            if depth > MAX_JSON_DEPTH:
                raise EditError(f"The JSON is nested more than {MAX_JSON_DEPTH} deep.")
            if depth == 0 or token[0] == "```":
                position = token.end()
                break
        text = reply[start:position]
        spans.append(("{" in text or '"' in text or reply[start - 1 : start] in ("", "\n"), text))
    return spans


def _finite(spelling: str) -> float:
    if not math.isfinite(value := float(spelling)):
        raise ValueError(f"{one_line(spelling)} is not a finite number")
    return value


_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)
