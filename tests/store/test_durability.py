import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from germline.store import Store, StoreError, disk
from support import store_writer
from support.stock_git import assert_sound, git, run_git
from support.store_writer import add_candidate


@pytest.fixture
def run(tmp_path):
    with Store.init(tmp_path / "run") as store:
        store.create({"a.txt": b"start"}, {"text": ["*.txt"]})
    return store.path


def start(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def check_consistent(store, acknowledged=()):
    """Nothing names a lost candidate, transactions are whole, and `acknowledged` are complete."""
    candidates = store.candidates()
    assert all(len(candidate.files["a.txt"].content) == 400 for candidate in candidates[1:])
    first = dict(store.records.scan("first"))
    assert first == dict(store.records.scan("second"))
    assert all(candidates[int(key)].commit_id == commit for key, commit in first.items())
    assert {store.best, *store.population.values()} <= set(candidates)
    for generation in acknowledged:
        assert f"{generation:06d}" in first
        assert store.note(candidates[generation]) == {"score": generation}
    return candidates


def check_git_agrees(store):
    store.flush()
    candidates = {candidate.commit_id: candidate for candidate in store.candidates()}
    assert set(git(store.path, "tag", "--format=%(objectname)").split()) == set(candidates)
    noted = set(git(store.path, "notes", "list").split()[1::2])
    assert noted == {commit for commit, candidate in candidates.items() if store.note(candidate)}
    assert_sound(store.path)


def test_kills_at_random_moments_lose_nothing_that_returned(run):
    rng, acknowledged = random.Random(0), []
    for _ in range(int(os.environ.get("GERMLINE_TEST_KILLS", "4"))):
        with start(store_writer.__file__, run) as process:
            acknowledged.append(int(process.stdout.readline()))
            time.sleep(rng.uniform(0, 0.3))
            process.kill()
            acknowledged += map(int, process.stdout)
        assert process.returncode == -signal.SIGKILL
        with Store.open(run, read_only=True) as reader:
            seen = check_consistent(reader, acknowledged)
        with Store.open(run) as store:
            assert check_consistent(store, acknowledged) == seen
            assert store.best.generation >= acknowledged[-1]
            assert not list(store.working_dir.iterdir())
            check_git_agrees(store)


@pytest.fixture(scope="module")
def before_the_cut(tmp_path_factory):
    """A live store as it stands on disk, with the length at which each file was last synced."""
    folder, synced = tmp_path_factory.mktemp("power"), {}

    def sync(*paths):
        synced.update({os.stat(path).st_ino: os.stat(path).st_size for path in paths})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk, "sync", sync)
        patch.setattr("germline.store.writer._FLUSH_SECONDS", 3600)
        with Store.init(folder / "live") as store:
            store.create({"a.txt": b""}, {"text": ["*.txt"]})
            for generation in range(1, 10):
                add_candidate(store)
                if generation in (2, 4):
                    store.flush()
            store.population.pop("slot/0")
            shutil.copytree(store.path, folder / "image")
            unsynced = [
                path.relative_to(store.path)
                for path in sorted(store.path.rglob("*"))
                # Git syncs its packs, and SQLite its database.
                if path.is_file() and path.suffix not in (".pack", ".idx", ".rev", ".sqlite")
                if synced.get(path.stat().st_ino) != path.stat().st_size
            ]
    return folder / "image", unsynced


@pytest.mark.parametrize("seed", range(int(os.environ.get("GERMLINE_TEST_CUTS", "10"))))
def test_a_power_cut_loses_only_an_end_of_what_was_not_flushed(before_the_cut, tmp_path, seed):
    image, unsynced = before_the_cut
    run, rng = shutil.copytree(image, tmp_path / "run"), random.Random(seed)
    for path in (run / name for name in unsynced):
        if rng.random() < (1, 0.5, 0.2, 0.1, 0.05)[seed % 5]:
            data = path.read_bytes()
            path.unlink()
            cut = rng.randint(0, len(data))
            if path.name == "in-use" or rng.random() < 0.8:
                path.write_bytes(rng.choice([b"", data[:cut], data[:cut].ljust(len(data), b"\0")]))
    with Store.open(run, read_only=True) as reader:
        seen = check_consistent(reader, range(1, 5)), dict(reader.population)
    with Store.open(run) as store:
        assert (check_consistent(store, range(1, 5)), dict(store.population)) == seen
        assert add_candidate(store).generation == len(seen[0])
        check_git_agrees(store)


def test_records_reach_git_without_being_asked(run):
    with Store.open(run) as store:
        store.record(store.best, {"score": 1})
        while run_git(run, "notes", "show", "gen_0").stdout != b"score: 1\n":
            time.sleep(0.05)


def test_a_failed_background_flush_is_reported_until_one_succeeds(run, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.ENOSPC, "No space left on device")

    with Store.open(run) as store:
        with monkeypatch.context() as patch:
            patch.setattr(disk, "sync", refuse)
            with pytest.raises(StoreError, match="The disk is full"):
                while True:
                    store.records.put("kind", "key", 1)
                    time.sleep(0.05)
        store.flush()
        assert store.records.get("kind", "key") == 1
        assert add_candidate(store).generation == 1


def test_threads_processes_and_git_maintenance_share_a_store(run):
    processes = [start(store_writer.__file__, run, 40) for _ in range(2)]
    generations = [int(process.stdout.readline()) for process in processes]
    with Store.open(run) as store, ThreadPoolExecutor(3) as pool:
        added = pool.map(lambda _: add_candidate(store).generation, range(40))
        git(run, "pack-refs", "--all")
        while (collected := run_git(run, "gc")).returncode:
            assert b"could not find pack" in collected.stderr  # A writer was packing just then.
        generations += added
        for process in processes:
            generations += map(int, process.stdout)
            process.communicate()
            assert process.returncode == 0
        assert sorted(generations) == list(range(1, 121))
        check_consistent(store, generations)
        check_git_agrees(store)


def test_git_gc_beside_the_stores_own_packing_loses_no_draft(run):
    with Store.open(run) as store, ThreadPoolExecutor(1) as pool:
        drafts = [store.get(0).draft({"a.txt": b"%d" % n}) for n in range(30)]
        for _ in range(10):
            git(run, "repack", "-dq", "--geometric=2")
            collecting = pool.submit(git, run, "gc")
            while not collecting.done():
                run_git(run, "prune-packed")  # The step of packing that deletes loose objects.
            collecting.result()
        for draft in drafts:
            draft.publish(message="Kept")
    assert_sound(run)


def test_a_store_left_open_closes_and_packs_at_exit(run):
    script = (
        "from support.store_writer import Store, add_candidate, sys\n"
        "store = Store.open(sys.argv[1])\n"
        "for _ in range(30): add_candidate(store)\n"
    )
    tests = Path(store_writer.__file__).parents[1]
    done = subprocess.run([sys.executable, "-c", script, run], cwd=tests, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert not (run / ".git/germline/in-use").exists()
    assert "refs/tags/gen_30" in (run / ".git/packed-refs").read_text()


def test_a_dead_imports_claim_on_a_pack_goes_and_a_persons_stays(run):
    with Store.open(run) as store:
        add_candidate(store)
    own, claimed, *_ = (each.with_suffix(".keep") for each in run.glob(".git/objects/pack/*.pack"))
    own.touch()
    claimed.write_text("fast-import")
    own.with_stem("pack-" + "0" * 40).touch()  # The disk was full by then.
    with Store.open(run) as store:
        add_candidate(store)
    assert list(run.glob(".git/objects/pack/*.keep")) == [own]


def test_stale_locks_and_half_made_things_heal(run, tmp_path):
    stale = ["refs/heads/best.lock", "refs/tags/gen_1.lock", "packed-refs.lock"]
    for name in [*stale, "worktrees/checkout-1/HEAD", "../working/checkout-2/junk"]:
        path = run / ".git" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        os.utime(path, (0, 0))
    git(run, "worktree", "add", "-b", "inbox/mine", tmp_path / "desk", "best")
    with Store.open(run) as store:
        assert add_candidate(store).generation == 1
    assert len(git(run, "worktree", "list").splitlines()) == 2
    git(run, "gc")

    (tmp_path / "killed/.git.unfinished00/objects").mkdir(parents=True)
    Store.init(tmp_path / "killed").close()
    assert os.listdir(tmp_path / "killed") == [".git"]


def test_a_branch_that_a_person_moved_stays_moved_after_a_later_crash(run, tmp_path):
    with Store.open(run) as store:
        add_candidate(store)
    git(run, "branch", "--force", "population/mine", "gen_0")
    git(run, "branch", "--delete", "--force", "population/slot/1")
    with Store.open(run) as store:
        store.flush()
        shutil.copytree(run, tmp_path / "crashed")
    with Store.open(tmp_path / "crashed") as store:
        assert dict(store.population) == {"mine": store.get(0)}


DRIVER = """
import os, sys
from germline.store import Store
with Store.open(sys.argv[1]) as store, store.driver_lock():
    if os.fork() == 0:
        print("ready", flush=True)
    sys.stdin.read()
    os._exit(0)
"""


def test_a_second_driver_is_refused_until_the_first_dies(run):
    with start("-c", DRIVER, run) as first, Store.open(run) as store:
        assert first.stdout.readline() == "ready\n"
        holder = f"pid {first.pid} on {os.uname().nodename}"
        with pytest.raises(StoreError, match=holder), store.driver_lock():
            pass
        first.kill()
        first.wait()
        with store.driver_lock():  # Its forked child is still alive.
            assert add_candidate(store).generation == 1


FILL_A_DISK = """
mount -t tmpfs -o size=$1 tmpfs disk && cp -a run disk/run || exit
"$2" "$3" disk/run
cp -a disk/run after
exec "$2" -c "from germline.store import Store; print(Store.open('disk/run').best.generation)"
"""


@pytest.mark.parametrize("size", ["200k", "600k"])
def test_a_full_disk_is_named_and_the_store_carries_on_elsewhere(run, tmp_path, size):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-Urm", "true"]).returncode:
        pytest.skip("a small file system needs user namespaces")
    (tmp_path / "disk").mkdir()
    script = tmp_path / "fill.py"
    script.write_text(
        "import runpy, threading, pathlib\n"
        "threading.Timer(0.2, pathlib.Path('disk/filler').write_bytes, [bytes(1 << 20)]).start()\n"
        f"runpy.run_path({store_writer.__file__!r}, run_name='__main__')\n"
    )
    command = ["unshare", "-Urm", "sh", "-c", FILL_A_DISK, "sh", size, sys.executable, script]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "The disk is full" in done.stderr
    *acknowledged, best_while_full = map(int, done.stdout.split())
    assert best_while_full >= max(acknowledged, default=0)
    with Store.open(tmp_path / "after") as store:
        check_consistent(store, acknowledged)
        add_candidate(store)
        check_git_agrees(store)
