"""Making, recognising and configuring the repository."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from germline.store import batches, disk, folders, refs
from germline.store.errors import StoreError
from germline.store.git import git
from germline.store.objects import Objects
from germline.store.paths import RUNTIME_NAMES
from germline.store.trees import Trees

_UNFINISHED = ".git.unfinished"

# A note has many lines, so awk keeps its first and the graph's edges from the rest.
_LINEAGE = (
    "!f() { git log --graph --no-color --format='%x01%h%x01"
    '%(trailers:key=Generation,valueonly,separator=%x20)%x01%s%x01%N\' "${@:---tags}" '
    "| LC_ALL=C awk '"
    'BEGIN { FS = "\\001" } '
    '$5 ~ /^score: -?[0-9]+[.]/ { $5 = sprintf("score: %.7g", substr($5, 8)) } '
    'NF > 1 { printf "%s%s  %s%s%s\\n", $1, $2, ($3 == "" ? "" : "gen_" $3 "  "), '
    '($5 == "score: null" ? "no score  " : $5 ~ /^score: / ? $5 "  " : ""), $4; next } '
    '{ sub("[^ |/\\\\\\\\_.-].*", ""); if (index($0, "/") || index($0, "\\\\")) print }'
    "'; }; f"
)
_CONFIG = """\
[core]
\trepositoryformatversion = 0
\tbare = true
"""
# They outrank the user's own settings, so that git sees in a worktree what the store sees.
_SETTINGS = """\
[core]
\tfilemode = true
\tsymlinks = true
\tautocrlf = false
\tignoreCase = false
\tsparseCheckout = false
\tnotesRef = refs/notes/commits
[diff]
\tautoRefreshIndex = true
[gc]
\tauto = 0
\t# Otherwise gc unpacks drafts and deletes their pack, while packing deletes the unpacked copies.
\tcruftPacks = true
[alias]
\tlineage = "{}"
""".format(_LINEAGE.replace("\\", "\\\\").replace('"', '\\"'))
_INFO = {
    "attributes": "* -text -eol -filter -ident -working-tree-encoding merge=text"
    " -export-ignore -export-subst\n"
    # Looking for likenesses among artifacts takes longer than all the rest of packing.
    "/??/??/??/??/artifacts/* -delta\n",
    "exclude": "".join(f"{name}\n" for name in RUNTIME_NAMES),
}


def find(path: Path) -> Path | None:
    """The git folder of the store at `path`, if there is one."""
    for git_dir in (path / ".git", path):
        if os.path.isfile(git_dir / "HEAD") and refs.Refs(git_dir).read(refs.RECORDS):
            return git_dir
    return None


def make_bare(git_dir: Path) -> None:
    for folder in ("objects/pack", "objects/info", "refs/heads", "refs/tags"):
        (git_dir / folder).mkdir(parents=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/best\n")
    (git_dir / "config").write_text(_CONFIG)


@contextlib.contextmanager
def scratch_repository() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="germline-") as folder:
        make_bare(Path(folder))
        yield Path(folder)


def create(path: Path) -> None:
    """Build the repository under another name, so that it appears whole or not at all."""
    if find(path):
        raise StoreError(f"{path} is already a store: open it instead")
    if path.exists() and not path.is_dir():
        raise StoreError(f"{path} is a file, not a folder")
    path.mkdir(parents=True, exist_ok=True)
    leftovers = list(path.glob(f"{_UNFINISHED}*"))
    if others := sorted(set(path.iterdir()).difference(leftovers, [path / "lost+found"])):
        raise StoreError(f"{path} is not empty (it holds {others[0].name}), and is not a store")
    git_dir = path / f"{_UNFINISHED}{os.urandom(4).hex()}"
    make_bare(git_dir)
    refs.Refs(git_dir).write(refs.RECORDS, batches.first_commit(Trees(Objects(git_dir))))
    disk.sync(*git_dir.rglob("*"), git_dir)
    git_dir.rename(path / ".git")
    disk.sync(path, path.parent)
    for leftover in leftovers:
        folders.remove(leftover)


def configure(git_dir: Path) -> None:
    """Add the settings that a clone does not bring, and keep any others."""
    config, info = git_dir / "config", git_dir / "info"
    text = config.read_bytes()
    if b"cruftPacks = " in text:
        return
    if b"bare = true" not in text:
        raise StoreError(f"{git_dir} is not a bare repository: use `git clone --mirror`")
    info.mkdir(exist_ok=True)
    for name, content in _INFO.items():
        (info / name).write_text(content)
    fresh = git_dir / "config.new"
    fresh.write_bytes(text + _SETTINGS.encode())
    disk.sync(*info.iterdir(), fresh)
    fresh.replace(config)
    if (git_dir / "HEAD").read_text() != "ref: refs/heads/best\n":
        git(git_dir, "symbolic-ref", "HEAD", "refs/heads/best")
