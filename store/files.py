"""The files of a snapshot."""

from collections.abc import Iterator, Mapping, Sequence

from germline.store.errors import DraftRefused
from germline.store.listing import Listing, shows
from germline.store.objects import Objects, object_id
from germline.store.rules import Access, Rules, Scope
from germline.store.trees import EXECUTABLE, LINK, REGULAR, SUBMODULE, Entry, Trees

MAX_FILE_BYTES = 100 << 20


class File:
    """Bytes with their kind. A link's content is its target."""

    _entry: Entry | None = None

    def __init__(self, content: bytes, *, executable: bool = False, is_link: bool = False) -> None:
        if not isinstance(content, bytes):
            raise DraftRefused(f"A file's content must be bytes, not {type(content).__name__}")
        self._content = content
        self._mode = LINK if is_link else EXECUTABLE if executable else REGULAR

    @property
    def content(self) -> bytes:
        return self._content

    @property
    def size(self) -> int:
        return len(self._content)

    @property
    def executable(self) -> bool:
        return self._mode == EXECUTABLE

    @property
    def is_link(self) -> bool:
        return self._mode == LINK

    @property
    def id(self) -> str:
        """Git's id for the content."""
        return self.entry.id

    @property
    def entry(self) -> Entry:
        self._entry = self._entry or Entry(self._mode, object_id("blob", self._content))
        return self._entry

    def __eq__(self, other: object) -> bool:
        return isinstance(other, File) and self.entry == other.entry

    def __hash__(self) -> int:
        return hash(self.entry)

    def __repr__(self) -> str:
        return f"<File {self.id[:10]} mode {self._mode:o}>"


class StoredFile(File):
    """A file whose content stays in git until it is asked for."""

    def __init__(self, objects: Objects, path: str, entry: Entry) -> None:
        if entry.mode == SUBMODULE:
            raise DraftRefused(f"{path} is a submodule, which a snapshot cannot hold")
        self._objects = objects
        self._mode = entry.mode if entry.mode in (LINK, EXECUTABLE) else REGULAR
        self._entry = entry if entry.mode == self._mode else Entry(self._mode, entry.id)

    @property
    def content(self) -> bytes:
        return self._objects.read(self.id)

    @property
    def size(self) -> int:
        return self._objects.size(self.id)


Changes = Mapping[str, File | bytes | None]
"""New contents by path. Bytes keep a file's executable bit, and None deletes it."""


def check_size(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise DraftRefused(f"{path} has {size} bytes, over the limit of {MAX_FILE_BYTES >> 20} MiB")


class Files(Mapping[str, File]):
    """The files of a tree that a scope shows."""

    def __init__(self, trees: Trees, tree: str, rules: Rules, scope: Scope) -> None:
        self._trees, self._tree, self._rules, self._scope = trees, tree, rules, scope
        self._shows = shows(rules, scope)
        self._listing: Listing | None = None

    def paths(self, access: Access | None = None) -> Sequence[str]:
        """In git's order: all, or only the `rw` or the `r` ones, and then without links."""
        self._listing = self._listing or self._trees.listing(self._tree)
        return self._listing.select(self._rules, self._scope, access)

    def __getitem__(self, path: str) -> File:
        plausible = isinstance(path, str) and not path.endswith("/")
        entry = self._trees.find(self._tree, path) if plausible else None
        if entry is None or not self._shows(path):
            raise KeyError(path)
        return StoredFile(self._trees.objects, path, entry)

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths())

    def __len__(self) -> int:
        return len(self.paths())
