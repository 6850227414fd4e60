"""Reading a worker's reply as a block of text or as a record. An unusable one is `Refused`."""

from typing import Annotated, TypeVar

from pydantic import BaseModel, StringConstraints, ValidationError

from germline.evolve.edits import last_block, parse_json
from germline.evolve.errors import Refused

Record = TypeVar("Record", bound=BaseModel)

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
"""Text that is not blank."""


def text_in(reply: str, tag: str) -> str:
    if text := last_block(reply, tag):
        return text
    raise Refused(f"the reply has no text between <{tag}> and </{tag}>")


def record_in(reply: str, kind: type[Record]) -> Record:
    try:
        return kind.model_validate(parse_json(reply))
    except ValidationError as invalid:
        error = invalid.errors()[0]
        where = ".".join(map(str, error["loc"])) or "the top level"
        raise Refused(f"the reply's JSON is malformed at {where}: {error['msg']}") from None
