"""The base of every algorithm. It supplies caching, budgets, concurrency and resume."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from random import Random
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NoReturn

from pydantic import BaseModel

from germline.evolve import journal, prompts
from germline.evolve.agent import Agent
from germline.evolve.benchmark import Benchmark
from germline.evolve.candidates import Duplicate
from germline.evolve.drafts import as_content, checked, scope_for
from germline.evolve.edits import as_text
from germline.evolve.errors import BudgetReached, Refused, SetupError
from germline.evolve.evaluations import Evaluations
from germline.evolve.pacing import keep_going
from germline.evolve.proposals import Proposals
from germline.evolve.results import Results, Task, Trajectory, Usage
from germline.evolve.run import Run
from germline.evolve.schema import Settings
from germline.evolve.start import start_problem
from germline.evolve.steps import Members
from germline.evolve.target import Slice, Target, scored_tasks
from germline.store import Snapshot


class Algorithm(ABC):
    """Write `evolve`, and do its work in steps: `with self.step(): ...`.

    The end of a step checkpoints `state` and `members`. A resumed run calls `evolve` again with
    those restored. Its first steps are the ones that were open, and their calls are answered from
    the journal. Scores need no saving: evaluating a snapshot again is a look-up. An `evolve` with
    no steps is replayed from its beginning in the same way.
    """

    evolve_scope: ClassVar[Set[str]] = {"*"}
    """The components that it may change."""
    observation_scope: ClassVar[Set[str]] = {"*"}
    """The components that it may read."""
    program_scope: ClassVar[Set[str] | None] = None
    """Replaces `evolve_scope` for a program, whose components may have any names."""

    if TYPE_CHECKING:  # So that a subclass may assign these or nest a class of its own.
        Parameters: Any
        State: Any
    else:

        class Parameters(Settings):
            """What users set under `algorithm:`."""

        class State(BaseModel):
            """What must outlive a kill, apart from the members."""

    def __init__(
        self,
        run: Run,
        target: Target,
        workers: Sequence[Agent] = (),
        benchmark: Benchmark | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> None:
        self.run = run
        self.target = target
        self.workers = {worker.name: worker for worker in workers}
        self.benchmark = benchmark
        self.params = self.Parameters.model_validate(params or {})
        evolves = self.evolve_scope if benchmark else self.program_scope or self.evolve_scope
        scope = scope_for(target.snapshot, evolves, self.observation_scope)
        self.start = target.snapshot.with_scope(scope)
        self.evaluations = Evaluations(run.store, target.executor, run.meter, run.folders)
        self.proposals = Proposals(run.store, run.meter, run.settings)
        self.state = self.State.model_validate(run.steps.saved_state)
        self.members = Members(run.store, scope)
        self.leader = self.get(run.steps.saved_leader)
        self._leader_rank: tuple[float, int] | None = None
        self._program_tasks: Sequence[Task] = ()

    @abstractmethod
    async def evolve(self) -> Snapshot:
        """Search, and return the winner. If a budget ends the search, the leader wins."""

    def check(self) -> None:
        """Raise `SetupError` if this target, worker and benchmark cannot work, before any call."""
        return

    # What it works with

    @property
    def worker(self) -> Agent:
        if not self.workers:
            raise SetupError(f"{type(self).__name__} needs a model: give one with --model")
        return next(iter(self.workers.values()))

    @property
    def train(self) -> Sequence[Task]:
        """For a program, this and `dev` are the tasks that its evaluator scored in `baseline`."""
        return self.benchmark.train if self.benchmark else self._program_tasks

    @property
    def dev(self) -> Sequence[Task]:
        return self.benchmark.dev if self.benchmark else self._program_tasks

    @property
    def selection_tasks(self) -> Sequence[Task] | None:
        """The tasks whose score picks the leader. None for a program, which brings its own."""
        return self.train if self.benchmark else None

    @property
    def random(self) -> Random:
        """The present step's generator, which draws the same again if the step is redone."""
        return journal.current().random

    def get(self, generation: int) -> Snapshot:
        return self.run.store.get(generation).with_scope(self.start.scope)

    def read(self, snapshot: Snapshot, access: str | None = None) -> dict[str, str]:
        """The text files in scope: all, or only the `rw` or the `r` ones."""
        return {
            path: text
            for path, file in snapshot.files.items()
            if access in (None, snapshot.access(path))
            and not file.is_link
            and (text := as_text(file.content)) is not None
        }

    def render(self, template: str, **values: Any) -> str:
        """Fill a Jinja template that lies beside the algorithm's module."""
        return prompts.render(type(self), template, task=self.run.settings.description, **values)

    # Steps

    @property
    def steps_done(self) -> int:
        return self.run.steps.done

    @property
    def step_usage(self) -> Usage:
        """What the present step's calls to workers have consumed."""
        return journal.current().step.usage

    def save_members(self) -> None:
        """Move the branches now, for a change to `members` made outside any step."""
        self.run.steps.save(None, self.members, self.leader.generation or 0)
        self.run.steps.move_branches()

    @contextmanager
    def step(self) -> Iterator[None]:
        """A unit of work. `Refused` ends the step, not the run; any other error leaves it open."""
        if not self.run.steps.interrupted and (reason := self.run.meter.reached()):
            raise BudgetReached(reason)
        with self._following(self.run.steps.open()):
            yield
        self.run.steps.move_branches()

    async def keep_stepping(
        self,
        step: Callable[[], Awaitable[None]],
        *,
        at_once: int,
        overtime: Callable[[], object] = bool,
    ) -> NoReturn:
        """Run steps side by side until a budget ends; past it, while `overtime` says so.

        Each step may make one candidate, and opens only if the budget can see that through. It
        must change `state` and `members` only after its last `await`, since any step's end saves
        them. The members' branches follow within a second.
        """

        async def take_step(number: int) -> None:
            with self._following(number):
                await step()

        await keep_going(
            take_step,
            self.run.steps,
            self.run.meter,
            at_once=at_once,
            evaluations_each=self.run.settings.samples * len(self.selection_tasks or [None]),
            overtime=overtime,
        )

    async def gather[T](self, work: Iterable[Awaitable[T]]) -> list[T]:
        """Do several things at once inside a step. Use it in place of `asyncio.gather`."""
        return await journal.gather(work)

    def decide[Choice: BaseModel](
        self, kind: type[Choice], choose: Callable[[Random], Choice], *, changes: Iterable[str] = ()
    ) -> Choice:
        """Make a choice that depends on other steps, so that a redone step makes the same one.

        `changes` names the fields of `state` that choosing may change. They are saved with the
        choice, since a redone step does not choose again.
        """
        thread = journal.current()
        key, random = thread.next_key("decision"), thread.fork().random
        if (record := journal.recall(self.run.store, key)) is not None:
            return kind.model_validate(record)
        choice = choose(random)
        record = choice.model_dump(mode="json", exclude_defaults=True)
        fields = self.state.model_dump(mode="json", include=set(changes))
        self.run.steps.save_fields(fields, [(journal.KIND, key, record)])
        return choice

    @contextmanager
    def _following(self, number: int) -> Iterator[None]:
        step = journal.Step(number, self.run.settings.seed, number >= self.run.steps.first_new)
        with journal.following(journal.Thread(step)):
            try:
                yield
            except Refused as refusal:
                self.refuse(str(refusal))
        self.run.steps.close(number, self.state, self.members, self.leader.generation or 0)

    # Proposing

    async def ask(self, prompt: str, *, system: str = "", worker: Agent | None = None) -> str:
        """The worker's reply. Raises `Refused` if the call failed or the reply was cut off."""
        return await self.proposals.ask(worker or self.worker, prompt, system)

    async def edit(
        self, parent: Snapshot, prompt: str, *, system: str = "", worker: Agent | None = None
    ) -> tuple[Snapshot, str]:
        """Let the worker edit a checkout. Returns the draft, and the worker's account of it."""
        changes, reply = await self.proposals.edit(worker or self.worker, parent, prompt, system)
        return checked(parent, lambda: parent.draft(changes)), reply.output

    def draft(self, parent: Snapshot, changes: Mapping[str, str | bytes | None]) -> Snapshot:
        """The parent with files replaced. Raises `Refused` if that breaks a rule."""
        files = {path: as_content(path, new) for path, new in changes.items()}
        return checked(parent, lambda: parent.draft(files))

    def commit(
        self,
        draft: Snapshot,
        message: str,
        *,
        operator: str,
        other_parents: Sequence[Snapshot] = (),
        inspirations: Sequence[Snapshot] = (),
        duplicates: Literal["exact", "cosmetic", "none"] = "exact",
        over_budget: bool = False,
    ) -> Snapshot:
        """Make a draft a candidate, or raise `Duplicate` if it is that kind of repeat."""
        thread = journal.current()
        key = thread.next_key("commit")
        record = journal.recall(self.run.store, key)
        # Under a changed evaluator or changed settings, a redone step may take another course.
        if record and (committed := self.get(record["generation"])).id == draft.id:
            return committed
        candidates = self.run.candidates
        if duplicates != "none" and (
            original := candidates.original_of(draft, cosmetic=duplicates == "cosmetic")
        ):
            raise Duplicate(draft, original.with_scope(self.start.scope))
        if not over_budget:
            self.run.meter.admit_commit()
        trailers = {
            "Operator": operator,
            "Model": thread.step.model,
            "Inspirations": ", ".join(f"gen_{each.generation}" for each in inspirations),
            "Step": key,
        }
        self.proposals.bore_fruit()
        return candidates.publish(
            draft,
            message=message,
            trailers={name: value for name, value in trailers.items() if value},
            other_parents=other_parents,
        )

    def refuse(self, reason: str) -> None:
        """Record a proposal that made no candidate."""
        self.proposals.refuse(reason)

    # Judging

    async def evaluate(
        self, snapshot: Snapshot, tasks: Sequence[Task] | None = None, *, samples: int | None = None
    ) -> Results:
        """Score a snapshot: by default on `selection_tasks`. A program runs once for all tasks."""
        tasks = self.selection_tasks if tasks is None else tasks
        samples = samples or self.run.settings.samples
        if tasks is not None and self.benchmark:
            return await self.evaluations.evaluate(snapshot, tasks, samples)
        whole = await self.evaluations.evaluate(snapshot, [None], samples)
        return whole if tasks is None else Slice.of(whole, tasks)

    def fitness(self, results: Results) -> float:
        """The score, signed so that higher is better. Without one it is minus infinity."""
        score = results.score
        return float("-inf") if score is None else self.run.settings.fitness(score)

    def evidence(self, results: Results | Iterable[Trajectory], limit: int = 24_000) -> str:
        """Attempts as text for a prompt, within `limit` characters. Private metrics stay out."""
        trajectories = results.trajectories if isinstance(results, Results) else tuple(results)
        return prompts.evidence(trajectories, limit)

    def record(self, candidate: Snapshot, results: Results, decision: str = "") -> None:
        """Note the score that the algorithm selects on, and what became of the candidate."""
        results = results.whole if isinstance(results, Slice) else results
        over = results.coverage(train=self.train, dev=self.dev)
        self.run.candidates.record(
            candidate,
            results,
            evaluator=self.target.executor.fingerprint,
            over=over if results.trajectories else "not scored",
            decision=decision,
        )

    def recorded_fitness(self, candidate: Snapshot) -> float | None:
        """That of its recorded score, unless another evaluator gave it."""
        row = self.run.candidates.read(candidate)
        stands = row.evaluator == self.target.executor.fingerprint
        return self.run.settings.fitness(row.score) if stands and row.score is not None else None

    def promote(self, candidate: Snapshot, results: Results, *, force: bool = False) -> bool:
        """Make a candidate the leader if it beats the present one. Ties go to the earlier."""
        rank = self.fitness(results), -(candidate.generation or 0)
        if not force and self._leader_rank is not None and rank <= self._leader_rank:
            return False
        self.leader, self._leader_rank = candidate, rank
        self.run.crown(candidate, results)
        return True

    async def baseline(self, tasks: Sequence[Task] | None = None) -> Results:
        """Score the start, by default on `selection_tasks`. Call it before the first step.

        On resume it also recalls the leader's score, which changed tasks or a changed evaluator
        may have put below the start's.
        """
        leader = self.leader
        as_ranked = self.run.candidates.read(leader)
        results = await self.evaluate(self.start, tasks)
        self.record(self.start, results)
        if problem := start_problem(results, self.run.settings):
            self.evaluations.forget(self.start)
            raise SetupError(problem)
        self._program_tasks = scored_tasks(results)
        leader_results = results if leader == self.start else await self.evaluate(leader, tasks)
        self.record(leader, leader_results)
        self.promote(leader, leader_results, force=True)
        if as_ranked != self.run.candidates.read(leader):
            self.promote(self.start, results)
        return results

    def recall_leader(self) -> None:
        """Take up the lead where the last finished step left it. The driver calls this."""
        if not (self.steps_done or self.run.steps.interrupted):
            self.leader = self.start
        elif (fitness := self.recorded_fitness(self.leader)) is not None:
            self._leader_rank = fitness, -(self.leader.generation or 0)
