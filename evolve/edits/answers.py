"""Picking the answer out of a reply that may reason, draft and comment around it."""

import json
import re
from typing import Any, NoReturn

from germline.evolve.edits.edit import EditError

MAX_REPLY_CHARS = 2_000_000
MAX_JSON_DEPTH = 100

_THINKING = re.compile(r"\s*+<(think|thinking|reasoning)>(?:.*?(</\1>))?", re.I | re.DOTALL)
_JSON_FENCE = re.compile(r"^[ \t]*+`{3,}+json[ \t\r]*+\n", re.I | re.MULTILINE)
_JSON_START = re.compile(r"""\{(?=\s*+(?:["'}]|\Z))|\[(?=\s*+(?:[]["{\d-]|true|false|null|\Z))""")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[][{}]|```', re.DOTALL)


def without_reasoning(reply: str) -> str:
    """Drop the `<think>` section that some endpoints leave at the start of a reply."""
    if len(reply) > MAX_REPLY_CHARS:
        raise EditError(f"The reply is over the limit of {MAX_REPLY_CHARS:,} characters.")
    if not (thinking := _THINKING.match(reply)):
        return reply
    if not thinking[2]:
        raise EditError("The reply was cut off in its reasoning. Reason more briefly.")
    return reply[thinking.end() :]


def last_block(reply: str, tag: str) -> str | None:
    """The text inside the last complete `<tag>...</tag>`, stripped. Letter case is ignored."""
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
    values, reason = _decode(reply)
    if values:
        return values[0]
    fences = [match.end() for match in _JSON_FENCE.finditer(reply)]
    for start, stop in reversed(list(zip(fences, [*fences[1:], None], strict=False))):
        body = reply[start:stop].partition("\n```")[0]
        values, reason = _decode(body.strip().removesuffix("```"))
        if values:
            return values[0]
    spans = _bracketed(reply)
    # Prose cites "[1]" and the like, so a value that starts its line is the likelier answer.
    for _, text in sorted(spans, key=lambda span: span[0])[::-1]:
        values, reason = _decode(text)
        if values:
            return values[0]
    problem = f" ({reason})" if spans or fences else ""
    raise EditError(f"The reply holds no complete, valid JSON{problem}. Answer with JSON alone.")


def _bracketed(reply: str) -> list[tuple[bool, str]]:
    """The outermost stretches that look like JSON, each with whether it is a likely answer."""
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


def _decode(text: str) -> tuple[list[Any], str]:
    """The value in a list, since null is a value too; or no value, and the reason."""
    try:
        return [_DECODER.decode(text)], ""
    except (ValueError, RecursionError) as error:
        return [], str(error)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(strict=False, parse_constant=_refuse)
