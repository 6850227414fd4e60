"""A plain model as an agent."""

from germline.adapters.models.client import Model
from germline.adapters.models.failures import RequestRefused
from germline.evolve.agent import Agent, Request
from germline.evolve.results import Trajectory


class Llm(Agent):
    """One call to a model, with no files and no tools."""

    def __init__(self, model: Model, name: str | None = None) -> None:
        super().__init__(name or model.name)
        self.model = model
        self.weight = model.config.weight

    async def _run(self, request: Request) -> Trajectory:
        system = [{"role": "system", "content": request.system}] if request.system else []
        try:
            return await self.model.complete([*system, {"role": "user", "content": request.prompt}])
        except RequestRefused as refusal:
            if request.task:
                raise
            return Trajectory(status="crashed", error_message=str(refusal), usage=refusal.usage)
