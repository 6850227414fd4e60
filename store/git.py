"""The git command, for bulk work away from the hot path."""

import errno
import os
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from germline.store.errors import StoreError, explain

_SETTINGS = (
    "core.fsync=all",
    "core.hooksPath=/dev/null",
    "fastimport.unpackLimit=0",
    "pack.compression=1",  # Git's own level takes twice as long, to save a tenth or less.
)


def git(
    git_dir: Path,
    *arguments: str | Path,
    feed: bytes | IO[bytes] = b"",
    output: IO[bytes] | None = None,
    wrapper: tuple[str, ...] = (),
) -> bytes:
    """Run git on one repository, deaf to the user's configuration, and return its output."""
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
    # Otherwise glibc hands zlib's buffers back to the kernel after every object.
    environment["MALLOC_TOP_PAD_"] = str(16 << 20)
    command = ["git", f"--git-dir={git_dir}", "--no-replace-objects", *settings, *arguments]
    try:
        done = subprocess.run(
            [*wrapper, *command],
            input=feed if isinstance(feed, bytes) else None,
            stdin=None if isinstance(feed, bytes) else feed,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,  # Ctrl-C must not cut the last flush short.
            check=False,
        )
    except FileNotFoundError:
        raise StoreError("The store needs the git command, which is not on PATH") from None
    if done.returncode == 0:
        return done.stdout or b""
    complaint = " ".join(done.stderr.decode(errors="replace").split())
    if any(sign in complaint for sign in ("No space left", "Out of diskspace", "quota exceeded")):
        raise explain(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(git_dir)))
    raise StoreError(f"git {arguments[0]} failed in {git_dir}: {complaint}")


def fast_import(git_dir: Path, script: Iterable[bytes]) -> bytes:
    """Run a script of `git fast-import` commands, which writes one pack."""
    # A pipe would be fed 4 kB at a time, each after a wait for the interpreter's lock.
    with tempfile.TemporaryFile(dir=git_dir) as feed:
        feed.writelines(script)
        feed.write(b"done\n")
        feed.seek(0)
        # No deltas: in reading them back, libgit2 would fill a cache of 16 MB for each pack.
        return git(git_dir, "fast-import", "--quiet", "--done", "--depth=0", feed=feed)


def git_while_we_live(git_dir: Path, *arguments: str) -> None:
    """Run long maintenance. If this process is killed, its pipe closes and git is ended too."""
    watch = 'exec 3<&0 </dev/null; (read -r _ <&3; kill 0) >/dev/null 2>&1 & exec "$@" 3<&-'
    read, write = os.pipe()
    with open(read, "rb") as lifeline, open(write, "wb"):
        git(git_dir, *arguments, feed=lifeline, wrapper=("/bin/sh", "-c", watch, "sh"))
