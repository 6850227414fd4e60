"""`germline ablate`, with real evaluators."""

import json

from germline.adapters import scripting
from germline.adapters.tasks import saved_settings
from support.agents import shouting_task
from support.model_server import ModelServer
from support.runs import candidates, germline, git, make_task, nudge, result

START = (
    "WEIGHTS = {}\n"
    + "".join(f"k{n} = 0\n" for n in range(18))
    + "def score():\n    return 1 + k11\n"
)
EDITS = [(f"k{n} = 0\n", f"k{n} = {n + 2}\n") for n in range(18)]
EDITS.insert(6, ("def score", "def boost(x):\n    return 3 * x\ndef score"))
EDITS.insert(15, ("return 1 + k11", "return boost(1 + k11)"))


def test_three_changes_of_twenty_matter_and_two_of_them_depend_on_each_other(tmp_path):
    task = make_task(tmp_path / "task", before='metrics = {"combined_score": program["score"]()}')
    (task / "initial.py").write_text(START)
    run = tmp_path / "run"
    with scripting.AskTell(task, results_dir=run, budget={"evaluations": 21}) as search:
        winner = search.ask()
        for old, new in EDITS:
            text = winner.files["main.py"].replace(old, new)
            winner = search.tell(winner, {"main.py": text}, f"Write {new.splitlines()[0]}")
    assert (winner.generation, winner.score) == (20, 42)

    report = json.loads(germline("ablate", run, 20, "--json").stdout)
    assert sorted(each["generation"] for each in report["changes"]) == [*range(1, 21)]
    kept = [each for each in report["changes"] if each["kept"]]
    assert [(each["generation"], each["added"], each["from_winner"]["loss"]) for each in kept] == [
        (13, "k11 = 13\n", 39),
        (7, "def boost(x):\n    return 3 * x\n", None),
        (16, "    return boost(1 + k11)\n", 28),
    ]
    assert "NameError" in kept[1]["from_winner"]["error"]
    assert {each["from_winner"]["loss"] for each in report["changes"] if not each["kept"]} == {0}
    expected = START
    for old, new in (EDITS[6], EDITS[12], EDITS[15]):
        expected = expected.replace(old, new)
    assert git(run, "show", "minimal:main.py") == expected
    assert git(run, "rev-parse", "minimal^") == git(run, "rev-parse", "gen_0")
    assert [(each.operator, each.score) for each in candidates(run)[21:]] == [("ablate", 42)]

    text = germline("ablate", run, 20).stdout
    assert "keep          39  gen_13     main.py:13  Write k11 = 13" in text
    assert "with 3 of 20 changes" in text and "Evaluations  0" in text

    germline("resume", run, "--set", "budget.evaluations=25")
    assert (result(run)["evaluations"], result(run)["state"]) == (25, "finished")
    assert len(candidates(run)) == 26
    assert git(run, "show", "minimal:main.py") == expected


def test_an_agent_is_ablated_without_the_test_split(tmp_path):
    def solve(request):
        question = request.messages[-1]["content"]
        return f"{question.upper()}!" if "SHOUT" in request.messages[0]["content"] else question

    with ModelServer(solve) as server:
        task = shouting_task(tmp_path / "task", server.url, count=5, budget={"generations": 2})
        with scripting.AskTell(task) as search:
            winner, prompt = search.ask(), "prompts/system.md"
            for line in ("Be kind.\n", "SHOUT\n"):
                winner = search.tell(winner, {prompt: winner.files[prompt] + line})
            train = {each.task.question for each in winner.results.trajectories}
        assert search.close().summary.test.winner == 1
        asked = server.count
        report = json.loads(germline("ablate", tmp_path / "run", "--json").stdout)
    assert [each["added"] for each in report["changes"] if each["kept"]] == ["SHOUT\n"]
    assert {each.messages[-1]["content"] for each in server.requests[asked:]} == train
    assert len(train) < 5


def test_the_proposers_key_is_not_needed_and_the_run_keeps_its_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("PROPOSER_KEY", "made-up-for-this-test")
    task, run = make_task(tmp_path / "task"), tmp_path / "run"
    with ModelServer(nudge) as server:
        model = {"name": "scripted", "base_url": server.url, "api_key_env": "PROPOSER_KEY"}
        scripting.run(task, results_dir=run, model=model, generations=1, workers=1)
    settings = saved_settings(run), (run / "experiment_config.yaml").read_text()
    report = json.loads(germline("ablate", run, 1, "--workers", 2, "--json").stdout)
    assert [each["generation"] for each in report["changes"]] == [1]
    assert (saved_settings(run), (run / "experiment_config.yaml").read_text()) == settings


def test_bad_options_are_named(tmp_path):
    assert "such as 0.01" in germline("ablate", tmp_path, "--tolerance", "lots", ok=False).stderr
    assert "tolerance:" in germline("ablate", tmp_path, "--tolerance", "nan", ok=False).stderr
