"""How a program is scored."""

import shlex
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, field_validator, model_validator

from germline.evolve.schema import Settings


class EvaluatorConfig(Settings):
    script: Path | None = None
    """A Python file, run with `--program_path` and `--results_dir`."""
    function: str | None = None
    """A function of the script to call instead, with `program_path` and `results_dir`."""
    command: list[str] | None = None
    """Any command instead, run in the checkout. A string is split as a shell would split it.

    `{program_path}`, `{results_dir}`, `{checkout}` and `{task_dir}` are filled in.
    """
    format: Literal["germline", "openevolve"] = "germline"
    """With `openevolve`, the script defines `evaluate(program_path)` and returns the metrics."""
    args: dict[str, bool | int | float | str] = Field(default_factory=dict)
    """Further arguments, each passed as `--key value`."""
    program: str | None = None
    """The path inside the snapshot that is passed as `--program_path`; by default, its root."""
    origin: Path | None = None
    """The folder whose Python modules a candidate's take the place of; by default, the start."""
    python: Path | None = None
    """The interpreter, 3.9 or later; by default, Germline's own. It does not need Germline."""
    timeout: PositiveFloat = 300
    """In seconds."""
    start: Literal["auto", "fork", "fresh"] = "auto"
    """`auto` forks from a warm parent, unless its imports start threads or touch a GPU."""
    version: str = ""
    """Change it when scores change for a reason outside the task folder, such as new data."""
    devices: list[str] = Field(default_factory=list)
    """GPUs, as `CUDA_VISIBLE_DEVICES` names them. Each evaluation gets one to itself."""
    models: bool = False
    """Whether the evaluator may call the run's models, through the gateway."""
    auxiliary: list[Path] = Field(default_factory=list)
    """Scripts that run afterwards and add metrics. They cannot change the score."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Settings of the `openevolve` format."""

    @field_validator("command", mode="before")
    @classmethod
    def _split(cls, command: object) -> object:
        if isinstance(command, list):
            return [_number_as_text(word) for word in command]
        return shlex.split(command) if isinstance(command, str) else command

    @field_validator("auxiliary", mode="before")
    @classmethod
    def _list_one(cls, scripts: object) -> object:
        return [scripts] if isinstance(scripts, str | Path) else scripts

    @field_validator("version", mode="before")
    @classmethod
    def _accept_numbered_version(cls, version: object) -> object:
        return _number_as_text(version)

    @field_validator("devices", mode="before")
    @classmethod
    def _list_devices(cls, devices: object) -> object:
        devices = _number_as_text(devices)
        if isinstance(devices, str):
            return devices.replace(",", " ").split()
        return [*map(_number_as_text, devices)] if isinstance(devices, list) else devices

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.script is not None and self.command is not None:
            raise ValueError("give either a script or a command, not both")
        if self.command == []:
            raise ValueError("the command is empty")
        if self.command is not None and self.format == "openevolve":
            raise ValueError("the openevolve format needs a script, not a command")
        if self.function and (self.command or self.format == "openevolve"):
            raise ValueError("a function needs a script in the germline format")
        if len({script.stem for script in self.auxiliary}) < len(self.auxiliary):
            raise ValueError("two auxiliary evaluators have one name, so their metrics would clash")
        if len(set(self.devices)) < len(self.devices):
            raise ValueError("a device is listed twice")
        return self


def _number_as_text(value: object) -> object:
    """YAML reads `version: 2` and `devices: [0, 1]` as numbers."""
    return str(value) if type(value) in (int, float) else value
