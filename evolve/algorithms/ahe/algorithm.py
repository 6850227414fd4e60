"""The loop: diagnose, let the worker edit, hold it to its manifest, go on from the result."""

from collections.abc import Sequence

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from germline.evolve.algorithms.ahe.manifest import Manifest, Review, review
from germline.evolve.algorithms.base import EvidenceParameters, TaskAlgorithm
from germline.evolve.algorithms.replies import record_in
from germline.evolve.errors import Refused, SetupError
from germline.evolve.results import Results, Task, Trajectory
from germline.evolve.text import clip, first_line
from germline.store import Snapshot

REFUSALS_SHOWN = 4


class Ahe(TaskAlgorithm):
    """An agent edits the whole harness, and learns which of its predictions came true."""

    class Parameters(EvidenceParameters):
        max_steps: NonNegativeInt = 10
        target_score: float = 1.0
        """The mean on train at which it stops."""
        use_debugger: bool = True
        """Whether attempts are diagnosed one by one before the edit."""
        debugger_max_tasks: PositiveInt = 90
        max_evidence_chars: PositiveInt = 30_000

    class State(BaseModel):
        steps: int = 0
        review: Review | None = None
        """Of the edit that made the current version."""
        refusals: list[str] = []

    params: Parameters
    state: State

    @property
    def selection_tasks(self) -> Sequence[Task]:
        return self.dev or self.train

    @property
    def current(self) -> Snapshot:
        return self.members.get("current", self.start)

    def check(self) -> None:
        self.require("train")
        if not self.worker.can_edit:
            raise SetupError(
                f"Ahe needs a worker that edits files, and {self.worker.name} only answers. "
                "Give it an agent: --set worker=miniagent"
            )

    async def evolve(self) -> Snapshot:
        await self.baseline()
        await self._adopt(self.current)
        while self.state.steps < self.params.max_steps:
            results = await self.evaluate(self.current, self.train)
            if self.fitness(results) >= self.params.target_score:
                break
            with self.step():
                self.state.steps += 1
                try:
                    await self._improve(self.current, results)
                except Refused as refusal:
                    self.state.refusals = [*self.state.refusals, str(refusal)][-REFUSALS_SHOWN:]
                    raise
        return self.leader

    async def _improve(self, parent: Snapshot, before: Results) -> None:
        attempts = sorted(before.trajectories, key=lambda each: each.score or 0.0)
        prompt = self.render(
            "edit",
            results=before,
            evidence=self.evidence(attempts, self.params.max_evidence_chars),
            analysis=await self._debug(attempts) if self.params.use_debugger else "",
            review=self.state.review,
            earlier=self._earlier_contents(parent),
            refusals=self.state.refusals,
            limit=self.params.max_evidence_chars,
        )
        system = self.render("system", scope=parent.scope, components=parent.rules.components)
        draft, account = await self.edit(parent, prompt, system=system)
        if not (paths := parent.changed_paths(draft)):
            raise Refused("no file was changed")
        manifest = record_in(account, Manifest).covering(paths)
        message = f"{first_line(manifest.targeted_fix, 72)}\n\n{manifest.root_cause}"
        # Undoing an edit repeats an earlier version, and is a fair move.
        child = self.commit(draft, message, operator="agent", duplicates="none")
        after = await self.evaluate(child, self.train)
        self.state.review = review(manifest, before.per_task, after.per_task)
        await self._adopt(child, f"kept: {self.state.review}")

    async def _debug(self, attempts: Sequence[Trajectory]) -> str:
        """An overview, then each attempt's diagnosis. The edit can do without either."""
        limit, attempts = (
            self.params.max_evidence_chars,
            attempts[: self.params.debugger_max_tasks],
        )

        async def diagnose(attempt: Trajectory) -> str:
            reply = await self.ask(
                self.render("diagnose", evidence=self.evidence([attempt], limit))
            )
            heading = f"## {attempt.task and attempt.task.task_id}, scored {attempt.score:g}"
            return f"{heading}\n{clip(reply.strip(), limit // len(attempts))}"

        diagnoses = overview = ""
        try:
            diagnoses = "\n\n".join(filter(None, await self.try_each(map(diagnose, attempts))))
            overview = await self.ask(self.render("overview", diagnoses=diagnoses))
        except Refused as refusal:
            self.pass_over(str(refusal))
        return f"{clip(overview, limit)}\n\n{diagnoses}".strip()

    async def _adopt(self, version: Snapshot, decision: str = "") -> None:
        """Go on from a version, better or worse. Without dev, the last one also wins."""
        scored = await self.score(version, decision)
        if not self.dev:
            self.promote(version, scored.results, force=True)
        self.members["current"] = version

    def _earlier_contents(self, version: Snapshot) -> dict[str, str | None]:
        """The files that the last edit changed, as they were. None for one that it added."""
        if not version.parents:
            return {}
        parent = version.parents[0].with_scope(version.scope)
        texts = self.read(parent)
        return {
            path: texts.get(path)
            for path in parent.changed_paths(version)
            if path in texts or (path not in parent.files and parent.access(path) != "none")
        }
