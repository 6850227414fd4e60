"""The git command as an oracle, and plain views of folders and snapshots to compare it with."""

import os
import subprocess
from pathlib import Path

ENVIRONMENT = os.environ | {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.com",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.com",
}


def run_git(folder, *arguments, feed=None):
    command = ["git", "-C", str(folder), *map(str, arguments)]
    return subprocess.run(command, input=feed, capture_output=True, env=ENVIRONMENT, check=False)


def git(folder, *arguments, feed=None):
    done = run_git(folder, *arguments, feed=feed)
    assert done.returncode == 0, done.stderr.decode() + done.stdout.decode()
    return os.fsdecode(done.stdout).rstrip("\n")


def assert_sound(folder):
    done = run_git(folder, "fsck", "--strict", "--no-dangling")
    lines = (done.stdout + done.stderr).decode().splitlines()
    assert [line for line in lines if not line.startswith("notice:")] == []
    assert done.returncode == 0


def write_files(folder, files):
    for path, content in files.items():
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, path).write_bytes(content)
    return Path(folder)


def files_in(folder):
    """The regular files of a checkout, without git's and Germline's own."""
    found = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
    return {
        name: path.read_bytes()
        for name, path in found.items()
        if path.is_file() and name.split("/")[0] not in (".git", ".germline")
    }


def contents(snapshot):
    return {path: file.content for path, file in snapshot.files.items()}
