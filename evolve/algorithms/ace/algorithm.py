"""The loop: attempt, reflect, count, curate, adopt."""

from collections.abc import Sequence
from functools import reduce

import xxhash
from pydantic import BaseModel

from germline.evolve.algorithms.ace.first_attempts import FirstAttempts
from germline.evolve.algorithms.ace.parameters import AceParameters
from germline.evolve.algorithms.ace.playbook import SECTIONS, Addition, Playbook
from germline.evolve.algorithms.instruction import InstructionAlgorithm
from germline.evolve.algorithms.replies import Words, record_in
from germline.evolve.errors import BudgetReached, Refused
from germline.evolve.results import Results, Task, Trajectory
from germline.store import Snapshot

REASONS_SHOWN = 4
FIRST_MET = "first_met"
"""Online, who first attempted each batch. In `State`, each step would write the whole list."""


class Reflection(BaseModel):
    diagnosis: Words
    tags: dict[str, str] = {}


class Curation(BaseModel):
    additions: list[Addition]


class Ace(InstructionAlgorithm):
    """Grows a playbook of lessons at the end of the instruction, offline or online."""

    class State(BaseModel):
        batches: int = 0
        diagnoses: list[str] = []
        """Those that the curator has yet to see."""
        declined: list[str] = []
        """Why the curator's latest proposals were declined."""

    Parameters = AceParameters
    params: AceParameters
    state: State

    @property
    def online(self) -> bool:
        return self.params.mode == "online"

    @property
    def selection_tasks(self) -> Sequence[Task]:
        return self.train if self.online else self.dev

    @property
    def current(self) -> Snapshot:
        return self.members.get("current", self.start)

    def check(self) -> None:
        self.require("train", "train" if self.online else "dev")
        self.require_instruction()

    async def evolve(self) -> Snapshot:
        params, state = self.params, self.state
        await self.baseline(self._batch(0) if self.online else None)
        met = await self.gather(
            self.evaluate(self.get(generation), self._batch(int(number)))
            for number, generation in self.run.store.records.scan(FIRST_MET)
            if int(number) < state.batches  # An open step meets its batch again.
        )
        self._first_attempts = reduce(FirstAttempts.adding, met, FirstAttempts())
        last = params.num_epochs * self.batches_per_epoch(params.batch_size)
        last = last if params.max_steps is None else min(last, params.max_steps)
        try:
            while state.batches < last:
                if self.online or state.batches % params.eval_steps == 0:
                    await self._take_stock()
                if not self.online and not self.run.steps.interrupted:
                    self._save_for_dev()
                with self.step():
                    state.batches += 1
                    await self._learn(self._batch(state.batches - 1))
        except BudgetReached:
            await self._take_stock()  # Or all that was learnt since the last time would be lost.
            raise
        await self._take_stock()
        return self.leader

    async def _learn(self, batch: Sequence[Task]) -> None:
        params, state, current = self.params, self.state, self.current
        results = await self.evaluate(current, batch)
        if self.online and state.batches <= self.batches_per_epoch(params.batch_size):
            self.run.store.records.put(FIRST_MET, f"{state.batches - 1:09d}", current.generation)
            self._first_attempts = self._first_attempts.adding(results)

        before = Playbook.parse(self.instruction(current))
        reflection = await self._reflect(before, results)
        for _ in range(params.max_reflection_rounds - 1):
            if all(map(self._succeeded, results.trajectories)) or any(task.env for task in batch):
                break
            results = await self.evaluate(current, [self._hinted(t, reflection) for t in batch])
            try:
                reflection = await self._reflect(before, results)
            except Refused as refusal:
                self.pass_over(str(refusal))
                break

        playbook, additions = before.tagged(reflection.tags), 0
        state.diagnoses.append(reflection.diagnosis)
        if state.batches % params.curator_frequency == 0:
            try:
                playbook, additions = await self._curate(playbook)
            except Refused as refusal:
                state.declined = [*state.declined, str(refusal)][-REASONS_SHOWN:]
                self.pass_over(f"the curator's proposal was declined: {refusal}")
        if playbook != before:
            subject = f"Add {additions} to the playbook" if additions else "Count the bullets' tags"
            draft = self.with_instruction(current, str(playbook))
            child = self.commit(draft, f"{subject}\n\n{reflection.diagnosis}", operator="curate")
            self.record(child, Results(), "adopted")
            self.members["current"] = child

    async def _reflect(self, playbook: Playbook, results: Results) -> Reflection:
        evidence = self.evidence(results, self.params.max_evidence_chars)
        prompt = self.render("reflect", playbook=playbook, evidence=evidence)
        return record_in(await self.ask(prompt), Reflection)

    async def _curate(self, playbook: Playbook) -> tuple[Playbook, int]:
        """The playbook with the curator's additions, and their number."""
        params, state = self.params, self.state
        diagnoses, state.diagnoses = state.diagnoses, []
        prompt = self.render(
            "curate",
            params=params,
            sections=SECTIONS,
            playbook=playbook,
            diagnoses="\n\n".join(diagnoses),
            declined=state.declined,
        )
        additions = playbook.novel(record_in(await self.ask(prompt), Curation).additions)
        if len(additions) > params.edit_budget:
            raise Refused(
                f"it adds {len(additions)} bullets, over the {params.edit_budget} allowed"
            )
        for addition in additions:
            playbook = playbook.adding(addition)
        if additions and playbook.tokens > params.playbook_token_budget:
            raise Refused(f"it takes the playbook past {params.playbook_token_budget} tokens")
        return playbook, len(additions)

    async def _take_stock(self) -> None:
        """Offline, score the current version on dev. Online it leads, with the running score."""
        if not self.online:
            await self.score(self.current)
        elif (results := self._first_attempts).attempts:
            self.record(self.current, results, "adopted; the score is that of all first attempts")
            self.promote(self.current, results, force=True)
        self.save_members()

    def _save_for_dev(self) -> None:
        """End the search unless the budget covers another batch and then a scoring on dev."""
        params, meter = self.params, self.run.meter
        rounds = params.max_reflection_rounds
        rollouts = self.run.settings.samples * (rounds * params.batch_size + len(self.dev))
        calls = rollouts * meter.spent.usage.calls // max(1, meter.spent.evaluations) + rounds + 1
        if reason := meter.reached(evaluations_needed=rollouts, calls_in_flight=calls):
            raise BudgetReached(reason)

    def _batch(self, number: int) -> Sequence[Task]:
        return self.batch(number, self.params.batch_size, shuffle=not self.online)

    def _succeeded(self, attempt: Trajectory) -> bool:
        return attempt.status == "ok" and (attempt.score or 0.0) >= self.params.success_threshold

    def _hinted(self, task: Task, reflection: Reflection) -> Task:
        """Outcomes are cached by task id, so a changed question needs an id of its own."""
        hint = self.render("hint", diagnosis=reflection.diagnosis)
        task_id = f"{task.task_id}#{xxhash.xxh64_hexdigest(hint.encode())}"
        return task.model_copy(
            update={"task_id": task_id, "question": f"{hint}\n\n{task.question}"}
        )
