"""The loop: plan, breed, score, admit."""

from random import Random

from germline.evolve import journal
from germline.evolve.algorithm import Algorithm
from germline.evolve.algorithms.islands.archive import Archive
from germline.evolve.algorithms.islands.arms import weigh_arms
from germline.evolve.algorithms.islands.bandit import Arm
from germline.evolve.algorithms.islands.lessons import draw_lessons
from germline.evolve.algorithms.islands.operators import Breeding
from germline.evolve.algorithms.islands.parameters import IslandsParameters
from germline.evolve.algorithms.islands.planner import Planner
from germline.evolve.algorithms.islands.population import Island, Member, migrants
from germline.evolve.algorithms.islands.state import IslandsState, Plan, defer
from germline.evolve.edits import adapt_step
from germline.evolve.errors import Refused, SetupError
from germline.evolve.inbox import Inbox
from germline.evolve.results import Results
from germline.store import Snapshot

MAX_GAIN = 1e300
"""Evaluators use the largest float as a penalty, and sums of gains must stay finite."""


class Islands(Algorithm):
    """Steady-state evolution on islands, with git merges. For programs and whole harnesses."""

    Parameters = IslandsParameters
    State = IslandsState
    params: IslandsParameters
    state: IslandsState

    def check(self) -> None:
        params, state = self.params, self.state
        self._arms = weigh_arms(params, self.workers.values(), self.start)
        self._islands = [
            Island(f"island-{index}", params.island_size, self.members)
            for index in range(params.islands)
        ]
        self._archive = Archive(
            params.archive_size,
            self.members,
            features=params.features,
            bins=params.feature_bins,
            ranges=state.feature_ranges,
            start=self.start,
        )
        self._planner = Planner(params, state, self._islands, self._archive, self._arms, self.get)
        self._inbox = Inbox(self)
        self._living: dict[int, Member] = {}
        self._drawing_lessons = False

    async def evolve(self) -> Snapshot:
        await self._populate()
        await self.keep_stepping(self._step, at_once=self._at_once, overtime=self._inbox.waiting)

    @property
    def _at_once(self) -> int:
        requests = self.run.settings.concurrency if any(arm.model for arm in self._arms) else 1
        slots = self.target.executor.slots
        # One of each makes the run sequential, and so repeatable from its seed.
        return 1 if requests == slots == 1 else requests + slots

    async def _step(self) -> None:
        plan = self.decide(Plan, self._plan, changes=("unmerged", "conflicted", "broken"))
        if plan.operator == "lessons":
            await self._learn_lessons(plan)
        elif plan.submission:
            child = await self._score(self._inbox.take(plan.submission))
            self._admit(child, plan.island, improved=child.ok)
        else:
            await self._breed(plan)

    def _plan(self, random: Random) -> Plan:
        if commit := self._inbox.poll():
            return Plan(operator="inbox", submission=commit)
        if self._lessons_are_due():
            models = [arm.model for arm in self._arms if arm.model and arm.operator != "merge"]
            if models:
                return Plan(operator="lessons", model=random.choice(models))
        return self._planner.plan(random).model_copy(update={"seed": self.run.settings.seed})

    def _lessons_are_due(self) -> bool:
        """Not at the end of a run, where every prompt would be sent before they came."""
        since = (self.run.store.latest_generation or 0) - self.state.lessons_at
        return (
            0 < self.params.lesson_interval <= since
            and not self._drawing_lessons
            and self.run.meter.generations_left >= 2 * self._at_once - 1
        )

    async def _learn_lessons(self, plan: Plan) -> None:
        """The interval counts from the reply, so that such calls never overlap."""
        self._drawing_lessons = True
        try:
            worker = self.workers.get(plan.model or "")
            self.state.lessons = await draw_lessons(self, worker, self.state.lessons)
        finally:
            self._drawing_lessons = False
            self.state.lessons_at = self.run.store.latest_generation or 0

    async def _breed(self, plan: Plan) -> None:
        island = plan.island % len(self._islands)
        step = journal.current().step
        step.group, step.seed = self._islands[island].name, plan.seed
        parents = [await self._recall(generation) for generation in plan.parents]
        inspirations = [await self._recall(generation) for generation in plan.inspirations]
        to_beat = max(parents, key=lambda parent: parent.fitness)
        if plan.operator == "repair" and to_beat.snapshot.parents:
            to_beat = await self._recall(to_beat.snapshot.parents[0].generation or 0)
        breeding = Breeding(self, self.params, plan, parents, inspirations, self.state.lessons)
        try:
            child = await self._score(await breeding.child(), self._islands[island])
        except Refused:
            self._learn(plan, gain=0.0)
            raise
        improved = child.fitness > to_beat.fitness
        self._learn(plan, self._gain(child, to_beat) if improved else 0.0)
        if child.results.failure and plan.model and plan.operator != "repair":
            defer(self.state.broken, child.generation, island)
        self._admit(child, island, improved=improved)
        self._migrate_if_due()

    def _gain(self, child: Member, parent: Member) -> float:
        if not parent.ok:
            return self.state.bandit.typical_gain or 1
        return min(child.fitness - parent.fitness, MAX_GAIN)

    def _learn(self, plan: Plan, gain: float) -> None:
        state = self.state
        state.bandit.update(Arm(plan.operator, plan.model), gain, self.step_usage)
        if plan.operator == "tune":
            state.tune_step = adapt_step(state.tune_step, gain > 0)
        if self.params.selection == "weighted":
            state.children[plan.parents[0]] = state.children.get(plan.parents[0], 0) + 1
            state.children = {n: count for n, count in state.children.items() if n in self._living}

    async def _score(self, candidate: Snapshot, island: Island | None = None) -> Member:
        """Only a candidate whose first sample could earn it a place gets the other samples."""
        results = await self.evaluate(candidate, samples=1)
        if self.run.settings.samples > 1 and results.score is not None:
            if (
                island
                and not self.params.features
                and not island.would_admit(self.fitness(results))
            ):
                return Member(candidate, candidate.generation or 0, results, float("-inf"))
            results = await self.evaluate(candidate)
        return self._member(candidate, results)

    def _admit(self, child: Member, index: int, *, improved: bool) -> None:
        homes = [self._islands[index].name] if self._settle(child, index, improved=improved) else []
        if self._archive.admit(child):
            homes.append(self._archive.name)
        leads = child.ok and self.promote(child.snapshot, child.results)
        if leads:
            self.state.crowned = child.generation
        decision = f"joined {' and '.join(homes)}" if homes else "not kept"
        self.record(child.snapshot, child.results, f"new best, {decision}" if leads else decision)
        if homes:
            self._take_census()

    def _settle(self, member: Member, index: int, *, improved: bool) -> bool:
        """Put a member on an island. Of it and the island's best, the lesser awaits a merge."""
        island = self._islands[index]
        best = island.ranked()[0] if len(island) else None
        if improved and best and best.snapshot not in (member.snapshot, *member.snapshot.parents):
            lesser = best if member.fitness > best.fitness else member
            defer(self.state.unmerged, lesser.generation, index)
        return island.admit(member)

    def _migrate_if_due(self) -> None:
        self.state.since_migration += 1
        if 0 < self.params.migration_interval <= self.state.since_migration:
            self.state.since_migration = 0
            for member, index in migrants(self._islands, self.params.migration_rate):
                if not self._islands[index].holds(member):
                    self._settle(member, index, improved=True)

    async def _populate(self) -> None:
        """Read the population back from its branches, or found it on the start."""
        start = self._member(self.start, await self.baseline())
        if start.ok and (missing := self._archive.missing_features(start)):
            raise SetupError(
                f"algorithm.features names {missing[0]!r}, which is neither a numeric metric of "
                "the start nor one of complexity, diversity and score"
            )
        branches = dict(self.members)
        scored = await self.gather(self.evaluate(snapshot) for snapshot in branches.values())
        homeless = []
        for (slot, snapshot), results in zip(branches.items(), scored, strict=True):
            member = self._member(snapshot, results)
            self.record(snapshot, results)
            self.promote(snapshot, results)
            groups = (*self._islands, self._archive)
            if not (member.ok and any(group.restore(slot, member) for group in groups)):
                del self.members[slot]
                homeless.append(member)
        # Changed settings or `germline reevaluate` can put one from outside in the lead.
        self.promote(self.start, start.results)
        leader = await self._recall(self.leader.generation or 0)
        if leader.generation != self.state.crowned:
            self.state.crowned = leader.generation
            homeless.append(leader)
        for position, member in enumerate(homeless):
            self._islands[position % len(self._islands)].admit(member)
        for island in self._islands:
            if not len(island):
                island.admit(leader)
        self._take_census()
        self.save_members()

    def _take_census(self) -> None:
        groups = (*self._islands, self._archive)
        self._living = {member.generation: member for group in groups for member in group}

    async def _recall(self, generation: int) -> Member:
        """A member, or any earlier candidate, with its results."""
        return self._living.get(generation) or await self._score(self.get(generation))

    def _member(self, snapshot: Snapshot, results: Results) -> Member:
        return Member(snapshot, snapshot.generation or 0, results, self.fitness(results))
