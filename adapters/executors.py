"""Choosing where a run's evaluations take place."""

from collections.abc import Sequence
from pathlib import Path

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.pool import LocalPool
from germline.adapters.remote import needing_extra
from germline.evolve.errors import SetupError
from germline.evolve.executor import Executor
from germline.evolve.run import Run
lazy from germline.adapters.agents.host import Host
lazy from germline.adapters.config import Config
lazy from germline.adapters.models.gateway import Gateway
lazy from germline.adapters.service.connecting import notifying, on_service
lazy from germline.evolve.agent import Agent
lazy from germline.evolve.benchmark import Benchmark


def program_executor(
    run: Run,
    config: Config,
    evaluator: EvaluatorConfig,
    start_paths: Sequence[Path],
    gateway: Gateway | None,
) -> Executor:
    if config.use_eval_service:
        return on_service(run.store, config, evaluator)
    if config.executor == "dask":
        with needing_extra("dask"):
            from germline.adapters.cluster.assembly import for_programs

        models = gateway.models if gateway else ()
        return _notifying(run, config, for_programs(run, config, evaluator, start_paths, models))
    pool = LocalPool(
        evaluator,
        config.sandbox,
        task_dir=config.task_dir,
        workers=config.workers,
        run_dir=run.store.path,
        start_paths=start_paths,
        gateway=gateway,
    )
    return _notifying(run, config, pool)


def rollout_executor(
    run: Run,
    config: Config,
    local: Executor,
    agent: Agent,
    benchmark: Benchmark,
    host: Host,
) -> Executor:
    """`local` is the executor that runs the agent in this process."""
    if config.eval_service_url:
        raise SetupError(
            "the evaluation service is for programs; to spread an agent's rollouts, "
            "remove eval_service_url and set executor: dask"
        )
    if config.executor != "dask":
        return local
    with needing_extra("dask"):
        from germline.adapters.cluster.assembly import for_rollouts

    return for_rollouts(run, config, local, agent, benchmark, host)


def _notifying(run: Run, config: Config, executor: Executor) -> Executor:
    if config.eval_service_url is None:
        return executor
    return notifying(run.store, config, executor)
