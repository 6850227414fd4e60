"""The examples in the README and in the pages on programs and configuration."""

import re
import shlex
from pathlib import Path

import pytest

from germline.adapters.tasks import Overrides, configure, task_settings
from germline.store import Rules
from support.model_server import ModelServer
from support.runs import diff, germline, last_fence, result, with_model

ROOT = Path(__file__).parents[2]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize("page", ["docs/configuration.md", "docs/programs.md"])
def test_the_settings_are_valid(tmp_path, page):
    for text in examples(page, "yaml"):
        if text.startswith("# components.yaml"):
            assert Rules.parse(text.encode(), page).components
        else:
            (tmp_path / "germline.yaml").write_text(text)
            assert configure(task_settings(tmp_path), Overrides()).description


def nudge_a_number(request):
    """Add a digit to the first editable number."""
    editable = last_fence(request.prompt).partition("EVOLVE-BLOCK-START")[2]
    line = re.search(r"^.*?\d\.\d+", editable, re.MULTILINE)
    whole = editable[line.start() :].partition("\n")[0]
    return diff(whole, f"{line[0]}{request.number + 1}{whole[len(line[0]) :]}")


def test_the_built_in_task_runs_with_a_model(tmp_path):
    with ModelServer(nudge_a_number) as server:
        model = with_model(server, "algorithm.operators={diff: 1}")
        germline("run", "circle-packing", "--results-dir", tmp_path, "--generations", 5, *model)
    assert result(tmp_path)["generations"] == 5 <= result(tmp_path)["model_calls"]
    assert "26 circles" in server.requests[0].prompt


def test_the_readme_takes_a_task_from_init_to_a_patch(tmp_path):
    """Without the model, and without `view`, which waits for a person."""
    lines = examples("README.md", "sh")[1].splitlines()
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("germ")]
    for command in commands:
        if command[0] == "run" and "my-task" in command:
            del command[command.index("--model") : command.index("--model") + 2]
            command += ["--generations", "20"]
        elif command[0] in ("run", "view"):
            continue
        germline(*command, cwd=tmp_path)
    assert (tmp_path / "winner.patch").read_text().startswith("diff --git")
