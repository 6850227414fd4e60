"""The ancestry that is kept as the pool changes, against one worked out afresh each time."""

from itertools import combinations
from random import Random

import pytest

from germline.evolve.algorithms.gepa.ancestry import Ancestry
from germline.evolve.algorithms.instruction import file_text
from germline.store import Store

MODULES = ["a.md", "b.md", "c.md"]


def bases(first, second):
    ours, theirs = ({*each.store.lineage(each)} for each in (first, second))
    return sorted(
        base.generation
        for base in ours & theirs
        if first not in theirs
        and any(
            [file_text(each, path) for each in (first, second)].count(file_text(base, path)) == 1
            for path in MODULES
        )
    )


@pytest.mark.parametrize("seed", range(3))
def test_bases_are_exact_through_merges_reverts_and_pruning(tmp_path, seed):
    random, ancestry, found = Random(seed), Ancestry(MODULES), 0
    with Store.init(tmp_path) as store:
        made = [store.create({"a.md": b"0", "b.md": b"0"}, {"prompt": ["*"]})]
        for number in range(30):
            parent, *others = random.sample(made, min(len(made), random.choice([1, 1, 2])))
            change = {random.choice(MODULES): random.choice([b"", b"0", b"1", b"2"])}
            draft = parent.draft(change | {"number": b"%d" % number})
            made.append(draft.publish(message="Edit", other_parents=others))
            living = [made[n] for n in sorted(random.sample(range(len(made)), min(len(made), 5)))]
            ancestry.follow(living)
            for first, second in combinations(living, 2):
                expected = bases(first, second)
                assert ancestry.bases(first.generation, second.generation) == expected
                found += len(expected)
    assert found > 50
