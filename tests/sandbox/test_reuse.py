"""One warden serves job after job, and may start before there is any."""

import os
import sys
import tempfile
from pathlib import Path

import pytest

from germline.adapters.sandbox.command import Command, WarmUp
from germline.adapters.sandbox.config import SandboxConfig
from germline.adapters.sandbox.paths import real_path
from germline.adapters.sandbox.profile import Profile
from germline.adapters.sandbox.sandbox import Sandbox
from germline.evolve.errors import MachineryError
from support.evaluating import KERNELS, open_bench, running, until, write


def shell(script, cwd, **fields):
    return Command(["sh", "-c", script], cwd, timeout=60, **{"write": [cwd], **fields})


@pytest.fixture(params=["/tmp", "/var/tmp"])
def folder(request):
    """What lies in a private folder is unmounted with it, and the rest by itself."""
    with tempfile.TemporaryDirectory(dir=request.param) as path:
        yield Path(path)


async def test_a_job_finds_no_mount_of_the_one_before(folder):
    write(folder, dict.fromkeys(["first/inner/file", "single", "second/file"], "text"))
    first, second = folder / "first", folder / "second"
    look = shell("ls ..; cut -d' ' -f5,6 /proc/self/mountinfo", second)
    async with Sandbox(SandboxConfig(), Profile.target(), _kernel=KERNELS["namespaces"]) as sandbox:
        before = await sandbox.run(look)
        paths = {"write": [first, first], "read": [first / "inner", folder / "single"]}
        done = await sandbox.run(shell("cat ../single inner/file; chmod 0 .", first, **paths))
        after = await sandbox.run(look)
    assert done.stdout == b"texttext"
    assert after.stdout == before.stdout and after.stdout.startswith(b"second\n/ ")


async def test_a_mount_is_removed_though_the_job_has_moved_it(folder):
    write(folder, dict.fromkeys(["parent/own/file", "second/file"], ""))
    look = shell("cut -d' ' -f5,6 /proc/self/mountinfo", folder / "second")
    move = f"mv {folder}/parent {folder}/moved && ln -s . {folder}/parent"
    async with Sandbox(SandboxConfig(write=[folder]), Profile.target()) as sandbox:
        before = await sandbox.run(look)
        assert (await sandbox.run(shell(move, folder / "parent/own"))).returncode == 0
        assert (await sandbox.run(look)).stdout == before.stdout


async def test_a_job_finds_no_shared_memory_of_the_one_before(tmp_path):
    code = "import ctypes; seen = ctypes.CDLL(None).shmget(7, 4096, 0o3600) >= 0"  # Only if new.
    async with open_bench(tmp_path) as bench:
        assert [await bench.see(code), await bench.see(code)] == [True, True]


@pytest.mark.parametrize("kernel", ["both", "landlock"])
async def test_a_job_that_cannot_start_does_not_fail_the_next(tmp_path, kernel):
    absent = tmp_path / "absent"
    async with Sandbox(SandboxConfig(), Profile.target(), _kernel=KERNELS[kernel]) as sandbox:
        for granted in (absent, tmp_path):
            with pytest.raises(MachineryError, match=r"could not start.*absent"):
                await sandbox.run(shell("true", absent, write=[granted]))
            assert (await sandbox.run(shell("echo next", tmp_path))).stdout == b"next\n"


@pytest.mark.parametrize("kernel", ["both", "landlock"])
async def test_a_warden_gathers_no_descriptors(tmp_path, kernel):
    # A new descriptor takes the lowest free number, and this table grows with the highest.
    look = shell("grep FDSize /proc/$$/status", tmp_path)
    async with Sandbox(SandboxConfig(), Profile.target(), _kernel=KERNELS[kernel]) as sandbox:
        assert len({(await sandbox.run(look)).stdout for _ in range(70)}) == 1


@pytest.mark.parametrize("jobs", [0, 1])
async def test_few_interpreters_start_early_and_all_end(tmp_path, monkeypatch, jobs):
    (scratch := tmp_path / "scratch").mkdir()
    (job := tmp_path / "job").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    async with Sandbox(SandboxConfig(), Profile.target(), slots=8) as sandbox:
        early = set(scratch.iterdir())
        for _ in range(jobs):
            await sandbox.run(shell("true", job))
        assert len(early) == 2 and set(scratch.iterdir()) == early
    assert not running(str(scratch)) and not list(scratch.iterdir())


async def test_an_early_interpreter_that_has_ended_is_replaced(tmp_path):
    python = tmp_path / "python"
    python.write_text(
        f'#!/bin/sh\nmkdir {tmp_path}/tried 2>/dev/null && exit\nexec {sys.executable} "$@"'
    )
    python.chmod(0o755)
    async with Sandbox(SandboxConfig(), Profile.target(), python=python) as sandbox:
        await until(lambda: (tmp_path / "tried").exists() and not running(str(python)))
        assert (await sandbox.run(shell("echo ran", tmp_path))).stdout == b"ran\n"


def test_paths_are_resolved_as_the_standard_library_does(tmp_path, monkeypatch):
    write(tmp_path, {"a/b/é (deleted)": ""})
    monkeypatch.chdir(tmp_path)
    for link, target in {"link": "a/b", "loop": "loop", "broken": "absent"}.items():
        os.symlink(target, link)
    for path in (".", "link/..", "link/é (deleted)", "link/absent", "loop", "broken", "//"):
        assert real_path(path) == os.path.realpath(path)


@pytest.mark.parametrize("kernel", ["both", "landlock"])
async def test_the_script_of_a_warm_up_is_compiled_only_once(tmp_path, kernel):
    write(tmp_path, {"runner/script.py": "print('as it was')", "job/file": ""})
    script = tmp_path / "runner/script.py"
    job = Command([str(script)], tmp_path / "job", 60, write=[tmp_path / "job"], python=True)
    warm = {"warm_up": WarmUp(imports=["import json"], script=script), "_kernel": KERNELS[kernel]}
    async with Sandbox(SandboxConfig(), Profile.target(), **warm) as sandbox:
        first = await sandbox.run(job)
        script.write_text("print('compiled again')")
        second = await sandbox.run(job)
    assert first.stdout == second.stdout == b"as it was\n"
