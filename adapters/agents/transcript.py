"""What an attempt's model was told and what it said, at a size in line with what was new."""

import json
from collections import deque
from dataclasses import dataclass
from itertools import count
from operator import attrgetter
from typing import NamedTuple

from germline.adapters.models.wire import Json

MAX_BYTES = 8 << 20
"""Of messages as JSON. Past this, those in the middle are left out."""
_OPEN_CONVERSATIONS = 64


@dataclass
class _Conversation:
    number: int
    latest: list[Json]
    """Its last request, followed by the reply."""


class _Line(NamedTuple):
    conversation: int
    message: Json
    size: int


class Transcript:
    def __init__(self) -> None:
        self._open: deque[_Conversation] = deque(maxlen=_OPEN_CONVERSATIONS)
        self._numbers = count()
        self._head: list[_Line] = []
        self._tail: deque[_Line] = deque()
        self._all_bytes = self._tail_bytes = self._left_out = 0

    @property
    def messages(self) -> list[Json]:
        """Every conversation, in the order they began."""
        if not self._left_out:
            return _by_conversation([*self._head, *self._tail])
        gap = {"role": "user", "content": f"[... {self._left_out:,} messages left out ...]"}
        return [*_by_conversation(self._head), gap, *_by_conversation([*self._tail])]

    def add(self, asked: list[Json], reply: Json) -> None:
        """Of a request that carries a conversation on, only what is new or changed is kept."""
        replies = (place for place, each in enumerate(asked) if each.get("role") == "assistant")
        place = max(replies, default=-1)
        if conversation := self._carried_on(asked[: place + 1]):
            news = [*_changed(asked[:place], conversation.latest), *asked[place + 1 :]]
            self._open.remove(conversation)
        else:
            conversation, news = _Conversation(next(self._numbers), []), asked
        conversation.latest = [*asked, reply]
        self._open.appendleft(conversation)
        for message in (*news, reply):
            self._keep(_Line(conversation.number, message, len(json.dumps(message, default=dict))))

    def _carried_on(self, history: list[Json]) -> _Conversation | None:
        """The one whose last reply ends this history. Of several, the one that it repeats."""
        said = _said(history[-1]) if history else None
        alike = [each for each in self._open if _said(each.latest[-1]) == said]
        return max(alike, key=lambda each: each.latest[:-1] == history[:-1], default=None)

    def _keep(self, line: _Line) -> None:
        self._all_bytes += line.size
        if self._all_bytes <= MAX_BYTES // 2:
            self._head.append(line)
            return
        self._tail.append(line)
        self._tail_bytes += line.size
        while self._tail_bytes > MAX_BYTES // 2:
            self._tail_bytes -= self._tail.popleft().size
            self._left_out += 1


def _said(reply: Json) -> object:
    """A reply may come back with other fields than it left with, but with the same text."""
    return reply.get("content") or ""


def _changed(history: list[Json], known: list[Json]) -> list[Json]:
    """Agents blank old observations, drop them, or rewrite their system prompt for each turn."""
    if history == known[:-1]:
        return []
    texts = set(map(repr, known))
    return [message for message in history if repr(message) not in texts]


def _by_conversation(lines: list[_Line]) -> list[Json]:
    return [line.message for line in sorted(lines, key=attrgetter("conversation"))]
