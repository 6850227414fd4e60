import json

import pytest

from germline.evolve.algorithms.ahe import Ahe
from germline.evolve.algorithms.ahe.manifest import Manifest, review
from support.rules_world import CODE, HARNESS, PROMPT, SKILL, World, coach, in_turn, manifest


def editing(files, reply=None, **impact):
    def edit(prompt, directory):
        for path, text in files.items():
            (directory / path).parent.mkdir(exist_ok=True)
            if text is None:
                (directory / path).unlink()
            elif isinstance(text, int):
                (directory / path).chmod(text)
            else:
                (directory / path).write_text(text)
        return reply or manifest(*files, **impact)

    return edit


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (editing({}), "no file was changed"),
        (editing({PROMPT: "x", SKILL: None}, manifest(PROMPT)), f"not in the manifest: {SKILL}"),
        (editing({PROMPT: "x", CODE: 0o755}, manifest(PROMPT)), f"not in the manifest: {CODE}"),
        (editing({PROMPT: "x"}, manifest(PROMPT, CODE)), f"but not changed: {CODE}"),
        (editing({PROMPT: "x"}, manifest(PROMPT).replace("Add it", " ")), "at targeted_fix"),
        (editing({PROMPT: "x"}, "Done!"), "no complete, valid JSON"),
        (editing({"notes.txt": "x"}), "fits no component"),
        (editing({PROMPT: "a-made-up-credential"}), "credentials"),
    ],
)
async def test_a_refusal_costs_one_step_and_no_rollouts(tmp_path, edit, reason):
    world = await World(tmp_path, Ahe, edit, dev=0).evolve(max_steps=2, use_debugger=False)
    assert (len(world.candidates), len(world.prompts), len(world.ran("train"))) == (1, 2, 6)
    assert reason in world.refusals[0] and reason in world.prompts[1]
    assert world.summary.reason.startswith("no proposal made a candidate. The last: ")


async def test_it_goes_on_from_a_worse_version_and_hears_the_verdict(tmp_path):
    reply = in_turn(
        editing(
            {PROMPT: "rule-a rule-b", "src/__pycache__/x.pyc": ""},
            manifest(f"./{PROMPT}", fix_tasks=["train-0"]),
        ),
        editing({PROMPT: "Less", "src/new.py": ""}, risk_tasks=["train-0"]),
        editing({SKILL: None}),
    )
    world = await World(tmp_path, Ahe, reply).evolve(max_steps=3, use_debugger=False)
    assert [each.parents for each in world.candidates[1:]] == [(0,), (1,), (2,)]
    assert f'["{PROMPT}","EFFECTIVE"]' in world.prompts[1]
    last = world.prompts[2]
    assert "HARMFUL" in last and '"unattributed_regressions":["train-1"]' in last
    assert "rule-a rule-b" in last and "src/new.py did not exist" in last
    assert "HARMFUL" in world.candidates[2].decision
    assert (world.best, len(world.ran("train"))) == (1, (1 + 3) * 6)


async def test_without_dev_the_last_version_wins_and_an_edit_may_be_undone(tmp_path):
    reply = in_turn(editing({PROMPT: "rule-a"}), editing({PROMPT: HARNESS[PROMPT]}))
    world = await World(tmp_path, Ahe, reply, dev=0).evolve(max_steps=2, use_debugger=False)
    assert (world.best, world.versions[2], len(world.ran("train"))) == (2, world.versions[0], 12)


async def test_the_debugger_takes_failures_first_and_the_target_ends_the_search(tmp_path):
    def reply(prompt, directory=None):
        if directory:
            return editing({CODE: "rule-e rule-f"})(prompt, directory)
        return "OVERVIEW" if "DIAGNOSIS" in prompt else "DIAGNOSIS"

    world = World(tmp_path, Ahe, reply, files={SKILL: "rule-a rule-b rule-c rule-d"})
    await world.evolve(debugger_max_tasks=3)
    scores = [each.partition("Score: ")[2][0] for each in world.asked("Diagnose one")]
    assert (scores, len(world.prompts), world.best) == (["0", "0", "1"], 5, 1)
    assert "OVERVIEW" in world.prompts[-1] and world.prompts[-1].count("DIAGNOSIS") == 3


async def test_only_the_four_latest_refusals_are_shown(tmp_path):
    reply = in_turn(*(editing({f"stray{n}": ""}) for n in range(5)), coach)
    world = await World(tmp_path, Ahe, reply).evolve(max_steps=6, use_debugger=False)
    assert [n for n in range(5) if f"stray{n}" in world.prompts[-1]] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("fix", "risk", "verdict"),
    [
        (["stuck"], ["broke"], "HARMFUL"),
        (["fixed"], ["broke"], "MIXED"),
        (["fixed"], ["rose"], "EFFECTIVE"),
        (["fixed", "stuck"], [], "PARTIALLY_EFFECTIVE"),
        (["rose"], [], "INEFFECTIVE"),
        ([], [], "INEFFECTIVE"),
    ],
)
def test_verdicts(fix, risk, verdict):
    before = {"fixed": 0, "stuck": 0, "broke": 0.1, "rose": 0.3}
    after = {"fixed": 0.1, "stuck": 0, "broke": 0, "rose": 0.8}
    claimed = Manifest.model_validate_json(manifest("f", fix_tasks=fix, risk_tasks=risk))
    outcome = review(claimed.covering(["f"]), before, after)
    assert (outcome.verdicts, outcome.fixed) == ([("f", verdict)], ["fixed"])
    assert outcome.unattributed_regressions == ([] if "broke" in risk else ["broke"])


def test_the_predicted_impact_fills_what_is_left_out():
    fields = json.loads(manifest("f", risk_tasks=[]))
    fields["predicted_impact"] = {"fix_tasks": [7], "risk_tasks": ["r"]}
    (change,) = Manifest(**fields).covering(["f"]).changes
    assert (change.fix_tasks, change.risk_tasks) == (["7"], [])
    changes = Manifest(**fields | {"changes": None}).covering(["f", "g"]).changes
    assert [(each.path, each.risk_tasks) for each in changes] == [("f", ["r"]), ("g", ["r"])]
