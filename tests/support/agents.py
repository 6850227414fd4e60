"""Running agents on small benchmarks, through the same assembly as the command line."""

import subprocess
import sys
from contextlib import asynccontextmanager

import yaml

from germline.adapters import tasks
from germline.adapters.launch import launch
from germline.evolve import driver
from support.model_server import Reply, ToolCall


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def shouting_task(folder, url, count=9, **settings):
    """A task whose answers are its questions in capitals."""
    rows = "".join(f"word{n},WORD{n}!\n" for n in range(count))
    settings = {
        "benchmark": {"name": "file", "path": "data.csv"},
        "models": [{"name": "solver", "base_url": url, "retries": 0}],
        "results_dir": str(folder.parent / "run"),
        "budget": {"generations": 1},
    } | settings
    files = {"data.csv": f"question,answer\n{rows}", "germline.yaml": yaml.safe_dump(settings)}
    return write(folder, files)


def configure(task, **values):
    return tasks.configure(tasks.task_settings(task), tasks.Overrides(values))


@asynccontextmanager
async def launched(task, **values):
    async with launch(configure(task, **values)) as algorithm:
        yield algorithm


async def evolve(task, **values):
    async with launched(task, **values) as algorithm:
        return await driver.drive(algorithm)


def germline(*arguments, cwd, env=None):
    command = [sys.executable, "-m", "germline.adapters.cli", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=200)


def use(tool, **arguments):
    return Reply(tool_calls=[ToolCall(tool, arguments)])


def tool_results(request):
    return [each["content"] for each in request.messages if each["role"] == "tool"]


def shout_if_told(request):
    """As a target, it shouts only if its prompt says so. As a worker, it adds that."""
    system, last = request.messages[0]["content"], request.messages[-1]
    if "Edit the files in your working directory" not in system:
        return f"{last['content'].upper()}!" if "SHOUT" in system else last["content"]
    if last["role"] == "tool":
        return "Ask for shouting"
    return use("shell", command="echo SHOUT >> prompts/system.md; git diff --stat")
