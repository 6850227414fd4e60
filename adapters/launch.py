"""Assembling a run from its configuration."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from germline.adapters import plugins, run_folder
from germline.adapters.agent_target import AgentTarget
from germline.adapters.agents.host import Host
from germline.adapters.agents.roles import create_workers
from germline.adapters.config import Config, naming_mistakes
from germline.adapters.program_target import ProgramTarget
from germline.adapters.sandbox.environment import SECRET_NAME
from germline.evolve.algorithm import Algorithm
from germline.evolve.errors import GermlineError, SetupError
from germline.evolve.run import Run


@asynccontextmanager
async def launch(
    config: Config, *, resuming: bool = False, scoring_only: bool = False
) -> AsyncIterator[Algorithm]:
    """The algorithm, ready to be driven. All that can be checked is, before a folder is made.

    With `scoring_only` it has no workers, so it needs none of their keys and cannot be driven,
    and the run's saved settings stay as they are.
    """
    if scoring_only:
        models = config.models if config.benchmark or config.evaluator.models else []
        config = config.model_copy(update={"models": models, "worker": None})
    parameters = dict(config.algorithm)
    algorithm_class = plugins.load("algorithm", str(parameters.pop("name")), config.task_dir)
    with naming_mistakes("algorithm"):
        resolved = algorithm_class.Parameters.model_validate(parameters).model_dump(mode="json")
    async with AsyncExitStack() as stack:
        host = Host(config.concurrency, config.sandbox, config.evaluator.python, [config.task_dir])
        await stack.enter_async_context(host)
        # The store is opened on this stack, so that it outlasts whatever still has calls to charge.
        storage = await stack.enter_async_context(AsyncExitStack())
        subject = (AgentTarget if config.benchmark else ProgramTarget)(config, host, stack)
        workers = [] if scoring_only else create_workers(config, host)
        for worker in workers:
            stack.push_async_callback(worker.aclose)
        _check_prices(config, host)
        results_dir = config.results_dir or storage.enter_context(run_folder.default_folder(config))
        config = subject.config.model_copy(update={"results_dir": results_dir})
        subject.config = config
        store = storage.enter_context(run_folder.open_run(config, _secrets(config, host)))
        try:
            start = run_folder.ensure_start(store, config, subject.plant, resuming=resuming)
            benchmark = subject.benchmark
            description = config.description or (benchmark.description if benchmark else "")
            run = Run(store, config.model_copy(update={"description": description}))
            host.serve(run)
            target = await subject.target(run, start.with_scope(config.scope or {"*": "rw"}))
            algorithm = algorithm_class(run, target, workers, benchmark, parameters)
            if not scoring_only:
                run_folder.save_config(store, config, resolved)
            yield algorithm
        except GermlineError as error:
            error.args = (store.secrets.redact(str(error)),)
            raise


def _check_prices(config: Config, host: Host) -> None:
    for model in host.models:
        if config.budget.dollars and not model.priced:
            listed = any(each.name == model.name for each in config.models)
            raise SetupError(
                f"a budget in dollars needs the price of {model.name}, which is not known. Give it "
                f"in dollars per million tokens: --set '{'models' if listed else 'model_defaults'}"
                ".price={input: 0.5, output: 1.5}'"
            )


def _secrets(config: Config, host: Host) -> list[str]:
    names = [
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        *filter(SECRET_NAME.search, config.sandbox.env),
    ]
    passed = [os.environ[name] for name in names if name in os.environ]
    return passed + [secret for model in host.models for secret in model.secrets]
