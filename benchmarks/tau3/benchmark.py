"""The tasks of a tau2-bench checkout, and a conversation with its simulated customer."""

import re
import tomllib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from functools import cached_property
from math import comb
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import PositiveInt

from germline.adapters.agents.config import model_behaviour
from germline.adapters.agents.host import Host
from germline.adapters.environments.benchmark import EnvironmentBenchmark, digest_files
from germline.adapters.environments.bridge import Bridge, Library
from germline.adapters.models.config import ModelConfig
from germline.adapters.models.failures import RequestRefused
from germline.evolve.benchmark import BenchmarkConfig
from germline.evolve.environment import Environment, Reward
from germline.evolve.errors import MachineryError, SetupError
from germline.evolve.results import Results, Task
lazy from germline.adapters.models.lease import Lease

SCRIPT = Path(__file__).resolve().with_name("bridge.py")
DOMAIN = Path("data/tau2/domains/banking_knowledge")
OLDEST = (1, 0, 1)
"""Banking scores from earlier versions are not comparable."""
SUCCESS = 1 - 1e-6
_ENDINGS = {
    "user_stop": "The customer ended the conversation.",
    "agent_error": "The agent stopped before the customer had ended the conversation.",
    "max_steps": "The conversation ran out of steps.",
    "too_many_errors": "The conversation was stopped after too many failed tool calls.",
}


class Tau3Config(BenchmarkConfig):
    checkout: Path
    """A clone of Sierra's tau2-bench."""
    python: Path | None = None
    """The interpreter that has its dependencies. By default, the one in the checkout's `.venv`."""
    model: ModelConfig | None = None
    """Plays the customer. By default, the first of the run's models."""
    retrieval: Literal[
        "bm25", "bm25_grep", "grep_only", "full_kb", "golden_retrieval", "no_knowledge"
    ] = "bm25"
    """How the agent reaches the knowledge base. tau2's other ways call services of their own."""
    max_steps: PositiveInt = 200
    tasks: list[str] | None = None
    """The ids to use, as in `task_001`. By default, all."""


class Tau3Banking(EnvironmentBenchmark):
    """Serve a bank's simulated customers, with tools and a knowledge base."""

    name = "tau3-banking"
    Config = Tau3Config
    config: Tau3Config
    primary_metric = "reward"
    description = (
        "The agent serves a bank's customer in a conversation. It is given the bank's policy, and "
        "the bank's tools in place of its own. An attempt scores 1 if the customer ends the "
        "conversation and exactly the right actions were taken, and otherwise 0."
    )

    def attach(self, host: Host) -> None:
        if self.config.model is None:
            raise SetupError(f"{self.name} needs a model to play the customer: give it --model")
        super().attach(host)

    async def aclose(self) -> None:
        await self._tau2.aclose()

    @asynccontextmanager
    async def lend(self, task: Task) -> AsyncIterator[Environment]:
        config = self.config
        async with self._tau2.bridge() as bridge, self.lease() as lease:
            conversation = Conversation(bridge, lease, self.host)
            file = config.checkout / DOMAIN / "tasks" / task.env["file"]
            await conversation.open(
                task=str(file), retrieval=config.retrieval, max_steps=config.max_steps
            )
            yield conversation

    def summarise(self, results: Results) -> Mapping[str, float]:
        """pass^k: the chance that k attempts at a task all succeed, averaged over tasks."""
        trials: defaultdict[str, list[bool]] = defaultdict(list)
        for each in results.trajectories:
            assert each.task is not None and each.score is not None
            trials[each.task.task_id].append(each.score >= SUCCESS)
        return {
            f"pass^{k}": fmean(comb(sum(each), k) / comb(len(each), k) for each in trials.values())
            for k in range(1, min(map(len, trials.values()), default=0) + 1)
        }

    def _iter_tasks(self) -> Iterable[Task]:
        """A task holds nothing of its scenario, which only tau2's own process reads."""
        _check_version(self.config.checkout)
        files = {path.stem: path for path in (self._domain / "tasks").glob("task_*.json")}
        for name in self._chosen(files, self.config.tasks):
            yield Task(task_id=name, env={"file": files[name].name})

    def _settings(self) -> Iterable[object]:
        config = self.config
        return [config.retrieval, config.max_steps, model_behaviour(config.model)]

    def _grader_parts(self) -> Iterable[object]:
        root = self.config.checkout
        simulator = (root / "data/tau2/user_simulator").iterdir()
        files = [*self._domain.rglob("*"), *simulator, *(root / "src/tau2").rglob("*.py")]
        return [self._tau2.script, digest_files(root, files)]

    @property
    def _domain(self) -> Path:
        return self.config.checkout / DOMAIN

    @cached_property
    def _tau2(self) -> Library:
        root = self.config.checkout.absolute()
        env = {"PYTHONPATH": str(root / "src"), "TAU2_DATA_DIR": str(root / "data")}
        return Library("tau2", self.config.python or root / ".venv/bin/python", SCRIPT, env)


class Conversation(Environment):
    def __init__(self, bridge: Bridge, lease: Lease, host: Host) -> None:
        self._bridge, self._lease = bridge, lease
        # The first and last calls need a request slot. Those between use the waiting agent's.
        self._slots = host.requests

    async def open(self, **settings: Any) -> None:
        desk = await self._ask("start", gateway=self._lease.env, **settings)
        self.instructions, self.tools = desk["policy"], desk["tools"]
        async with self._slots:
            self.opening = (await self._ask("listen"))["text"]
        if not self.opening:
            raise MachineryError("the simulated customer left before the agent's first turn")

    async def use(self, name: str, arguments: Mapping[str, Any]) -> str:
        result: str | None = (await self._ask("use", name=name, arguments=arguments))["text"]
        return "The conversation is over." if result is None else result

    async def say(self, message: str) -> str | None:
        answer: str | None = (await self._ask("say", text=message))["text"]
        return answer

    async def finish(self) -> Reward:
        async with self._slots:
            end = await self._ask("finish")
        notes = [f"The customer began: {self.opening}", _ENDINGS.get(end["ending"], end["ending"])]
        notes += [f"Failed check: {check}." for check in end["failed"]]
        if actions := end["actions"]:
            notes.append(f"{sum(actions)} of {len(actions)} expected actions were taken.")
        return Reward({"reward": end["reward"]}, "\n".join(notes), self._lease.usage)

    async def _ask(self, op: str, **request: Any) -> dict[str, Any]:
        try:
            return await self._bridge.ask(op, **request)
        except MachineryError:
            if isinstance(failure := self._lease.failure, RequestRefused):
                raise MachineryError(f"the customer's model refused: {failure}") from None
            if failure:
                raise failure from None
            raise


def _check_version(checkout: Path) -> None:
    if not ((checkout / DOMAIN).is_dir() and (checkout / "pyproject.toml").is_file()):
        raise SetupError(
            f"{checkout} has no {DOMAIN} or no pyproject.toml, so it is not a checkout of "
            "github.com/sierra-research/tau2-bench. (The package named tau2 on PyPI is unrelated.)"
        )
    version = tomllib.loads((checkout / "pyproject.toml").read_text())["project"]["version"]
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST:
        raise SetupError(
            f"{checkout} is tau2-bench {version}; the banking tasks need 1.0.1 or later"
        )
