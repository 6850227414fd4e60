"""Runs Harbor's own trials in Harbor's interpreter, with Germline's agent at the other end."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from harbor.agents.base import BaseAgent
from harbor.environments.factory import EnvironmentFactory
from harbor.models.environment_type import EnvironmentType
from harbor.models.task.task import Task
from harbor.models.trial.config import TrialConfig
from harbor.trial.trial import Trial

if TYPE_CHECKING:
    from germline.adapters.environments.channel import Channel

NEVER = 30 * 24 * 3600
"""Germline keeps the agent's time, so that waiting for a request slot is not its loss."""
GRACE_SECONDS = 60


class Agent(BaseAgent):  # type: ignore[misc]
    channel: ClassVar["Channel"]

    @staticmethod
    def name() -> str:
        return "germline"

    def version(self) -> str:
        return "1"

    async def setup(self, environment: Any) -> None:
        pass

    async def run(self, instruction: str, environment: Any, context: Any) -> None:
        self.channel.send()
        request = await asyncio.to_thread(self.channel.receive)
        while request["op"] == "exec":
            running = asyncio.create_task(execute(environment, request))
            # Another request comes early only if the agent has stopped waiting for this one.
            following = asyncio.create_task(asyncio.to_thread(self.channel.receive))
            await asyncio.wait([running, following], return_when=asyncio.FIRST_COMPLETED)
            self.channel.send(output=running.result() if running.done() else "")
            running.cancel()
            request = await following


async def execute(environment: Any, request: dict[str, Any]) -> str:
    seconds = request["seconds"]
    try:
        async with asyncio.timeout(seconds + GRACE_SECONDS):
            result = await environment.exec(request["script"])
    except TimeoutError:
        return f"[stopped after {seconds} s]"
    # The script fails only if the command killed it, or if no command can run at all.
    if result.return_code and (check := await environment.exec(request["check"])).return_code:
        raise RuntimeError(f"the container cannot run commands: {printed(check).strip()}")
    return printed(result)


def printed(result: Any) -> str:
    return f"{result.stdout or ''}{result.stderr or ''}"


def serve(channel: "Channel") -> None:
    Agent.channel = channel
    while True:
        asyncio.run(answer(channel, channel.receive()))


async def answer(channel: "Channel", request: dict[str, Any]) -> None:
    """The reply goes before the loop closes, which waits for any thread that is still reading."""
    channel.send(**await (catalogue if request["op"] == "list" else trial)(request))


async def trial(start: dict[str, Any]) -> dict[str, Any]:
    config = TrialConfig(
        task={"path": start["task"]},
        trials_dir=start["logs"],
        agent={"import_path": f"{__name__}:Agent", "override_timeout_sec": NEVER},
        environment={"type": start["runtime"]},
    )
    result = await run_tidily(await Trial.create(config))
    if failure := result.exception_info:
        cause = f"{failure.exception_type}: {failure.exception_message[-2000:]}"
    elif not (rewards := result.verifier_result and result.verifier_result.rewards):
        cause = "its tests gave no reward"
    else:
        # Harbor takes a lone figure for the reward, whatever its name.
        return {
            "rewards": {"reward": next(iter(rewards.values()))} if len(rewards) == 1 else rewards
        }
    return {"error": f"on the task {Path(start['task']).name}, {cause}"}


async def run_tidily(trial: Any) -> Any:
    """Harbor would leave a container if it were interrupted while it starts or removes one."""
    running = asyncio.create_task(trial.run())
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        if trial.result.agent_execution:  # Otherwise the agent will find the channel closed.
            running.cancel()
        await asyncio.wait([running])
        removal = asyncio.all_tasks() - {asyncio.current_task()}
        await asyncio.gather(*removal, return_exceptions=True)
        raise


async def catalogue(request: dict[str, Any]) -> dict[str, Any]:
    EnvironmentFactory.run_preflight(EnvironmentType(request["runtime"]))
    folders = request["folders"] or await download(request["dataset"], request["registry"])
    return {"tasks": [describe(Path(folder)) for folder in folders]}


async def download(dataset: str, registry: str | None) -> list[Path]:
    from harbor.models.job.config import DatasetConfig
    from harbor.tasks.client import TaskClient

    name, _, version = dataset.partition("@")
    source = DatasetConfig(name=name, version=version or None, registry_path=registry)
    wanted = [task.get_task_id() for task in await source.get_task_configs()]
    return list((await TaskClient().download_tasks(wanted)).paths)


def describe(folder: Path) -> dict[str, Any]:
    try:
        task = Task(folder)
    except Exception as error:
        raise SystemExit(f"{folder} is not a valid task: {error}") from None
    environment = task.config.environment
    features = {"steps": task.has_steps, "MCP servers": environment.mcp_servers}
    return {
        "name": task.short_name,
        "folder": str(folder.absolute()),
        "instruction": task.instruction,
        "seconds": task.config.agent.timeout_sec,
        "needs": " and ".join(name for name, present in features.items() if present),
    }
