"""Either side is killed, or the service was never there."""

import asyncio
import socket
import subprocess
from dataclasses import replace

import pytest

from germline.evolve.errors import GermlineError, SetupError
from support.agents import evolve
from support.evaluating import EVALUATOR, until, write
from support.remote import TOKEN, Gate, Service, as_flags, driving, make_open_task
from support.runs import COMMAND, candidates, environment, germline, make_task, result, wait_for


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return make_open_task(tmp_path_factory.mktemp("outages") / "task")


@pytest.fixture(scope="module")
def service(task):
    flags = [f"--task={task}", "--workers=1", "--timeout=900", "--set=sandbox.env=[DATA_KEY]"]
    env = {"GERMLINE_TOKEN": TOKEN, "DATA_KEY": "known-only-to-the-service"}
    with Service(task.with_name("service"), *flags, env=env) as service:
        yield service


@pytest.fixture
def silent_url():
    """It takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


async def test_running_and_queued_jobs_outlast_a_kill_of_the_service(service, task, tmp_path):
    gate = Gate(task, "service-killed")
    settings = service.settings | {"workers": 3}
    async with driving(task, tmp_path / "run", **settings) as driver:
        jobs = [asyncio.create_task(driver.run(f"{gate.code}score = {n}")) for n in range(3)]
        await until(lambda: gate.starts)
        service.kill()
        gate.wait_until_empty()
        gate.open()
        await asyncio.to_thread(service.start)
        assert [each.score for each in await asyncio.gather(*jobs)] == [0, 1, 2]
        assert gate.starts == 4


def test_a_run_loses_nothing_when_both_sides_are_killed(tmp_path):
    gates = tmp_path / "gates"
    gates.mkdir()
    hold = f"""
import os, time
with open("{gates}/log", "a") as log:
    log.write("x")
while os.path.getsize("{gates}/log") >= 6 and not os.path.exists("{gates}/open"):
    time.sleep(0.02)
"""
    task = make_task(tmp_path / "task", after=hold, settings={"sandbox": {"write": [str(gates)]}})
    flags, env = ["--generations=10", "--workers=1", "--concurrency=1"], {"GERMLINE_TOKEN": TOKEN}

    def evaluations():
        return len((gates / "log").read_text()) if (gates / "log").exists() else 0

    with Service(tmp_path / "service", f"--task={task}") as service:
        command = [
            "run",
            task,
            f"--results-dir={tmp_path}/run",
            *flags,
            *as_flags(service.settings),
        ]
        driver = subprocess.Popen([*COMMAND, *map(str, command)], env=environment(**env))
        wait_for(lambda: evaluations() == 6)
        driver.kill()
        driver.wait()
        service.kill()
        service.start()
        wait_for(lambda: evaluations() == 7)  # The service takes the job up with no driver.
        (gates / "open").touch()
        germline("resume", tmp_path / "run", env=env)
        assert evaluations() == 12 and result(tmp_path / "run")["state"] == "finished"
        germline("reevaluate", tmp_path / "run", "gen_3", env=env)
        assert evaluations() == 13
    settings = {"budget.generations": 10, "workers": 1, "concurrency": 1}
    asyncio.run(evolve(task, results_dir=tmp_path / "local", **settings))
    remote, local = (
        [(c.snapshot, c.score) for c in candidates(tmp_path / n)] for n in ("run", "local")
    )
    assert remote == local and len(local) == 11


async def test_an_interrupted_job_without_a_ticket_is_simply_run(service, task, tmp_path):
    async with driving(task, tmp_path / "run", **service.settings) as driver:
        job = replace(driver.job("score = 2"), interrupted=True)
        assert (await driver.executor.run(job)).score == 2


async def test_a_driver_needs_only_the_start_and_takes_the_services_limits(service, tmp_path):
    write(tmp_path / "task", {"initial.py": ""})
    async with driving(tmp_path / "task", tmp_path / "run", **service.settings) as driver:
        assert (await driver.run("score = 2")).score == 2
        assert (driver.executor.slots, driver.executor.timeout) == (1, 900)
        saved = driver.store.records.get("run", "config")
    assert "workers" not in saved and "timeout" not in saved["evaluator"]


async def test_an_evaluator_that_is_edited_between_runs_has_a_new_fingerprint(
    service, task, tmp_path
):
    async with driving(task, tmp_path / "before", **service.settings) as before:
        gate = Gate(task, "edited")
        running = asyncio.create_task(before.run(gate.code))
        await until(lambda: gate.starts)
        write(task, {"evaluate.py": EVALUATOR.replace("score=1", "score=11")})
        async with driving(task, tmp_path / "after", **service.settings) as after:
            assert after.executor.fingerprint != before.executor.fingerprint
            gate.open()
            assert [(await after.run()).score, (await running).score] == [11, 1]
        assert (await before.run()).status == "ok"


async def test_the_services_secrets_stay_there(service, task, tmp_path):
    async with driving(task, tmp_path / "run", **service.settings) as driver:
        job = driver.job("seen = os.environ['DATA_KEY']")
        assert (await driver.executor.run(job)).metrics["seen"] == "[redacted]"
    assert '"seen": "[redacted]"' in (job.results_dir / "metrics.json").read_text()


async def test_a_silent_service_never_holds_up_a_run_that_only_notifies(task, tmp_path, silent_url):
    async with driving(task, tmp_path / "run", eval_service_url=silent_url) as driver:
        assert [(await driver.run(f"score = {n}")).score for n in range(3)] == [0, 1, 2]


async def test_outcomes_are_told_late_and_an_outage_ends_a_run_in_the_end(service, task, tmp_path):
    async with (
        driving(task, tmp_path / "run", **service.settings, outage_seconds=0.3) as waiting,
        driving(task, tmp_path / "other", eval_service_url=service.url) as notifying,
    ):
        service.kill()
        job = notifying.job("score = 123")
        assert (await notifying.executor.run(job)).score == 123
        with pytest.raises(GermlineError, match=r"outage_seconds.*germline resume"):
            await waiting.run()
        await asyncio.to_thread(service.start)
        main = job.snapshot.files["main.py"].id
        has_main = ["git", "-C", service.folder, "cat-file", "-e", main]
        await until(lambda: subprocess.run(has_main).returncode == 0)


@pytest.mark.parametrize(
    ("settings", "token", "cause"),
    [
        ({}, "", "needs the service's token in GERMLINE_TOKEN"),
        ({}, "short", "at least 12"),
        ({}, "another-token-entirely", "token is missing or wrong"),
        ({"evaluator_module": "evaluat"}, TOKEN, "one of: evaluate:main"),
        ({"evaluator.args.size": 3}, TOKEN, "evaluator.args is {'size': 3} for this run"),
        ({"eval_service_url": None}, TOKEN, "use_eval_service needs eval_service_url"),
        ({"eval_service_url": "localhost:1"}, TOKEN, "must be an address"),
        ({"eval_service_url": "http://me:secret@127.0.0.1"}, TOKEN, "cannot hold credentials"),
        ({"executor": "dask"}, TOKEN, "choose either"),
    ],
)
async def test_mistakes_are_named(service, task, tmp_path, monkeypatch, settings, token, cause):
    monkeypatch.setenv("GERMLINE_TOKEN", token)
    with pytest.raises(SetupError) as refusal:
        async with driving(task, tmp_path / "run", **service.settings | settings):
            pass
    assert cause in str(refusal.value)


async def test_a_peers_configuration_cannot_say_where_the_token_goes(tmp_path, silent_url):
    task = make_task(tmp_path / "task")
    keys = f"eval_service_url: {silent_url}\nuse_eval_service: true\n"
    nested = "".join(f"  {line}\n" for line in keys.splitlines())
    (task / "shinka.yaml").write_text(f"{keys}evo_config:\n  num_generations: 7\n{nested}")
    async with driving(task / "shinka.yaml", tmp_path / "run") as driver:
        saved = driver.store.records.get("run", "config")
    assert saved["budget"]["generations"] in (6, 7) and saved["eval_service_url"] is None
