"""One evaluation of the program in a given directory. Every executor runs its jobs through this."""

import math
import shutil
import signal
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from germline.adapters.evaluation import results_folder
from germline.adapters.evaluation.auxiliary import merge, take_reading
from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.fingerprint import fingerprint
from germline.adapters.evaluation.invocation import Invocation
from germline.adapters.evaluation.outcome import Unusable, read_finished, read_outcome
from germline.adapters.evaluation.task_files import task_files
from germline.adapters.models.failures import RequestRefused
from germline.adapters.sandbox.command import Command, Completed
from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.launcher import Kernel
from germline.adapters.sandbox.paths import real_path
from germline.adapters.sandbox.profile import Profile
from germline.adapters.sandbox.sandbox import Sandbox
from germline.evolve.errors import SetupError
from germline.evolve.results import Trajectory
lazy from germline.adapters.models.gateway import Gateway

_STDERR_TAIL = 3000
_FULL_DISK_BYTES = 2**20
"""With less than this free, a failure is not held against the program."""


class Evaluator:
    """Runs up to `slots` evaluations at once, inside `async with`.

    `hide` are the folders that hold checkouts and results, of which a job sees only its own.
    `start_paths` are the starting program's files, which are no part of the evaluator.
    """

    def __init__(
        self,
        config: EvaluatorConfig,
        sandbox: SandboxConfig,
        *,
        task_dir: Path,
        workers: int,
        hide: Sequence[Path] = (),
        start_paths: Sequence[Path] = (),
        gateway: Gateway | None = None,
        _kernel: Kernel | None = None,
    ) -> None:
        self._invocation = Invocation(config, task_dir, start_paths)
        if config.models and gateway is None:
            raise SetupError("evaluator.models is set, but the run has no model: give it --model")
        self._config, self._task_dir = config, task_dir
        self._results_mb = sandbox.results_mb
        self.slots = min(workers, len(config.devices) or workers)
        files = list(task_files(task_dir, skip=hide))
        self.fingerprint = fingerprint(config, task_dir, files, start_paths)
        self.sandbox = Sandbox(
            sandbox,
            Profile.evaluator(*self._invocation.readable, hide=hide),
            slots=self.slots,
            devices=config.devices,
            python=config.python,
            modules=self._invocation.modules,
            warm_up=self._invocation.warm_up(files, start_paths),
            gateway=gateway if config.models else None,
            _kernel=_kernel,
        )

    async def __aenter__(self) -> Self:
        await self.sandbox.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.sandbox.__aexit__(*exception)

    async def evaluate(
        self,
        checkout: Path,
        results_dir: Path,
        redact: Callable[[bytes], bytes] = bytes,
        timeout: float | None = None,
    ) -> Trajectory:
        """Score the program in `checkout`, which it may change. `results_dir` is emptied first.

        Standard output and error go through `redact` before they are used or saved. A `timeout`
        can only shorten the configured one.
        """
        checkout = _resolved(checkout)
        results_folder.make_empty(results_dir)
        command = self._invocation.command(checkout, _resolved(results_dir))
        if timeout and timeout < command.timeout:
            command = replace(command, timeout=timeout)
        try:
            completed = await self.sandbox.run(command)
        except Exception as failure:
            # Such as a score given during a model's outage, which a resume must not adopt.
            results_folder.make_empty(results_dir)
            if isinstance(failure, RequestRefused):  # The program's own doing.
                message = f"a request to a model was refused: {failure}"
                return Trajectory(status="crashed", error_message=message)
            raise
        if completed.stdout or completed.stderr:
            completed = replace(
                completed, stdout=redact(completed.stdout), stderr=redact(completed.stderr)
            )
        excess = results_folder.tidy(results_dir, self._results_mb)
        outcome = _judge(completed, excess, results_dir)
        if outcome.status != "ok" and shutil.disk_usage(results_dir).free < _FULL_DISK_BYTES:
            results_folder.make_empty(results_dir)
            raise SetupError(f"no space is left on the disk that holds {results_dir}")
        results_folder.write_logs(results_dir, completed.stdout, completed.stderr)
        details: dict[str, object] = {}
        if command.models:
            details |= {"usage": completed.usage, "usage_charged": True}
        if (error := outcome.error_message) and (advice := self.sandbox.explain(command, error)):
            details["error_message"] = f"{error}\n{advice}".encode(errors="replace").decode()
        if details:
            outcome = outcome.model_copy(update=details)
        if self._config.auxiliary and outcome.status in ("ok", "incorrect"):
            return await self._add_auxiliary(outcome, command, checkout, results_dir, redact)
        return outcome

    async def _add_auxiliary(
        self,
        outcome: Trajectory,
        primary: Command,
        checkout: Path,
        results_dir: Path,
        redact: Callable[[bytes], bytes],
    ) -> Trajectory:
        """They can read the primary's results, but write only to the checkout and their own."""
        results_dir = results_dir.resolve()
        command = replace(
            primary,
            cwd=self._task_dir,
            read=[results_dir],
            write=[checkout],
            env={**primary.env, "GERMLINE_PRIMARY_RESULTS": str(results_dir)},
            models=False,
        )
        program = checkout / (self._config.program or "")
        scratch = results_dir.with_name(f".{results_dir.name}.auxiliary")
        verdict = results_folder.read_verdict(results_dir)
        readings = [
            await take_reading(self.sandbox, each.stem, each, program, command, scratch, redact)
            for each in self._config.auxiliary
        ]
        results_folder.tidy(results_dir, math.inf)  # With the sandbox off, nothing protected it.
        for name, content in verdict.items():
            results_folder.write(results_dir, name, content)
        return merge(outcome, readings, results_dir)

    def adopt(self, results_dir: Path) -> Trajectory | None:
        """The outcome of an evaluation that finished while nobody was left to read it."""
        if self._config.auxiliary:  # Nobody was left to start them, either.
            return None
        if not results_dir.is_dir() or results_folder.tidy(results_dir, self._results_mb):
            return None
        return read_finished(results_dir)


def _resolved(path: Path) -> Path:
    real = real_path(path)
    return path if real == str(path) else Path(real)


def _judge(completed: Completed, excess: str | None, results_dir: Path) -> Trajectory:
    if broken := completed.stopped or excess:
        results_folder.withdraw_verdict(results_dir)
        cause = f"the evaluation {broken}" + (" (evaluator.timeout)" if completed.timed_out else "")
    else:
        try:
            return read_outcome(results_dir, completed.seconds)
        except Unusable as fault:
            cause = f"{fault} ({_ending(completed.returncode or 0)})"
    tail = completed.stderr[-_STDERR_TAIL:].decode(errors="replace").strip()
    return Trajectory(
        status="timeout" if completed.timed_out else "crashed",
        seconds=completed.seconds,
        error_message=f"{cause}\n{tail}".strip(),
    )


def _ending(returncode: int) -> str:
    if returncode >= 0:
        return f"exit status {returncode}"
    names = {each.value: each.name for each in signal.Signals}
    return f"killed by {names.get(-returncode, f'signal {-returncode}')}"
