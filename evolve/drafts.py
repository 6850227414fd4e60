"""Drafting under the run's rules: scope, EVOLVE-BLOCK markers and secrets."""

from collections.abc import Callable, Iterator, Mapping, Set
from functools import lru_cache

from germline.evolve.edits import as_text, check_regions
from germline.evolve.errors import Refused, SetupError
from germline.store import Access, DraftRefused, File, Snapshot

_LARGE = 64 << 10


def scope_for(start: Snapshot, evolves: Set[str], observes: Set[str]) -> dict[str, Access]:
    """What an algorithm asks for, within what the user allows."""

    def access(component: str, allowed: Access) -> Access:
        if allowed == "rw" and {"*", component} & evolves:
            return "rw"
        return "r" if allowed != "none" and {"*", component} & {*evolves, *observes} else "none"

    scope = {component: access(component, allowed) for component, allowed in start.scope.items()}
    if "rw" not in scope.values():
        wanted = "any component" if "*" in evolves else " or ".join(sorted(evolves))
        editable = [name for name, allowed in start.scope.items() if allowed == "rw"]
        raise SetupError(
            f"the algorithm evolves {wanted}, but the target's editable components are: "
            f"{', '.join(editable) or 'none'}"
        )
    return scope


def as_content(path: str, new: str | bytes | None) -> bytes | None:
    """A file's new bytes. Text that would make it a binary file is refused."""
    if not isinstance(new, str):
        return new
    content = new.encode(errors="surrogatepass")
    if as_text(content) is None:
        raise Refused(f"the new text of {path} holds characters that are not text")
    return content


def checked(parent: Snapshot, make_draft: Callable[[], Snapshot]) -> Snapshot:
    """Make a draft, or raise `Refused` with the rule that it breaks."""
    try:
        draft = make_draft()
    except DraftRefused as error:
        raise Refused(str(error)) from error
    old, new = parent.files, draft.files
    for path in parent.changed_paths(draft):
        if before := old.get(path):
            after = new.get(path)
            check_regions(path, before.content, after.content if after else None)
    return draft


@lru_cache(4096)
def _is_binary(file: File) -> bool:
    return as_text(file.content) is None


class Contents(Mapping[str, bytes]):
    """The contents of a snapshot's editable files, read when asked for.

    A large binary file is not read again for each candidate: a lone NUL stands for it.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._files = snapshot.files

    def __getitem__(self, path: str) -> bytes:
        file = self._files[path]
        if file.is_link or self._snapshot.access(path) != "rw":
            raise KeyError(path)
        return b"\0" if file.size > _LARGE and _is_binary(file) else file.content

    def __iter__(self) -> Iterator[str]:
        return iter(self._files.paths("rw"))

    def __len__(self) -> int:
        return len(self._files.paths("rw"))
