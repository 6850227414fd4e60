"""The loop: merge two survivors if one is due, or else reflect on a parent and mutate it."""

from collections.abc import Sequence, Set
from functools import cached_property
from math import fsum
from typing import ClassVar

from pydantic import BaseModel

from germline.evolve.algorithms.base import Scored, TaskAlgorithm
from germline.evolve.algorithms.gepa.ancestry import Ancestry
from germline.evolve.algorithms.gepa.merging import Merge, Tried, find_merge
from germline.evolve.algorithms.gepa.parameters import GepaParameters
from germline.evolve.algorithms.gepa.pool import Member, Pool
from germline.evolve.algorithms.instruction import file_text
from germline.evolve.algorithms.replies import text_in
from germline.evolve.candidates import Duplicate
from germline.evolve.edits import apply_reply, regions
from germline.evolve.errors import BudgetReached, SetupError
from germline.evolve.results import Results, Task
from germline.evolve.target import Slice
from germline.store import Snapshot


class Gepa(TaskAlgorithm):
    """Reflective mutation over a Pareto pool, with merges. For prompts and per-task programs."""

    evolve_scope: ClassVar[Set[str]] = {"prompt"}
    observation_scope: ClassVar[Set[str]] = {"prompt"}

    class State(BaseModel):
        rollouts: int = 0
        """Those asked for since the start was scored, at one sample each."""
        minibatches: int = 0
        padding: dict[str, int] = {}
        """How often each task has filled up an epoch's last minibatch."""
        cursors: dict[int, int] = {}
        """The module that each member has rewritten next."""
        credits: int = 0
        merge_due: bool = False
        merges: int = 0
        tried: list[Tried] = []

    Parameters = GepaParameters
    params: GepaParameters
    state: State

    @property
    def selection_tasks(self) -> Sequence[Task] | None:
        return self.dev if self.benchmark else None

    @cached_property
    def modules(self) -> list[str]:
        named = self.target.instruction_file
        absent = named and named not in self.start.files and self.start.access(named) == "rw"
        return sorted([*self.read(self.start, "rw"), *([named] if named and absent else [])])

    def check(self) -> None:
        if self.benchmark:
            self.require("train", "dev")
            self._allowance()
        self.require_worker()
        if not self.modules:
            raise SetupError("Gepa rewrites text files, but the target has no editable one")

    async def evolve(self) -> Snapshot:
        await self.baseline()
        if not self.dev:
            raise SetupError(
                "Gepa needs a score for each task, but the evaluator gave the start none. Have it "
                'write "per_task": {"TASK": SCORE, ...} in metrics.json, or use islands.'
            )
        allowance = self._allowance()
        self._pool = Pool(map(self._member, await self.recall_members()))
        self._ancestry = Ancestry(self.modules)
        while self.state.rollouts + 2 * self._batch_size + len(self.dev) <= allowance:
            with self.step():
                if not await self._merge():
                    await self._mutate()
        raise BudgetReached("another iteration could pass algorithm.max_metric_calls")

    async def _mutate(self) -> None:
        params, pool = self.params, self._pool
        pareto = params.candidate_selection_strategy == "pareto"
        parent = pool.draw(self.random) if pareto else pool.members[0]
        batch = self._minibatch()
        before = await self._run(parent.snapshot, batch)
        if params.skip_perfect_score and self._is_perfect(before):
            return self.pass_over(f"gen_{parent.generation} is perfect on the minibatch")

        modules = self._take_modules(parent)
        texts = await self.try_each(self._reflect(parent, path, before) for path in modules)
        changes = {path: text for path, text in zip(modules, texts, strict=True) if text}
        draft = self.draft(parent.snapshot, changes)
        child = self.commit(draft, f"Rewrite {', '.join(changes)}", operator="reflect")

        after = await self._run(child, batch)
        old, new = self.fitness(before), self.fitness(after)
        passed = new > old if params.acceptance_criterion == "strict_improvement" else new >= old
        reason = f"{_shown(after)} on the minibatch against its parent's {_shown(before)}"
        if await self._admit(child, [parent], after, passed, reason):
            self.state.rollouts += len(self.dev)
            self.state.credits += 1
            self.state.merge_due = True
        return None

    async def _reflect(self, parent: Member, path: str, results: Results) -> str | bytes | None:
        """A module's new content."""
        text = file_text(parent.snapshot, path)
        as_code = not self.benchmark or bool(regions(text))
        prompt = self.render(
            "reflect_on_code" if as_code else "reflect",
            minimize=self.run.settings.minimize,
            evidence=self.evidence(results, self.params.max_evidence_chars),
            path=path,
            text=text,
        )
        reply = await self.ask(prompt)
        if as_code:
            edit = apply_reply(reply, {path: text.encode()}, may_create=lambda path: False)
            return edit.changes[path]
        new = text_in(reply, "instruction")
        return text if new == text.strip() else f"{new}\n"

    async def _merge(self) -> bool:
        """Try a merge if one is due, and say whether that used up the iteration."""
        if not (found := self._next_merge()):
            return False
        merge, child = found
        tasks = merge.screen(self.dev, self.random)
        results = await self._run(child, tasks)
        parents = [merge.first, merge.second]
        scores = self._per_task(results, tasks)
        bar = max(fsum(each.per_task[task.task_id] for task in tasks) for each in parents)
        passed = fsum(scores.values()) >= bar
        reason = f"{'reached' if passed else 'below'} its better parent on {len(tasks)} dev tasks"
        if await self._admit(child, parents, results, passed, reason):
            self.state.rollouts += len(self.dev) - len(tasks)
            self.state.credits -= 1
            self.state.merges += 1
        return True

    def _next_merge(self) -> tuple[Merge, Snapshot] | None:
        state, params = self.state, self.params
        due, state.merge_due = state.merge_due and params.use_merge, False
        allowed = state.credits and state.merges < params.max_merge_invocations
        if not (due and allowed and len(self.modules) > 1):
            return None
        while merge := find_merge(
            self._pool.survivors,
            self._ancestry,
            state.tried,
            params.merge_val_overlap_floor,
            self.recorded_fitness,
            self.random,
        ):
            state.tried.append(merge.generations)
            first, second = merge.first.snapshot, merge.second.snapshot
            draft = self.draft(first, merge.combine(self.modules, self.random))
            message = f"Merge gen_{second.generation} into gen_{first.generation}"
            try:
                return merge, self.commit(draft, message, operator="merge", other_parents=[second])
            except Duplicate as duplicate:
                self.pass_over(str(duplicate))
        return None

    async def _admit(
        self, child: Snapshot, parents: Sequence[Member], screen: Results, passed: bool, reason: str
    ) -> bool:
        """Score a child that passed its screen on all of dev, and add it to the pool."""
        passed = passed and screen.score is not None
        # A program's whole score is known already, and a new best is never thrown away.
        if not passed and isinstance(screen, Slice) and self.promote(child, screen.whole):
            passed, reason = True, "the best score so far"
        if not passed:
            self.record(child, screen, f"screened out: {reason}")
            return False
        member = self._member(await self.score(child, f"admitted: {reason}"))
        state, pool = self.state, self._pool
        state.cursors[member.generation] = max(self._cursor(parent) for parent in parents)
        pool.add(member)
        self.keep("pool", pool.members)
        living = {each.generation for each in pool.members}
        state.cursors = {each: cursor for each, cursor in state.cursors.items() if each in living}
        state.tried = [each for each in state.tried if {each.first, each.second} <= living]
        return True

    def _take_modules(self, parent: Member) -> list[str]:
        if self.params.module_selector == "all":
            return self.modules
        cursor = self._cursor(parent)
        self.state.cursors[parent.generation] = (cursor + 1) % len(self.modules)
        return [self.modules[cursor]]

    def _cursor(self, member: Member) -> int:
        return self.state.cursors.get(member.generation, 0) % len(self.modules)

    def _minibatch(self) -> list[Task]:
        state, size = self.state, self._batch_size
        batch = list(self.batch(state.minibatches, size))
        state.minibatches += 1
        while len(batch) < size:
            others = (task for task in self.train if task not in batch)
            batch.append(task := min(others, key=lambda each: state.padding.get(each.task_id, 0)))
            state.padding[task.task_id] = state.padding.get(task.task_id, 0) + 1
        return batch

    @property
    def _batch_size(self) -> int:
        return min(self.params.reflection_minibatch_size, len(self.train))

    def _allowance(self) -> int:
        """The rollouts, at one sample each, that remain once the start is scored."""
        dev, samples = len(self.dev), self.run.settings.samples
        iteration = 2 * self._batch_size + dev
        budget = self.params.max_metric_calls or samples * max(100, dev + 10 * iteration)
        if budget < (least := samples * (dev + iteration)):
            raise SetupError(
                f"algorithm.max_metric_calls is {budget}, but scoring the start and one "
                f"iteration take {least}"
            )
        return budget // samples - dev

    async def _run(self, snapshot: Snapshot, tasks: Sequence[Task]) -> Results:
        self.state.rollouts += len(tasks)
        return await self.evaluate(snapshot, tasks)

    def _is_perfect(self, results: Results) -> bool:
        # Equality, since a score past the perfect one shows that the scale has no such end.
        perfect = all(each.score == self.params.perfect_score for each in results.trajectories)
        return perfect and not self.run.settings.minimize

    def _member(self, scored: Scored) -> Member:
        per_task = self._per_task(scored.results, self.dev)
        return Member(scored.snapshot, scored.results, scored.fitness, per_task)

    def _per_task(self, results: Results, tasks: Sequence[Task]) -> dict[str, float]:
        fitness, scores = self.run.settings.fitness, results.per_task
        ids = (task.task_id for task in tasks)
        return {task_id: fitness(scores[task_id]) for task_id in ids if task_id in scores}


def _shown(results: Results) -> str:
    return "no score" if results.score is None else f"{results.score:.4g}"
