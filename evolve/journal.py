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
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any

from germline.evolve.results import Usage
from germline.store import Store

KIND = "journal"
OUTSIDE_STEPS = 0


def step_prefix(step: int) -> str:
    return f"{step:09d}/"


def step_of(key: str) -> int:
    return int(key.partition("/")[0])


@dataclass
class Step:
    number: int
    seed: int
    is_new: bool = False
    """Whether it is running for the first time, so that no entry can be waiting."""
    model: str | None = None
    """The worker that the step last called, which is credited with what it then commits."""
    group: str | None = None
    """The part of the population that it breeds for."""
    usage: Usage = field(default_factory=Usage)
    _credited: float = 0.0

    def take_cost(self) -> float:
        """The dollars that the step has spent since it last made a candidate."""
        cost, self._credited = self.usage.cost - self._credited, self.usage.cost
        return cost


class Thread:
    """One line of work inside a step, whose calls always come in the same order."""

    def __init__(self, step: Step, prefix: str | None = None) -> None:
        self.step = step
        self._prefix = prefix or step_prefix(step.number)
        self._ordinals: Counter[str] = Counter()

    @cached_property
    def random(self) -> Random:
        return Random(f"{self.step.seed}/{self._prefix}")

    def next_key(self, kind: str) -> str:
        self._ordinals[kind] += 1
        return f"{self._prefix}{kind}-{self._ordinals[kind]}"

    def fork(self) -> Thread:
        return Thread(self.step, f"{self.next_key('fork')}/")


_current: ContextVar[Thread] = ContextVar("journal thread")


def current() -> Thread:
    return _current.get()


def recall(store: Store, key: str) -> Any | None:
    """The entry that an earlier run of the present step has left."""
    return None if current().step.is_new else store.records.get(KIND, key)


@contextmanager
def following(thread: Thread) -> Iterator[None]:
    token = _current.set(thread)
    try:
        yield
    finally:
        _current.reset(token)


async def gather[T](work: Iterable[Awaitable[T]]) -> list[T]:
    """Await everything at once, each on a thread of its own, so that timing cannot change keys."""

    async def follow(thread: Thread, awaitable: Awaitable[T]) -> T:
        with following(thread):
            return await awaitable

    return await finish_all([follow(current().fork(), each) for each in work])


async def finish_all[T](work: list[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but a failure waits for its siblings, whose work is paid for."""
    if len(work) == 1:
        return [await work[0]]
    results = []
    for result in await asyncio.gather(*work, return_exceptions=True):
        if isinstance(result, BaseException):
            raise result
        results.append(result)
    return results
