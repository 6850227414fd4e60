"""Harbor's tasks, by a data set's name or from a folder."""

import os
import re
import tempfile
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

from pydantic import model_validator

from germline.adapters.environments.benchmark import EnvironmentBenchmark, digest_files
from germline.adapters.environments.bridge import Library
from germline.benchmarks.terminal_bench import terminal
from germline.evolve.benchmark import BenchmarkConfig
from germline.evolve.environment import Environment
from germline.evolve.errors import SetupError
from germline.evolve.results import Task

SCRIPT = Path(__file__).resolve().with_name("bridge.py")
DATASET = "terminal-bench@2.0"
_CONTAINER_SETTINGS = re.compile(
    r"(DOCKER|CONTAINERS?|PODMAN|BUILDAH|BUILDKIT|XDG|SSL_CERT)_\w+|DBUS_SESSION_BUS_ADDRESS"
    r"|(?i:(https?|no)_proxy)"
)


class TerminalBenchConfig(BenchmarkConfig):
    dataset: str | None = None
    """A name in Harbor's registry. Without it or `path`, Terminal-Bench 2.0."""
    registry: Path | None = None
    """A `registry.json` in which to look the name up, in place of Harbor's own."""
    path: Path | None = None
    """A folder of tasks, each a folder with a `task.toml`."""
    tasks: list[str] | None = None
    """The names to use. By default, all."""
    python: Path | None = None
    """The interpreter that has Harbor. By default, that of `install_environments.sh`."""
    runtime: Literal["docker", "podman"] = "docker"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.path and (self.dataset or self.registry):
            raise ValueError("give either `path`, or `dataset` and its `registry`, not both")
        return self


class TerminalBench(EnvironmentBenchmark):
    """Work in a container's shell, and pass the task's hidden tests."""

    name = "terminal-bench"
    Config = TerminalBenchConfig
    config: TerminalBenchConfig
    primary_metric = "reward"
    rollout_seconds = 4 * 3600  # High, so that each task's own limit decides.
    description = (
        "The agent does a task in a Linux container, through one tool, `shell`, which takes the "
        "place of its own tools. Hidden tests then judge the state of the container; what the "
        "agent says is not scored."
    )

    async def aclose(self) -> None:
        await self._harbor.aclose()

    @asynccontextmanager
    async def lend(self, task: Task) -> AsyncIterator[Environment]:
        # The container may leave files there that only its own root can remove.
        with tempfile.TemporaryDirectory("", "germline-trial-", ignore_cleanup_errors=True) as logs:
            async with self._harbor.bridge() as bridge:
                folder = str(self._folders[task.env["name"]])
                await bridge.ask("start", task=folder, logs=logs, runtime=self.config.runtime)
                yield terminal.Terminal(bridge, task.env["seconds"])

    def answer_paths(self) -> Iterable[Path]:
        return self._folders.values()

    def _iter_tasks(self) -> Iterable[Task]:
        config = self.config
        folders = config.path and [str(folder) for folder in _task_folders(config.path)]
        listed = self._harbor.ask_once(
            online=not config.path,
            op="list",
            runtime=config.runtime,
            registry=config.registry and str(config.registry),
            dataset=config.dataset or DATASET,
            folders=folders,
        )
        found = {each["name"]: each for each in listed["tasks"]}
        self._folders = {name: Path(each["folder"]) for name, each in found.items()}
        for name in self._chosen(found, config.tasks):
            task, folder = found[name], self._folders[name]
            if task["needs"]:
                raise SetupError(
                    f"the task {name} has {task['needs']}, which Germline does not support; "
                    "leave it out with benchmark.tasks"
                )
            yield Task(
                task_id=name,
                question=task["instruction"],
                env={"name": name, "seconds": task["seconds"]},
                metadata={"content": digest_files(folder, folder.rglob("*"))},
            )

    def _settings(self) -> Iterable[object]:
        return ()

    def _grader_parts(self) -> Iterable[object]:
        return [SCRIPT, terminal]

    @cached_property
    def _harbor(self) -> Library:
        root = Path(os.environ.get("GERMLINE_ENVIRONMENTS") or "~/.cache/germline-environments")
        python = self.config.python or root.expanduser() / "harbor/bin/python"
        env = {
            name: value for name, value in os.environ.items() if _CONTAINER_SETTINGS.fullmatch(name)
        }
        # podman-compose may be installed beside Harbor.
        path = os.pathsep.join([str(python.parent), os.environ.get("PATH", os.defpath)])
        return Library("Harbor", python, SCRIPT, env | {"PATH": path, "HARBOR_TELEMETRY": "0"})


def _task_folders(path: Path) -> list[Path]:
    files = sorted(path.glob("task.toml")) or sorted(path.glob("*/task.toml"))
    if not files:
        raise SetupError(f"{path} holds no task: a folder with a task.toml and an instruction.md")
    return [file.parent.absolute() for file in files]
