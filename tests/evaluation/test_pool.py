import asyncio
import dataclasses
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from pydantic import ValidationError

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.sandbox.config import SandboxConfig
from germline.evolve.errors import SetupError
from support.evaluating import EVALUATOR, open_bench, write

either_start = pytest.mark.parametrize("start", ["fork", "fresh"])
DOCS = Path(__file__).parents[2] / "docs"


@either_start
async def test_the_contract(tmp_path, start):
    async with open_bench(tmp_path, start=start, args={"n": 3, "data": "{task_dir}/d"}) as bench:
        outcome = await bench.run(
            "score = 2.5; seen = [sys.argv, sys.path[0], task]; print('out'); os.write(2, b'err')"
        )
    argv, first, cwd = outcome.metrics["seen"]
    assert (outcome.status, outcome.score) == ("ok", 2.5) and outcome.seconds > 0
    assert argv[:2] == (str(bench.task / "evaluate.py"), "--program_path")
    assert argv[3:] == ("--results_dir", str(bench.results), "--n", "3", "--data", f"{cwd}/d")
    assert first == cwd == str(bench.task)
    assert (bench.results / "job_log.out").read_text() == "out\n"
    assert (bench.results / "job_log.err").read_text() == "err"


@either_start
async def test_failures_are_outcomes(tmp_path, start):
    causes = {
        "raise ValueError('the cause')": ("exit status 1", "ValueError: the cause"),
        "sys.exit()": ("no metrics.json", "exit status 0"),
        "sys.exit('gave up')": ("exit status 1", "gave up"),
        "os.abort()": ("SIGABRT",),
        "os.write(2, b'\\xff' * 99999); os._exit(7)": ("exit status 7",),
    }
    async with open_bench(tmp_path, start=start) as bench:
        for code, parts in causes.items():
            outcome = await bench.run(code)
            assert (outcome.status, outcome.score) == ("crashed", None)
            assert all(part in outcome.error_message for part in parts), outcome.error_message
            assert "warden" not in outcome.error_message and len(outcome.error_message) < 4000
        assert (await bench.run("score = float('nan')")).status == "incorrect"


async def test_any_command_sees_the_whole_snapshot_whatever_its_scope(tmp_path):
    script = """
        echo "{\\"combined_score\\": $(cat a.txt)$(cat "$1/b.txt")}" > "$2/metrics.json"
        echo '{"correct": true}' > "$2/correct.json"
        """
    write(tmp_path, {"task/score me.sh": script})
    command = "sh '{task_dir}/score me.sh' {program_path} {results_dir}"
    async with open_bench(tmp_path, command=command, program=None) as bench:
        snapshot = bench.store.create({"a.txt": b"4", "b.txt": b"2"}, {"a": ["a*"], "b": ["b*"]})
        job = dataclasses.replace(bench.job(""), snapshot=snapshot.with_scope({"a": "rw"}))
        assert (await bench.pool.run(job)).score == 42


async def test_jobs_run_side_by_side(tmp_path):
    (meeting := tmp_path / "meeting").mkdir()
    code = """
        import time
        open("{0}/{1}", "w")
        while len(os.listdir("{0}")) < 3:
            time.sleep(0.01)
        score = {1}
        """
    async with open_bench(tmp_path, pool={"workers": 3}, sandbox={"write": [meeting]}) as bench:
        outcomes = await asyncio.gather(*(bench.run(code.format(meeting, n)) for n in range(6)))
    assert [each.score for each in outcomes] == list(range(6))


async def test_finished_results_of_an_interrupted_job_are_adopted(tmp_path):
    finished = {"metrics.json": '{"combined_score": 7}', "correct.json": '{"correct": true}'}
    async with open_bench(tmp_path) as bench:
        for files, interrupted, score in [
            (finished, True, 7),
            (finished, False, 1),
            (finished | {"correct.json": '{"corr', "old": ""}, True, 1),
            ({"metrics.json": finished["metrics.json"]}, True, 1),
            ({}, True, 1),
        ]:
            job = bench.job("score = 1", interrupted=interrupted)
            write(job.results_dir, files)
            assert (await bench.pool.run(job)).score == score
            assert not (job.results_dir / "old").exists()


async def test_a_failure_on_a_full_disk_is_not_the_programs(tmp_path, monkeypatch):
    async with open_bench(tmp_path) as bench:
        usage = shutil.disk_usage(tmp_path)._replace(free=0)
        monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
        with pytest.raises(SetupError, match="no space"):
            await bench.run("raise OSError(28, 'No space left on device')")


async def test_a_secret_passed_on_purpose_stays_out_of_the_logs(tmp_path, monkeypatch):
    monkeypatch.setenv("MADE_UP_TOKEN", secret := "made-up-token-value")
    async with open_bench(tmp_path, sandbox={"env": ["MADE_UP_TOKEN"]}) as bench:
        bench.store.secrets.add(secret)
        outcome = await bench.run("sys.exit(os.environ['MADE_UP_TOKEN'])")
    assert "[redacted]" in outcome.error_message
    assert secret not in outcome.error_message + (bench.results / "job_log.err").read_text()


@either_start
async def test_the_peers_modules_are_on_the_path_of_subprocesses_too(tmp_path, start):
    code = """
        import subprocess, shinka.core
        subprocess.run([sys.executable, "-c", "import openevolve.evaluation_result"], check=True)
        """
    async with open_bench(tmp_path, start=start) as bench:
        await bench.see(code)


@either_start
async def test_the_openevolve_format(tmp_path, start):
    source = """
        import runpy, helper
        from openevolve.evaluation_result import EvaluationResult
        def evaluate(path, bonus):
            score = runpy.run_path(path)["score"] * helper.FACTOR + bonus
            return EvaluationResult({"combined_score": score, "size": 3}, {"note": "fine"})
        """
    write(tmp_path, {"task/helper.py": "FACTOR = 10"})
    settings = {"format": "openevolve", "start": start, "args": {"bonus": 1}}
    async with open_bench(tmp_path, source=source, **settings) as bench:
        outcome = await bench.run("score = 2")
    assert (outcome.score, outcome.metrics["size"], outcome.feedback) == (21, 3, "note: fine")


async def test_a_script_outside_the_task_folder_has_its_helpers(tmp_path):
    write(tmp_path, {"graders/grade.py": "import helper" + EVALUATOR, "graders/helper.py": ""})
    async with open_bench(tmp_path, script=tmp_path / "graders/grade.py") as bench:
        assert (await bench.run()).status == "ok"


def other_pythons():
    """The oldest that is supported and the newest that is here, besides our own."""
    installed = [*Path(sys.base_prefix).parent.glob("*/bin/python3.*")]
    installed += filter(None, (shutil.which(f"python3.{n}", path=os.defpath) for n in range(9, 20)))
    found = {
        int(match[1]): str(path)
        for path in installed
        if (match := re.fullmatch(r".*python3\.(9|\d\d)", str(path)))
    }
    return sorted({sys.executable, *(found[pick(found)] for pick in (min, max) if found)})


@pytest.mark.parametrize("python", other_pythons())
async def test_a_virtual_environment_without_germline(tmp_path, python):
    subprocess.run([python, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    write(next(tmp_path.glob("venv/lib/*/site-packages")), {"only_here.py": "NAME = 'found'"})
    code = """
        import subprocess
        seen = subprocess.getoutput("python -c 'import only_here; print(only_here.NAME)'")
        """
    source = "import only_here" + EVALUATOR
    async with open_bench(tmp_path, source=source, python=tmp_path / "venv/bin/python") as bench:
        assert await bench.see(code) == "found"
        assert "No module named 'germline'" in (await bench.run("import germline")).error_message


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"script": None}, "no evaluator"),
        ({"script": Path("/no/such.py")}, "evaluator.script"),
        ({"python": Path("/no/python")}, "evaluator.python"),
        ({"python": Path(shutil.which("false"))}, "cannot start a sandbox with"),
        ({"command": "no-such-program"}, "evaluator.command"),
        ({"models": True}, "no model"),
    ],
)
async def test_a_broken_set_up_names_its_cause(tmp_path, config, cause):
    with pytest.raises(SetupError, match=cause):
        async with open_bench(tmp_path, **config) as bench:
            await bench.run()


def test_settings_as_people_write_them():
    config = EvaluatorConfig(
        **yaml.safe_load("{command: [make, -j, 4], devices: '0, 1', version: 2}")
    )
    assert (config.command, config.devices, config.version) == (
        ["make", "-j", "4"],
        ["0", "1"],
        "2",
    )
    for wrong in ({"script": "a", "command": "b"}, {"command": " "}, {"devices": [0, 0]}):
        with pytest.raises(ValidationError):
            EvaluatorConfig(**wrong)


async def test_the_evaluator_in_the_docs(tmp_path):
    source = re.search(r"```python\n(.*?)```", (DOCS / "evaluation.md").read_text(), re.S)[1]
    async with open_bench(tmp_path, source=source) as bench:
        assert (await bench.run("def solve(x): return x * x")).score == 1
        assert (await bench.run("def solve(x): return x")).score == 0.2
        assert (await bench.run("def solve(x): return None")).status == "incorrect"


@pytest.mark.parametrize(
    ("page", "prefix", "settings"),
    [("evaluation.md", "evaluator", EvaluatorConfig), ("safety.md", "sandbox", SandboxConfig)],
)
def test_the_docs_give_every_setting_and_numeric_default(page, prefix, settings):
    text = (DOCS / page).read_text()
    for name, field in settings.model_fields.items():
        default = f" {field.default} |" if type(field.default) is int else ""
        assert f"| `{prefix}.{name}` |{default}" in text
