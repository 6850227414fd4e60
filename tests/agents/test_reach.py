"""What targets and workers can read, and the contract of `command`."""

import inspect
import json

import pytest

from germline.benchmarks.puzzles import Puzzles
from germline.evolve.errors import MachineryError
from germline.evolve.executor import Job
from support.agents import evolve, launched, shouting_task, tool_results, use, write
from support.model_server import Fault, ModelServer

AGENT = """
import json, os, pathlib, sys, urllib.request

assert not os.path.exists("left-behind")
pathlib.Path("left-behind").touch()
messages = [
    {"role": "system", "content": open("prompt.md").read()},
    {"role": "user", "content": sys.stdin.read()},
]
request = urllib.request.Request(
    os.environ["OPENAI_BASE_URL"] + "/chat/completions",
    json.dumps({"model": os.environ["GERMLINE_MODEL"], "messages": messages}).encode(),
    {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]},
)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
"""


def shell_once(command):
    """A model that runs one command and answers with its output."""
    return lambda request: "".join(tool_results(request)) or use("shell", command=command)


@pytest.mark.parametrize("evolved", [False, True])
async def test_a_target_cannot_read_the_answers_even_in_an_opened_folder(tmp_path, evolved):
    data = write(tmp_path / "data", {"open.txt": "open to all\n"})
    (data / "qa.csv").write_text("question,answer\n" + "".join(f"q{n},secret\n" for n in range(9)))
    closed = [data / "qa.csv", tmp_path / "task/data.csv", tmp_path / "run/.git/HEAD"]
    command = f"cat {data}/open.txt {' '.join(map(str, closed))} 2>/dev/null"
    values = {"benchmark.path": str(data / "qa.csv"), "sandbox.read": [str(tmp_path)]}
    with ModelServer(shell_once(command)) as server:
        async with launched(shouting_task(tmp_path / "task", server.url), **values) as algorithm:
            snapshot = algorithm.start
            if evolved:
                tools = snapshot.files["src/tools.py"].content.replace(b"exit status", b"evolved")
                snapshot = snapshot.edit({"src/tools.py": tools})
            results = await algorithm.evaluate(snapshot, algorithm.train[:1])
    assert all(path.is_file() for path in closed)
    ending = "evolved" if evolved else "exit status"
    assert results.trajectories[0].output == f"open to all\n[{ending} 1]"


async def test_a_target_cannot_read_the_code_that_generates_the_answers(tmp_path):
    source = inspect.getfile(Puzzles)
    write(
        tmp_path / "harness", {"components.yaml": "prompt: [prompts/*]", "prompts/system.md": "."}
    )
    values = {
        "benchmark": "puzzles",
        "target.folder": str(tmp_path / "harness"),
        "sandbox.read": [source.rsplit("/", 2)[0]],
    }
    with ModelServer(shell_once(f"grep -c KINDS {source}")) as server:
        async with launched(shouting_task(tmp_path / "task", server.url), **values) as algorithm:
            results = await algorithm.evaluate(algorithm.start, algorithm.train[:1])
    assert results.trajectories[0].output.endswith("[exit status 2]")


EVALUATOR = """
import json, pathlib, sys
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
size = len(pathlib.Path(flags["--program_path"], "shown.txt").read_text())
results = pathlib.Path(flags["--results_dir"])
(results / "metrics.json").write_text(json.dumps({"combined_score": size}))
(results / "correct.json").write_text('{"correct": true}')
"""


def program_task(folder, **settings):
    settings |= {
        "results_dir": str(folder.parent / "run"),
        "scope": {"shown": "rw"},
        "algorithm": {"operators": {"agent": 1}},
        "budget": {"generations": 1},
        "workers": 1,
    }
    files = {
        "evaluate.py": EVALUATOR,
        "components.yaml": "shown: [shown.txt]\nkept: [kept.txt]\n",
        "shown.txt": "a\n",
        "kept.txt": "hidden words\n",
        "germline.yaml": json.dumps(settings),
    }
    return write(folder, files)


async def test_a_worker_edits_a_program_without_reaching_what_is_hidden(tmp_path):
    looks = [
        "cat kept.txt",
        f"cat {tmp_path}/task/kept.txt {tmp_path}/run/gen_0/kept.txt",
        "git show HEAD:kept.txt; git log --all -p; git cat-file --batch-all-objects --batch",
        f"git --git-dir {tmp_path}/run/.git show gen_0:kept.txt",
        "echo b >> shown.txt; git diff",
    ]
    with ModelServer(shell_once("; ".join(looks))) as server:
        model = {"name": "editor", "base_url": server.url}
        worker = {"agent": "miniagent", "model": model}
        sandbox = {"read": [str(tmp_path)]}
        summary = await evolve(program_task(tmp_path / "task", worker=worker, sandbox=sandbox))
    seen = tool_results(server.requests[-1])[0]
    assert "hidden words" not in seen and "+b" in seen
    assert (summary.start_score, summary.best_score, summary.model_calls) == (2, 4, 2)
    assert (tmp_path / "run/best/kept.txt").read_text() == "hidden words\n"


async def test_a_command_with_no_model_is_a_worker(tmp_path):
    script = 'grep -q "score" && cat "$GERMLINE_FOLDER/extra" >> shown.txt && echo Grow it'
    files = {"components.yaml": "code: [edit.sh, extra]", "edit.sh": script, "extra": "more\n"}
    write(tmp_path / "editor", files)
    worker = {"agent": "command", "command": "sh edit.sh", "folder": "../editor"}
    summary = await evolve(program_task(tmp_path / "task", worker=worker))
    assert (summary.best_score, summary.model_calls) == (7, 0)


async def test_a_command_is_a_target(tmp_path):
    rules = 'prompt: [prompt.md]\ncode: ["*.py"]'
    write(tmp_path / "task/mine", {"components.yaml": rules, "main.py": AGENT, "prompt.md": "!"})
    target = {"agent": "command", "folder": "mine", "command": "python main.py"}
    with ModelServer(lambda request: "".join(reversed(request.prompt.split()))) as server:
        task = shouting_task(tmp_path / "task", server.url, target=target, concurrency=1)
        async with launched(task) as algorithm:
            results = await algorithm.evaluate(algorithm.start)
            assert algorithm.run.meter.spent.usage.calls == len(algorithm.train) > 1
            assert (results.score, len(results.trajectories[0].messages)) == (1, 3)
            server.reply = lambda request: Fault(503)
            job = Job(algorithm.start, tmp_path / "unused", algorithm.train[0])
            with pytest.raises(MachineryError, match="503"):
                await algorithm.target.executor.run(job)
