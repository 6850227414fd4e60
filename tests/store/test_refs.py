"""Reading packed refs, against stock git."""

import random

from germline.store import Store
from germline.store.refs import Refs
from support.stock_git import git


def test_every_packed_ref_is_found_and_no_other(tmp_path):
    with Store.init(tmp_path) as store:
        commit = store.create({"a": b""}, {"all": ["*"]}).commit_id
    git(tmp_path, "tag", "-am", "Packed with a second line", "annotated", commit)
    ids, rng = [commit, git(tmp_path, "rev-parse", "annotated")], random.Random(0)
    folders = ["refs/tags/", "refs/tags/a/", "refs/tags/a-b/", f"refs/z/{'é' * 100}/"]
    names = sorted({f"{rng.choice(folders)}gen_{rng.randrange(3000)}" for _ in range(3000)})
    script = "".join(f"create {name} {rng.choice(ids)}\n" for name in names[::2])
    git(tmp_path, "update-ref", "--stdin", feed=script.encode())
    git(tmp_path, "pack-refs", "--all")
    lines = git(tmp_path, "for-each-ref", "--format=%(refname) %(objectname)").splitlines()
    expected, refs = dict(map(str.split, lines)), Refs(tmp_path / ".git")
    for name in [*names, *expected, "refs/a", "refs/tags/gen_", "refs/zz"]:
        assert refs.read(name) == expected.get(name)
    for folder in [*folders, "refs/", "refs/none/"]:
        inside = {name: oid for name, oid in expected.items() if name.startswith(folder)}
        assert {folder + rest: oid for rest, oid in refs.under(folder).items()} == inside
