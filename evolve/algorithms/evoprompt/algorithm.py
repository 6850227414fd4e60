"""A population of instructions, bred by a worker that sees nothing but their texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, model_validator

from germline.evolve.algorithms.base import Scored
from germline.evolve.algorithms.evoprompt.selection import Selection, couples, donors, top
from germline.evolve.algorithms.instruction import InstructionAlgorithm
from germline.evolve.candidates import Duplicate
from germline.evolve.results import Task
from germline.evolve.schema import Settings
from germline.store import Snapshot


@dataclass(frozen=True)
class Mating:
    parents: Sequence[Scored]
    inspirations: Sequence[Scored] = ()


class EvoPrompt(InstructionAlgorithm):
    """Breeds a population of instructions by GA or differential evolution. Needs only dev."""

    class Parameters(Settings):
        variant: Literal["ga", "de"] = "ga"
        population_size: int = Field(10, ge=2, le=1000)
        max_steps: NonNegativeInt = 10
        """Generations of the whole population."""
        selection: Selection = "wheel"
        survivor_selection: Literal["topk", "standard"] = "topk"
        donor_random: bool = False
        """Whether DE applies a difference to a random member instead of the best so far."""

        @model_validator(mode="after")
        def _enough_donors(self) -> Self:
            if self.variant == "de" and self.population_size < 4:
                raise ValueError("the variant de needs a population_size of at least 4")
            return self

    class State(BaseModel):
        founded: bool = False
        steps: int = 0

    params: Parameters
    state: State

    @property
    def selection_tasks(self) -> Sequence[Task]:
        return self.dev

    def check(self) -> None:
        self.require("dev")
        self.require_instruction()

    async def evolve(self) -> Snapshot:
        await self.baseline()
        slots = [f"member/{slot}" for slot in range(self.params.population_size)]
        members = {slot: self.members.get(slot, self.start) for slot in slots}
        self.members.clear()
        self.members.update(members)
        population = await self.gather(map(self.score, members.values()))
        while not self.state.founded or self.state.steps < self.params.max_steps:
            with self.step():
                children, survivors = await self._generation(population)
                self._record_fates(children, survivors, population)
                population = survivors
                self.members.update(zip(slots, (each.snapshot for each in survivors), strict=True))
        return self.leader

    async def _generation(self, population: list[Scored]) -> tuple[list[Scored], list[Scored]]:
        """The children, and the next population."""
        params = self.params
        if not self.state.founded:
            self.state.founded = True
            first, *others = population
            children = await self._breed("paraphrase", [Mating([first]) for _ in others])
            return children, [first, *children]
        self.state.steps += 1
        if params.variant == "ga":
            matings = [Mating(pair) for pair in couples(population, params.selection, self.random)]
            children = await self._breed("cross", matings)
            if params.survivor_selection == "standard":
                return children, children
            return children, top([*population, *children], len(population))
        best, matings = await self.score(self.leader), []
        for slot, occupant in enumerate(population):
            a, b, c = donors(population, slot, self.random)
            matings.append(Mating([occupant, c if params.donor_random else best], [a, b]))
        trials = await self._breed("differential", matings)
        pairs = zip(population, trials, strict=True)
        return trials, [new if new.fitness > old.fitness else old for old, new in pairs]

    async def _breed(self, operator: str, matings: Sequence[Mating]) -> list[Scored]:
        """One child for each mating. Where the worker gives none, the first parent stands in."""

        async def request(mating: Mating) -> Snapshot:
            texts = [self.instruction(e.snapshot) for e in (*mating.parents, *mating.inspirations)]
            return await self.rewrite(
                mating.parents[0].snapshot, self.render(operator, texts=texts)
            )

        async def bear(mating: Mating, draft: Snapshot | None) -> Scored:
            if draft is None:
                return mating.parents[0]
            try:
                child = self.commit(
                    draft,
                    self.subject(draft),
                    operator=operator,
                    other_parents=[each.snapshot for each in mating.parents[1:]],
                    inspirations=[each.snapshot for each in mating.inspirations],
                )
            except Duplicate as duplicate:
                self.pass_over(str(duplicate))
                child = duplicate.original
            return await self.score(child)

        replies = await self.try_each(map(request, matings))
        return await self.gather(map(bear, matings, replies, strict=True))

    def _record_fates(
        self, children: Sequence[Scored], survivors: Sequence[Scored], elders: Sequence[Scored]
    ) -> None:
        living, known = ({each.generation for each in group} for group in (survivors, elders))
        for child in children:
            if child.generation not in known:
                fate = "joined the population" if child.generation in living else "outscored"
                self.record(child.snapshot, child.results, fate)
