"""The ways of making a child. Each returns a candidate, or raises `Refused`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from germline.evolve.algorithm import Algorithm
from germline.evolve.algorithms.islands.briefing import difference, show_files
from germline.evolve.algorithms.islands.parameters import IslandsParameters
from germline.evolve.algorithms.islands.population import Member
from germline.evolve.algorithms.islands.state import Plan
from germline.evolve.drafts import Contents, checked
from germline.evolve.edits import INITIAL_STEP, Edit, apply_reply, as_text, tune
from germline.evolve.errors import Refused
from germline.evolve.proposals import FailedCall
from germline.evolve.text import first_line
from germline.store import MergeConflict, Snapshot

MAX_FEEDBACK_CHARS = 8000


@dataclass(frozen=True)
class Breeding:
    """One plan being carried out."""

    algorithm: Algorithm
    params: IslandsParameters
    plan: Plan
    parents: Sequence[Member]
    inspirations: Sequence[Member]
    lessons: Sequence[str]

    async def child(self) -> Snapshot:
        match self.plan.operator:
            case "tune":
                step = self.plan.tune_step or INITIAL_STEP
                return self._apply(tune(Contents(self._parent), self.algorithm.random, step))
            case "merge":
                return await self._merge()
            case "agent":
                return await self._persist(self._let_agent_edit)
            case _:
                return await self._persist(self._ask_for_edit)

    @property
    def _parent(self) -> Snapshot:
        return self.parents[0].snapshot

    async def _persist(self, attempt: Callable[[str], Awaitable[Snapshot]]) -> Snapshot:
        """Try again after a refusal, with its reason."""
        reason = ""
        for _ in range(self.params.attempts - 1):
            try:
                return await attempt(reason)
            except FailedCall:
                raise
            except Refused as refusal:
                reason = str(refusal)
                self.algorithm.refuse(reason)
        return await attempt(reason)

    async def _ask_for_edit(self, refusal: str) -> Snapshot:
        parent = self._parent
        shown = show_files(parent, self.params.max_file_chars, self.algorithm.random)
        if not shown.editable:
            raise Refused("the parent has no editable text file within algorithm.max_file_chars")
        form = "rewrite" if self.plan.operator in ("rewrite", "cross") else "diff"
        reply = await self.algorithm.ask(
            self._prompt(refusal, files=shown.editable, left_out=shown.left_out),
            system=self._system(form, shown.read_only),
            worker=self.algorithm.workers.get(self.plan.model or ""),
        )
        edit = apply_reply(
            reply,
            {path: text.encode() for path, text in shown.editable.items()},
            may_create=lambda path: parent.access(path) == "rw" and path not in parent.files,
        )
        return self._apply(edit)

    async def _let_agent_edit(self, refusal: str) -> Snapshot:
        draft, account = await self.algorithm.edit(
            self._parent,
            self._prompt(refusal, files={}, left_out=()),
            system=self._system("agent", {}),
            worker=self.algorithm.workers.get(self.plan.model or ""),
        )
        subject = first_line(account, 72) or "Edit the checkout"
        return self._commit(draft, f"{subject}\n\n{account}" if account != subject else subject)

    async def _merge(self) -> Snapshot:
        ours, theirs = (parent.snapshot for parent in self.parents)
        message = f"Merge gen_{theirs.generation} into gen_{ours.generation}"
        try:
            draft = checked(ours, lambda: ours.draft_merge(theirs))
        except MergeConflict as conflict:
            if self.plan.model is None:
                raise Refused(str(conflict)) from None
            resolutions = await self._settle(conflict.conflicts)
            draft = checked(ours, lambda: ours.draft_merge(theirs, resolutions))
        return self._commit(draft, message)

    async def _settle(self, conflicts: Mapping[str, bytes | None]) -> Mapping[str, bytes | None]:
        marked = {path: content for path, content in conflicts.items() if content is not None}
        texts = {path: text for path, content in marked.items() if (text := as_text(content))}
        if (
            len(texts) < len(conflicts)
            or sum(map(len, texts.values())) > self.params.max_file_chars
        ):
            raise Refused("the merge has a conflict that cannot be shown to a model")
        reply = await self.algorithm.ask(
            self.algorithm.render("settle", parents=self.parents, files=texts),
            system=self._system("rewrite", {}),
            worker=self.algorithm.workers.get(self.plan.model or ""),
        )
        changes = apply_reply(reply, marked, may_create=lambda path: False).changes
        for path, content in {**marked, **changes}.items():
            if content and any(line.startswith(b"<<<<<<< ") for line in content.splitlines()):
                raise Refused(f"{path} still has conflict markers")
        return changes

    def _apply(self, edit: Edit) -> Snapshot:
        draft = self.algorithm.draft(self._parent, edit.changes)
        return self._commit(draft, f"{edit.summary}\n\n{edit.description}")

    def _commit(self, draft: Snapshot, message: str) -> Snapshot:
        return self.algorithm.commit(
            draft,
            message,
            operator=self.plan.operator,
            other_parents=[parent.snapshot for parent in self.parents[1:]],
            inspirations=[each.snapshot for each in self.inspirations],
            duplicates="cosmetic" if self.params.drop_cosmetic else "exact",
        )

    def _system(self, form: str, read_only: Mapping[str, str]) -> str:
        return self.algorithm.render(
            "system",
            form=form,
            minimize=self.algorithm.run.settings.minimize,
            read_only=read_only,
            components={
                name: patterns
                for name, patterns in self._parent.rules.components.items()
                if self._parent.scope[name] == "rw"
            },
        )

    def _prompt(self, refusal: str, **values: Any) -> str:
        parent, *mates = self.parents
        attempts = sorted(parent.results.trajectories, key=lambda each: each.score or 0.0)
        wanted = self.params.feedback or not parent.ok
        return self.algorithm.render(
            "propose",
            operator=self.plan.operator,
            score=parent.results.score,
            feedback=self.algorithm.evidence(attempts, MAX_FEEDBACK_CHARS) if wanted else "",
            lessons=self.lessons,
            advice=self.algorithm.target.executor.advice,
            mates=[self._versus(each, self.params.max_file_chars // 2) for each in mates],
            inspirations=[self._versus(each) for each in self.inspirations],
            refusal=refusal,
            **values,
        )

    def _versus(self, other: Member, *limit: int) -> tuple[float | None, str]:
        return other.results.score, difference(self._parent, other.snapshot, *limit)
