from math import comb
from random import Random

import pytest

from germline.evolve.comparison import compare
from germline.evolve.results import Results, Task, Trajectory

TASKS = [Task(task_id=str(n)) for n in range(7000)]


def results(scores):
    return Results(tuple(Trajectory(task=t, score=s) for t, s in zip(TASKS, scores, strict=False)))


def wins_and_losses(wins, losses, tasks):
    ties = [0] * (tasks - wins - losses)
    return compare(
        results([0] * wins + [1] * losses + ties), results([1] * wins + [0] * losses + ties)
    )


def test_many_tasks_give_the_usual_paired_interval():
    comparison = wins_and_losses(1400, 700, 7000)
    margin = 1.96 * ((0.3 - 0.1**2) / 7000) ** 0.5
    assert (comparison.tasks, comparison.start, comparison.winner) == (7000, 0.1, 0.2)
    assert comparison.gain == pytest.approx(0.1)
    assert (comparison.low, comparison.high) == pytest.approx(
        (0.1 - margin, 0.1 + margin), abs=1e-4
    )
    assert comparison.significant


@pytest.mark.parametrize(("start", "winner"), [(0, 1), (0, 0), (1, 1), (0.5, 0.6), (7, 7), (-3, 9)])
@pytest.mark.parametrize("tasks", [1, 2, 3, 5])
def test_a_few_identical_differences_prove_nothing(start, winner, tasks):
    comparison = compare(results([start] * tasks), results([winner] * tasks))
    assert comparison.low < 0 < comparison.high
    assert comparison.low <= comparison.gain <= comparison.high
    assert not comparison.significant


def test_six_wins_or_six_losses_out_of_six_are_significant():
    assert wins_and_losses(6, 0, 6).significant
    assert wins_and_losses(0, 6, 6).significant


def test_tasks_pair_by_id_and_repeated_samples_count_once():
    start, winner = results([0, 1, 0.5]), results([1, 1, 0])
    repeated = Results(winner.trajectories[::-1] * 10)
    assert compare(start, repeated) == compare(start, winner)


@pytest.mark.parametrize(("start", "winner"), [([], []), ([1], [1, 1]), ([1, 1], [1, None])])
def test_different_tasks_cannot_be_compared(start, winner):
    with pytest.raises(ValueError, match="same tasks"):
        compare(results(start), results(winner))


@pytest.mark.parametrize(
    ("n", "lowest_coverage", "most_false_alarms"),
    [(3, 1.0, 0.0), (6, 0.964, 0.031), (10, 0.949, 0.025), (20, 0.947, 0.044)],
)
def test_exact_coverage_on_right_or_wrong_scores(n, lowest_coverage, most_false_alarms):
    outcomes = [(w, k, wins_and_losses(w, k, n)) for w in range(n + 1) for k in range(n + 1 - w)]

    def coverage(win, loss):
        return sum(
            comb(n, w) * comb(n - w, k) * win**w * loss**k * (20 - win - loss) ** (n - w - k)
            for w, k, interval in outcomes
            if interval.low <= (win - loss) / 20 <= interval.high
        ) / (20**n)

    everywhere = [coverage(win, loss) for win in range(21) for loss in range(21 - win)]
    assert round(min(everywhere), 3) == lowest_coverage
    assert round(max(1 - coverage(rate, rate) for rate in range(11)), 3) == most_false_alarms


@pytest.mark.parametrize("tasks", [4, 15, 50])
@pytest.mark.parametrize(
    ("draw", "gain"),
    [
        pytest.param(lambda r: (r.random(), r.random() ** 0.5), 1 / 6, id="partial credit"),
        pytest.param(lambda r: (0.5, 0.52 * (r.random() > 0.1)), -0.032, id="rare collapse"),
        pytest.param(lambda r: (r.gauss(50, 10), r.gauss(53, 10)), 3, id="unbounded"),
    ],
)
def test_simulated_coverage_on_other_scores(draw, gain, tasks):
    random, trials, covered = Random(0), 200, 0
    for _ in range(trials):
        start, winner = zip(*(draw(random) for _ in range(tasks)), strict=True)
        comparison = compare(results(start), results(winner))
        covered += comparison.low <= gain <= comparison.high
    assert covered / trials >= 0.94
