"""One snapshot as one git bundle, which `git clone` also reads."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from germline.store import commits, disk, layout
from germline.store.commits import Commit
from germline.store.errors import StoreError
from germline.store.git import git
from germline.store.objects import Objects
from germline.store.trees import Trees

_HEADER = re.compile(rb"# v2 git bundle\n([0-9a-f]{40}) [^\n]+\n(?:\1 [^\n]+\n)*\n")


def save(objects: Objects, tree: str, subject: str, path: Path) -> None:
    if not path.parent.is_dir() or path.is_dir():
        raise StoreError(f"Cannot save to {path}: name a file in a folder that exists")
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with layout.scratch_repository() as scratch:
        (scratch / "objects/info/alternates").write_bytes(bytes(objects.git_dir / "objects"))
        oid = Objects(scratch).write("commit", commits.serialise(tree, (), subject))
        try:
            with open(partial, "xb", buffering=0) as file:
                file.write(f"# v2 git bundle\n{oid} HEAD\n{oid} refs/heads/best\n\n".encode())
                wanted = f"{oid}\n".encode()
                git(scratch, "pack-objects", "-q", "--revs", "--stdout", feed=wanted, output=file)
            disk.sync(partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[tuple[Trees, Commit]]:
    """Verify a bundle in a repository of its own, so that a bad one never touches the store."""
    with open(path, "rb", buffering=0) as file, layout.scratch_repository() as scratch:
        header = _HEADER.match(file.read(4096))
        if header is None:
            raise StoreError(f"{path} is not a git bundle of one snapshot")
        file.seek(header.end())
        objects, oid = Objects(scratch), header[1].decode()
        try:
            git(scratch, "index-pack", "--stdin", "--strict", feed=file)
            commit = commits.parse(oid, objects.read(oid))
        except StoreError as error:
            raise StoreError(f"{path} is a damaged bundle: {error}") from None
        yield Trees(objects), commit
