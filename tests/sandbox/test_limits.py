"""Candidates that want too much. Each stops by itself, well short of harming the machine."""

import asyncio
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
import pytest_asyncio

import support.evaluating
from support.evaluating import open_bench, running, until

pytestmark = pytest.mark.asyncio(loop_scope="module")
LIMITS = {"memory_mb": 120, "processes": 8, "output_mb": 0.01, "results_mb": 1, "disk_mb": 4}
MODES = {
    "both": {"kernel": "both"},
    "landlock": {"kernel": "landlock"},
    "unconfined": {"sandbox": {"enabled": False}},
}
LINGER = """
import subprocess, time
subprocess.Popen(["sh", "-c", "(sleep 90; : {marker}) &"], start_new_session=True).wait()
open(results + "/started", "w").close()
"""


@pytest.fixture(scope="module", params=MODES)
def mode(request):
    return MODES[request.param]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def bench(mode, tmp_path_factory):
    settings = mode | {"sandbox": LIMITS | mode.get("sandbox", {})}
    async with open_bench(tmp_path_factory.mktemp("limits"), **settings) as bench:
        yield bench


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("held = b'x' * 200_000_000; time.sleep(50)", "sandbox.memory_mb"),
        ("held = b'x' * 130_000_000", "sandbox.memory_mb"),
        ("os.fork(); held = b'x' * 80_000_000; time.sleep(50)", "sandbox.memory_mb"),
        ("[os.fork() for _ in range(4)]; time.sleep(50)", "sandbox.processes"),
        ("open(results + '/big', 'w').truncate(2_000_000)", "sandbox.results_mb"),
        ("open(checkout + '/big', 'wb').write(bytes(5_000_000))", "sandbox.disk_mb"),
        (
            "[open(f'{checkout}/{n}', 'wb').write(bytes(10**6)) for n in range(6)]; time.sleep(50)",
            "sandbox.disk_mb",
        ),
        ("os.makedirs(results + '/a' * 30)", "nested"),
    ],
)
async def test_a_broken_limit_is_an_outcome_and_the_run_goes_on(bench, code, cause):
    outcome = await bench.run(f"import time; {code}")
    assert (outcome.status, outcome.score) == ("crashed", None)
    assert cause in outcome.error_message
    assert {path.name for path in bench.results.iterdir()}.isdisjoint({"big", "correct.json"})
    assert (await bench.run()).status == "ok"


async def test_address_space_and_shared_pages_are_not_counted(bench):
    code = """
        import mmap, time
        reserved = mmap.mmap(-1, 2**33, mmap.MAP_PRIVATE, prot=0)
        held = b"x" * 50_000_000
        for _ in range(3):
            if os.fork() == 0:
                time.sleep(50)
        time.sleep(0.2)
        """
    assert (await bench.run(code)).status == "ok"


async def test_only_the_start_and_the_end_of_long_output_are_kept(bench):
    outcome = await bench.run("print('first', 'x' * 3_000_000, 'last')")
    output = (bench.results / "job_log.out").read_text()
    assert outcome.status == "ok"
    assert output.startswith("first") and output.endswith("last\n")
    assert len(output) < 11_000 and "sandbox.output_mb" in output


async def test_a_finished_job_leaves_no_process(bench):
    marker = uuid.uuid4().hex
    assert (await bench.run(LINGER.format(marker=marker))).status == "ok"
    assert not running(marker)


async def test_cancelling_ends_everything(bench):
    marker = uuid.uuid4().hex
    job = asyncio.create_task(bench.run(LINGER.format(marker=marker) + "time.sleep(90)"))
    await until(lambda: running(marker))
    job.cancel()
    with pytest.raises(asyncio.CancelledError):
        await job
    assert not running(marker)
    assert (await bench.run()).status == "ok"


async def test_a_timeout_ends_everything(mode, tmp_path):
    marker = uuid.uuid4().hex
    stubborn = "import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(90)"
    async with open_bench(tmp_path, timeout=0.5, **mode) as bench:
        outcome = await bench.run(LINGER.format(marker=marker) + stubborn)
        assert not running(marker)
    assert (outcome.status, outcome.score) == ("timeout", None)
    assert "evaluator.timeout" in outcome.error_message and outcome.seconds >= 0.5


async def test_no_process_or_folder_outlives_a_killed_driver(mode, tmp_path, monkeypatch):
    marker = uuid.uuid4().hex
    (tmp_path / "driver.py").write_text(f"""
import asyncio, pathlib, sys
sys.path.insert(0, {str(Path(support.evaluating.__file__).parents[1])!r})
from support.evaluating import open_bench
async def main():
    async with open_bench(pathlib.Path({str(tmp_path)!r}), **{mode!r}) as bench:
        await bench.run({LINGER.format(marker=marker) + "time.sleep(90)"!r})
asyncio.run(main())
""")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    with subprocess.Popen([sys.executable, tmp_path / "driver.py"]) as driver:
        try:
            await until(lambda: running(marker))
            assert running(str(scratch))  # The wardens are told their folder as an argument.
        finally:
            driver.kill()
    await until(lambda: not running(marker) and not running(str(scratch)))
    assert not list(scratch.iterdir())
