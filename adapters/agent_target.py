"""An agent on a benchmark as the target."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import AsyncExitStack
from importlib.util import cache_from_source
from pathlib import Path

from germline.adapters.agents import roles
from germline.adapters.agents.host import Host
from germline.adapters.config import Config
from germline.adapters.environments.benchmark import EnvironmentBenchmark
from germline.adapters.executors import rollout_executor
from germline.evolve.agent import Agent
from germline.evolve.benchmark import Benchmark
from germline.evolve.errors import SetupError
from germline.evolve.rollouts import Rollouts
from germline.evolve.run import Run
from germline.evolve.schema import suggest
from germline.evolve.target import Target
from germline.store import Snapshot, Store

log = logging.getLogger("germline")

_EVALUATOR_KEYS = {"timeout", "python", "version"}


class AgentTarget:
    def __init__(self, config: Config, host: Host, stack: AsyncExitStack) -> None:
        assert config.benchmark is not None
        _refuse_program_settings(config)
        self.config, self._host = config, host
        self._agent = _create_agent(config, host)
        stack.push_async_callback(self._agent.aclose)
        self.benchmark: Benchmark = roles.create_benchmark(
            roles.benchmark_settings(config), config.task_dir
        )
        if isinstance(self.benchmark, EnvironmentBenchmark):
            _check_pairing(config, self._agent, self.benchmark)
            self.benchmark.attach(host)
            stack.push_async_callback(self.benchmark.aclose)
        answers = list(answer_paths(self.benchmark))
        _check_files(self._agent, answers)
        host.hidden += [*answers, *filter(None, [self._agent.folder])]

    def plant(self, store: Store) -> Snapshot:
        return self._agent.plant(store)

    async def target(self, run: Run, start: Snapshot) -> Target:
        agent, config = self._agent, self.config
        agent.attach(run.store)
        rollouts = Rollouts(
            agent,
            self.benchmark,
            slots=config.concurrency,
            timeout=config.evaluator.timeout,
            version=config.evaluator.version,
        )
        executor = rollout_executor(run, config, rollouts, agent, self.benchmark, self._host)
        return Target(start, executor, agent.instruction_file, agent.update)


def answer_paths(benchmark: Benchmark) -> Iterator[Path]:
    """Where a benchmark's answers may be: the files that it names, its code, and caches."""
    yield from benchmark.answer_paths()
    for name, value in benchmark.config:
        for path in value if isinstance(value, list | tuple) else [value]:
            if isinstance(path, Path) and name != "python":  # Agents may run on the same one.
                # A grader is named as file.py:function.
                yield path if path.exists() else path.with_name(path.name.partition(":")[0])
    module = sys.modules[type(benchmark).__module__]
    if file := getattr(module, "__file__", None):
        own = [Path(file).parent] if module.__package__ else [file, cache_from_source(file)]
        yield from map(Path, own)
    yield from _hub_data_sets()


def _hub_data_sets() -> list[Path]:
    """A user may open Hugging Face's cache to an agent for the sake of the models in it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache"))
    home = Path(os.environ.get("HF_HOME", cache / "huggingface")).expanduser()
    hub = Path(os.environ.get("HF_HUB_CACHE", home / "hub")).expanduser()
    prepared = Path(os.environ.get("HF_DATASETS_CACHE", home / "datasets")).expanduser()
    return [prepared, *hub.glob("datasets--*")]


def _create_agent(config: Config, host: Host) -> Agent:
    settings = roles.target_settings(config)
    if "folder" not in roles.agent_class(settings["agent"], config.task_dir).Config.model_fields:
        raise SetupError(
            f"{settings['agent']} cannot be the target: a plain model has no files to evolve. "
            "To evolve a model's prompt, use miniagent"
        )
    agent = roles.create_agent(settings, host, config.task_dir)
    if agent.folder is None:
        raise SetupError(
            f"the target {settings['agent']} has no files to evolve; "
            "set target.folder to a folder with a components.yaml"
        )
    if config.samples > 1 and settings.get("model", {}).get("temperature") == 0:
        log.warning("The target's temperature is 0, so its samples will hardly differ.")
    return agent


def _check_pairing(config: Config, agent: Agent, benchmark: Benchmark) -> None:
    settings, tasks = roles.target_settings(config), f"the tasks of {benchmark.name}"
    if not agent.can_use_environment:
        raise SetupError(f"{tasks} are environments, in which {settings['agent']} cannot work")
    if "model" not in settings:
        raise SetupError(f"{tasks} are reached through the gateway, so the target needs a --model")
    if "tools" in settings and not settings["tools"]:
        raise SetupError(f"{tasks} are done with tools, so target.tools cannot be false")
    if config.executor != "local":
        raise SetupError(f"{tasks} are environments on this machine, so executor must be local")


def _check_files(agent: Agent, answers: list[Path]) -> None:
    assert agent.folder is not None
    folder, files = agent.folder.resolve(), agent.snapshot.files
    if (name := agent.instruction_file) and name not in files:
        raise SetupError(
            f"target.instruction_file is {name}, which no component in {folder} selects; "
            f"{suggest(name, [*files][:20])}"
        )
    inside = [path for path in map(Path.resolve, answers) if not folder.is_relative_to(path)]
    for name in files:
        if any((folder / name).is_relative_to(path) for path in inside):
            raise SetupError(
                f"{folder / name} belongs to the benchmark, so the agent could read the answers; "
                "move it, or leave it out of components.yaml"
            )


def _refuse_program_settings(config: Config) -> None:
    if "timeout" in (config.target or {}):
        raise SetupError("a rollout's limit is --timeout, or evaluator.timeout; not target.timeout")
    evaluator = config.evaluator.model_dump(exclude_defaults=True, exclude=_EVALUATOR_KEYS)
    given = [name for name in ("start", "revision", "components") if getattr(config, name)]
    if given := given + [f"evaluator.{name}" for name in evaluator]:
        raise SetupError(
            f"{given[0]} is for evolving a program, but this run has a benchmark; "
            "an agent's files are in target.folder"
        )
