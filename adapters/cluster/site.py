"""What a worker keeps for one driver: an object cache, and warm processes."""

import asyncio
import os
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

lazy from distributed import Worker

from germline.adapters.cluster import task_copy
from germline.adapters.cluster.messages import (
    AgentRecipe,
    Assignment,
    Done,
    Lacking,
    ProgramRecipe,
    Recipe,
)
from germline.adapters.evaluation import archives
from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.evaluation.fingerprint import fingerprint
from germline.adapters.evaluation.pool import LocalPool
from germline.adapters.evaluation.task_files import task_files
from germline.adapters.remote import passed_secrets, redacted
from germline.adapters.sandbox.config import SandboxConfig
from germline.evolve.errors import SetupError
from germline.evolve.executor import Job
from germline.evolve.results import Trajectory
from germline.store import Snapshot, Store, folders
from germline.store.transfer import Missing, Receiver
lazy from germline.adapters.agents import roles
lazy from germline.adapters.agents.host import Host
lazy from germline.adapters.cluster.relay import RelayedModel
lazy from germline.adapters.models.client import Model
lazy from germline.adapters.models.gateway import Gateway

Runner = Callable[[Job], Awaitable[Trajectory]]


class Site:
    def __init__(self, worker: Worker, driver: str, recipe: Recipe) -> None:
        self._worker, self._driver = worker, driver
        self._stack = AsyncExitStack()
        self._folder = Path(tempfile.mkdtemp(prefix="germline-", dir=worker.local_directory))
        self._stack.callback(folders.remove, self._folder)
        self._store = self._stack.enter_context(Store.init(self._folder / "store"))
        self._receiver = Receiver(self._store)
        self._sandbox = SandboxConfig.model_validate(recipe.sandbox)
        self._hidden = [path for path in recipe.hidden if path.exists()]
        for secret in passed_secrets(self._sandbox):
            self._store.secrets.add(secret)
        self._runner: Runner | None = None
        self._building = asyncio.Lock()

    async def close(self) -> None:
        await self._stack.aclose()

    async def run(self, assignment: Assignment) -> Done | Lacking:
        self._receiver.accept(assignment.objects)
        try:
            snapshot = self._receiver.assemble(assignment.snapshot)
        except Missing as missing:
            return Lacking(objects=missing.ids)
        async with self._building:
            self._runner = self._runner or await self._build(assignment, snapshot)
        if self._runner is None:
            return Lacking(task_copy=True)
        folder = self._store.working_dir / "results" / os.urandom(8).hex()
        secrets, files = self._store.secrets, None
        try:
            outcome = await self._runner(Job(snapshot, folder, assignment.task, assignment.sample))
            if folder.is_dir():
                files = await asyncio.to_thread(archives.pack, folder, secrets.redact_bytes)
        finally:
            folders.remove(folder)
        return Done(redacted(outcome, secrets), files)

    async def _build(self, assignment: Assignment, snapshot: Snapshot) -> Runner | None:
        recipe = assignment.recipe
        if isinstance(recipe, AgentRecipe):
            return await self._agent(recipe, snapshot)
        assert isinstance(recipe, ProgramRecipe)
        if not (recipe.same_machine or await asyncio.to_thread(self._has_task, recipe)):
            if assignment.task_copy is None:
                return None
            recipe = task_copy.install(assignment.task_copy, recipe, self._folder / "copy")
        return await self._pool(recipe)

    def _has_task(self, recipe: ProgramRecipe) -> bool:
        """Whether the driver's very files are at the driver's paths here too."""
        evaluator = EvaluatorConfig.model_validate(recipe.evaluator)
        files = list(task_files(recipe.task_dir, skip=self._hidden))
        found = fingerprint(evaluator, recipe.task_dir, files, recipe.start_paths)
        return recipe.task_dir.is_dir() and found == recipe.fingerprint

    async def _pool(self, recipe: ProgramRecipe) -> Runner:
        settings, gateway = recipe.evaluator, None
        if recipe.one_gpu_each and not settings["devices"]:
            settings = settings | {"devices": os.environ.get("CUDA_VISIBLE_DEVICES", "")}
        if recipe.models:
            gateway = await self._stack.enter_async_context(
                Gateway(
                    self._models(recipe),
                    admit=lambda: None,
                    record=lambda *call: None,
                    concurrency=recipe.concurrency,
                )
            )
        pool = await asyncio.to_thread(
            LocalPool,
            EvaluatorConfig.model_validate(settings),
            self._sandbox,
            task_dir=recipe.task_dir,
            workers=self._worker.state.nthreads,
            run_dir=self._store.path,
            hide=self._hidden,
            start_paths=recipe.start_paths,
            gateway=gateway,
        )
        return (await self._stack.enter_async_context(pool)).run

    async def _agent(self, recipe: AgentRecipe, snapshot: Snapshot) -> Runner:
        models = self._models(recipe)

        class RelayingHost(Host):
            def connect(self, config: object) -> Model:
                return models[0]

        hidden = [*self._hidden, self._folder]
        host = RelayingHost(recipe.concurrency, self._sandbox, recipe.python, hidden)
        await self._stack.enter_async_context(host)
        agent = roles.create_agent(recipe.agent, host, recipe.task_dir)
        self._stack.push_async_callback(agent.aclose)
        if agent.fingerprint != recipe.fingerprint:
            raise SetupError(f"the agent {recipe.agent['agent']} is not the driver's version")
        # So that the agent takes its files from the store, and not from the driver's folder.
        snapshot.publish(message="Start from the driver's snapshot")
        agent.attach(self._store)

        async def roll_out(job: Job) -> Trajectory:
            assert job.task is not None
            return await agent.rollout(job.task, job.snapshot)

        return roll_out

    def _models(self, recipe: Recipe) -> list[Model]:
        cards = enumerate(recipe.models)
        return [RelayedModel(card, index, self._worker, self._driver) for index, card in cards]
