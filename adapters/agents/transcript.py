"""What an attempt's model was told and what it said, at a size in line with what was new."""

import json
from collections import defaultdict, deque
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from germline.adapters.models.wire import Json

MAX_BYTES = 8 << 20
"""Of messages as JSON. Past this, those in the middle are left out."""


class _Conversation(NamedTuple):
    number: int
    marks: list[int]
    """A hash of each message of its last request."""


class _Line(NamedTuple):
    conversation: int
    message: Json
    size: int


class Transcript:
    def __init__(self) -> None:
        self._by_last_reply: defaultdict[str, list[_Conversation]] = defaultdict(list)
        self._numbers = count()
        self._head: list[_Line] = []
        self._tail: deque[_Line] = deque()
        self._bytes = self._left_out = 0

    @property
    def messages(self) -> list[Json]:
        """Every conversation, in the order they began."""
        if not self._left_out:
            return _by_conversation([*self._head, *self._tail])
        gap = {"role": "user", "content": f"[... {self._left_out:,} messages left out ...]"}
        return [*_by_conversation(self._head), gap, *_by_conversation([*self._tail])]

    def add(self, asked: list[Json], reply: Json) -> None:
        """Of a request that carries a conversation on, only what is new or changed is kept."""
        marks = [hash(repr(message)) for message in asked]
        number, news = self._carry_on(asked, marks) or (next(self._numbers), asked)
        self._by_last_reply[_said(reply)].append(_Conversation(number, marks))
        for message in (*news, reply):
            self._keep(_Line(number, message, len(json.dumps(message, default=dict))))

    def _carry_on(self, asked: list[Json], marks: list[int]) -> tuple[int, list[Json]] | None:
        """The conversation whose last reply the request holds, and the messages new to it."""
        places = [at for at, each in enumerate(asked) if each.get("role") == "assistant"]
        for place in reversed(places):
            alike, history = self._by_last_reply.get(_said(asked[place]), []), marks[:place]
            repeated = [each for each in alike if each.marks == history]
            follows = [each for each in alike if each.marks[-1:] == history[-1:]]
            # An earlier message may be an example that merely has a reply's words.
            if found := repeated or follows or (alike if place == places[-1] else []):
                alike.remove(conversation := found[-1])
                # Agents blank old observations, drop them, or rewrite their system prompt.
                known = set(conversation.marks)
                changed = [asked[at] for at, mark in enumerate(history) if mark not in known]
                return conversation.number, [*changed, *asked[place + 1 :]]
        return None

    def _keep(self, line: _Line) -> None:
        self._bytes += line.size
        is_early = self._bytes <= MAX_BYTES // 2 and not self._left_out
        (self._head if is_early else self._tail).append(line)
        while self._bytes > MAX_BYTES:
            self._bytes -= self._tail.popleft().size
            self._left_out += 1


def _said(reply: Json) -> str:
    """What stays the same of a reply that an agent sends back, whatever shape it gives it."""
    match reply:
        case {"content": str(text)} | {"content": [{"text": str(text)}, *_]} if text.strip():
            return text.strip()
        case {"tool_calls": [{"id": str(call)}, *_]}:
            return call
    return ""


def _by_conversation(lines: list[_Line]) -> list[Json]:
    return [line.message for line in sorted(lines, key=attrgetter("conversation"))]
