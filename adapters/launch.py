"""Assembling a run from its configuration."""

import logging
import os
import re
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from germline.adapters import plugins, programs, run_folder
from germline.adapters.config import Config, naming_mistakes
from germline.adapters.executors import program_executor
from germline.evolve.agent import Agent
from germline.evolve.algorithm import Algorithm
from germline.evolve.errors import GermlineError, SetupError
from germline.evolve.run import Run
from germline.evolve.target import Target
from germline.store import Snapshot

if TYPE_CHECKING:
    from germline.adapters.models.client import Model
    from germline.adapters.models.gateway import Gateway

log = logging.getLogger("germline")

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSW|CREDENTIAL", re.IGNORECASE)


@asynccontextmanager
async def launch(config: Config, *, resuming: bool = False) -> AsyncIterator[Algorithm]:
    """The algorithm, ready to be driven. All that can be checked is, before a folder is made."""
    parameters = dict(config.algorithm)
    algorithm_class = plugins.load("algorithm", str(parameters.pop("name")), config.task_dir)
    with naming_mistakes("algorithm"):
        resolved = algorithm_class.Parameters.model_validate(parameters).model_dump(mode="json")
    config = programs.with_conventions(config)
    async with AsyncExitStack() as stack:
        models = _connect(config, stack)
        results_dir = config.results_dir or run_folder.new_results_dir(config)
        config = config.model_copy(update={"results_dir": results_dir})
        store = stack.enter_context(run_folder.open_run(config, _secrets(config, models)))
        try:
            plant = partial(programs.plant, config=config)
            start = run_folder.ensure_start(store, config, plant, resuming=resuming)
            run = Run(store, config)
            target = await _program_target(run, start, config, models, stack)
            algorithm = algorithm_class(run, target, _workers(models), None, parameters)
            run_folder.save_config(store, config, resolved)
            yield algorithm
        except GermlineError as error:
            error.args = (store.secrets.redact(str(error)),)
            raise


def _connect(config: Config, stack: AsyncExitStack) -> list["Model"]:
    if not config.models:
        return []
    from germline.adapters.models.client import connect

    models = []
    for settings in config.models:
        model = connect(config.with_model_defaults(settings))
        stack.push_async_callback(model.aclose)
        if config.budget.dollars and not model.priced:
            raise SetupError(
                f"a budget in dollars needs the price of {model.name}, which is not known. Give it "
                "in dollars per million tokens: --set 'models.price={input: 0.5, output: 1.5}'"
            )
        models.append(model)
    return models


def _secrets(config: Config, models: Sequence["Model"]) -> list[str]:
    names = [
        "OPENAI_API_KEY",
        "ANTHROPIC_API_KEY",
        *filter(_SECRET_NAME.search, config.sandbox.env),
    ]
    passed = [os.environ[name] for name in names if name in os.environ]
    return passed + [secret for model in models for secret in model.secrets]


def _workers(models: Sequence["Model"]) -> list[Agent]:
    if not models:
        return []
    from germline.adapters.agents.llm import Llm

    seen: Counter[str] = Counter()
    workers: list[Agent] = []
    for model in models:
        seen[model.name] += 1
        workers.append(Llm(model, f"{model.name}#{seen[model.name]}".removesuffix("#1")))
    return workers


async def _program_target(
    run: Run, start: Snapshot, config: Config, models: Sequence["Model"], stack: AsyncExitStack
) -> Target:
    start = start.with_scope(config.scope or {"*": "rw"})
    if run.store.latest_generation == 0:
        programs.check_start(start, config)
    evaluator = config.evaluator.model_copy(update={"program": programs.entry_point(start, config)})
    gateway = await _gateway(run, models, stack) if evaluator.models else None
    originals = programs.originals(start, config)
    return Target(start, program_executor(run, config, evaluator, originals, gateway))


async def _gateway(run: Run, models: Sequence["Model"], stack: AsyncExitStack) -> "Gateway":
    from germline.adapters.models.gateway import Gateway

    gateway = Gateway(
        models,
        admit=run.meter.admit_call,
        record=lambda name, call: run.meter.charge_call(call),
        concurrency=run.settings.concurrency,
    )
    return await stack.enter_async_context(gateway)
