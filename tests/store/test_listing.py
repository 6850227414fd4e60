"""Listings, which are worked out from one another, against plain dictionaries."""

import os

from hypothesis import given, settings
from hypothesis import strategies as st

from germline.store import File, Store
from germline.store.cache import Recent
from germline.store.objects import Objects
from support.stock_git import git

PATHS = ["a/b", "a/b.c", "a/c/d", "a/c.d", "a/\udcff", "a/\uffff", "a.b", "z/y", "z/z"]
RULES = {"first": ["a/**", "a.b"], "last": ["z/*"]}
FILES = [File(b"x"), File(b"y", executable=True), File(b"x", is_link=True)]
trees = st.dictionaries(st.sampled_from(PATHS), st.sampled_from(FILES), min_size=1)
scopes = st.fixed_dictionaries({name: st.sampled_from(["rw", "r", "none"]) for name in RULES})


def test_each_snapshot_lists_its_own_paths_whichever_came_before(tmp_path):
    @settings(derandomize=True, deadline=None, database=None, max_examples=60)
    @given(trees, scopes, scopes)
    def check(tree, one, another):
        snapshot = store.create(tree, RULES)
        for scope in one, another:
            files = snapshot.with_scope(scope).files
            access = {p: scope["last" if p[0] == "z" else "first"] for p in tree}
            shown = sorted((p for p in tree if access[p] != "none"), key=os.fsencode)
            assert list(files) == shown
            for kind in ("rw", "r"):
                plain = [p for p in shown if access[p] == kind and not tree[p].is_link]
                assert list(files.paths(kind)) == plain

    with Store.init(tmp_path / "run") as store:
        check()


def test_a_pruned_draft_does_not_spoil_the_next_listing(store, root, monkeypatch):
    paths = list(root.files)
    draft = root.draft({"src/new.py": b""})
    assert "src/new.py" in list(draft.files)
    store.flush()
    git(store.path, "gc", "--prune=now")
    monkeypatch.setattr(store._trees, "objects", Objects(store.git_dir))  # As if long after.
    monkeypatch.setattr(store._trees, "_recent", Recent(0))
    assert draft.id not in store._trees.objects
    assert list(root.files) == paths
