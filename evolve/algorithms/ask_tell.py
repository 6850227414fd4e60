"""The islands with the breeding left to a caller: ask and tell."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from random import Random

from germline.evolve import journal
from germline.evolve.agent import Agent, Request
from germline.evolve.algorithm import Algorithm
from germline.evolve.algorithms.islands.algorithm import Islands
from germline.evolve.algorithms.islands.population import Member
from germline.evolve.algorithms.islands.state import Plan
from germline.evolve.candidates import Duplicate
from germline.evolve.edits import as_text
from germline.evolve.errors import BudgetReached, SetupError
from germline.evolve.results import Results, Trajectory
from germline.store import Snapshot

OPERATOR = "tell"
Contents = Mapping[str, str | bytes | None]


def contents(snapshot: Snapshot) -> dict[str, str | bytes]:
    """The files in scope: text as text, and others as bytes. Links are left out."""
    files = {path: file.content for path, file in snapshot.files.items() if not file.is_link}
    return {path: raw if (text := as_text(raw)) is None else text for path, raw in files.items()}


@dataclass(frozen=True)
class Scored:
    """A candidate with its evaluation."""

    snapshot: Snapshot
    results: Results = field(repr=False)
    island: int
    """Where its children compete."""
    inspirations: tuple[Scored, ...] = field(default=(), repr=False)
    """Other good members, which the islands would show a model beside this parent."""

    @property
    def files(self) -> dict[str, str | bytes]:
        return contents(self.snapshot)

    @property
    def score(self) -> float | None:
        return self.results.score

    @property
    def generation(self) -> int:
        return self.snapshot.generation or 0


class _Caller(Agent):
    """Takes a worker's place in the plans. It calls us, and is never called."""

    async def _run(self, request: Request) -> Trajectory:
        raise SetupError("ask and tell has no worker")


class Guided(Islands):
    """It shares its checkpoint with `Islands`, so either can carry on the other's run."""

    def __init__(self, launched: Algorithm) -> None:
        if type(launched) is not Islands:
            raise SetupError(f"ask and tell needs islands, not {type(launched).__name__}")
        params = launched.params.model_dump() | {"operators": {"diff": 1}, "repair_weight": 0}
        super().__init__(
            launched.run, launched.target, [_Caller(OPERATOR)], launched.benchmark, params
        )
        self.ready, self.closing = asyncio.Event(), asyncio.Event()
        self._asked = count()
        self._adopting: set[asyncio.Task[Scored]] = set()

    async def evolve(self) -> Snapshot:
        await self._populate()
        for _ in [*self.run.steps.interrupted]:
            with suppress(BudgetReached), self.step():
                await self._finish_interrupted()
        self.ready.set()
        try:
            await self.closing.wait()
            await asyncio.gather(*self._adopting, return_exceptions=True)
        finally:
            self.closing.set()
            for task in self._adopting:
                task.cancel()
            await asyncio.gather(*self._adopting, return_exceptions=True)
        self._check_budget()
        return self.leader

    async def choose_parent(self) -> Scored:
        self._check_open()
        self._check_budget()
        seed = f"{self.run.settings.seed}/{self.steps_done}/{next(self._asked)}"
        plan = self._planner.plan(Random(seed))
        inspirations = [
            _scored(await self._recall(each), plan.island) for each in plan.inspirations
        ]
        return _scored(await self._recall(plan.parents[0]), plan.island, tuple(inspirations))

    async def adopt(self, parent: Scored, changes: Contents, message: str) -> Scored:
        """Commit, evaluate and admit. A repeat gives the earlier candidate, free of charge."""
        self._check_open()
        self._adopting.add(task := asyncio.create_task(self._adopt(parent, changes, message)))
        task.add_done_callback(self._adopting.discard)
        return await task

    async def _adopt(self, parent: Scored, changes: Contents, message: str) -> Scored:
        self._check_budget()
        island = parent.island % len(self._islands)
        if parent.snapshot.store.path != self.run.store.path:
            raise SetupError(f"the parent belongs to another run, {parent.snapshot.store.path}")
        draft = self.draft(self.get(parent.generation), changes)
        original = None
        with self.step():
            journal.current().step.group = self._islands[island].name
            try:
                child = self.commit(draft, message, operator=OPERATOR)
            except Duplicate as duplicate:
                original = duplicate.original
                raise
            member = await self._take_in(child, island)
        if original:
            member = await self._recall(original.generation or 0)
        return _scored(member, island)

    async def _take_in(self, child: Snapshot, island: int) -> Member:
        parent = await self._recall(child.parents[0].generation or 0)
        member = await self._score(child, self._islands[island])
        improved = member.fitness > parent.fitness
        plan = Plan(operator=OPERATOR, parents=(parent.generation,))
        self._learn(plan, self._gain(member, parent) if improved else 0.0)
        self._admit(member, island, improved=improved)
        self._migrate_if_due()
        return member

    async def _finish_interrupted(self) -> None:
        """Admit what a stopped run had committed, since nobody will tell of it again."""
        prefix = journal.step_prefix(journal.current().step.number)
        for _, entry in [*self.run.store.records.scan(journal.KIND, prefix)]:
            if "generation" in entry:
                child = self.get(entry["generation"])
                names = [island.name for island in self._islands]
                group = child.trailers.get("Group", "")
                await self._take_in(child, names.index(group) if group in names else 0)

    def _check_open(self) -> None:
        if self.closing.is_set():
            raise SetupError("the search has been closed")

    def _check_budget(self) -> None:
        needed = self.run.settings.samples * len(self.selection_tasks or [None])
        if reason := self.run.meter.reached(evaluations_needed=needed):
            raise BudgetReached(reason)


def _scored(member: Member, island: int, inspirations: tuple[Scored, ...] = ()) -> Scored:
    return Scored(member.snapshot, member.results, island, inspirations)
