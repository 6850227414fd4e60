import json
import os
import random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.store import Store, StoreError, artifacts, journal, objects, wal
from support.stock_git import assert_sound, files_in, git, run_git, write_files

SECRET = 'made-up-"key"-0123456789'


def test_records_behave_like_a_sorted_dictionary_wherever_they_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("germline.store.writer._INDEX_EVERY_BATCHES", 1)
    rng, model = random.Random(0), {}
    letters = ["a", "b", "/", '"', "\\", "\n", "é", "\ud7ff", "😀", "\U0010ffff"]

    def word(longest):
        return "".join(rng.choices(letters, k=rng.randint(0, longest)))

    def check(store):
        for prefix in ("", *letters):
            expected = sorted(item for item in model.items() if item[0].startswith(prefix))
            assert list(store.records.scan("kind", prefix)) == expected
            assert list(store.records.scan("kind", prefix, reverse=True)) == expected[::-1]
        for key in (word(2) for _ in range(30)):
            assert store.records.get("kind", key) == model.get(key)

    Store.init(tmp_path).close()
    with Store.open(tmp_path, read_only=True) as reader:
        for _ in range(2):
            with Store.open(tmp_path) as store:
                for _ in range(5):
                    values = [None, None, 0, False, "", ["x", None], {"a": "\ud800\t" * 500}]
                    batch = [(word(3), rng.choice(values)) for _ in range(60)]
                    store.records.write(("kind", key, value) for key, value in batch)
                    store.records.put("kind2", word(2), 1)
                    model = {k: v for k, v in (model | dict(batch)).items() if v is not None}
                    check(store)
                    check(reader)
                    store.flush()
    check(Store.open(tmp_path, read_only=True))


def test_reading_small_records_does_not_unpack_bulky_ones(tmp_path, monkeypatch):
    with Store.init(tmp_path) as store:
        for number in range(20):
            store.records.write([("prompt", f"{number}", "x" * 50_000), ("score", f"{number}", 1)])
    unpacked, read = [], objects.Objects.read
    monkeypatch.setattr(
        objects.Objects, "read", lambda *args: unpacked.append(read(*args)) or unpacked[-1]
    )
    with Store.open(tmp_path, read_only=True) as store:
        assert sum(score for _, score in store.records.scan("score")) == 20
        assert sum(map(len, unpacked)) < 50_000
        assert sum(len(prompt) for _, prompt in store.records.scan("prompt")) == 1_000_000


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("damage", ["missing", "cut short", "garbage", "foreign"])
def test_a_damaged_index_is_rebuilt(tmp_path, damage, read_only):
    expected = [(f"{n:04d}", n) for n in range(1000)]
    with Store.init(tmp_path / "run") as store:
        store.records.write(("n", key, value) for key, value in expected)
    index = store.git_dir / "germline/index.sqlite"
    data = index.read_bytes()
    index.unlink()
    if damage == "cut short":
        index.write_bytes(data[: len(data) // 2])
    elif damage == "garbage":
        index.write_bytes(data[:-4096] + b"\xff" * 4096)
    elif damage == "foreign":
        with Store.init(tmp_path / "other") as other:
            other.records.put("n", "0001", "wrong")
        (other.git_dir / "germline/index.sqlite").rename(index)
    with Store.open(store.path, read_only=read_only) as store:
        assert list(store.records.scan("n")) == expected
    assert read_only or index.read_bytes()[-4096:] == data[-4096:]


def test_a_bad_write_changes_nothing(store):
    for bad in [("k", "b", object()), ("k", 1, 1), ("k", "a\0", 1), ("@gen", "b", 1)]:
        with pytest.raises(StoreError):
            store.records.write([("k", "a", 1), bad])
    assert list(store.records.scan("k")) == []


@settings(derandomize=True, deadline=None, database=None, max_examples=100)
@given(st.lists(st.integers(0, 3), max_size=5), st.integers(0, 150), st.binary(max_size=8))
def test_a_torn_log_gives_whole_transactions_from_its_start(sizes, cut, garbage):
    written = [wal.Transaction([b'["k","a",1]'] * size, ["ab"], []) for size in sizes]
    lines = [transaction.serialise() for transaction in written]
    torn = b"".join(lines)[:cut] + b"\0" + garbage
    whole = sum(len(b"".join(lines[: n + 1])) <= cut for n in range(len(lines)))
    assert [transaction for transaction, _ in wal.parse(torn)] == written[:whole]


def test_notes_show_in_git_log_and_the_lineage_alias(store, root):
    left = root.edit({"src/a": b""}, message="Left")
    both = left.merge(root.edit({"src/b": b""}, message="Right"), message="Both")
    store.record(both, {"status": "pending", "why": "a\nscore: 9", "on": {"tasks": [1, 2]}})
    store.flush()
    store.record(both, {"status": "ok", "score": 0.75})
    store.record(left, {"score": 0.5000000000123})
    store.record(store.get(2), {"score": None})
    store.flush()
    text = git(store.path, "notes", "show", "gen_3")
    assert text.splitlines()[:2] == ["score: 0.75", "status: ok"]
    assert len(text.splitlines()) == 4
    assert yaml.safe_load(text) == store.note(both)
    assert store.note(root) == {}
    assert "score: 0.5" in git(store.path, "log", "gen_1")
    assert [" ".join(line.split()) for line in git(store.path, "lineage").splitlines()] == [
        f"* {both.commit_id[:7]} gen_3 score: 0.75 Both",
        "|\\",
        f"| * {store.get(2).commit_id[:7]} gen_2 no score Right",
        f"* | {left.commit_id[:7]} gen_1 score: 0.5 Left",
        "|/",
        f"* {root.commit_id[:7]} gen_0 Start",
    ]


def test_none_drops_a_key_of_the_note_but_not_the_score(store, root):
    child = root.edit({})
    store.record(root, {"error": "late"})
    store.record(child, {"error": "late", "status": "timeout", "score": 1})
    store.flush()
    store.record(root, {"error": None})
    store.record(child, {"error": None, "score": None, "never": None})
    store.flush()
    assert (store.note(root), store.note(child)) == ({}, {"score": None, "status": "timeout"})
    assert git(store.path, "notes", "list").split()[1::2] == [child.commit_id]
    assert git(store.path, "notes", "show", "gen_1") == "score: null\nstatus: timeout"
    assert_sound(store.path)


def test_a_note_too_deep_to_render_is_refused_before_it_can_block_the_log(store, root):
    with pytest.raises(StoreError, match="nested at most 20"):
        store.record(root, {"deep": json.loads("[" * 500 + "]" * 500)})
    store.flush()
    assert store.note(root) == {}


def test_artifacts_survive_gc_and_skip_what_is_unsafe_or_too_big(store, tmp_path):
    kept = {"metrics.json": b'{"a": 1}', "plots/a.png": b"\xff\0", "log.txt": b"line\n" * 9000}
    folder = write_files(tmp_path / "results", kept)
    write_files(tmp_path / "outside", {"private": b"private"})
    (folder / "link").symlink_to(tmp_path / "outside")
    os.mkfifo(folder / "pipe")
    with open(folder / "weights", "wb") as file:
        file.truncate(1 << 30)
    manifest = store.artifacts.collect(folder)
    store.records.put("evaluation", "0", manifest)
    store.flush()
    git(store.path, "gc", "--prune=now")
    assert manifest["metrics.json"] == {"text": '{"a": 1}'}
    assert manifest["weights"] == {"omitted": "too big for git", "size": 1 << 30}
    assert set(manifest) == {*kept, "link", "pipe", "weights"}
    with pytest.raises(StoreError, match="weights was not kept: too big"):
        store.artifacts.read(manifest, "weights")

    (tmp_path / "again").mkdir()
    (tmp_path / "again/plots").symlink_to(tmp_path / "outside")
    store.artifacts.restore(store.records.get("evaluation", "0"), tmp_path / "again")
    assert files_in(tmp_path / "again") == kept
    assert files_in(tmp_path / "outside") == {"private": b"private"}
    assert store.artifacts.collect(folder / "link") == store.artifacts.collect(folder / "no") == {}
    with pytest.raises(StoreError, match="inside the folder"):
        store.artifacts.restore({"../x": {"text": ""}}, tmp_path / "again")


def test_artifacts_past_the_limit_are_marked(store, tmp_path, monkeypatch):
    monkeypatch.setattr(artifacts, "MAX_NAMES", 5)
    manifest = store.artifacts.collect(write_files(tmp_path / "r", dict.fromkeys("abcdefgh", b"")))
    assert len(manifest) == 6
    assert manifest["/"]["omitted"] == "more than 5 names"


def test_secrets_reach_no_object_or_file(store, root, tmp_path):
    store.secrets.add(SECRET)
    store.secrets.add("EMPTY")
    child = root.edit({"src/a": b"EMPTY"}, message=f"Use {SECRET}", trailers={"Key": SECRET})
    store.record(child, {"error": SECRET})
    store.records.put("call", SECRET, {SECRET: [f"Bearer {SECRET}", 1]})
    leaks = {"small": SECRET.encode(), "large": SECRET.encode() * 999, SECRET: b""}
    store.records.put("artifacts", "", store.artifacts.collect(write_files(tmp_path / "r", leaks)))
    assert store.records.get("call", SECRET) == {"[redacted]": ["Bearer [redacted]", 1]}
    assert child.message == "Use [redacted]"
    log = b"".join(path.read_bytes() for path in store.git_dir.glob("germline/log/*"))
    store.flush()
    objects = run_git(store.path, "cat-file", "--batch-all-objects", "--batch").stdout
    assert b"[redacted]" in objects
    assert b"made-up" not in objects + log
    assert_sound(store.path)


def test_a_reader_indexes_a_large_mirror_and_reads_one_that_it_cannot(store, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_WORTH_INDEXING", 2)
    expected = {f"{n * 7 % 10}": n for n in range(6)}
    for key, value in expected.items():
        store.records.write([("kind", key, value), ("kind", "gone", value or None)])
        store.flush()
    store.records.put("kind", "gone", None)
    store.close()
    for name in ("free", "blocked"):
        git(tmp_path, "clone", "--quiet", "--mirror", str(store.path), name)
    (tmp_path / "blocked/germline/index.lock").mkdir(parents=True)
    with monkeypatch.context() as patch:  # Its owner could not write to a visitor's files.
        patch.setattr("os.geteuid", lambda: tmp_path.stat().st_uid + 1)
        Store.open(tmp_path / "free", read_only=True).close()
    assert not (tmp_path / "free/germline").exists()
    for name in ("free", "free", "blocked"):
        with Store.open(tmp_path / name, read_only=True) as mirror:
            assert dict(mirror.records.scan_unordered("kind")) == expected
            assert list(mirror.records.scan("kind")) == sorted(expected.items())
    assert (tmp_path / "free/germline/index.sqlite").exists()
    with Store.open(tmp_path / "free") as mirror:
        mirror.records.put("kind", "99", 1)
        assert dict(mirror.records.scan_unordered("kind")) == expected | {"99": 1}
