"""The sections benchmark, target and worker."""

import json
import re
from pathlib import Path

import pytest

from germline.adapters import tasks
from germline.adapters.agents import roles
from germline.adapters.agents.host import Host
from germline.evolve.errors import SetupError
from germline.evolve.rollouts import Rollouts
from support.agents import configure, launched, shouting_task, write

URL = "http://127.0.0.1:9/v1"  # No test here sends a request.


@pytest.fixture
def task(tmp_path):
    return shouting_task(tmp_path / "task", URL)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"target.foldr": "x"}, "target: unknown key 'foldr'; did you mean 'folder'"),
        ({"benchmark.limt": 3}, "benchmark: unknown key 'limt'; did you mean 'limit'"),
        ({"worker.tools": False}, "worker: unknown key 'tools'"),
        ({"target.model.temprature": 1}, "did you mean 'temperature'"),
        ({"target.model.api_key": "abc"}, "cannot hold 'api_key'"),
        ({"target.model": ["a", "b"]}, "target.model must be one model"),
        ({"worker": "mini-agent"}, "did you mean 'miniagent'"),
        ({"worker": "pathlib:Path"}, "must derive from"),
        ({"benchmark": "hotpot"}, "did you mean 'hotpotqa'"),
        ({"benchmark": None, "target": "miniagent"}, "needs a `benchmark`"),
        ({"target": "llm"}, "llm cannot be the target: a plain model has no files"),
        ({"target": "command"}, "target.command: Field required"),
        ({"target": {"agent": "command", "command": "cat"}}, "set target.folder"),
        ({"target.instruction_file": "prompts/sytem.md"}, "did you mean 'prompts/system.md'"),
        ({"target.timeout": 5}, "--timeout"),
        ({"evaluator": "evaluate.py"}, "evaluator.script is for evolving a program"),
        ({"models": None}, "miniagent needs a model"),
        (
            {"budget.dollars": 1, "models.price": {"input": 1, "output": 1}, "target.model": "m"}
            | {"model_defaults.base_url": URL},
            "needs the price of m,",
        ),
    ],
)
async def test_a_mistake_is_named_before_a_folder_is_made(task, values, message):
    with pytest.raises(SetupError, match=message):
        async with launched(task, **values):
            pass
    assert not (task.parent / "run").exists()


async def test_the_data_cannot_become_part_of_the_agent(task):
    write(task, {"components.yaml": 'all: ["**"]', "prompts/system.md": "Hi."})
    with pytest.raises(SetupError, match=r"data\.csv belongs to the benchmark"):
        async with launched(task, **{"target.folder": str(task)}):
            pass


def test_paths_start_from_the_file_or_from_where_they_were_typed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = shouting_task(tmp_path / "task", URL, target={"folder": "harness"})
    config = configure(task, **{"benchmark.grader": "grade.py:mine"})
    assert config.target["folder"] == str(task / "harness")
    assert config.benchmark["path"] == str(task / "data.csv")
    assert config.benchmark["grader"] == str(tmp_path / "grade.py:mine")


async def test_a_benchmark_alone_is_a_task_that_resumes_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(shouting_task(tmp_path / "task", URL))
    values = {"benchmark.path": "data.csv", "results_dir": "../run"}
    async with launched("File", model={"name": "m", "base_url": URL}, **values) as algorithm:
        assert set(algorithm.start.scope) == {"prompt", "skill", "code"}
        assert algorithm.run.settings.description == algorithm.benchmark.description != ""
    monkeypatch.chdir(tmp_path)
    saved = tasks.configure(tasks.saved_settings(tmp_path / "run"), tasks.Overrides())
    assert saved.benchmark == {"name": "file", "path": str(tmp_path / "task/data.csv")}


async def test_a_worker_is_made_for_each_model_unless_it_names_one(task):
    values = {"models": ["a", "b", "a"], "model_defaults.base_url": URL, "worker": "miniagent"}
    async with launched(task, **values, description="Mine.") as algorithm:
        assert [*algorithm.workers] == ["a", "b", "a#2"]
        assert algorithm.run.settings.description == "Mine."
        assert algorithm.worker.snapshot.store is not algorithm.run.store
    async with launched(task, **values, **{"worker.model": "c"}) as algorithm:
        assert [*algorithm.workers] == ["c"]


async def fingerprint(task, **values):
    async with launched(task, **values) as algorithm:
        return algorithm.target.executor.fingerprint


async def test_the_fingerprint_covers_what_decides_an_outcome_and_no_more(task):
    plain = await fingerprint(task)
    idle = {
        "models.base_url": "http://127.0.0.1:10/v1",
        "models.retries": 3,
        "evaluator.timeout": 9,
        "concurrency": 2,
        "worker.model": {"name": "other", "base_url": URL},
    }
    assert await fingerprint(task, **idle) == plain
    changes = {
        "models.name": "other",
        "target.model.temperature": 0.5,
        "target.max_calls": 3,
        "benchmark.grader": "f1",
        "evaluator.version": "2",
    }
    changed = {await fingerprint(task, **{key: value}) for key, value in changes.items()}
    assert len(changed - {plain}) == len(changes)


async def test_plain_settings_rebuild_the_same_rollouts_elsewhere(task):
    config = configure(task)
    sent = json.loads(json.dumps([roles.target_settings(config), config.benchmark]))
    async with Host() as host:
        agent, benchmark = roles.create_agent(sent[0], host), roles.create_benchmark(sent[1])
        rebuilt = Rollouts(agent, benchmark, slots=1, timeout=1)
    assert rebuilt.fingerprint == await fingerprint(task)


def test_the_documented_settings_are_valid(tmp_path):
    docs = (Path(__file__).parents[2] / "docs/agents.md").read_text()
    examples = re.findall(r"```yaml\n(.*?)```", docs, re.DOTALL)
    configs = [configure(write(tmp_path, {"germline.yaml": text})) for text in examples]
    assert [Path(each.target["folder"]).name for each in configs] == ["harness", "my_agent"]
