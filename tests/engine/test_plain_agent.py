"""An agent that writes only `_run`, outside any run."""

import subprocess
import sys

import pytest

from germline.evolve.errors import SetupError
from germline.evolve.evaluations import copy_outcomes
from germline.evolve.seen import keep_test_unseen
from germline.store import Store
from support.rules_world import Rules, rules

NOTEBOOK = """
import asyncio, pathlib, sys
from germline.evolve.agent import Agent
from germline.evolve.results import Trajectory

class Echo(Agent):
    async def _run(self, request):
        return Trajectory(output=request.prompt)

print(asyncio.run(Echo().ask("hello")), *Echo(folder=pathlib.Path(sys.argv[1])).snapshot.files)
"""


def test_it_needs_no_module_file_and_no_closing(tmp_path):
    (tmp_path / "components.yaml").write_text("prompt: [prompt.md]")
    (tmp_path / "prompt.md").write_text("Be brief.")
    done = subprocess.run(
        [sys.executable, "-c", NOTEBOOK, tmp_path], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("hello prompt.md\n", "")


def test_a_continued_run_is_not_tested_on_what_its_source_selected_on(tmp_path, monkeypatch):
    with Store.init(tmp_path / "first") as first, Store.init(tmp_path / "second") as second:
        keep_test_unseen(first, benchmark := rules(6, 6, ()))
        copy_outcomes(first, second)
        monkeypatch.setattr(Rules, "test", benchmark.dev[:1])
        with pytest.raises(SetupError, match="now in test"):
            keep_test_unseen(second, benchmark)
