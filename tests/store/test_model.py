"""Random histories, checked against plain dictionaries and against the git command."""

import contextlib
import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from germline.store import File, MergeConflict, Store, StoreError
from support.stock_git import assert_sound, files_in, git, run_git, write_files

RULES = {"left": ["a/**", "a.b", "a"], "right": ["b/**"]}
PATHS = ["a", "a.b", "a/x", "a/x/y", "a/x-1", "a/é z", "b/x", "b/deep/er/x"]

lines = st.lists(st.sampled_from([b"", b"!"]), min_size=3, max_size=3)
texts = lines.map(lambda marks: b"".join(b"%d%s\n-\n-\n" % pair for pair in enumerate(marks)))
files = st.builds(File, texts, executable=st.booleans())
changes = st.dictionaries(st.sampled_from(PATHS), st.none() | files, max_size=3)
scopes = st.sampled_from([{"*": "rw"}, {"*": "rw"}, {"left": "rw"}, {"left": "r", "right": "rw"}])
actions = st.sampled_from(["edit", "commit", "merge", "capture"])
steps = st.tuples(actions, st.integers(0, 99), st.integers(0, 99), changes, scopes)


def apply(model, change):
    after = {path: file for path, file in (model | change).items() if file}
    clashes = any(other.startswith(f"{path}/") for path in after for other in after)
    return None if clashes else after


def lay_out(folder, before, after):
    for path in before.keys() - after.keys():
        (folder / path).unlink()
    for path in sorted(folder.rglob("*"), reverse=True):
        with contextlib.suppress(OSError):
            path.rmdir()
    for path, file in after.items():
        if before.get(path) != file:
            write_files(folder, {path: file.content})
            (folder / path).chmod(0o755 if file.executable else 0o644)


def tree_by_git(run, snapshot):
    return dict(
        reversed(row.split("\t"))
        for row in git(run, "ls-tree", "-rz", snapshot.commit_id).split("\0")
        if row and ".germline" not in row
    )


def check_merge(store, ours, theirs):
    bases = git(store.path, "merge-base", "--all", ours.commit_id, theirs.commit_id).split()
    assert ours.merge_base(theirs).commit_id in bases
    oracle = run_git(store.path, "merge-tree", "--write-tree", ours.commit_id, theirs.commit_id)
    try:
        merged = ours.merge(theirs)
    except MergeConflict:
        merged = None
    # Git goes further than a three-way merge with several bases, and in guessing at renames.
    base = ours.merge_base(theirs)
    deletes = any(set(base.files) - set(side.files) for side in (ours, theirs))
    if len(bases) == 1 and not deletes:
        assert (merged and merged.id) == (
            None if oracle.returncode else oracle.stdout[:40].decode()
        )
    return merged


def take_step(store, models, folder, step):
    action, first, second, change, scope = step
    known = list(models)
    parent = known[first % len(known)]
    before = models[parent]
    if action == "merge":
        merged = check_merge(store, parent, known[second % len(known)])
        return merged and (merged, dict(merged.files))
    view = parent.with_scope(scope)
    change = {path: file for path, file in change.items() if file != before.get(path)}
    after = apply(before, change)
    allowed = all(view.access(path) == "rw" for path in change)
    if action == "capture":
        if after:
            lay_out(folder, {}, after)
            assert dict(store.capture(folder, RULES).files) == after
        return None
    try:
        if action == "edit" or after is None or not allowed:
            child = view.edit(change)
        else:
            with view.check_out() as directory:
                shown = {path: before[path] for path in before if view.access(path) != "none"}
                assert files_in(directory) == {path: file.content for path, file in shown.items()}
                assert git(directory, "status", "--porcelain") == ""
                lay_out(directory, shown, apply(shown, change))
                child = view.commit(directory)
    except StoreError:
        assert after is None or not allowed
        return None
    assert after is not None and allowed
    assert child.parents == (parent,)
    assert set(parent.changed_paths(child)) == set(change)
    return child.with_full_scope(), after


@settings(derandomize=True, deadline=None, database=None, max_examples=15)
@given(st.lists(steps, min_size=12, max_size=20))
def test_random_histories(history):
    with tempfile.TemporaryDirectory() as name:
        run = Path(name, "run")
        with Store.init(run) as store:
            start = dict.fromkeys(["a/x", "a.b", "b/x"], File(b"0\n-\n-\n1\n-\n-\n2\n-\n-\n"))
            models = {store.create(start, RULES): start}
            for number, step in enumerate(history):
                if made := take_step(store, models, Path(name, str(number)), step):
                    models[made[0]] = made[1]
                    store.record(made[0], {"score": number})
                    store.population[f"slot/{number % 3}"] = made[0]
            notes = [store.note(candidate) for candidate in store.candidates()]
            members = dict(store.population)
        assert_sound(run)
        git(run, "gc", "--prune=now")
        with Store.open(run) as store:
            assert [store.note(candidate) for candidate in store.candidates()] == notes
            assert dict(store.population) == members
            for snapshot, model in models.items():
                assert dict(store.get(snapshot.generation).files) == model
                assert tree_by_git(run, snapshot) == {
                    path: f"100{755 if file.executable else 644} blob {file.id}"
                    for path, file in model.items()
                }
