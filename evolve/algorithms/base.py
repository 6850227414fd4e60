"""What the algorithms that learn from a benchmark's tasks have in common."""

import logging
from collections.abc import Awaitable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from math import ceil
from random import Random
from typing import ClassVar, Literal

from pydantic import PositiveInt

from germline.evolve import journal
from germline.evolve.algorithm import Algorithm
from germline.evolve.candidates import Duplicate
from germline.evolve.errors import MachineryError, Refused, SetupError
from germline.evolve.proposals import FailedCall
from germline.evolve.results import Results, Task
from germline.evolve.schema import Settings
from germline.evolve.text import first_line
from germline.store import Snapshot

log = logging.getLogger("germline")


MAX_LOST_STEPS = 3
"""Steps in a row that failed requests may cost. They are few, and an outage would use them up."""


class EvidenceParameters(Settings):
    max_evidence_chars: PositiveInt = 24_000
    """How much of the target's attempts one prompt may hold."""


@dataclass(frozen=True)
class Scored:
    """A candidate with its results on the tasks that pick the leader."""

    snapshot: Snapshot
    results: Results
    fitness: float

    @property
    def generation(self) -> int:
        return self.snapshot.generation or 0

    @property
    def rank(self) -> tuple[float, int]:
        """Higher is better, and ties go to the earlier."""
        return self.fitness, -self.generation


def best_first(candidates: Iterable[Scored]) -> list[Scored]:
    return sorted(candidates, key=lambda each: each.rank, reverse=True)


def roulette[T](random: Random, items: Sequence[T], weights: Iterable[float], k: int) -> list[T]:
    """Draw with replacement by weight, or evenly if no weight is above zero."""
    shares = [max(0.0, weight) for weight in weights]
    return random.choices(items, shares if any(shares) else None, k=k)


def chunks[T](items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class TaskAlgorithm(Algorithm):
    """An algorithm whose worker learns from tasks, one step after another."""

    # Whether a program will do is for `check` to say, whatever its components are called.
    program_scope: ClassVar[Set[str] | None] = {"*"}

    _epoch: tuple[int, Sequence[Task]] | None = None
    _lost: Sequence[FailedCall] = ()

    def require(self, *splits: Literal["train", "dev"]) -> None:
        """Refuse to start without a benchmark that has these splits, or without a worker."""
        name = type(self).__name__
        if self.benchmark is None:
            raise SetupError(
                f"{name} evolves an agent on a benchmark, and this task has no benchmark. "
                "For a program with an evaluator, use islands or gepa."
            )
        if self.run.settings.minimize:
            raise SetupError(f"{name} cannot minimize: a benchmark scores a failed attempt as 0")
        for split in splits:
            if not getattr(self.benchmark, split):
                raise SetupError(f"{name} needs {split} tasks, but benchmark.splits.{split} is 0")
        self.require_worker()

    def require_worker(self) -> None:
        _ = self.worker

    def batches_per_epoch(self, size: int) -> int:
        return ceil(len(self.train) / size)

    def batch(self, number: int, size: int, *, shuffle: bool = True) -> Sequence[Task]:
        """A batch of train tasks, counted from 0 through all epochs. Each has its own order."""
        epoch, index = divmod(number, self.batches_per_epoch(size))
        if self._epoch is None or self._epoch[0] != epoch:
            random = Random(f"{self.run.settings.seed}/epoch-{epoch}")
            self._epoch = epoch, random.sample(self.train, len(self.train))
        return (self._epoch[1] if shuffle else self.train)[index * size : (index + 1) * size]

    @contextmanager
    def step(self) -> Iterator[None]:
        """A search that settles repeats itself, so a duplicate is no sign of a broken worker."""
        lost, self._lost = self._lost, ()
        if len(lost) == MAX_LOST_STEPS:
            raise MachineryError(
                f"{len(lost)} steps in a row were lost, the last because {lost[-1]}\n"
                "Fix that, and resume."
            )
        with super().step():
            try:
                yield
            except Duplicate as duplicate:
                self.pass_over(str(duplicate))
            except FailedCall as failure:
                self._lost = [*lost, failure]
                raise

    def pass_over(self, reason: str) -> None:
        """Record why something made no candidate, without counting towards `max_fruitless`."""
        key = journal.current().next_key("refusal")
        self.run.store.records.put(journal.KIND, key, {"reason": reason})
        log.info("Passed over: %s", first_line(reason))

    async def try_each[T](self, work: Iterable[Awaitable[T]]) -> list[T | None]:
        """Like `gather`, but a refusal gives None. Only if all are refused is the step refused."""

        async def attempt(awaitable: Awaitable[T]) -> tuple[T | None, Refused | None]:
            try:
                return await awaitable, None
            except Duplicate as duplicate:
                self.pass_over(str(duplicate))
                return None, None
            except Refused as refusal:
                return None, refusal

        outcomes = await self.gather(map(attempt, work))
        refusals = [refusal for _, refusal in outcomes if refusal]
        last = refusals.pop() if 0 < len(refusals) == len(outcomes) else None
        for refusal in refusals:
            self.pass_over(str(refusal))
        if last:
            raise last
        return [value for value, _ in outcomes]

    async def score(self, candidate: Snapshot, decision: str = "") -> Scored:
        """Evaluate a candidate on `selection_tasks`, record that, and let it lead if it is best."""
        results = await self.evaluate(candidate)
        self.record(candidate, results, decision)
        self.promote(candidate, results)
        return Scored(candidate, results, self.fitness(results))

    async def recall_members(self) -> list[Scored]:
        """The members and the leader, best first, scored by the present evaluator."""
        members = dict.fromkeys([*self.members.values(), self.leader])
        return best_first(await self.gather(map(self.score, members)))

    def keep(self, group: str, population: Iterable[Scored]) -> None:
        """Make these the only members, on branches `<group>/<slot>` that are reused."""
        newcomers = dict.fromkeys(each.snapshot for each in population)
        for name, member in list(self.members.items()):
            if member in newcomers:
                del newcomers[member]
            else:
                del self.members[name]
        free = (name for slot in count() if (name := f"{group}/{slot}") not in self.members)
        self.members.update(zip(free, newcomers, strict=False))
