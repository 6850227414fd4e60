"""The parts of the islands search, each alone."""

import sys
from collections import Counter
from random import Random

import pytest

from germline.evolve.algorithms.islands import selection
from germline.evolve.algorithms.islands.archive import Archive
from germline.evolve.algorithms.islands.bandit import Arm, Bandit
from germline.evolve.algorithms.islands.briefing import difference, show_files
from germline.evolve.algorithms.islands.population import Island, Member, migrants
from germline.evolve.drafts import Contents
from germline.evolve.edits import as_text
from germline.evolve.results import Results, Task, Trajectory, Usage
from germline.evolve.text import clip
from germline.store import Store


def member(generation, fitness):
    return Member(f"snapshot {generation}", generation, Results(), fitness)


def shares(draw, times=4000):
    random = Random(0)
    return {key: n / times for key, n in Counter(draw(random) for _ in range(times)).items()}


def test_power_law_follows_rank():
    ranked = [member(n, -n) for n in range(3)]
    drawn = shares(lambda random: selection.power_law(ranked, 1, random).generation)
    assert drawn == pytest.approx({0: 6 / 11, 1: 3 / 11, 2: 2 / 11}, abs=0.03)


def test_weighted_favours_the_good_and_the_untried():
    ranked = [member(n, fitness) for n, fitness in enumerate([9, 9, 5, 1, 1])]
    drawn = shares(lambda random: selection.weighted(ranked, {0: 3}, random).generation)
    assert [drawn.get(n, 0) for n in range(5)] == pytest.approx(
        [1 / 7, 4 / 7, 2 / 7, 0, 0], abs=0.03
    )


def test_weighted_bears_the_largest_float_as_a_penalty():
    ranked = [member(n, -sys.float_info.max if n else 1.0) for n in range(4)]
    drawn = shares(lambda random: selection.weighted(ranked, {}, random).generation)
    assert drawn[0] == pytest.approx(0.4, abs=0.03)


def test_inspirations_leave_out_the_parent():
    ranked = [member(n, -n) for n in range(4)]
    chosen = selection.inspirations(ranked[0], ranked, ranked, 9, Random(0))
    assert [each.generation for each in chosen] == [1, 2, 3]


def test_an_island_reuses_its_slots_and_refuses_the_unranked():
    branches = {}
    island = Island("island-0", 2, branches)
    fitnesses = [1, 3, 0, 2, float("-inf"), 2]
    admitted = [island.admit(member(n, fitness)) for n, fitness in enumerate(fitnesses)]
    assert admitted == [True, True, False, True, False, True]
    assert branches == {"island-0/0": "snapshot 5", "island-0/1": "snapshot 1"}
    others = [island, Island("island-1", 2, branches)]
    assert [(each.generation, to) for each, to in migrants(others, 0.5)] == [(1, 1)]


def test_the_bandit_prefers_gains_and_low_cost_but_keeps_exploring():
    cheap, dear, useless = (Arm("diff", name) for name in ("cheap", "dear", "useless"))
    bandit = Bandit()
    for _ in range(50):
        for arm, gain, cost in ((cheap, 1, 0.01), (dear, 1, 0.2), (useless, 0, 0.01)):
            bandit.update(arm, gain, Usage(calls=1, output_tokens=100, cost=cost))
    drawn = shares(lambda random: bandit.choose(dict.fromkeys((cheap, dear, useless), 1), random))
    assert drawn[cheap] > 4 * drawn[dear] > 0 < drawn[useless] < 0.15


def test_prompts_of_a_large_tree_stay_within_the_limit_and_the_scope(tmp_path):
    files = {f"src/{n}.py": b"x" * 100 for n in range(50)} | {"key.txt": b"old"}
    with Store.init(tmp_path) as store:
        root = store.create(files, {"code": ["src/*"], "key": ["key.txt"]})
        child = root.edit({"src/7.py": b"y" * 100, "key.txt": b"new"}).with_scope({"code": "rw"})
        seen = [show_files(child, 1000, Random(seed)) for seed in range(3)]
        assert all(len(each.editable) == 10 and "src/7.py" in each.editable for each in seen)
        assert seen[0].editable != seen[1].editable
        assert "key.txt" not in [*seen[0].left_out, *seen[0].read_only]
        assert "key.txt" not in difference(child, root)


def test_a_large_binary_file_stays_binary_and_a_large_text_is_read(tmp_path):
    files = {"weights": b"x = 1\xff" * 20_000, "table.py": b"#" * 100_000 + b"\nx = 1\n"}
    with Store.init(tmp_path) as store:
        contents = Contents(store.create(files, {"all": ["*"]}))
        assert as_text(contents["weights"]) is None
        assert contents["table.py"] == files["table.py"]


def test_complexity_is_the_size_of_the_files_in_scope(tmp_path):
    with Store.init(tmp_path) as store:
        files = {"a": b"1", "b": b"22", "c": b"4444", "key": b"hidden"}
        root = store.create(files, {"code": ["?"], "key": ["key"]})
        child = root.edit({"a": None, "b": b"333", "d": b"55555", "key": b""})
        start, child = (each.with_scope({"code": "rw"}) for each in (root, child))
        ranges = {}
        archive = Archive(4, {}, features=["complexity"], bins=2, ranges=ranges, start=start)
        for snapshot in start, child:
            archive.admit(Member(snapshot, snapshot.generation, Results(), 1.0))
    assert ranges == {"complexity": (7, 12)}


def test_results():
    def attempt(task_id, score, status="ok"):
        return Trajectory(task=Task(task_id=task_id), score=score, status=status)

    results = Results((attempt("a", 1), attempt("a", 0), attempt("b", 1), attempt("b", 1)))
    assert (results.score, results.per_task) == (0.75, {"a": 0.5, "b": 1})
    assert results.coverage(dev=[Task(task_id="a")]) == "2 dev tasks, 2 samples"
    assert Results().score is None
    program = [(1, {"a": 1, "b": 1}), (0, {"a": 0}), (None, {"a": 9})]
    samples = Results(tuple(Trajectory(score=n, task_scores=each) for n, each in program))
    assert samples.per_task == {"a": 0.5, "b": 1}
    assert Results((attempt("a", -1.7e308),) * 3).score == -1.7e308
    failed = Results((attempt("a", 1), attempt("a", None, "timeout")))
    assert (failed.score, failed.status) == (None, "timeout")
    with pytest.raises(TypeError):
        Task(task_id="a", metadata={"inner": {}}).metadata["inner"]["key"] = 1


@pytest.mark.parametrize("limit", [0, 10, 60, 999, 1000])
def test_clip_keeps_to_its_limit(limit):
    clipped = clip("a" * 500 + "b" * 500, limit)
    assert len(clipped) == limit
    assert ("cut from 1,000" in clipped) == (60 <= limit < 1000)
