"""Branches catching up with the members that steps have saved."""

import pytest

from germline.evolve.steps import Members, Steps
from germline.store import Store, StoreError
from support.runs import git


@pytest.fixture
def store(tmp_path):
    with Store.init(tmp_path / "run") as store:
        root = store.create({"main.py": b""}, {"code": ["*.py"]})
        for number in range(1, 4):
            root.edit({"main.py": b"%d" % number})
        yield store


def save(steps, members, store, **generations):
    for name, generation in generations.items():
        if generation is None:
            del members[name]
        else:
            members[name] = store.get(generation)
    steps.save(None, members, 0)


def branches(store):
    return {name: member.generation for name, member in store.population.items()}


@pytest.mark.parametrize(("old", "new"), [("a/b", "a"), ("a", "a/b")])
def test_a_branch_may_take_the_place_of_anothers_folder_across_a_stop(store, old, new):
    store.population[old] = store.get(1)
    save(Steps(store), Members(store, {"*": "rw"}), store, **{new: 2, old: None})
    assert branches(store) == {old: 1}
    Steps(store)
    assert branches(store) == {new: 2}


def test_moves_that_fail_half_way_lose_no_member(store):
    store.population.update(x=store.get(0), y=store.get(0))
    steps, members = Steps(store), Members(store, {"*": "rw"})
    save(steps, members, store, x=1, y=2)
    own = git(store.path, "commit-tree", "-m", "Mine", "gen_0^{tree}").strip()
    git(store.path, "branch", "--force", "population/y", own)
    with pytest.raises(StoreError, match="not a candidate"):
        steps.move_branches()
    save(steps, members, store, x=3)
    git(store.path, "branch", "--force", "population/y", "gen_0")
    Steps(store)
    assert branches(store) == {"x": 3, "y": 2}
    assert not list(store.records.scan("move"))
