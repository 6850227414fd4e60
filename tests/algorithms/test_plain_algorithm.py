"""Algorithms that write `evolve` and leave the rest to the base."""

import pytest
from pydantic import BaseModel

from germline.evolve.algorithm import Algorithm
from germline.evolve.errors import SetupError
from support.rules_world import PROMPT, World, in_turn


class Appender(Algorithm):
    async def evolve(self):
        for _ in range(2):
            text = self.read(self.leader)[PROMPT] + await self.ask("A rule, please")
            child = self.commit(self.draft(self.leader, {PROMPT: text}), "Add", operator="add")
            self.promote(child, await self.evaluate(child))
        return self.leader


async def test_with_no_steps_it_is_scored_and_resumes_free_of_charge(tmp_path):
    world = World(tmp_path, Appender, in_turn("rule-a", "rule-b"))
    for settings in ({"budget": {"generations": 1}}, {}, {}):
        await world.evolve(settings)
    assert world.texts()[1:] == ["Be helpful.\nrule-a", "Be helpful.\nrule-arule-b"]
    assert (len(world.prompts), len(world.ran("train"))) == (2, 3 * 6)
    assert (world.summary.start_score, world.summary.best_score) == (0, 2 / 6)


async def test_a_refusal_outside_a_step_is_explained(tmp_path):
    with pytest.raises(SetupError, match=r"same as gen_0\n.*with self.step"):
        await World(tmp_path, Appender, in_turn("")).evolve()


async def test_a_draft_cannot_win(tmp_path):
    class Drafter(Algorithm):
        async def evolve(self):
            return self.draft(self.start, {PROMPT: "New"})

    with pytest.raises(SetupError, match="must return a committed snapshot"):
        await World(tmp_path, Drafter).evolve()


async def test_a_resumed_leader_keeps_its_lead_with_no_baseline(tmp_path):
    class Stepper(Algorithm):
        class State(BaseModel):
            steps: int = 0

        async def evolve(self):
            while self.state.steps < 2:
                with self.step():
                    self.state.steps += 1
                    draft = self.draft(self.start, {PROMPT: await self.ask("A rule, please")})
                    child = self.commit(draft, "Replace", operator="replace")
                    self.record(child, results := await self.evaluate(child))
                    self.promote(child, results)
            return self.leader

    world = World(tmp_path, Stepper, in_turn("rule-a", "worse"))
    await world.evolve({"budget": {"generations": 1}})
    assert (await world.evolve()).best == 1
