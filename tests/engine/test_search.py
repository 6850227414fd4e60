"""The search without a model: direction, noise, features and repeatability."""

import pytest

from support.runs import candidates, germline, git, make_task, result


@pytest.fixture
def evolve(tmp_path):
    def evolve(*settings, name="run", generations=60, ok=True, **task):
        make_task(tmp_path / "task", **task)
        sets = [word for each in settings for word in ("--set", each)]
        arguments = ["--results-dir", tmp_path / name, "--generations", generations, *sets]
        output = germline("run", tmp_path / "task", *arguments, ok=ok)
        return tmp_path / name if ok else output.stderr

    return evolve


def test_a_sequential_run_follows_from_its_seed_even_when_resumed(evolve):
    def story(run):
        return [(row.snapshot, row.parents, row.score) for row in candidates(run)]

    whole = evolve("workers=1", name="whole", generations=40)
    evolve("workers=1", name="halves", generations=20)
    assert story(evolve("workers=1", name="halves", generations=40)) == story(whole)
    assert story(evolve("workers=1", "seed=1", name="other", generations=5)) != story(whole)[:6]


def test_a_mix_for_a_model_gives_way_when_there_is_none(evolve):
    run = evolve("algorithm.operators={diff: 1}", generations=3)
    assert candidates(run)[1].operator == "tune"
    assert "only tune and merge" in (run / "evolution_run.log").read_text()


def test_minimising(evolve):
    flipped = 'metrics["combined_score"] *= -1'
    odd_name = '(args.results_dir / "caf\\udce9").touch()'
    run = evolve("minimize=true", "algorithm.selection=weighted", before=flipped, after=odd_name)
    assert (run / "best/results/caf\udce9").exists()
    assert result(run)["best_score"] == min(row.score for row in candidates(run)) < 6


def test_one_lucky_draw_does_not_win(evolve):
    # Every candidate's first sample is too good to be true, and the worse it is, the better.
    lucky = 'metrics["combined_score"] *= -1 if args.results_dir.name == "results" else 1'
    run = evolve("samples=4", generations=30, before=lucky)
    best = candidates(run)[result(run)["best_generation"]]
    assert best.over == "4 samples" and -3 < best.score <= 0
    assert len(list((run / f"gen_{best.generation}").glob("results*"))) == 4


def test_features_keep_one_elite_a_cell(evolve):
    side = 'metrics["public"] = {"side": int(weights["w0"] > 0)}'
    run = evolve("algorithm.features=[side]", "workers=1", before=side)
    rows = {row.commit: row for row in candidates(run)}
    elites = git(run, "for-each-ref", "--format=%(objectname)", "refs/heads/population/archive")

    def positive(commit):
        source = git(run, "show", f"{commit}:main.py")
        return float(source.split('"w0": ')[1].split(",")[0]) > 0

    for side in (False, True):
        (elite,) = (commit for commit in elites.split() if positive(commit) == side)
        assert rows[elite].score == max(
            r.score for r in rows.values() if positive(r.commit) == side
        )


def test_an_unknown_feature_is_named(evolve):
    assert "'sied'" in evolve("algorithm.features=[sied]", ok=False)


def test_crashes_and_timeouts_are_outcomes_and_never_lead(evolve):
    misbehave = (
        'weights["w0"] > 0 and sys.exit(3); weights["w1"] > 0 and __import__("time").sleep(99)'
    )
    run = evolve("evaluator.timeout=1", "workers=8", size=2, generations=24, before=misbehave)
    rows = candidates(run)
    assert {row.status for row in rows} == {"ok", "crashed", "timeout"}
    assert result(run)["best_generation"] == 0


def test_a_program_without_numbers_needs_a_model(tmp_path):
    task = make_task(tmp_path / "task", size=0)
    output = germline("run", task, "--results-dir", tmp_path / "run", ok=False)
    assert "--model" in output.stderr
    (task / "initial.py").write_bytes("x = 1  # café".encode("latin-1"))
    assert "UTF-8" in germline("run", task, "--results-dir", tmp_path / "other", ok=False).stderr
