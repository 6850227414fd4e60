"""What a benchmark lends an agent for one rollout, when a task is more than a question."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from germline.evolve.results import Usage


@dataclass(frozen=True)
class Reward:
    """An environment's judgement. A worker sees all of it, so it tells nothing of the answer."""

    metrics: Mapping[str, float]
    feedback: str = ""
    usage: Usage = field(default_factory=Usage)
    """Of the environment's own model calls, which have been charged already."""


class Environment(ABC):
    """Its attributes, and what `use` and `say` return, are all that the agent may learn.

    An agent's mistake is a result. A failure of the environment is a `GermlineError`.
    """

    instructions: str = ""
    """Standing text for the agent, such as a policy."""
    tools: Sequence[Mapping[str, Any]] = ()
    """In OpenAI's chat shape. They take the place of the agent's own."""
    opening: str = ""
    """The first message of the user, if there is one to talk to."""
    seconds: float | None = None
    """The task's own limit on the agent's time."""

    @abstractmethod
    async def use(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Call a tool."""

    async def say(self, message: str) -> str | None:
        """The user's answer, or None once there is nobody to talk to."""
        return None

    @abstractmethod
    async def finish(self) -> Reward:
        """Judge what the agent has left, however it ended."""
