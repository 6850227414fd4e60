"""A plain model as an agent."""

import asyncio
from contextlib import nullcontext
from typing import Self

from germline.adapters.agents.config import ModelOnly
from germline.adapters.agents.host import Host
from germline.adapters.models.client import Model
from germline.adapters.models.failures import RequestRefused
from germline.evolve.agent import Agent, Request
from germline.evolve.errors import SetupError
from germline.evolve.results import Trajectory


class Llm(Agent):
    """One call to a model, with no files and no tools. A worker only."""

    Config = ModelOnly

    def __init__(
        self, model: Model, name: str | None = None, requests: asyncio.Semaphore | None = None
    ) -> None:
        super().__init__(name or model.name)
        self.model = model
        self.weight = model.config.weight
        self._requests = requests or nullcontext()

    @classmethod
    def create(cls, config: ModelOnly, host: Host) -> Self:
        if config.model is None:
            raise SetupError(f"the agent {config.agent} needs a model: give one with --model")
        return cls(host.connect(config.model), requests=host.requests)

    async def _run(self, request: Request) -> Trajectory:
        system = [{"role": "system", "content": request.system}] if request.system else []
        messages = [*system, {"role": "user", "content": request.prompt}]
        try:
            async with self._requests:
                return await self.model.complete(messages)
        except RequestRefused as refusal:
            if request.task:
                raise
            failure = Trajectory(status="crashed", error_message=str(refusal))
            return failure.model_copy(update={"usage": refusal.usage or failure.usage})
