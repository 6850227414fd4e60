"""Every installed algorithm, through the command line, killed and resumed."""

import json
import os
import re
import threading
from unittest.mock import patch

import pytest

from germline.adapters import plugins
from germline.adapters.cli.commands import app
from germline.evolve import evaluations, journal
from germline.store import Store
from support import runs
from support.agents import use, write
from support.model_server import Fault, ModelServer
from support.rules_world import CODE, HARNESS, PROMPT, RULES, coach, lesson, manifest

SETTINGS = {
    "ace": {"algorithm": {"max_steps": 3, "max_reflection_rounds": 2}},
    "ahe": {"algorithm": {"max_steps": 2, "debugger_max_tasks": 1}, "worker": "miniagent"},
    "evoprompt": {"algorithm": {"max_steps": 2, "population_size": 3}},
    "gepa": {"algorithm": {"max_metric_calls": 44}},
    "islands": {"algorithm": {"operators": {"rewrite": 1}}, "budget": {"generations": 6}},
    "opro": {"algorithm": {"max_steps": 3, "num_candidates": 2}},
    "skillopt": {"algorithm": {"num_epochs": 2, "batch_size": 3}},
}
HANG_AT = 5
"""The worker's request that is never answered. It falls inside a step."""


def make_task(folder, url, name):
    rows = [
        f"{split}-{n},{split}-{n} needs {rule[-1]},{rule},{split}\n"
        for split in ("train", "dev", "test")
        for n, rule in enumerate(RULES)
    ]
    settings = {
        "benchmark": {"name": "file", "path": "data.csv"},
        "target": {"agent": "miniagent", "folder": "harness", "model": "solver"},
        "model_defaults": {"base_url": url},
        "concurrency": 2,
    } | SETTINGS[name]
    harness = {f"harness/{path}": text for path, text in HARNESS.items() if path != CODE}
    data = "".join(["id,question,answer,split\n", *rows])
    return write(folder, {**harness, "data.csv": data, "germline.yaml": json.dumps(settings)})


class Models:
    def __init__(self):
        self.calls = 0
        self.hanging = threading.Event()

    def __call__(self, request):
        system, last = request.messages[0]["content"], request.messages[-1]
        if request.model == "solver":
            rule = f"rule-{last['content'][-1]}"
            return rule if rule in system else "no idea"
        if last["role"] == "tool":
            return manifest(PROMPT)
        self.calls += 1
        if self.calls == HANG_AT:
            self.hanging.set()
            return Fault(hang=True)
        if "Now edit the harness" in last["content"]:
            return use("shell", command=f"echo {lesson(request.prompt)} >> {PROMPT}")
        if "You improve a program" in system:
            return f"{PROMPT}\n```\n{' '.join(RULES[: self.calls])} ({self.calls})\n```"
        return coach(request.prompt)


def recorded(run):
    """The worker's replies and the target's rollouts, each by its key."""
    with Store.open(run) as store:
        calls = {key: each for key, each in store.records.scan(journal.KIND) if "/call-" in key}
        return calls, dict(store.records.scan(evaluations.KIND))


@pytest.mark.parametrize("name", plugins.installed("algorithm"))
def test_it_improves_a_harness_and_survives_a_kill(tmp_path, name):
    run, models = tmp_path / "run", Models()
    with ModelServer(models) as server:
        task = make_task(tmp_path / "task", server.url, name)
        flags = ["--algorithm", name, "--model", "coach", "--results-dir", run]
        with runs.start("run", task, *flags) as process:
            try:
                runs.wait_for(lambda: models.hanging.is_set() or process.poll() is not None)
                assert process.poll() is None, process.stderr.read()
            finally:
                process.kill()
        runs.wait_for(lambda: not server.in_flight)
        before, killed_at = recorded(run), server.count
        # In this process, since a new one would spend longer on its imports than on the run.
        with patch.dict(os.environ, runs.environment(), clear=True):
            app(["resume", str(run)], result_action="return_value")

    resumed = [each for each in server.requests[killed_at:] if each.messages[-1]["role"] == "user"]
    for model, old, new in zip(("coach", "solver"), before, recorded(run), strict=True):
        assert old and old.items() <= new.items()
        assert sum(each.model == model for each in resumed) == len(new) - len(old) > 0
    shown = "".join(each.prompt for each in server.requests if each.model == "coach")
    assert not re.search(r"(dev|test)-\d", shown)
    result = runs.result(run)
    assert result["state"] == "finished" and result["test"]["winner"] > result["test"]["start"]
    assert all(each.status == "ok" for each in runs.candidates(run))
