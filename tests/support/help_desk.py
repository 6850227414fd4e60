"""A benchmark with a tiny environment, for tests of the seam that need no outside library."""

import asyncio
from contextlib import asynccontextmanager

from germline.adapters.environments.benchmark import EnvironmentBenchmark
from germline.evolve.benchmark import BenchmarkConfig
from germline.evolve.environment import Environment, Reward
from germline.evolve.errors import MachineryError
from germline.evolve.results import Task
from support.agents import shouting_task
from support.model_server import Reply, ToolCall

PARAMETERS = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}
UNLOCK = {"name": "unlock", "description": "Unlock the account.", "parameters": PARAMETERS}


class Desk(Environment):
    """The user tells the code when asked, and leaves once the account is unlocked."""

    instructions = "THE POLICY"
    tools = ({"type": "function", "function": UNLOCK},)
    opening = "I am locked out."

    def __init__(self, seconds):
        self.seconds, self.reward = seconds, 0.0

    async def use(self, name, arguments):
        if arguments["code"] == "break":
            raise MachineryError("THE DESK BROKE")
        if arguments["code"] == "hang":
            await asyncio.Event().wait()
        self.reward = {"4711": 1.0, "nan": float("nan")}.get(arguments["code"], 0.0)
        return "UNLOCKED" if self.reward else "Still locked."

    async def say(self, message):
        if message == "hang":
            await asyncio.Event().wait()
        return None if self.reward or "?" not in message else "My code is 4711."

    async def finish(self):
        return Reward({"reward": self.reward}, "The desk has closed.")


class HelpDesk(EnvironmentBenchmark):
    name = "help-desk"
    primary_metric = "reward"

    class Config(BenchmarkConfig):
        seconds: float | None = None

    def _iter_tasks(self):
        return [Task(task_id=str(number)) for number in range(3)]

    @asynccontextmanager
    async def lend(self, task):
        yield Desk(self.config.seconds)


def desk_task(folder, url, **settings):
    return shouting_task(folder, url, benchmark={"name": f"{__name__}:HelpDesk"}, **settings)


def use_lent(request, tool, **arguments):
    """The scripted reply that calls an environment's tool, under the name that a CLI gives it."""
    if request.responses:
        return Reply(tool_calls=[ToolCall(tool, arguments, "mcp__environment")])
    return Reply(tool_calls=[ToolCall(f"mcp__environment__{tool}", arguments)])
