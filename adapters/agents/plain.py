"""Hosting an agent that derives from `Agent` alone, and brings its own way to a model."""

from pathlib import Path
from typing import ClassVar

from germline.adapters.agents import attempt
from germline.adapters.agents.config import AgentConfig
from germline.adapters.agents.host import Host
from germline.adapters.agents.hosted import HostedAgent
from germline.evolve.agent import Agent, Request
from germline.evolve.benchmark_digest import digest
from germline.evolve.results import Trajectory


class _Plain(HostedAgent):
    """Times the agent, and charges the usage that it reports."""

    needs_model = False
    kind: ClassVar[type[Agent]]

    def __init__(self, config: AgentConfig, host: Host) -> None:
        self._agent = self.kind()
        self.instruction_file = self._agent.instruction_file
        super().__init__(config.model_copy(update={"model": None}), host)

    @property
    def agent_type(self) -> str:
        return self._agent.agent_type

    @property
    def folder(self) -> Path | None:
        return self.config.folder or self._agent.folder

    @property
    def fingerprint(self) -> str:
        return digest([super().fingerprint, self._agent.fingerprint])

    async def aclose(self) -> None:
        await self._agent.aclose()
        await super().aclose()

    async def _run(self, request: Request) -> Trajectory:
        self.host.admit()
        trajectory = await self._agent._run(request)
        attempt.current.get().charge(trajectory)
        return trajectory


def hosted(kind: type[Agent]) -> type[HostedAgent]:
    abilities = {"can_edit": kind.can_edit, "can_use_environment": kind.can_use_environment}
    return type(kind.__name__, (_Plain,), {"kind": kind, "__doc__": kind.__doc__, **abilities})
