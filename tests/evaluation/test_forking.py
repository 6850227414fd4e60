"""A forked evaluation must be indistinguishable from a fresh one, apart from its speed."""

import subprocess
import sys

import pytest

from germline.adapters.evaluation.imports import helpers, warm_imports
from germline.adapters.sandbox.warden import rehearsal
from support.evaluating import EVALUATOR, KERNELS, open_bench, write

WHO_LOADED = "import os\nloaded_by = os.getpid()\n"
IS_WARM = "import library; seen = library.loaded_by != os.getpid()"


@pytest.fixture
def install(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "libraries"))
    return lambda **modules: write(
        tmp_path / "libraries", {f"{n}.py": s for n, s in modules.items()}
    )


@pytest.mark.parametrize(
    ("library", "start", "warm"),
    [
        ("", "auto", True),
        ("", "fresh", False),
        ("import _thread, time; _thread.start_new_thread(time.sleep, (90,))", "auto", False),
        ("import _thread, time; _thread.start_new_thread(time.sleep, (90,))", "fork", True),
        ("if os.getpid() == 1: os._exit(1)", "auto", False),
    ],
)
async def test_when_libraries_are_imported_ahead(tmp_path, install, library, start, warm):
    install(library=WHO_LOADED + library)
    async with open_bench(tmp_path, source="import library" + EVALUATOR, start=start) as bench:
        assert await bench.see(IS_WARM) is warm


async def test_the_starting_programs_libraries_are_warm_too(tmp_path, install):
    install(library=WHO_LOADED)
    write(tmp_path, {"task/initial.py": "import library"})
    async with open_bench(tmp_path, pool={"start_paths": [tmp_path / "task/initial.py"]}) as bench:
        assert await bench.see(IS_WARM) is True


async def test_numpy_is_warm_and_each_job_draws_other_numbers(tmp_path, install):
    install(library=WHO_LOADED)
    code = """
        import library, numpy, random
        square = numpy.ones((200, 200))
        seen = [library.loaded_by != os.getpid(), (square @ square)[0, 0]]
        seen += [random.random(), numpy.random.random()]
        """
    source = "import library, random, numpy.random" + EVALUATOR
    async with open_bench(tmp_path, source=source) as bench:
        first, second = await bench.see(code), await bench.see(code)
    assert first[:2] == second[:2] == (True, 200)
    assert first[2] != second[2] and first[3] != second[3]


async def test_the_tasks_own_modules_load_anew_and_win_over_the_standard_library(tmp_path):
    write(tmp_path, {"task/helper.py": WHO_LOADED, "task/resource.py": "MINE = True"})
    code = "import helper, resource; seen = [helper.loaded_by == os.getpid(), resource.MINE]"
    async with open_bench(tmp_path, source="import helper" + EVALUATOR) as bench:
        assert await bench.see(code) == (True, True)


@pytest.mark.parametrize("imports", ["import main", "import wrapper, main"])
async def test_an_installed_copy_never_stands_in_for_the_candidate(tmp_path, install, imports):
    install(main="score = -1", wrapper="import main")
    write(tmp_path, {"start/main.py": "score = 0"})
    source = f"""
import json, os, sys
sys.path.insert(0, os.path.dirname(sys.argv[2]))
{imports}
json.dump({{"combined_score": main.score}}, open(sys.argv[4] + "/metrics.json", "w"))
json.dump({{"correct": True}}, open(sys.argv[4] + "/correct.json", "w"))
"""
    pool = {"start_paths": [tmp_path / "start"]}
    async with open_bench(tmp_path, source=source, pool=pool) as bench:
        # Of one size and within one second, which would fool cached bytecode.
        assert [(await bench.run(f"score = {n}")).score for n in range(3)] == [0, 1, 2]


@pytest.mark.parametrize(
    "setting", ["os.environ['MODE'] = 'set'", "os.environ['MODE'] = 'SET'.lower()"]
)
async def test_a_library_sees_the_environment_that_the_script_made(tmp_path, install, setting):
    install(library="import os; mode = os.environ.get('MODE')")
    source = f"import os\n{setting}\nimport library" + EVALUATOR
    async with open_bench(tmp_path, source=source) as bench:
        assert await bench.see("import library; seen = library.mode") == "set"


async def test_a_forked_script_ends_as_an_interpreter_does(tmp_path):
    source = """
        import atexit, ctypes, multiprocessing, sys, threading
        def square(x):
            return x * x
        if __name__ == "__main__":
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                score = pool.apply(square, (3,))
            metrics = open(sys.argv[4] + "/metrics.json", "w")  # Never closed.
            verdict = sys.kept = open(sys.argv[4] + "/correct.json", "w")
            threading.Timer(0.05, metrics.write, ['{"combined_score": %d}' % score]).start()
            atexit.register(verdict.write, '{"correct": true}')
            ctypes.CDLL(None).printf(b"from C")
        """
    async with open_bench(tmp_path, source=source, start="fork") as bench:
        outcome = await bench.run()
    assert outcome.score == 9, outcome.error_message
    assert (bench.results / "job_log.out").read_text() == "from C"


async def test_rehearsing_leaves_no_trace(tmp_path):
    source = "import argparse, importlib.util, pathlib, runpy" + EVALUATOR
    code = """
        temporary = os.environ["TMPDIR"]
        seen = [os.listdir(temporary), sys.argv[1], sys.dont_write_bytecode]
        seen += [[name for name in sys.modules if name in ("program", "<run_path>")]]
        seen += [[path for path in sys.path_importer_cache if path.startswith(temporary)]]
        """
    async with open_bench(tmp_path, source=source, kernel="landlock") as bench:
        assert await bench.see(code) == ((), "--program_path", True, (), ())


def test_each_rehearsal_runs_to_its_end(tmp_path):
    """A warden would pass over one that fails."""
    code = f"""if True:
        import argparse, contextlib, importlib.util, json, pathlib, runpy
        contextlib.suppress = lambda *errors: contextlib.nullcontext()
        runpy.run_path({rehearsal.__file__!r})["rehearse"]({str(tmp_path)!r})
        """
    subprocess.run([sys.executable, "-c", code], check=True)


def test_warming_up_leaves_no_file(tmp_path):
    """With `sandbox.write: [/tmp]`, its folder is the host's, which nothing empties."""
    code = f"""if True:
        from germline.adapters.sandbox.warden.script import warm_up
        warm_up(None, ["import json"], {str(tmp_path)!r})
        """
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("start", ["auto", "fresh"])
@pytest.mark.parametrize("kernel", KERNELS)
async def test_a_default_process_pool_works(tmp_path, install, kernel, start):
    """Beside the user's own sitecustomize, and ours for a candidate of several files."""
    install(sitecustomize="import sys\nsys.customised = True")
    (tmp_path / "start").mkdir()
    source = f"import multiprocessing\nif __name__ == '__main__': exec({EVALUATOR!r})"
    code = """
        import multiprocessing
        with multiprocessing.Pool(2) as pool:
            seen = [sum(pool.map(abs, range(-4, 0))), sys.customised]
        """
    settings = {"kernel": kernel, "start": start, "origin": tmp_path / "start"}
    async with open_bench(tmp_path, source=source, **settings) as bench:
        assert await bench.see(code) == (10, True)


def test_which_statements_run_ahead(tmp_path):
    script = """
        from __future__ import annotations
        lazy import on_first_use, late_helper
        import a.b as c, helper
        try:
            from d import e
        except ImportError:
            import unused
        if rarely:
            import conditional
        os.environ.setdefault("THREADS", "1")
        import f
        def set_up(name):
            os.environ[name] = "1"
        import too_late
        """
    write(tmp_path, {"evaluate.py": script, "helper.py": "import g, evaluate", "broken.py": "("})
    write(tmp_path, {"late_helper.py": "import h"})
    assert tmp_path / "late_helper.py" in helpers(tmp_path / "evaluate.py")
    assert warm_imports([tmp_path / "evaluate.py"], {"helper", "evaluate"}) == [
        "import g",
        "import a.b",
        "__import__('d', fromlist=['e'])",
        "os.environ.setdefault('THREADS', '1')",
        "import f",
    ]
    assert warm_imports([tmp_path / "broken.py"], ()) == []
