from collections import Counter
from random import Random
from types import SimpleNamespace

from hypothesis import given, settings
from hypothesis import strategies as st

from germline.evolve.algorithms.gepa.merging import Merge
from germline.evolve.algorithms.gepa.pool import Member, Pool
from germline.evolve.results import Results
from germline.store import File


def member(generation, scores, **files):
    files = {path: File(text.encode()) for path, text in files.items()}
    snapshot = SimpleNamespace(generation=generation, files=files)
    return Member(snapshot, Results(), sum(scores) / len(scores), dict(enumerate(scores)))


def pruned_as_published(members):
    """The weight of each survivor, from a pool that forgets nobody."""
    fronts = []
    for task in members[0].per_task:
        record = max(each.per_task[task] for each in members)
        fronts.append({each.generation for each in members if each.per_task[task] == record})
    alive = [each.generation for each in sorted(members, key=lambda each: each.rank)]
    while prunable := [
        one for one in alive if all(front & set(alive) - {one} for front in fronts if one in front)
    ]:
        alive.remove(prunable[0])
    assert all(front & set(alive) for front in fronts)
    return {one: sum(one in front for front in fronts) for one in alive}


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.lists(st.lists(st.integers(0, 2), min_size=5, max_size=5), min_size=1, max_size=12))
def test_forgetting_changes_no_draw_and_empties_no_front(table):
    members = [member(n, scores) for n, scores in enumerate(table)]
    pool = Pool(members)
    for each in (pool, Pool(pool.members)):
        weights = {one.generation: each.weight(one) for one in each.survivors}
        assert weights == pruned_as_published(members)
    assert pool.members[0] == max(members, key=lambda each: each.rank)


def test_the_sole_winner_of_one_task_is_drawn_by_its_share():
    pool, random = Pool([member(0, [1, 1, 1, 0]), member(1, [0, 0, 0, 0.1])]), Random(0)
    draws = Counter(pool.draw(random).generation for _ in range(1000))
    assert 200 < draws[1] < 300


def test_thousands_of_candidates_leave_a_pool_no_larger_than_dev():
    random = Random(0)
    pool = Pool(member(n, [random.randrange(2) for _ in range(20)]) for n in range(3000))
    assert len(pool.members) <= 21


def test_a_module_that_both_changed_comes_from_the_better_parent():
    base = member(0, [0], same="0", ours="0", theirs="0", both="0")
    first = member(1, [0.5], same="1", ours="1", theirs="0", both="1")

    def combined(mean, seed):
        second = member(2, [mean], same="1", ours="0", theirs="2", both="2")
        return Merge(first, second, base.snapshot).combine([*base.snapshot.files], Random(seed))

    assert combined(0.4, 0) == {"theirs": "2"}
    assert combined(0.6, 0) == {"theirs": "2", "both": "2"}
    assert {len(combined(0.5, seed)) for seed in range(9)} == {1, 2}
