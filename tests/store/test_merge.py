"""A large merge shows git only some files. It must come out as if git had seen them all."""

import pygit2
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from germline.store import DraftRefused, File, MergeConflict, Store


def lines(name, first="", last=""):
    middle = "".join(f"line {number} of {name}\n" for number in range(20))
    return f"{first}\n{middle}{last}\n".encode()


BASE = {path: lines(path) for path in ("a", "b/c", "b/d", "e/f/g")}
EDITS = [
    *({path: lines(path, first=mark)} for path in ("a", "b/c") for mark in "12"),
    *({path: lines(path, last="3")} for path in BASE),
    *({path: None} for path in BASE),
    *({"a": None, moved: lines("a")} for moved in ("h", "b/h", "a/h")),
    *({"h": lines(like)} for like in ("a", "h")),
    {"b/c": None, "i": lines("b/c", first="4")},
    {"b/c": File(lines("b/c"), executable=True)},
    {"e/f/g": None, "e": b"a file"},
    {"e/f/h": b"new"},
]
sides = st.lists(st.sampled_from(EDITS), max_size=3).map(
    lambda edits: {path: content for edit in edits for path, content in edit.items()}
)


def test_merges_agree_with_a_merge_of_the_whole_trees(tmp_path, monkeypatch):
    monkeypatch.setattr("germline.store.merge._FEW_FILES", 0)

    @settings(derandomize=True, deadline=None, database=None, max_examples=200)
    @given(sides, sides)
    def check(one, another):
        try:
            ours, theirs = root.draft(one), root.draft(another)
        except DraftRefused:
            assume(False)
        index = repository.merge_trees(root.id, ours.id, theirs.id)
        conflicts = {side.path for sides in index.conflicts or () for side in sides if side}
        try:
            merged = ours.draft_merge(theirs)
        except MergeConflict as conflict:
            assert conflict.conflicts.keys() == conflicts
        else:
            assert merged.id == str(index.write_tree(repository))

    with Store.init(tmp_path / "run") as store:
        root = store.create(BASE, {"all": ["**"]})
        repository = pygit2.Repository(store.git_dir)
        check()
        stranger = store.create({"new": b"new", "a": BASE["a"]}, root.rules)
        assert root.changed_paths(root.merge(stranger)) == ("new",)
