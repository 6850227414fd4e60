"""Choosing where a run's evaluations take place."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.pool import LocalPool
from germline.evolve.executor import Executor
from germline.evolve.run import Run

if TYPE_CHECKING:
    from germline.adapters.config import Config
    from germline.adapters.models.gateway import Gateway


def program_executor(
    run: Run,
    config: "Config",
    evaluator: EvaluatorConfig,
    start_paths: Sequence[Path],
    gateway: "Gateway | None",
) -> Executor:
    return LocalPool(
        evaluator,
        config.sandbox,
        task_dir=config.task_dir,
        workers=config.workers,
        run_dir=run.store.path,
        start_paths=start_paths,
        gateway=gateway,
    )
