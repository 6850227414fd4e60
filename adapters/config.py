"""A run's configuration: what `germline.yaml`, the flags and `--set` add up to."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError, field_validator

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.models.config import ModelConfig
from germline.adapters.placement import Placement
from germline.adapters.sandbox.config import SandboxConfig
from germline.evolve.errors import SetupError
from germline.evolve.settings import RunSettings


class Config(Placement, RunSettings):
    task: str = ""
    """The built-in task's name, if it is one."""
    task_dir: Path = Path()
    """The folder that evaluations may read. By default, the one that holds the settings."""
    results_dir: Path | None = None
    scratch_dir: Path | None = None
    """A local disk for worktrees and the index, when the results lie on a network."""
    start: Path | None = None
    """The starting program: a file, a folder or a git repository."""
    revision: str | None = None
    """The commit to start from, when `start` is a git repository."""
    continues: str | None = None
    """`RUN:REV`, a candidate of another run to start from instead."""
    components: dict[str, list[str] | str] | None = None
    """Rules in place of the start's `components.yaml`."""
    scope: dict[str, Literal["rw", "r", "none"]] | None = None
    """Access by component. Those left out are hidden, unless `"*"` says otherwise."""
    evaluator: EvaluatorConfig = Field(default_factory=EvaluatorConfig)
    sandbox: SandboxConfig = Field(default_factory=SandboxConfig)
    algorithm: dict[str, Any] = Field(default_factory=lambda: {"name": "islands"})
    """Its `name`, and its parameters."""
    benchmark: dict[str, Any] | None = None
    """Its `name`, and its settings. With one, the run evolves an agent instead of a program."""
    target: dict[str, Any] | None = None
    """The `agent` to evolve, and its settings. By default, miniagent on the first model."""
    worker: dict[str, Any] | None = None
    """The `agent` that proposes changes, and its settings. By default, each model as an llm."""
    models: list[ModelConfig] = Field(default_factory=list)
    model_defaults: dict[str, Any] = Field(default_factory=dict)
    """Settings for every model that does not give its own."""

    @field_validator("model_defaults")
    @classmethod
    def _check_model_defaults(cls, defaults: dict[str, Any]) -> dict[str, Any]:
        with naming_mistakes("model_defaults"):
            ModelConfig.model_validate({**defaults, "name": "any"})
        return defaults

    @field_validator("algorithm")
    @classmethod
    def _name_algorithm(cls, algorithm: dict[str, Any]) -> dict[str, Any]:
        return {"name": "islands"} | algorithm

    def with_model_defaults(self, model: ModelConfig) -> ModelConfig:
        own = model.model_dump(exclude_unset=True)
        return ModelConfig.model_validate(self.model_defaults | own)

    def document(self) -> dict[str, Any]:
        """As plain values. Models keep only their own settings, so defaults can change later."""
        models = [model.model_dump(mode="json", exclude_unset=True) for model in self.models]
        return self.model_dump(mode="json") | {"models": models}


@contextmanager
def naming_mistakes(section: str = "") -> Iterator[None]:
    """Turn pydantic's errors into ones that name the setting and never repeat its value."""
    try:
        yield
    except ValidationError as invalid:
        mistakes = {}
        for error in invalid.errors():
            # Union members and dictionary keys add parts that are no part of the setting's name.
            parts = [str(part) for part in error["loc"] if not {"[", "-"} & set(str(part))]
            setting = ".".join(filter(None, [section, *parts]))
            mistakes[f"{setting or 'settings'}: {error['msg'].removeprefix('Value error, ')}"] = 1
        raise SetupError("\n".join(mistakes)) from None


def anchored[Model: BaseModel](
    settings: Model, folder_for: Callable[[str], Path], prefix: str = ""
) -> Model:
    """Make every path absolute, from the folder that `folder_for` gives for its dotted key."""

    def anchor(value: object, key: str) -> object:
        if isinstance(value, Path):
            # Not resolved: a virtual environment's interpreter is a link that must stay one.
            return Path(os.path.abspath(folder_for(key) / value.expanduser()))
        if isinstance(value, BaseModel):
            return anchored(value, folder_for, f"{key}.")
        return [anchor(item, key) for item in value] if isinstance(value, list) else value

    paths = {name: new for name, old in settings if (new := anchor(old, prefix + name)) != old}
    return settings.model_copy(update=paths)
