"""The settings under `target:` and `worker:`."""

import json
from pathlib import Path

from pydantic import PositiveFloat, PositiveInt

from germline.adapters.models.config import ModelConfig
from germline.evolve.schema import Settings

_BEHAVIOUR = {"name", "temperature", "top_p", "max_tokens", "reasoning_effort", "extra_body"}


class ModelOnly(Settings):
    agent: str = ""
    """A name from `germline list`, or `module:Class`."""
    model: ModelConfig | None = None


class AgentConfig(ModelOnly):
    folder: Path | None = None
    """Its files, with a `components.yaml`. By default, those that come with the agent."""
    instruction_file: str | None = None
    """The file that algorithms which evolve a single prompt rewrite."""
    timeout: PositiveFloat = 900
    """Seconds for one attempt."""
    max_calls: PositiveInt = 200
    """Model calls in one attempt."""


def model_behaviour(model: ModelConfig | None) -> str:
    """The settings that decide a model's replies, for a fingerprint."""
    return json.dumps(model and model.model_dump(include=_BEHAVIOUR), sort_keys=True)
