"""Making a run's Dask executor from its settings."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Security

from germline.adapters.cluster import connection, task_copy
from germline.adapters.cluster.executor import DaskExecutor
from germline.adapters.cluster.messages import AgentRecipe, ProgramRecipe
from germline.adapters.cluster.private import private_cluster
from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.fingerprint import fingerprint
from germline.adapters.evaluation.invocation import Invocation
from germline.adapters.evaluation.task_files import task_files
from germline.adapters.remote import block_on
from germline.evolve.errors import SetupError
from germline.evolve.run import Run
lazy from germline.adapters.agents.host import Host
lazy from germline.adapters.agents.roles import target_settings
lazy from germline.adapters.cluster.relay import Relay
lazy from germline.adapters.config import Config
lazy from germline.adapters.models.client import Model
lazy from germline.adapters.models.config import ModelConfig
lazy from germline.evolve.agent import Agent
lazy from germline.evolve.benchmark import Benchmark
lazy from germline.evolve.executor import Executor

log = logging.getLogger("germline")

Cluster = Callable[[], AbstractAsyncContextManager[tuple[str, Security]]]


def for_programs(
    run: Run,
    config: Config,
    evaluator: EvaluatorConfig,
    start_paths: Sequence[Path],
    models: Sequence[Model],
) -> DaskExecutor:
    if evaluator.models and not models:
        raise SetupError("evaluator.models is set, but the run has no model: give it --model")
    dask, hidden = config.dask, _hidden(run, config)
    if dask.scheduler:
        room = _room(config)
        slots, processes = config.chosen_workers or max(room, config.workers), 0
    else:
        Invocation(evaluator, config.task_dir, start_paths)  # For its checks of this machine.
        slots = min(config.workers, len(evaluator.devices) or config.workers)
        processes = 1 if evaluator.devices else dask.processes  # One process lends the devices.
    files = list(task_files(config.task_dir, skip=hidden))
    relay = _relay(run, models, asyncio.Semaphore(config.concurrency))
    recipe = ProgramRecipe(
        **_common(config, hidden, relay),
        fingerprint=fingerprint(evaluator, config.task_dir, files, start_paths),
        evaluator=evaluator.model_dump(mode="json"),
        start_paths=list(start_paths),
        one_gpu_each=dask.resources.get("GPU") == 1,
        same_machine=not dask.scheduler,
    )
    return DaskExecutor(
        _cluster(config, slots, processes),
        recipe,
        fingerprint=recipe.fingerprint,
        slots=slots,
        timeout=evaluator.timeout,
        resources=dask.resources,
        outage_seconds=config.outage_seconds,
        relay=relay,
        task_copy=task_copy.make(evaluator, config.task_dir, files) if dask.scheduler else None,
    )


def for_rollouts(
    run: Run,
    config: Config,
    local: Executor,
    agent: Agent,
    benchmark: Benchmark,
    host: Host,
) -> DaskExecutor:
    """Workers run the agent and the driver grades, so a data set need not be on any worker."""
    if config.dask.scheduler:
        _room(config)
    settings = target_settings(config)
    model = settings.get("model")
    models = [host.connect(ModelConfig.model_validate(model))] if model else []
    relay = _relay(run, models, host.requests)
    recipe = AgentRecipe(
        **_common(config, [*_hidden(run, config), *host.hidden], relay),
        fingerprint=agent.fingerprint,
        agent=settings,
        python=host.python,
    )
    return DaskExecutor(
        _cluster(config, local.slots, config.dask.processes),
        recipe,
        fingerprint=local.fingerprint,
        slots=local.slots,
        timeout=local.timeout,
        resources=config.dask.resources,
        outage_seconds=config.outage_seconds,
        relay=relay,
        judge=benchmark.judge,
    )


def _room(config: Config) -> int:
    seconds = min(connection.CONNECT_SECONDS, config.outage_seconds)
    if not (room := block_on(connection.count_slots(config.dask, seconds))):
        needs = f" with {config.dask.resources}" if config.dask.resources else ""
        log.warning("The cluster has no worker%s yet, so evaluations wait for one.", needs)
    return room


def _cluster(config: Config, slots: int, processes: int) -> Cluster:
    if address := config.dask.scheduler:
        return lambda: nullcontext((address, connection.credentials(config.dask)))
    return partial(private_cluster, slots, processes, config.scratch_dir)


def _hidden(run: Run, config: Config) -> list[Path]:
    """Out of jobs' sight on a shared disk, and never part of a task's copy."""
    return [run.store.path, *(path for _, path in config.dask.tls or () if path)]


def _relay(run: Run, models: Sequence[Model], slots: asyncio.Semaphore) -> Relay | None:
    if not models:
        return None
    return Relay(models, run.meter, slots)


def _common(config: Config, hidden: list[Path], relay: Relay | None) -> dict[str, Any]:
    return {
        "task_dir": config.task_dir,
        "sandbox": config.sandbox.model_dump(mode="json"),
        "hidden": hidden,
        "models": relay.cards if relay else [],
        "concurrency": config.concurrency,
    }
