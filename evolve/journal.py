"""Steps, and the journal that lets an interrupted step run again free of charge.

Whatever a step cannot compute twice (a model's reply, a commit, a choice that depends on other
steps) is recorded under the step's number and its ordinal there. On resume the open steps run
again from their start, and find those entries waiting.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from random import Random
from typing import TypeVar

T = TypeVar("T")

KIND = "journal"
OUTSIDE_STEPS = 0


def step_prefix(step: int) -> str:
    return f"{step:09d}/"


def step_of(key: str) -> int:
    return int(key.partition("/")[0])


class Thread:
    """One line of work inside a step, whose calls always come in the same order."""

    def __init__(self, prefix: str, seed: int) -> None:
        self._prefix = prefix
        self._seed = seed
        self._ordinals: Counter[str] = Counter()

    @cached_property
    def random(self) -> Random:
        return Random(f"{self._seed}/{self._prefix}")

    def next_key(self, kind: str) -> str:
        self._ordinals[kind] += 1
        return f"{self._prefix}{kind}-{self._ordinals[kind]}"

    def fork(self) -> "Thread":
        return Thread(f"{self.next_key('fork')}/", self._seed)


_current: ContextVar[Thread] = ContextVar("journal thread")


def current() -> Thread:
    return _current.get()


@contextmanager
def following(thread: Thread) -> Iterator[None]:
    token = _current.set(thread)
    try:
        yield
    finally:
        _current.reset(token)


async def gather(work: Iterable[Awaitable[T]]) -> list[T]:
    """Await everything at once, each on a thread of its own, so that timing cannot change keys."""

    async def follow(thread: Thread, awaitable: Awaitable[T]) -> T:
        with following(thread):
            return await awaitable

    return await finish_all([follow(current().fork(), each) for each in work])


async def finish_all(work: list[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but a failure waits for its siblings, whose work is paid for."""
    if len(work) == 1:
        return [await work[0]]
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
