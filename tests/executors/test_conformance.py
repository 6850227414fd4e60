"""What every executor must do alike: on real servers, schedulers and workers."""

import asyncio
import json
import os
from dataclasses import replace

import pytest
import pytest_asyncio

from support.agents import evolve
from support.cluster import Cluster
from support.evaluating import until
from support.remote import TOKEN, Gate, Service, driving, make_open_task
from support.runs import candidates, make_task, result

pytestmark = pytest.mark.asyncio(loop_scope="module")

KINDS = ["local", "notify", "service", "dask"]
TIMEOUT = 60
SIZE = """
    import json, os, sys
    arguments = dict(zip(sys.argv[1::2], sys.argv[2::2]))
    source = open(arguments["--program_path"]).read()
    assert "break the auxiliary" not in source
    metrics = {"letters": len(source), "combined_score": 99}
    json.dump(metrics, open(arguments["--results_dir"] + "/metrics.json", "w"))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GERMLINE_TOKEN", TOKEN)
        yield tmp_path_factory.mktemp("executors")


@pytest.fixture(scope="module")
def task(folder):
    files = {"size.py": SIZE, "data/answer.txt": "42"}
    evaluator = {"auxiliary": "size.py", "timeout": TIMEOUT}
    return make_open_task(folder / "task", files, evaluator=evaluator)


@pytest.fixture(scope="module")
def places(folder, task):
    weights = make_task(folder / "weights")
    (weights / "evaluate.py").rename(weights / "weigh.py")
    (weights / "germline.yaml").write_text("evaluator: weigh.py")
    offered = [
        f"--primary-evaluator={each}" for each in (task / "evaluate.py", weights / "weigh.py")
    ]
    with (
        Service(folder / "served", *offered, "--workers=2") as service,
        Cluster(folder / "cluster", "--nthreads=1", "--nthreads=1") as cluster,
    ):
        yield {
            "local": {},
            "notify": {"eval_service_url": service.url},
            "service": service.settings | {"evaluator_module": "evaluate"},
            "dask": cluster.settings,
        }


@pytest_asyncio.fixture(scope="module", loop_scope="module", params=KINDS)
async def driver(request, folder, task, places):
    async with driving(task, folder / request.param, workers=2, **places[request.param]) as driver:
        driver.kind = request.param
        yield driver


async def test_an_outcome_and_its_files_come_back(driver):
    job = driver.job("""
        score, seen = 0.25, open("data/answer.txt").read()
        print("hello")
        os.makedirs(f"{results}/plots/deep")
        open(f"{results}/plots/deep/é.bin", "wb").write(bytes(range(256)))
        open(f"{results}/large.bin", "wb").write(os.urandom(200_000))
        os.symlink("/etc/hostname", f"{results}/link")
    """)
    job.results_dir.mkdir(parents=True)
    (job.results_dir / "stale").touch()
    outcome = await driver.executor.run(job)
    assert (outcome.status, outcome.score, outcome.metrics["seen"]) == ("ok", 0.25, "42")
    assert sorted(os.listdir(job.results_dir)) == [
        *("correct.json", "job_log.err", "job_log.out", "large.bin", "metrics.json", "plots")
    ]
    assert (job.results_dir / "plots/deep/é.bin").read_bytes() == bytes(range(256))
    assert (job.results_dir / "large.bin").stat().st_size == 200_000
    assert (job.results_dir / "job_log.out").read_text() == "hello\n"


async def test_a_candidates_failure_is_an_outcome(driver):
    crashed, incorrect = await driver.run("1 / 0"), await driver.run("score = float('nan')")
    assert (crashed.status, crashed.score) == ("crashed", None)
    assert "ZeroDivisionError" in crashed.error_message
    assert (incorrect.status, incorrect.score) == ("incorrect", None)


async def test_auxiliary_metrics_are_merged_and_leave_the_score_alone(driver):
    job = driver.job("score = 3")
    outcome = await driver.executor.run(job)
    letters = job.snapshot.files["main.py"].size
    assert (outcome.score, outcome.metrics["size.letters"]) == (3, letters)
    merged = json.loads((job.results_dir / "metrics.json").read_text())
    assert (merged["combined_score"], merged["public"]["size.letters"]) == (3, letters)
    outcome = await driver.run("score = 4  # break the auxiliary")
    assert (outcome.status, outcome.score) == ("ok", 4)
    assert "AssertionError" in outcome.private_metrics["size.error"]


async def test_the_whole_snapshot_arrives_whatever_its_scope_and_history(driver):
    files = {
        "main.py": b"seen = [open(checkout + '/lib/a/b.txt').read(), sorted(os.listdir(checkout))]",
        "lib/a/b.txt": b"first",
    }
    root = driver.store.create(files, {"program": ["main.py"], "library": ["lib/**"]})
    draft = root.edit({"lib/a/b.txt": b"second"}).draft({"lib/c.txt": b""})
    job = replace(driver.job(), snapshot=draft.with_scope({"program": "rw"}))
    content, names = (await driver.executor.run(job)).metrics["seen"]
    assert content == "second" and {"lib", "main.py"} <= set(names)


async def test_a_job_is_confined(driver, folder):
    (folder / "private.txt").write_text("mine")
    outcome = await driver.run(f"""
        seen = [os.access("{folder}/private.txt", os.R_OK), "{TOKEN[:-1]}" in str(os.environ)]
    """)
    assert outcome.metrics["seen"] == (False, False)


async def test_the_same_job_again_is_evaluated_again(driver):
    job = driver.job("seen = os.urandom(8).hex()")
    assert len({(await driver.executor.run(job)).metrics["seen"] for _ in range(2)}) == 2


async def test_slots_run_at_once(driver, task):
    gate = Gate(task, f"{driver.kind}-slots")
    jobs = [asyncio.create_task(driver.run(f"{gate.code}score = {n}")) for n in range(2)]
    await until(lambda: gate.starts == driver.executor.slots == 2)
    gate.open()
    assert [each.score for each in await asyncio.gather(*jobs)] == [0, 1]


async def test_cancelling_ends_the_evaluation(driver, task):
    gate = Gate(task, f"{driver.kind}-cancel")
    running = asyncio.create_task(driver.run(gate.code))
    await until(lambda: gate.starts)
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    gate.wait_until_empty()
    assert (await driver.run("score = 5")).score == 5


async def test_the_fingerprint_is_the_same_everywhere(driver, task, folder):
    async with driving(task, folder / "fingerprint") as local:
        assert driver.executor.fingerprint == local.executor.fingerprint
    assert driver.executor.timeout == TIMEOUT


@pytest.mark.parametrize("kind", ["local", "service", "dask"])
async def test_the_runs_timeout_holds(kind, task, folder, places):
    settings = places[kind] | {"evaluator.timeout": 0.3}
    async with driving(task, folder / f"timeout-{kind}", **settings) as driver:
        outcome = await driver.run("import time; time.sleep(50)")
    assert outcome.status == "timeout" and "0.3 s" in outcome.error_message


async def test_a_seeded_sequential_run_is_the_same_everywhere(folder, places):
    everywhere = places | {"private-cluster": {"executor": "dask"}}
    everywhere["service"] = places["service"] | {"evaluator_module": "tasks.weights.weigh"}

    async def rows(kind):
        run = folder / f"seeded-{kind}"
        settings = {"budget.generations": 15, "workers": 1, "concurrency": 1, "results_dir": run}
        await evolve(folder / "weights", **settings, **everywhere[kind])
        assert result(run)["state"] == "finished"
        assert TOKEN not in (run / "experiment_config.yaml").read_text()
        return [(c.snapshot, c.parents, c.status, c.score, c.evaluator) for c in candidates(run)]

    local, *others = [await rows(kind) for kind in everywhere]
    assert len(local) == 16 and len({row[3] for row in local}) > 10
    assert others == [local] * 4
