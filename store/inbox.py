"""Commits that people make with git, on `inbox/*` branches."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from germline.store.errors import DraftRefused
from germline.store.files import Changes, StoredFile
from germline.store.snapshot import Snapshot
lazy from germline.store.store import Store


@dataclass(frozen=True)
class Submission:
    commit_id: str
    base: Snapshot
    """The nearest ancestor that is a candidate."""
    changes: Changes
    subject: str
    author: str

    def draft(self, scope: Mapping[str, str] | None = None) -> Snapshot:
        """Check the changes. Publishing the draft is like `git merge --no-ff` on the base."""
        base = self.base if scope is None else self.base.with_scope(scope)
        draft = base.draft(self.changes)
        return replace(draft, _parent_ids=(*draft._parent_ids, self.commit_id))


def read_submission(store: Store, commit_id: str) -> Submission:
    history, trees = store._history, store._trees
    bases: list[Snapshot] = []
    pending, seen = [commit_id], {commit_id}
    while pending:
        oid = pending.pop()
        if candidate := history.candidate(oid):
            bases.append(candidate)
            continue
        parents = set(history.commit(oid).parents) - seen
        pending += filter(trees.objects.__contains__, parents)  # A shallow history just ends.
        seen |= parents
    if not bases:
        raise DraftRefused(
            f"Commit {commit_id[:10]} does not descend from any candidate of this run"
        )
    base = max(bases, key=lambda candidate: candidate.generation or 0)
    commit = history.commit(commit_id)
    changes = {
        path: entry and StoredFile(trees.objects, path, entry)
        for path, _, entry in trees.diff(base.id, commit.tree)
    }
    return Submission(commit_id, base, changes, commit.subject, commit.author)
