"""Show the best instructions with their scores, ask for better ones, score them all."""

from collections.abc import Sequence

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from germline.evolve.algorithms.base import EvidenceParameters, Scored, best_first
from germline.evolve.algorithms.instruction import InstructionAlgorithm
from germline.store import Snapshot


class Opro(InstructionAlgorithm):
    """Rewrites one instruction from a scored history of earlier ones. Needs only train."""

    class Parameters(EvidenceParameters):
        max_steps: NonNegativeInt = 200
        num_candidates: PositiveInt = 8
        """Requests in each step, all with the same prompt."""
        history_size: PositiveInt = 20
        score_threshold: float = 0.1
        """Instructions that score less are not shown."""
        few_shot_size: NonNegativeInt = 3
        """Attempts by the leader that are shown."""

    class State(BaseModel):
        steps: int = 0

    params: Parameters
    state: State

    def check(self) -> None:
        self.require("train")
        self.require_instruction()

    async def evolve(self) -> Snapshot:
        await self.baseline()
        history = await self.recall_members()
        while self.state.steps < self.params.max_steps:
            with self.step():
                self.state.steps += 1
                leader, prompt = history[0].snapshot, self._prompt(history)
                requests = (self.rewrite(leader, prompt) for _ in range(self.params.num_candidates))
                drafts = filter(None, await self.try_each(requests))
                children = filter(None, await self.try_each(map(self._try_out, drafts)))
                # An entry that falls out of the best can never be shown again.
                history = best_first([*history, *children])[: self.params.history_size]
                self.keep("history", history)
        return self.leader

    def _prompt(self, history: Sequence[Scored]) -> str:
        params, attempts = self.params, history[0].results.trajectories
        examples = self.random.sample(attempts, min(params.few_shot_size, len(attempts)))
        return self.render(
            "propose",
            examples=self.evidence(examples, params.max_evidence_chars),
            history=[
                (self.instruction(each.snapshot), round(100 * each.fitness))
                for each in reversed(history[: params.history_size])
                if each.fitness >= params.score_threshold
            ],
        )

    async def _try_out(self, draft: Snapshot) -> Scored:
        child = self.commit(draft, self.subject(draft), operator="rewrite")
        return await self.score(child, "joined the history")
