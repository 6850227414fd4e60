"""A cluster of the user's own, with TLS: lost workers, a lost scheduler, and no shared disk."""

import asyncio
import os
import signal

import pytest
from distributed import Security

from germline.adapters.cluster import task_copy
from germline.evolve.errors import SetupError
from germline.evolve.evaluations import read_outcomes
from support.cluster import Cluster
from support.evaluating import EVALUATOR, until, write
from support.remote import Gate, driving, make_open_task


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder, security = tmp_path_factory.mktemp("cluster"), Security.temporary()
    write(folder, {"cert.pem": security.tls_ca_file, "key.pem": security.tls_client_key})
    cert, key = folder / "cert.pem", folder / "key.pem"
    tls = [f"--tls-ca-file={cert}", f"--tls-cert={cert}", f"--tls-key={key}"]
    workers = ["--nthreads=2 --resources=GPU=2", "--nthreads=1"]
    env = {"CUDA_VISIBLE_DEVICES": "4,5", "DATA_KEY": "known-only-to-the-workers"}
    with Cluster(folder / "dask", *workers, tls=tls, env=env) as cluster:
        cluster.settings["dask.tls"] = {"ca": str(cert), "cert": str(cert), "key": str(key)}
        yield cluster


async def test_a_worker_without_the_task_is_sent_it(cluster, tmp_path):
    home = tmp_path / "home"
    write(home, {"scoring/run.py": f"import helper\n{EVALUATOR}", "scoring/helper.py": "X = 3"})
    args = {"data": f"{home}/task/data/a", "other": f"/mnt{home}/task"}
    evaluator = {"script": str(home / "scoring/run.py"), "args": args}
    files = {"data/a": "sent", ".env": "KEY=kept at home"}
    task = make_open_task(home / "task", files, evaluator=evaluator, sandbox={})
    async with driving(task, tmp_path / "run", **cluster.settings) as driver:
        assert driver.executor.slots >= 3
        home.rename(tmp_path / "out-of-reach")
        code = "import helper as h; seen = h.X, open(arguments['--data']).read(), sys.argv[-1]"
        outcomes = await asyncio.gather(*(driver.run(code) for _ in range(3)))
        assert [each.metrics["seen"] for each in outcomes] == [(3, "sent", args["other"])] * 3
        assert list(cluster.folder.rglob("helper.py")) and not list(cluster.folder.rglob(".env"))
    assert not list(cluster.folder.rglob("germline-*"))


async def test_a_task_too_large_to_send_must_be_on_each_worker(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(task_copy, "MAX_BYTES", 10)
    task = make_open_task(tmp_path / "task")
    async with driving(task, tmp_path / "run", **cluster.settings) as driver:
        (task / "evaluate.py").write_text("raise SystemExit('another version')")
        with pytest.raises(SetupError, match="does not have the task as it was"):
            await driver.run()


async def test_a_workers_secrets_stay_there(cluster, tmp_path):
    task = make_open_task(tmp_path / "task", sandbox={"env": ["DATA_KEY"]})
    async with driving(task, tmp_path / "run", **cluster.settings) as driver:
        job = driver.job("seen = os.environ['DATA_KEY']")
        assert (await driver.executor.run(job)).metrics["seen"] == "[redacted]"
    assert '"seen": "[redacted]"' in (job.results_dir / "metrics.json").read_text()


async def test_jobs_take_resources_and_each_gets_its_own_gpu(cluster, tmp_path):
    task = make_open_task(tmp_path / "task")
    gate, settings = Gate(task, "gpu"), cluster.settings | {"dask.resources": {"GPU": 1}}
    async with driving(task, tmp_path / "run", **settings) as driver:
        code = f"{gate.code}seen = os.environ['CUDA_VISIBLE_DEVICES']"
        jobs = [asyncio.create_task(driver.run(code)) for _ in range(2)]
        await until(lambda: gate.starts == 2)
        gate.open()
        assert {each.metrics["seen"] for each in await asyncio.gather(*jobs)} == {"4", "5"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dask.tls": None}, "cannot join the scheduler"),
        ({"dask.tls.ca": "/no/such.pem"}, "dask.tls.ca names /no/such.pem"),
        ({"dask.scheduler": "nonsense://127.0.0.1"}, "cannot join the scheduler at nonsense"),
        ({"dask.scheduler": None}, "set dask.scheduler"),
    ],
)
async def test_mistakes_are_named(cluster, tmp_path, settings, cause):
    task, settings = make_open_task(tmp_path / "task"), cluster.settings | settings
    with pytest.raises(SetupError, match=cause):
        async with driving(task, tmp_path / "run", **settings, outage_seconds=1):
            pass


async def test_a_lost_workers_jobs_run_elsewhere_and_are_recorded_once(cluster, tmp_path):
    task = make_open_task(tmp_path / "task")
    gate = Gate(task, "lost")
    async with driving(task, tmp_path / "run", **cluster.settings) as driver:
        snapshots = [driver.job(f"{gate.code}score = {n}").snapshot for n in range(3)]
        jobs = [asyncio.create_task(driver.algorithm.evaluate(each)) for each in snapshots]
        await until(lambda: gate.starts == 3)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        cluster.workers[0].wait()
        gate.open()
        assert [each.score for each in await asyncio.gather(*jobs)] == [0, 1, 2]
        assert gate.starts == 5 and driver.algorithm.run.meter.spent.outcomes == {"ok": 3}
        assert [len([*read_outcomes(driver.store, each)]) for each in snapshots] == [1, 1, 1]


async def test_jobs_wait_for_a_scheduler_that_is_started_again(cluster, tmp_path):
    task = make_open_task(tmp_path / "task")
    gate = Gate(task, "scheduler")
    async with driving(task, tmp_path / "run", **cluster.settings) as driver:
        job = asyncio.create_task(driver.run(f"{gate.code}score = 6"))
        await until(lambda: gate.starts)
        for process in (cluster.scheduler, *cluster.workers):
            process.kill()
            process.wait()
        gate.open()
        cluster.start_scheduler()
        await asyncio.to_thread(cluster.add_workers, "--nthreads=1")
        assert (await job).score == 6
