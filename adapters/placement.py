"""The settings that say where evaluations take place."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.models.config import check_url
from germline.evolve.errors import SetupError
from germline.evolve.schema import Settings

MAX_DEFAULT_WORKERS = 8


def default_workers() -> int:
    return min(os.process_cpu_count() or 1, MAX_DEFAULT_WORKERS)


class Tls(Settings):
    """The files with which the driver joins a cluster that is secured."""

    ca: Path
    cert: Path
    key: Path | None = None
    """Unless the certificate's file holds the key too."""


class DaskConfig(Settings):
    scheduler: str | None = Field(None, pattern=r"^[^\s@]+$")
    """Such as `tls://head-node:8786`. Without one, the run starts a cluster on loopback."""
    processes: int = Field(2, ge=1, le=256)
    """The worker processes among which that cluster's slots are shared out."""
    resources: dict[str, PositiveFloat] = Field(default_factory=dict)
    """What each job takes of the resources that workers declare, such as `{GPU: 1}`."""
    tls: Tls | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.scheduler is None and (self.resources or self.tls):
            raise ValueError("resources and tls are for a cluster of your own: set dask.scheduler")
        return self


class Placement(Settings):
    workers: int = Field(default_factory=default_workers, ge=1, le=4096)
    """Evaluations at once. By default, as many as this machine, service or cluster has room for."""
    executor: Literal["local", "dask"] = "local"
    dask: DaskConfig = Field(default_factory=DaskConfig)
    eval_service_url: str | None = None
    """The evaluation service, which is told of each outcome. Its token is `GERMLINE_TOKEN`."""
    use_eval_service: bool = False
    """Whether the service evaluates, instead of only being told."""
    evaluator_module: str | None = None
    """Which of the service's evaluators, by its script's name. Not needed if it has only one."""
    evaluator_function: str = "main"
    outage_seconds: PositiveFloat = 600
    """How long a job waits for a service or a scheduler that is gone, before the run stops."""
    if TYPE_CHECKING:  # `Config` has the field.
        evaluator: EvaluatorConfig

    @field_validator("executor", mode="before")
    @classmethod
    def _lower(cls, executor: object) -> object:
        return executor.strip().lower() if isinstance(executor, str) else executor

    @field_validator("eval_service_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if "@" in url or "?" in url:
            raise SetupError("eval_service_url cannot hold credentials; set GERMLINE_TOKEN instead")
        url = url.strip().rstrip("/").removesuffix("/api/v1")
        check_url(url, "eval_service_url")
        return url

    @model_validator(mode="after")
    def _check_placement(self) -> Self:
        if self.use_eval_service and self.eval_service_url is None:
            raise ValueError("use_eval_service needs eval_service_url")
        if self.use_eval_service and self.executor == "dask":
            raise ValueError("choose either use_eval_service or executor: dask")
        if self.dask.scheduler and "executor" not in self.model_fields_set:
            raise ValueError("dask.scheduler needs executor: dask")
        return self

    @property
    def chosen_workers(self) -> int | None:
        """`workers`, unless it is only this machine's default."""
        return self.workers if "workers" in self.model_fields_set else None

    @model_serializer(mode="wrap")
    def _leave_choices_open(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Saved, these defaults would pass for choices when the run is resumed."""
        document: dict[str, Any] = dump(self)
        if self.chosen_workers is None and (self.use_eval_service or self.dask.scheduler):
            document.pop("workers", None)
        if "executor" not in self.model_fields_set:
            document.pop("executor", None)
        if self.use_eval_service and "timeout" not in self.evaluator.model_fields_set:
            document.get("evaluator", {}).pop("timeout", None)
        return document
