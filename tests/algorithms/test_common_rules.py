"""What holds for every algorithm that learns from a benchmark."""

from itertools import count

import pytest

from germline.evolve.algorithms.ace import Ace
from germline.evolve.algorithms.ahe import Ahe
from germline.evolve.algorithms.evoprompt import EvoPrompt
from germline.evolve.algorithms.gepa import Gepa
from germline.evolve.algorithms.opro import Opro
from germline.evolve.algorithms.skillopt import SkillOpt
from germline.evolve.errors import MachineryError, SetupError
from support.rules_world import (
    CODE,
    PROMPT,
    SKILL,
    Rules,
    World,
    block,
    coach,
    in_turn,
    knows_the_rule,
    rules,
)

CASES = {
    "skillopt": (SkillOpt, {"num_epochs": 2, "batch_size": 3}, {SKILL}),
    "opro": (Opro, {"max_steps": 4, "num_candidates": 2}, {PROMPT}),
    "gepa": (Gepa, {"max_metric_calls": 54}, {PROMPT}),
    "ga": (EvoPrompt, {"max_steps": 3, "population_size": 3}, {PROMPT}),
    "de": (EvoPrompt, {"max_steps": 2, "population_size": 4, "variant": "de"}, {PROMPT}),
    "ace": (Ace, {"max_steps": 4, "eval_steps": 1}, {PROMPT}),
    "ace-online": (Ace, {"max_steps": 4, "mode": "online"}, {PROMPT}),
    "ahe": (Ahe, {"max_steps": 3, "debugger_max_tasks": 2}, {PROMPT, SKILL, CODE}),
}
every = pytest.mark.parametrize(("algorithm", "params", "editable"), CASES.values(), ids=CASES)


class Killed(Exception):
    pass


def fail(*request):
    raise MachineryError("the endpoint is down")


UNBROKEN = {}


@pytest.fixture
async def unbroken(tmp_path, algorithm, params):
    """A run that nothing disturbs, made once for each case."""
    if (case := (algorithm, *params.items())) not in UNBROKEN:
        UNBROKEN[case] = await World(tmp_path / "unbroken", algorithm).evolve(**params)
    return UNBROKEN[case]


@every
def test_it_improves_within_its_scope_and_splits(unbroken, algorithm, params, editable):
    world = unbroken
    assert world.summary.best_score > 0 or params.get("mode") == "online"
    assert "rule-" in "".join(world.versions[world.best].values())
    assert not world.asked("dev-") and not world.asked("test-")
    attempted = [task.task_id for _, task in world.rollouts]
    assert all(each.startswith("test") for each in attempted[-4:]) and len(world.ran("test")) == 4
    for path in {PROMPT, SKILL, CODE} - editable:
        assert len(set(world.texts(path))) == 1
    assert algorithm is Ahe or not world.asked("TOOL = 1")
    assert all(each.decision and each.status == "ok" for each in world.candidates[1:])


@every
async def test_a_run_stopped_again_and_again_decides_as_an_unbroken_one(
    tmp_path, unbroken, algorithm, params, editable
):
    ticks = count(1)

    def fragile(text, task):
        if next(ticks) in (8, 21, 40):
            raise Killed
        return knows_the_rule(text, task)

    world, kills = World(tmp_path / "broken", algorithm, score=fragile), 0
    while not hasattr(world, "summary"):
        try:
            await world.evolve(**params)
        except Killed:
            kills += 1
    assert kills
    assert world.prompts == unbroken.prompts
    assert (world.members, world.state) == (unbroken.members, unbroken.state)
    if params.get("mode") != "online":  # There, a resumption scores the start again.
        assert world.history == unbroken.history


@every
async def test_a_budget_leaves_the_best_and_a_larger_one_carries_on(
    tmp_path, unbroken, algorithm, params, editable
):
    world = await World(tmp_path / "short", algorithm).evolve(
        {"budget": {"generations": 1}}, **params
    )
    assert (world.summary.reason, world.best) == ("reached generation 1", 1)
    await world.evolve(**params)
    assert world.prompts == unbroken.prompts
    assert (world.versions, world.best) == (unbroken.versions, unbroken.best)


@every
async def test_unusable_replies_and_failed_requests_do_not_end_the_run(
    tmp_path, algorithm, params, editable
):
    world = World(tmp_path, algorithm, in_turn("", fail, "{[", block("\0"), coach))
    more = {"max_steps": 6} if "max_steps" in params else {}
    await world.evolve(**params | more | ({"max_metric_calls": 80} if algorithm is Gepa else {}))
    assert world.summary.state == "finished" and world.best > 0
    assert any("the endpoint is down" in reason for reason in world.refusals)


@pytest.mark.parametrize(("algorithm", "params"), [(Ahe, {}), (EvoPrompt, {"population_size": 2})])
async def test_an_outage_stops_the_run_before_its_steps_are_used_up(tmp_path, algorithm, params):
    world = World(tmp_path, algorithm, fail, train=1, dev=1)
    with pytest.raises(MachineryError, match=r"3 steps in a row .* the endpoint is down"):
        await world.evolve(max_steps=4, **params)
    world.reply = coach
    assert len((await world.evolve(max_steps=4, **params)).candidates) > 1


async def test_on_other_tasks_the_start_can_win_its_lead_back(tmp_path, monkeypatch):
    def score(text, task):
        return float(("rule-" in text) == (task.task_id == "train-0"))

    world = World(tmp_path, Opro, score=score)
    monkeypatch.setattr(Opro, "selection_tasks", [rules(6, 6, ()).task("train-0")])
    assert (await world.evolve(max_steps=1, num_candidates=1, history_size=1)).best == 1
    monkeypatch.undo()
    assert (await world.evolve(max_steps=1, num_candidates=1, history_size=1)).best == 0


async def test_a_task_that_was_learnt_from_never_becomes_a_test(tmp_path, monkeypatch):
    world = await World(tmp_path, Opro).evolve(max_steps=1, num_candidates=1)
    monkeypatch.setattr(Rules, "test", rules(6, 6, ()).train[:2])
    with pytest.raises(SetupError, match="learnt from 2 of the tasks that are now in test"):
        await world.evolve(max_steps=1)


@every
async def test_ties_favour_the_start(tmp_path, algorithm, params, editable):
    world = await World(tmp_path, algorithm, score=lambda text, task: 0.5).evolve(**params)
    assert len(world.candidates) > 1
    assert world.best == (len(world.candidates) - 1 if params.get("mode") == "online" else 0)


@every
async def test_scores_of_a_replaced_evaluator_count_for_nothing(
    tmp_path, algorithm, params, editable
):
    world = World(tmp_path, algorithm)
    await world.evolve({"budget": {"generations": 2}}, **params)
    world.version, world.score = "2", lambda text, task: 0.0 if "rule-" in text else 0.01
    await world.evolve(**params)
    if params.get("mode") == "online":
        assert world.summary.best_score == 0.01 / 4
    else:
        assert (world.best, world.summary.best_score) == (0, pytest.approx(0.01))


@pytest.mark.parametrize(
    ("algorithm", "setup", "settings", "reason"),
    [
        *((each, {"train": 0}, {}, "needs train") for each in (SkillOpt, Opro, Gepa, Ace, Ahe)),
        *((each, {"dev": 0}, {}, "needs dev") for each in (SkillOpt, Gepa, EvoPrompt, Ace)),
        (Opro, {"reply": None}, {}, "needs a model"),
        (Gepa, {}, {"minimize": True}, "cannot minimize"),
        (Ahe, {"can_edit": False}, {}, "needs a worker that edits files"),
        (Opro, {"instruction_file": SKILL}, {}, "no editable part of prompt"),
        (Ace, {"instruction_file": None, "files": {"prompts/b.md": ""}}, {}, "b.md, prompts/sys"),
        (Opro, {"files": {PROMPT: "a\0b"}}, {}, "not a UTF-8 text file"),
        (Opro, {"files": {PROMPT: "# EVOLVE-BLOCK-START\n"}}, {}, "has no EVOLVE-BLOCK-END"),
        (SkillOpt, {"files": {"components.yaml": "prompt: [prompts/*]"}}, {}, "evolves skill"),
    ],
)
async def test_a_pairing_that_cannot_work_is_refused_before_any_call(
    tmp_path, algorithm, setup, settings, reason
):
    world = World(tmp_path, algorithm, **setup)
    with pytest.raises(SetupError, match=reason):
        await world.evolve(settings)
    assert not world.prompts and not world.rollouts


@pytest.mark.parametrize(
    ("start", "named", "expected"),
    [
        ("Old", None, "New\n"),
        (None, PROMPT, "New\n"),
        (
            "Fixed\n<!-- EVOLVE-BLOCK-START -->\nOld\n<!-- EVOLVE-BLOCK-END -->\nEnd",
            PROMPT,
            "Fixed\n<!-- EVOLVE-BLOCK-START -->\nNew\n<!-- EVOLVE-BLOCK-END -->\nEnd",
        ),
    ],
    ids=["the only file", "absent", "marked"],
)
async def test_the_instruction_file(tmp_path, start, named, expected):
    reply = in_turn(block("Old" if start else " "), block("New"))
    world = World(tmp_path, Opro, reply, files={PROMPT: start}, instruction_file=named)
    await world.evolve(max_steps=1, num_candidates=2)
    assert world.texts() == [start, expected]
