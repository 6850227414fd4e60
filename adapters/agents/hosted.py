"""The base of agents that a run's settings can name. It meters, times and confines them."""

import asyncio
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, ClassVar, Self

from germline.adapters.agents import attempt
from germline.adapters.agents.config import AgentConfig, model_behaviour
from germline.adapters.agents.host import Host
from germline.adapters.models.failures import RequestRefused
from germline.adapters.sandbox.command import Command, Completed, WarmUp
from germline.adapters.sandbox.profile import Profile
from germline.adapters.sandbox.sandbox import Sandbox
from germline.evolve.agent import Agent, Request
from germline.evolve.benchmark_digest import digest
from germline.evolve.errors import GermlineError, SetupError
from germline.evolve.results import Trajectory
from germline.evolve.schema import freeze
from germline.store import StoreError
lazy from germline.adapters.agents.gateway import AttemptGateway

_ERROR_TAIL = 3000
_NO_PART_IN_OUTCOMES = {"agent", "model", "folder", "instruction_file", "timeout"}
_SANDBOX_LIMITS = ("network", "memory_mb", "processes", "disk_mb")


class HostedAgent(Agent):
    """Write `_run` with `complete` and `confine`. Trace, usage and time are filled in."""

    Config: ClassVar[type[AgentConfig]] = AgentConfig
    needs_model: ClassVar[bool] = True
    warm_up: ClassVar[WarmUp] = WarmUp()

    def __init__(self, config: AgentConfig, host: Host) -> None:
        super().__init__(config.model.name if config.model else None, config.folder)
        if config.model is None and self.needs_model:
            raise SetupError(f"the agent {config.agent} needs a model: give one with --model")
        self.config, self.host = config, host
        self.instruction_file = config.instruction_file or self.instruction_file
        self.weight = config.model.weight if config.model else 1.0
        self._model = host.connect(config.model) if config.model else None
        self._sandboxes: dict[bool, Sandbox] = {}

    @classmethod
    def create(cls, config: AgentConfig, host: Host) -> Self:
        return cls(config, host)

    @property
    def fingerprint(self) -> str:
        return digest(
            [
                super().fingerprint,
                [item for item in self.config if item[0] not in _NO_PART_IN_OUTCOMES],
                model_behaviour(self.config.model),
                [float(getattr(self.host.sandbox, limit)) for limit in _SANDBOX_LIMITS],
            ]
        )

    async def aclose(self) -> None:
        await asyncio.gather(*(sandbox.__aexit__() for sandbox in self._sandboxes.values()))
        await super().aclose()

    async def complete(
        self, messages: Sequence[Mapping[str, Any]], tools: Sequence[Mapping[str, Any]] = ()
    ) -> Trajectory:
        """The model's next message, in OpenAI's chat shapes, charged to the run's budget."""
        model = attempt.current.get().model
        if model is None:
            raise SetupError(f"the agent {self.config.agent} has no model: give one with --model")
        return await model.complete(messages, tools=tools)

    async def confine(self, command: Command, *, checkout: bool = False) -> Trajectory:
        """Run a command in the sandbox, for at most the time that the attempt has left.

        Its standard output is the trajectory's. With `checkout`, its working directory is one.
        """
        deadline, clock = attempt.current.get().deadline, asyncio.get_running_loop().time
        sandbox = self._sandbox(checkout)
        models = command.models and self._model is not None
        if (end := deadline.when()) is None:  # Another command of this attempt keeps the time.
            completed = await sandbox.run(replace(command, models=models))
        else:
            # The sandbox keeps the time meanwhile, so that its own start is not the agent's loss.
            left = max(end - clock(), 0.001)
            deadline.reschedule(None)
            spent = 0.0
            try:
                timeout = min(command.timeout, left)
                async with attempt.current.get().starting() if models else nullcontext():
                    completed = await sandbox.run(replace(command, timeout=timeout, models=models))
                spent = completed.seconds
            finally:
                deadline.reschedule(clock() + left - spent)
        output = completed.stdout.decode(errors="replace").strip()
        if completed.returncode == 0 and not completed.stopped:
            return Trajectory(output=output)
        error = self._describe_failure(completed)
        return Trajectory(
            status="timeout" if completed.timed_out else "crashed",
            output=output,
            error_message="\n".join(filter(None, [error, sandbox.explain(command, error)])),
        )

    async def _attempt(self, request: Request) -> Trajectory:
        async with self.host.requests if self._model else nullcontext():
            return await self._metered(request)

    async def _metered(self, request: Request) -> Trajectory:
        began = time.monotonic()
        this = attempt.Attempt(self.host, self.config, self._model, request.environment)
        token = attempt.current.set(this)
        try:
            outcome = await self._outcome(request, this.deadline)
            await this.settle(timed_out=outcome.status == "timeout")
        finally:
            this.abandon()
            attempt.current.reset(token)
        last = this.last_reply
        cut_off = last and last.truncated and last.output.strip() == outcome.output.strip()
        return outcome.model_copy(
            update={
                "messages": freeze(this.transcript.messages) or outcome.messages,
                "truncated": outcome.truncated or bool(cut_off),
                "usage": this.usage,
                "usage_charged": True,
                "seconds": time.monotonic() - began,
            }
        )

    async def _outcome(self, request: Request, deadline: asyncio.Timeout) -> Trajectory:
        try:
            async with deadline:
                return await self._run(request)
        except RequestRefused as refusal:
            return Trajectory(status="crashed", error_message=str(refusal))
        except Exception as error:
            if deadline.expired():
                return Trajectory(status="timeout", error_message=self._out_of_time())
            if isinstance(error, GermlineError | StoreError | OSError):
                raise
            return Trajectory(status="crashed", error_message=traceback.format_exc()[-_ERROR_TAIL:])

    def _out_of_time(self) -> str:
        return f"the agent ran for more than {attempt.current.get().seconds:g} s"

    def _describe_failure(self, completed: Completed) -> str:
        if completed.timed_out:
            cause = self._out_of_time()
        else:
            cause = f"the agent {completed.stopped or f'ended with status {completed.returncode}'}"
        return f"{cause}\n{completed.stderr[-_ERROR_TAIL:].decode(errors='replace')}".strip()

    def _sandbox(self, checkout: bool) -> Sandbox:
        if checkout not in self._sandboxes:
            host, profile = self.host, Profile.worker if checkout else Profile.target
            self._sandboxes[checkout] = Sandbox(
                host.sandbox,
                profile(
                    hide=[*host.hidden, self.snapshot.store.path] if self.folder else host.hidden
                ),
                slots=host.concurrency,
                python=host.python,
                warm_up=self.warm_up,
                gateway=AttemptGateway(host.concurrency) if self._model else None,
            )
        return self._sandboxes[checkout]
