"""Reading a worker's reply as a block of text or as a record. An unusable one is `Refused`."""

import re
from typing import Annotated

from pydantic import BaseModel, StringConstraints, ValidationError

from germline.evolve.edits import EditError, last_block, parse_json
from germline.evolve.edits.answers import without_reasoning
from germline.evolve.edits.parts import Listing
from germline.evolve.edits.replies import Reader
from germline.evolve.edits.text import split_lines
from germline.evolve.errors import Refused

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
"""Text that is not blank."""

_PROSE = ("", "markdown", "md", "text", "txt", "plain", "plaintext", "prompt")
_FENCE_LINE = re.compile(r"^[ \t]*+(?:```|~~~).*", re.MULTILINE)


def text_in(reply: str, tag: str) -> str:
    """The text between the last pair of tags or, in a reply with no tag, in its last fence."""
    # A reply may repeat the request's own words, "between <tag> and </tag>".
    reply = re.sub(rf"(?i)<{tag}>`? and `?</{tag}>", "", without_reasoning(reply))
    tagged = re.search(rf"(?i)</?{tag}\s*+>", reply)
    if text := last_block(reply, tag) if tagged else _last_fence(reply, tag):
        return text
    raise Refused(f"the reply has no text between <{tag}> and </{tag}>")


def _last_fence(reply: str, tag: str) -> str | None:
    """A fence may be an example, so it must be announced, or be alone and most of the reply."""
    try:
        # As a Markdown file, so that fences inside the text do not end it.
        parts = Reader(split_lines(reply), {f"{tag}.md": b""}).read()
    except EditError:
        return None
    last = parts[-1] if parts else None
    if not isinstance(last, Listing) or last.language not in (*_PROSE, tag):
        return None
    text = "\n".join(last.lines).strip()
    before = reply.replace("\r\n", "\n").rpartition(text or reply)[0].rstrip().rpartition("\n")[0]
    heading = before.rstrip().rpartition("\n")[2].lower()
    announced = re.search(rf"\b({tag}s?|prompt|md)\b", heading) and "example" not in heading
    dominant = len(parts) == 1 and 2 * len(text) >= len(_FENCE_LINE.sub("", reply).strip())
    return text if announced or dominant else None


def record_in[Record: BaseModel](reply: str, kind: type[Record]) -> Record:
    try:
        return kind.model_validate(_without_nulls(parse_json(reply)))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        where = ".".join(map(str, error["loc"])) or "the top level"
        raise Refused(f"the reply's JSON is malformed at {where}: {error['msg']}") from None


def _without_nulls(value: object) -> object:
    """Models write null for a field that they mean to leave out."""
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return [*map(_without_nulls, value)] if isinstance(value, list) else value
