"""The loop: patch from failures and successes, merge, clip to the budget, gate on dev."""

from collections.abc import Sequence, Set
from typing import Any, ClassVar

from pydantic import BaseModel

from germline.evolve.algorithms.base import TaskAlgorithm, chunks
from germline.evolve.algorithms.replies import record_in, text_in
from germline.evolve.algorithms.skillopt.parameters import SkillOptParameters
from germline.evolve.algorithms.skillopt.patches import BEGIN, Patch, Ranking, apply, with_guidance
from germline.evolve.errors import Refused
from germline.evolve.results import Task, Trajectory
from germline.store import Snapshot

REJECTIONS_SHOWN = 5


class SkillOpt(TaskAlgorithm):
    """Trains an agent's skill files with a few edits per batch, keeping those that help on dev."""

    evolve_scope: ClassVar[Set[str]] = {"skill"}
    observation_scope: ClassVar[Set[str]] = {"skill", "prompt"}

    class State(BaseModel):
        batches: int = 0
        epochs: int = 0
        epoch_end: int | None = None
        """The incumbent's generation when the last epoch ended."""
        notes: str = ""
        """The meta skill: the worker's advice to itself."""
        rejected: list[tuple[str, str]] = []
        """The latest patches that were not kept, each with the reason."""

    Parameters = SkillOptParameters
    params: SkillOptParameters
    state: State

    @property
    def selection_tasks(self) -> Sequence[Task]:
        return self.dev

    def check(self) -> None:
        self.require("train", "dev")

    async def evolve(self) -> Snapshot:
        await self.baseline()
        params, state = self.params, self.state
        per_epoch = self.batches_per_epoch(params.batch_size)
        while state.epochs < params.num_epochs:
            if state.batches >= (state.epochs + 1) * per_epoch:
                with self.step():
                    await self._end_epoch()
            elif params.max_steps is None or state.batches < params.max_steps:
                with self.step():
                    state.batches += 1
                    await self._learn(self.batch(state.batches - 1, params.batch_size))
            else:
                break
        return self.leader

    async def _learn(self, batch: Sequence[Task]) -> None:
        attempts = (await self.evaluate(self.leader, batch)).trajectories
        groups = [
            (kind, chunk)
            for kind in (False, True)
            for chunk in chunks(
                [each for each in attempts if self._succeeded(each) == kind],
                self.params.reflection_minibatch_size,
            )
        ]
        patches = await self.try_each(self._reflect(*group) for group in groups)
        by_kind: dict[bool, list[Patch]] = {False: [], True: []}
        for (kind, _), patch in zip(groups, patches, strict=True):
            if patch and patch.edits:
                by_kind[kind].append(patch)
        failures, successes = await self.gather(map(self._reduce, by_kind.values()))
        patch = await self._clip(await self._merge([failures, successes], failures_first=True))
        try:
            changes = apply(self.read(self.leader, "rw"), patch.edits)
            if not changes:
                self.pass_over("the patch changes nothing")
            elif not await self._gate(changes, f"Patch {', '.join(changes)}\n\n{patch}", "patch"):
                self._reject(patch, "it did not raise the score on held-out tasks")
        except Refused as refusal:
            self._reject(patch, str(refusal))
            raise

    async def _reflect(self, succeeded: bool, attempts: Sequence[Trajectory]) -> Patch:
        evidence = self.evidence(attempts, self.params.max_evidence_chars)
        return record_in(await self._ask("reflect", succeeded=succeeded, evidence=evidence), Patch)

    async def _reduce(self, patches: list[Patch]) -> Patch:
        """Merge a few at a time, until one remains."""
        while len(patches) > 1:
            patches = await self.gather(
                map(self._merge, chunks(patches, self.params.merge_batch_size))
            )
        return patches[0] if patches else Patch(edits=[])

    async def _merge(self, patches: Sequence[Patch], *, failures_first: bool = False) -> Patch:
        """If the worker cannot combine the patches, their edits are simply put together."""
        patches = [patch for patch in patches if patch.edits]
        if len(patches) > 1:
            try:
                reply = await self._ask("merge", patches=patches, failures_first=failures_first)
                return record_in(reply, Patch)
            except Refused as refusal:
                self.pass_over(str(refusal))
        return Patch(edits=list(dict.fromkeys(edit for each in patches for edit in each.edits)))

    async def _clip(self, patch: Patch) -> Patch:
        """Keep the edits that the worker ranks highest or, failing that, the first ones."""
        budget, numbers = self.params.edit_budget, range(1, len(patch.edits) + 1)
        if len(patch.edits) <= budget:
            return patch
        ranking = []
        try:
            ranking = record_in(await self._ask("rank", edits=patch.edits), Ranking).ranking
        except Refused as refusal:
            self.pass_over(str(refusal))
        best = list(dict.fromkeys(each for each in ranking if each in numbers)) or numbers
        # A later edit may be anchored on an earlier one, so their order stays.
        return Patch(edits=[patch.edits[number - 1] for number in sorted(best[:budget])])

    async def _gate(self, changes: dict[str, str], message: str, operator: str) -> bool:
        """Make the change the incumbent only if the dev score rises."""
        child = self.commit(self.draft(self.leader, changes), message, operator=operator)
        results = await self.evaluate(child)
        accepted = self.promote(child, results)
        verdict = "accepted: the dev score rose" if accepted else "rejected: no gain on dev"
        self.record(child, results, verdict)
        return accepted

    async def _end_epoch(self) -> None:
        params, state = self.params, self.state
        state.epochs += 1
        try:
            if state.epoch_end is not None and (params.use_meta_skill or params.use_slow_update):
                await self._look_back(self.get(state.epoch_end))
        finally:
            state.epoch_end = self.leader.generation

    async def _look_back(self, previous: Snapshot) -> None:
        """Rewrite the notes and the guidance from how two epochs' versions did on one sample."""
        params = self.params
        tasks = self.random.sample(self.train, min(params.slow_update_samples, len(self.train)))
        then, now = await self.gather(self.evaluate(v, tasks) for v in (previous, self.leader))
        outcomes = [(task, then.per_task[task], now.per_task[task]) for task in now.per_task]
        evidence = [self.evidence(each, params.max_evidence_chars // 2) for each in (then, now)]

        async def write(tag: str) -> str:
            reply = await self._ask("look_back", tag=tag, outcomes=outcomes, evidence=evidence)
            return text_in(reply, tag)

        wanted = {"notes": params.use_meta_skill, "guidance": params.use_slow_update}
        tags = [tag for tag in wanted if wanted[tag]]
        written = dict(zip(tags, await self.try_each(map(write, tags)), strict=True))
        self.state.notes = written.get("notes") or self.state.notes
        skills = self.read(self.leader, "rw")
        if (guidance := written.get("guidance")) and skills:
            path = min(skills, key=lambda p: (BEGIN not in skills[p], not p.endswith(".md"), p))
            changes = {path: with_guidance(skills[path], guidance)}
            await self._gate(changes, f"Rewrite the guidance in {path}", "slow-update")

    async def _ask(self, template: str, **values: Any) -> str:
        system = self.render(
            "system",
            read_only=self.read(self.leader, "r"),
            patterns=self.leader.rules.components["skill"],
        )
        prompt = self.render(
            template,
            skills=self.read(self.leader, "rw"),
            notes=self.state.notes,
            rejected=self.state.rejected,
            budget=self.params.edit_budget,
            **values,
        )
        return await self.ask(prompt, system=system)

    def _succeeded(self, attempt: Trajectory) -> bool:
        return attempt.status == "ok" and (attempt.score or 0.0) > self.params.success_threshold

    def _reject(self, patch: Patch, reason: str) -> None:
        self.state.rejected = [*self.state.rejected, (str(patch), reason)][-REJECTIONS_SHOWN:]
