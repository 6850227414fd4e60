"""An immutable tree of files with its component rules."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from germline.store import bundles, drafts, sources
from germline.store.commits import Commit
from germline.store.disk import StrPath
from germline.store.errors import DraftRefused, StoreError, explains_os_errors
from germline.store.files import Changes, Files
from germline.store.merge import merged_changes
from germline.store.paths import check_path
from germline.store.rules import Access, Patterns, Rules, Scope
lazy from germline.store.store import Store

_NOTHING: Mapping[str, str] = frozendict()
_NO_RESOLUTIONS: Mapping[str, bytes | None] = frozendict()


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """A candidate, or a draft that has no commit yet. Scope plays no part in equality."""

    store: Store
    id: str
    """The git tree's id. It covers files and rules, but not scope, history or time."""
    _parent_ids: tuple[str, ...] = ()
    _commit: Commit | None = None
    _scope: Scope | None = None

    @property
    def commit_id(self) -> str | None:
        return self._commit.id if self._commit else None

    @property
    def generation(self) -> int | None:
        return self._commit.claimed_generation if self._commit else None

    @property
    def message(self) -> str:
        """The commit's subject."""
        return self._commit.subject if self._commit else ""

    @property
    def body(self) -> str:
        """The message between its subject and its trailers."""
        return self._commit.body if self._commit else ""

    @property
    def trailers(self) -> Mapping[str, str]:
        return frozendict(self._commit.trailers) if self._commit else _NOTHING

    @property
    def parents(self) -> tuple[Snapshot, ...]:
        """The parents that are candidates. Imported history and people's commits are not."""
        return tuple(filter(None, map(self.store._history.candidate, self._parent_ids)))

    @property
    def rules(self) -> Rules:
        return self._manifest[0]

    @property
    def agent_type(self) -> str | None:
        return self._manifest[1]

    @property
    def _manifest(self) -> tuple[Rules, str | None]:
        return self.store._history.manifest(self.id)

    @property
    def files(self) -> Files:
        """The files that the scope shows. Contents are read when asked for."""
        rules = self.rules
        return Files(self.store._trees, self.id, rules, self._scope or rules.full_scope)

    def changed_paths(self, other: Snapshot) -> tuple[str, ...]:
        """The paths at which two snapshots differ, whatever their scopes."""
        trees = self.store._trees
        if other.store is not self.store and other.id not in trees.objects:
            raise StoreError(f"{other!r} belongs to another store, {other.store.path}")
        return trees.changed_paths(self.id, other.id)

    # Scope

    @property
    def scope(self) -> Scope:
        return self._scope or self.rules.full_scope

    def with_scope(self, scope: Mapping[str, str]) -> Snapshot:
        """The same snapshot with other access. Unlisted components get that of `"*"`, or none."""
        return self._scoped(self.rules.scope(scope))

    def with_full_scope(self) -> Snapshot:
        return self._scoped(None)

    def _scoped(self, scope: Scope | None) -> Snapshot:
        if scope is self._scope:
            return self
        return Snapshot(self.store, self.id, self._parent_ids, self._commit, scope)

    def access(self, path: str) -> Access:
        """What the scope allows at a path, whether or not a file is there."""
        return self.rules.access(path, self.scope)

    # Drafts

    @explains_os_errors
    def draft(self, changes: Changes) -> Snapshot:
        """Check and apply changes, without making a candidate."""
        store = self.store
        store._check_writable()
        tree = drafts.next_tree(
            store._trees, store.secrets, self.id, changes, self.rules, self.scope
        )
        return Snapshot(store, tree, self._as_parents(), None, self._scope)

    @explains_os_errors
    def draft_directory(self, directory: StrPath) -> Snapshot:
        """Draft whatever makes the visible files equal to those in a folder."""
        return self.draft(self.store._checkouts.changes_in(directory, self))

    @explains_os_errors
    def draft_merge(
        self, other: Snapshot, resolutions: Mapping[str, bytes | None] = _NO_RESOLUTIONS
    ) -> Snapshot:
        """Draft a three-way merge. `MergeConflict` lists what `resolutions` leaves unsettled.

        It takes in whatever either side may edit. Resolutions are edits under this side's scope.
        """
        self.store._check_writable()
        if other._manifest != self._manifest:
            raise DraftRefused("Snapshots with different rules or agent types cannot be merged")
        for path in resolutions:
            check_path(path)
            drafts.check_access(path, self.rules, self.scope)
        changes = merged_changes(self.merge_base(other), self, other, resolutions)
        theirs = {name: access for name, access in other.scope.items() if access == "rw"}
        tree = self.with_scope({**self.scope, **theirs}).draft(changes).id
        parents = self._as_parents() + other._as_parents()
        return Snapshot(self.store, tree, parents, None, self._scope)

    @explains_os_errors
    def publish(
        self,
        *,
        message: str,
        trailers: Mapping[str, str] = _NOTHING,
        other_parents: Iterable[Snapshot] = (),
    ) -> Snapshot:
        """Make this draft the next candidate."""
        if self._commit:
            raise StoreError(f"Only a draft can be published, and this is gen_{self.generation}")
        history = self.store._history
        parents = (*self._parent_ids, *map(history.commit_id_of, other_parents))
        candidate = history.publish(self.id, tuple(dict.fromkeys(parents)), message, trailers)
        return candidate._scoped(self._scope)

    def _as_parents(self) -> tuple[str, ...]:
        return (self._commit.id,) if self._commit else self._parent_ids

    # Candidates in one step

    def edit(
        self, changes: Changes, *, message: str = "Edit", trailers: Mapping[str, str] = _NOTHING
    ) -> Snapshot:
        return self.draft(changes).publish(message=message, trailers=trailers)

    def commit(
        self, directory: StrPath, *, message: str = "Edit", trailers: Mapping[str, str] = _NOTHING
    ) -> Snapshot:
        return self.draft_directory(directory).publish(message=message, trailers=trailers)

    def merge(
        self,
        other: Snapshot,
        resolutions: Mapping[str, bytes | None] = _NO_RESOLUTIONS,
        *,
        message: str = "Merge",
        trailers: Mapping[str, str] = _NOTHING,
    ) -> Snapshot:
        return self.draft_merge(other, resolutions).publish(message=message, trailers=trailers)

    def merge_base(self, other: Snapshot) -> Snapshot | None:
        """The latest candidate from which both descend."""
        return self.store._history.merge_base(self, other)

    # Folders and files

    def check_out(self, working_dir: StrPath | None = None) -> AbstractContextManager[Path]:
        """Lend a linked worktree that holds exactly what the scope shows, and the rules."""
        self.store._check_open()
        return self.store._checkouts.lend(self, working_dir)

    @explains_os_errors
    def save(self, path: StrPath) -> None:
        """Write the whole snapshot, without its history, as one git bundle."""
        bundles.save(self.store._trees.objects, self.id, self.message or "A draft", Path(path))

    @staticmethod
    @explains_os_errors
    def load(path: StrPath, store: Store) -> Snapshot:
        """Verify a bundle and add its snapshot to a store, as a candidate with no parents."""
        with bundles.unpacked(Path(path)) as (trees, commit):
            source = sources.read_snapshot(trees, commit.tree)
            return store._plant(source, commit.subject)

    @staticmethod
    @explains_os_errors
    def from_directory(
        folder: StrPath, store: Store, rules: Patterns | Rules | None = None
    ) -> Snapshot:
        """Like `Store.capture`, but a file that no rule selects is refused, not skipped."""
        source = sources.read_folder(folder, rules, store.working_dir, curated=True)
        return store._plant(source, "Start")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Snapshot):
            return NotImplemented
        return self.id == other.id and self.commit_id == other.commit_id

    def __hash__(self) -> int:
        return hash(self.commit_id or self.id)

    def __repr__(self) -> str:
        return f"<Snapshot {self.id[:10]} {f'gen_{self.generation}' if self._commit else 'draft'}>"
