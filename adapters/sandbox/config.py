"""What confined code may reach, and how much it may use."""

from pathlib import Path

from pydantic import Field, PositiveFloat, PositiveInt

from germline.evolve.schema import Settings


class SandboxConfig(Settings):
    enabled: bool = True
    """False runs candidates with the user's own files and network. The limits still hold."""
    read: list[Path] = Field(default_factory=list)
    """Further files and folders to read."""
    write: list[Path] = Field(default_factory=list)
    """Further files and folders to read and write. All jobs share them."""
    env: list[str] = Field(default_factory=list)
    """Names of further environment variables to pass through."""
    network: bool = False
    memory_mb: PositiveFloat = 4096
    """Resident memory of all of a job's processes together."""
    processes: PositiveInt = 256
    """Processes that one job may have at once."""
    output_mb: PositiveFloat = 1
    """What is kept of standard output, and of standard error: the start and the end."""
    results_mb: PositiveFloat = 256
    """What a job may leave in its results folder."""
    disk_mb: PositiveFloat = 4096
    """What a job may write to its checkout, its results folder and its temporary folder."""
