"""What passes between the driver and its workers. None of it holds a key."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from germline.adapters.models.config import Provider
from germline.adapters.models.failures import RequestRefused
from germline.evolve.errors import BudgetReached, GermlineError, MachineryError, SetupError
from germline.evolve.results import Task, Trajectory, Usage
from germline.evolve.schema import Frozen
from germline.store.transfer import GitObject

_KINDS = (RequestRefused, MachineryError, SetupError, BudgetReached, GermlineError)


class ModelCard(Frozen):
    """As much of a model as it takes to word a request. The driver sends the request."""

    name: str
    provider: Provider
    model: str


class Recipe(Frozen):
    """The plain settings from which a worker builds what runs a driver's jobs."""

    fingerprint: str
    task_dir: Path
    sandbox: dict[str, Any]
    hidden: list[Path]
    models: list[ModelCard]
    concurrency: int


class ProgramRecipe(Recipe):
    evaluator: dict[str, Any]
    start_paths: list[Path]
    one_gpu_each: bool
    same_machine: bool
    """Whether the workers are the run's own, which have the task whatever is added to it."""


class AgentRecipe(Recipe):
    agent: dict[str, Any]
    python: Path | None


@dataclass(frozen=True)
class TaskCopy:
    """The evaluator's files, for workers that do not have them."""

    archive: bytes
    places: dict[str, str]
    """Where in the archive each of the driver's paths is."""


@dataclass
class Assignment:
    key: str
    driver: str
    """Names the driver's site on each worker, and the topic on which it hears of model requests."""
    recipe: Recipe
    snapshot: str
    task: Task | None
    sample: int
    objects: list[GitObject]
    task_copy: TaskCopy | None = None


@dataclass(frozen=True)
class Failure:
    """One of our errors, as plain values."""

    kind: str
    message: str
    usage: Usage | None = None

    @classmethod
    def of(cls, error: Exception, prefix: str = "") -> Self:
        kind = next((kind for kind in _KINDS if isinstance(error, kind)), MachineryError)
        return cls(kind.__name__, f"{prefix}{error}", getattr(error, "usage", None))

    def error(self) -> GermlineError:
        kind = next(kind for kind in _KINDS if kind.__name__ == self.kind)
        return kind(self.message, self.usage) if kind is RequestRefused else kind(self.message)


@dataclass(frozen=True)
class Lacking:
    """What a worker must be sent before it can run a job."""

    objects: list[str] = field(default_factory=list)
    task_copy: bool = False


@dataclass(frozen=True)
class Done:
    outcome: Trajectory
    files: bytes | None
