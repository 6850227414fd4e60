"""A program with its evaluator as the target."""

from contextlib import AsyncExitStack

from germline.adapters import programs
from germline.adapters.agents.host import Host
from germline.adapters.config import Config
from germline.adapters.executors import program_executor
from germline.evolve.run import Run
from germline.evolve.target import Target
from germline.store import Snapshot, Store
lazy from germline.adapters.models.gateway import Gateway


class ProgramTarget:
    benchmark = None

    def __init__(self, config: Config, host: Host, stack: AsyncExitStack) -> None:
        self.config = config = programs.with_conventions(config)
        self._models = [host.connect(config.with_model_defaults(each)) for each in config.models]
        self._stack = stack
        host.hidden += filter(None, [config.start, config.evaluator.script])

    def plant(self, store: Store) -> Snapshot:
        return programs.plant(store, self.config)

    async def target(self, run: Run, start: Snapshot) -> Target:
        config = self.config
        if run.store.latest_generation == 0:
            programs.check_start(start, config)
        program = programs.entry_point(start, config)
        evaluator = config.evaluator.model_copy(update={"program": program})
        calls_models_here = evaluator.models and not config.use_eval_service
        gateway = await self._gateway(run) if calls_models_here else None
        originals = programs.originals(start, config)
        return Target(start, program_executor(run, config, evaluator, originals, gateway))

    async def _gateway(self, run: Run) -> Gateway:
        gateway = Gateway(
            self._models,
            admit=run.meter.admit_call,
            record=lambda name, call: run.meter.charge_call(call),
            concurrency=run.settings.concurrency,
        )
        return await self._stack.enter_async_context(gateway)
