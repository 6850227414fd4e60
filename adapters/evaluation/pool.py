"""The executor that evaluates programs on this machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.evaluator import Evaluator
from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.launcher import Kernel
from germline.evolve.executor import Executor, Job
from germline.evolve.results import Trajectory
lazy from germline.adapters.models.gateway import Gateway


class LocalPool(Executor):
    """Checks each snapshot out whole, and evaluates it in a confined process of its own."""

    def __init__(
        self,
        evaluator: EvaluatorConfig,
        sandbox: SandboxConfig,
        *,
        task_dir: Path,
        workers: int,
        run_dir: Path,
        hide: Sequence[Path] = (),
        start_paths: Sequence[Path] = (),
        gateway: Gateway | None = None,
        _kernel: Kernel | None = None,
    ) -> None:
        self._evaluator = Evaluator(
            evaluator,
            sandbox,
            task_dir=task_dir,
            workers=workers,
            hide=[run_dir, *hide],
            start_paths=start_paths,
            gateway=gateway,
            _kernel=_kernel,
        )
        self.slots = self._evaluator.slots
        self.timeout = evaluator.timeout
        self.fingerprint = self._evaluator.fingerprint

    async def __aenter__(self) -> Self:
        await self._evaluator.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._evaluator.__aexit__(*exception)

    async def run(self, job: Job, *, timeout: float | None = None) -> Trajectory:
        if job.interrupted and (finished := self._evaluator.adopt(job.results_dir)):
            return finished
        store = job.snapshot.store
        with job.snapshot.with_full_scope().check_out() as checkout:
            # Either may lie outside the run's folder, and inside the task's.
            self._evaluator.sandbox.hide(store.path)
            self._evaluator.sandbox.hide(checkout.parent)
            return await self._evaluator.evaluate(
                checkout, job.results_dir, store.secrets.redact_bytes, timeout
            )
