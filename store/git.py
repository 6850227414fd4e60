"""The git command, for bulk work away from the hot path."""

import errno
import os
import subprocess
from pathlib import Path
from typing import IO

from germline.store.errors import StoreError, explain

_SETTINGS = ("core.fsync=all", "core.hooksPath=/dev/null", "fastimport.unpackLimit=0")


def git(
    git_dir: Path,
    *arguments: str | Path,
    feed: bytes | IO[bytes] = b"",
    output: IO[bytes] | None = None,
    holding: tuple[int, ...] = (),
) -> bytes:
    """Run git on one repository, deaf to the user's configuration, and return its output.

    It keeps the locks in `holding` until it ends, even if we are killed first.
    """
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
    # Otherwise glibc hands zlib's buffers back to the kernel after every object.
    environment["MALLOC_TOP_PAD_"] = str(16 << 20)
    try:
        done = subprocess.run(
            ["git", f"--git-dir={git_dir}", "--no-replace-objects", *settings, *arguments],
            input=feed if isinstance(feed, bytes) else None,
            stdin=None if isinstance(feed, bytes) else feed,
            stdout=output or subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            pass_fds=holding,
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
