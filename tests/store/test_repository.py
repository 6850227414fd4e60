"""Opening, branches, and exchange with other repositories."""

import random
import re
import runpy
import sys
from pathlib import Path

import pytest

from germline.store import Snapshot, Store, StoreError
from support.stock_git import assert_sound, contents, files_in, git, write_files

PROJECT = Path(__file__).parents[2]


def state_of(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


def test_a_folder_that_holds_something_else_is_never_touched(store, tmp_path):
    folder = write_files(tmp_path / "other", {"thesis.tex": b"text"})
    git(tmp_path, "init", "plain")
    for path in (folder, folder / "thesis.tex", tmp_path / "plain"):
        assert not Store.exists(path)
        with pytest.raises(StoreError, match=r"not empty|is a file"):
            Store.init(path)
        with pytest.raises(StoreError, match="not a Germline store"):
            Store.open(path)
    assert list(folder.iterdir()) == [folder / "thesis.tex"]
    with pytest.raises(StoreError, match="already a store"):
        Store.init(store.path)


def test_an_unknown_format_is_refused(store, monkeypatch):
    monkeypatch.setattr("germline.store.batches.FORMAT", b"0\n")
    with pytest.raises(StoreError, match="has format version 1"):
        Store.open(store.path)


def test_a_reader_writes_nothing_and_a_closed_store_refuses(store, root):
    store.close()
    with pytest.raises(StoreError, match="closed"):
        root.edit({})
    before = state_of(store.path)
    with Store.open(store.path, read_only=True) as reader:
        with reader.best.check_out() as directory:
            assert files_in(directory) == contents(root)
        with pytest.raises(StoreError, match="read-only"):
            reader.best.edit({})
        with pytest.raises(StoreError, match="read-only"):
            reader.records.put("a", "b", 1)
    assert state_of(store.path) == before


def test_a_reader_follows_a_live_writer(store, root):
    with Store.open(store.path, read_only=True) as reader:
        assert reader.latest_generation == 0
        store.population["a/1"] = store.best = child = root.edit({})
        store.record(child, {"score": 1})
        assert (reader.latest_generation, reader.best) == (1, child)
        assert (dict(reader.population), reader.note(child)) == ({"a/1": child}, {"score": 1})


@pytest.mark.parametrize("packed", [False, True])
def test_the_population_is_the_branches(store, root, packed):
    child, population = root.edit({}), store.population
    population["island/0"] = root
    population.move("island/1", None, child)
    if packed:
        git(store.path, "pack-refs", "--all")
    assert dict(population) == {"island/0": root, "island/1": child}
    for expected in (None, child):
        with pytest.raises(StoreError, match="has moved"):
            population.move("island/0", expected, child)
    population.move("island/0", root, child)
    assert git(store.path, "rev-parse", "population/island/0") == child.commit_id
    for name in ("island", "island/0/x", "../best", "a b", "a.lock", ""):
        assert population.get(name) is None
        with pytest.raises(StoreError, match=r"cannot hold both|not a valid branch"):
            population[name] = root
    population.clear()
    population["island"] = root
    assert git(store.path, "branch", "--format=%(refname:short)") == "best\npopulation/island"


def test_another_stores_snapshot_is_refused(root, tmp_path):
    with Store.init(tmp_path / "other") as other:
        with pytest.raises(StoreError, match="another store"):
            other.best = root
        with pytest.raises(StoreError, match="another store"):
            other.create({"src/a": b""}, root.rules).changed_paths(root)


@pytest.mark.parametrize("target", ["mirror", "mirror/.git"])
def test_a_mirror_clone_resumes(store, root, tmp_path, target):
    store.population["a"] = child = root.edit({"src/a": b""})
    store.record(child, {"score": 2})
    store.records.put("state", "", {"step": 1})
    store.close()
    git(tmp_path, "clone", "--mirror", "--no-local", "run", target)
    for read_only in (True, False):
        with Store.open(tmp_path / "mirror", read_only=read_only) as mirror:
            assert mirror.records.get("state", "") == {"step": 1}
            assert mirror.note(mirror.population["a"]) == {"score": 2}
    with Store.open(tmp_path / "mirror") as mirror, mirror.get(1).check_out() as directory:
        assert git(directory, "status", "--porcelain") == ""
        assert mirror.get(1).commit(directory).generation == 2
    assert "gen_1  score: 2" in git(tmp_path / "mirror", "lineage")
    assert_sound(tmp_path / "mirror")


def test_a_persons_commits_arrive_through_the_inbox(store, root, tmp_path):
    store.best = child = root.edit({"src/a": b"a"})
    store.flush()
    git(tmp_path, "clone", "--no-local", "run", "desk")
    desk = write_files(tmp_path / "desk", {"src/a": b"amended"})
    git(desk, "commit", "--all", "--amend", "--no-edit")  # It keeps the Generation trailer.
    write_files(desk, {"src/old.py": b"by hand"})
    git(desk, "commit", "--all", "--message", "Try this")
    git(desk, "push", "origin", "HEAD:refs/heads/inbox/idea/1")
    commit = git(desk, "rev-parse", "HEAD")
    assert store.inbox() == {"idea/1": commit}

    submission = store.read_submission(commit)
    assert (submission.base, submission.subject) == (root, "Try this")
    assert submission.author == "Test <test@example.com>"
    assert set(submission.changes) == {"src/a", "src/old.py"}
    with pytest.raises(StoreError, match="outside the scope"):
        submission.draft({"prompt": "rw"})
    admitted = submission.draft({"code": "rw"}).publish(message=submission.subject)
    assert admitted.id == git(desk, "rev-parse", "HEAD^{tree}")
    assert admitted.parents == (root,)
    assert git(store.path, "log", "-1", "--format=%P", "gen_2") == f"{root.commit_id} {commit}"

    git(desk, "push", "--force", "origin", "HEAD:best")
    with pytest.raises(StoreError, match="not a candidate"):
        store.best = child
    stranger = git(store.path, "commit-tree", root.id, "-m", "No parents")
    with pytest.raises(StoreError, match="does not descend"):
        store.read_submission(stranger)


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    git(tmp_path, "init", folder)
    for text in (b"a made-up key 0123", b"second"):
        write_files(folder, {"components.yaml": b"code: [src/**]", "src/a": text, "README": b""})
        git(folder, "add", "--all")
        git(folder, "commit", "--message", "Work")
    return write_files(folder, {"src/a": b"uncommitted"})


def test_a_repository_is_imported_with_its_history_and_left_untouched(store, project):
    git(project, "tag", "gen_5")
    before = state_of(project)
    root = store.import_revision(project)
    assert state_of(project) == before
    assert (root.generation, root.parents, contents(root)) == (0, (), {"src/a": b"second"})
    assert git(store.path, "log", "--format=%s").split() == ["Start", "Work", "Work"]
    assert git(store.path, "tag") == "gen_0"
    earlier = store.import_revision(project / "src", "HEAD~1", rules={"all": ["*"]})
    assert contents(earlier) == {"a": b"a made-up key 0123"}
    assert_sound(store.path)


def test_a_shallow_clone_is_imported_and_the_run_can_be_mirrored(store, project, tmp_path):
    git(tmp_path, "clone", "--depth=1", project.as_uri(), "shallow")
    root = store.import_revision(tmp_path / "shallow")
    root.edit({"src/b": b""}).merge(root.edit({"src/c": b""}))
    store.close()
    git(store.path, "gc", "--prune=now")
    git(tmp_path, "clone", "--mirror", "run", "mirror")
    assert_sound(tmp_path / "mirror")
    with Store.open(tmp_path / "mirror") as mirror:
        assert len(mirror.lineage(mirror.get(3))) == 4


def test_import_refusals(store, project, tmp_path):
    with pytest.raises(StoreError, match="not a git repository"):
        store.import_revision(tmp_path / "nowhere")
    with pytest.raises(StoreError, match="no revision 'nope'"):
        store.import_revision(project, "nope")
    git(tmp_path, "init", "--object-format=sha256", "newer")
    git(tmp_path / "newer", "commit", "--allow-empty", "--message", "Work")
    with pytest.raises(StoreError, match="uses SHA-256"):
        store.import_revision(tmp_path / "newer")
    store.secrets.add("a made-up key 0123")
    with pytest.raises(StoreError, match=r"src/a, in the history .* credentials"):
        store.import_revision(project)
    assert store.latest_generation is None
    assert not list(store.git_dir.glob("objects/pack/*"))


def test_a_run_continues_from_another(root, tmp_path):
    tip = root.edit({"src/a": b"1"}).edit({"src/a": b"2"})
    with Store.init(tmp_path / "next") as store:
        start = store.import_revision(root.store.path, "gen_2")
        child = start.edit({}).edit({})
        assert (start.id, start.generation, start.parents) == (tip.id, 0, ())
        assert [candidate.generation for candidate in store.lineage(child)] == [0, 1, 2]
        assert git(store.path, "rev-parse", "gen_0^") == tip.commit_id
        with pytest.raises(StoreError, match="not a candidate"):
            store.get(tip.commit_id)


def test_bundles_are_portable_and_verified(root, tmp_path):
    child, bundle = root.edit({"src/a": b"1"}, message="Add a"), tmp_path / "child.bundle"
    child.with_scope({}).save(bundle)
    with pytest.raises(StoreError, match=r"Cannot save to .*nowhere/x"):
        child.save(tmp_path / "nowhere/x")
    git(tmp_path, "clone", bundle, "clone")
    assert files_in(tmp_path / "clone") == contents(child)
    with Store.init(tmp_path / "other") as other:
        data = bundle.read_bytes()
        flipped = data[:-40] + bytes([data[-40] ^ 1]) + data[-39:]
        for damaged in (b"", b"text", data[:-1], data[:130], flipped):
            (tmp_path / "bad").write_bytes(damaged)
            with pytest.raises(StoreError, match=r"bad is .* bundle"):
                Snapshot.load(tmp_path / "bad", other)
        loaded = Snapshot.load(bundle, other)
        assert (loaded.id, loaded.generation, loaded.message) == (child.id, 0, "Add a")


def test_a_small_bundle_of_endless_files_is_refused(store, tmp_path, monkeypatch):
    monkeypatch.setattr("germline.store.drafts.MAX_FILES", 100)
    inner = "100644 blob " + git(store.path, "hash-object", "-w", "--stdin", feed=b"")
    for _ in range(10):
        rows = "".join(f"{inner}\t{name}\n" for name in range(10))
        inner = "40000 tree " + git(store.path, "mktree", feed=rows.encode())
    git(store.path, "branch", "endless", git(store.path, "commit-tree", inner[-40:], "-m", "Big"))
    git(store.path, "bundle", "create", tmp_path / "bundle", "endless")
    with pytest.raises(StoreError, match="past the limit of 100 files"):
        Snapshot.load(tmp_path / "bundle", store)


def test_the_hill_climber_script(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["hill_climber.py", str(tmp_path)])
    runpy.run_path(str(PROJECT / "scripts/hill_climber.py"))
    assert git(tmp_path, "show", "best:guess.txt") == "every candidate is a commit"
    assert "score: 27" in git(tmp_path, "lineage", "best").splitlines()[0]
    assert git(tmp_path, "count-objects").startswith("0 objects")
    assert not list(tmp_path.glob(".git/refs/tags/*"))


def test_the_examples_in_the_docs(tmp_path, monkeypatch):
    page = (PROJECT / "docs/store.md").read_text()
    rules = re.findall("```yaml\n(.*?)```", page, re.DOTALL)[0]
    files = dict.fromkeys(["prompts/system.md", "src/tool.py", "src/old.py", "skills/a.md"], b"")
    write_files(tmp_path / "harness", files | {"components.yaml": rules.encode()})
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in re.findall("```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert git("run", "show", "best:prompts/system.md") == "Be brief."


@pytest.mark.parametrize("size", [0, 1, 0xFFFF, 0x10000, 3 * 0xFFFF + 1])
def test_git_reads_a_loose_object_of_any_size(store, root, size):
    content = random.Random(size).randbytes(size).hex()[:size]
    child = root.edit({"src/tool.py": content.encode()})
    assert git(store.path, "cat-file", "blob", child.files["src/tool.py"].id) == content
    assert_sound(store.path)


def test_a_writer_sees_each_candidate_that_another_makes(store, root):
    with Store.open(store.path) as other:
        for turn in range(1, 13):
            one, two = (store, other) if turn % 3 else (other, store)
            assert one.get(0).edit({"src/tool.py": b"%d" % turn}).generation == turn
            if turn % 2:
                one.flush()
            assert two.latest_generation == one.latest_generation == turn


def test_a_large_draft_is_written_though_another_has_claimed_its_pack(store, tmp_path):
    """As when two threads draft the same files at once, or the power was cut during one."""
    files, rules = {f"{n}.txt": b"%d" % n for n in range(250)}, {"all": ["**"]}
    with Store.init(tmp_path / "twin") as twin:
        twin.create(files, rules)
    fullest = max(twin.git_dir.glob("objects/pack/*.idx"), key=lambda path: path.stat().st_size)
    (store.git_dir / "objects/pack" / fullest.name).with_suffix(".keep").touch()
    assert {path: file.content for path, file in store.create(files, rules).files.items()} == files


def test_an_interrupted_edit_does_not_share_its_number_with_the_next(store, root, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store._writing, "flush_soon", interrupt)
        root.edit({"src/tool.py": b"first"})
    assert store.get(1).files["src/tool.py"].content == b"first"
    assert root.edit({"src/tool.py": b"second"}).generation == 2
    assert git(store.path, "tag").split() == ["gen_0", "gen_1", "gen_2"]
