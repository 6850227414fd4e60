"""A real evaluation service on loopback, and runs of one job at a time against any executor."""

import json
import subprocess
import textwrap
import time
import urllib.error
import urllib.request
from contextlib import asynccontextmanager
from itertools import count

from germline.adapters import tasks
from germline.adapters.launch import launch
from germline.evolve.executor import Job
from support.evaluating import EVALUATOR, write
from support.runs import COMMAND, environment, wait_for

TOKEN = "a-token-for-the-tests"
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Service:
    """`germline serve` in a process of its own. Started again, it keeps its folder and port."""

    def __init__(self, folder, *arguments, env=None):
        self.folder, self.port = folder, 0
        self.arguments = [*map(str, arguments)]
        self.env = {"GERMLINE_TOKEN": TOKEN} if env is None else env
        self.log = folder.with_name(f"{folder.name}.log")

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    def start(self):
        command = [*COMMAND, "serve", f"--results-dir={self.folder}", f"--port={self.port}"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                command + self.arguments,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=environment(**self.env),
            )
        with self.process.stdout as lines:
            self.url = lines.readline().strip()
        assert self.url, self.log.read_text()
        self.port = int(self.url.rpartition(":")[2])
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def ask(self, path, body=None, *, token=TOKEN):
        """The status, and the answer as JSON if it is."""
        data = json.dumps(body).encode() if isinstance(body, dict) else body
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        url = self.url + (path if path.startswith("/") else f"/api/v1/{path}")
        try:
            response = _DIRECT.open(urllib.request.Request(url, data, headers), timeout=100)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            is_json = response.headers.get_content_type() == "application/json"
            content = response.read()
            return response.status, json.loads(content) if is_json and content else content

    @property
    def settings(self):
        return {"eval_service_url": self.url, "use_eval_service": True}


def as_flags(settings):
    return [word for key, value in settings.items() for word in ("--set", f"{key}={value}")]


def make_open_task(folder, files=None, **settings):
    """Its evaluator runs the candidate, which may set `score` and `seen`, and write to `gates`."""
    gates = folder.with_name("gates")
    gates.mkdir(exist_ok=True)
    settings = {"sandbox": {"write": [str(gates)]}, **settings}
    own = {"evaluate.py": EVALUATOR, "initial.py": "", "germline.yaml": json.dumps(settings)}
    write(folder, own | (files or {}))
    return folder


class Gate:
    """Holds a candidate in mid-evaluation, and counts how often it has been started."""

    def __init__(self, task, name):
        self._path = task.with_name("gates") / name.replace("/", "-")
        self.code = textwrap.dedent(f"""
            import time
            with open("{self._path}.starts", "a") as starts:
                starts.write("x")
            while not os.path.exists("{self._path}.open"):
                open("{self._path}.alive", "w").close()
                time.sleep(0.02)
        """)

    @property
    def starts(self):
        path = self._path.with_name(f"{self._path.name}.starts")
        return len(path.read_text()) if path.exists() else 0

    def open(self):
        self._path.with_name(f"{self._path.name}.open").touch()

    def wait_until_empty(self):
        alive = self._path.with_name(f"{self._path.name}.alive")

        def is_empty():
            alive.unlink(missing_ok=True)
            time.sleep(0.3)
            return not alive.exists()

        wait_for(is_empty, 30)


class Driver:
    """An assembled run, whose jobs the test gives to the executor itself."""

    def __init__(self, algorithm):
        self.algorithm = algorithm
        self.executor, self.start = algorithm.target.executor, algorithm.start
        self.store = self.start.store
        self._numbers = count()

    def job(self, code="", parent=None, **fields):
        source = f"{textwrap.dedent(code)}\n# {next(self._numbers)}\n".encode()
        snapshot = (parent or self.start).edit({"main.py": source}, message="Try something")
        return Job(snapshot, self.store.path / f"gen_{snapshot.generation}/results", **fields)

    async def run(self, code=""):
        return await self.executor.run(self.job(code))


@asynccontextmanager
async def driving(task, results_dir, before=lambda: None, **settings):
    """`before` is called once the run is assembled, and before its executor starts."""
    overrides = tasks.Overrides({"results_dir": results_dir, **settings})
    config = tasks.configure(tasks.task_settings(task), overrides)
    async with launch(config) as algorithm:
        before()
        async with algorithm.target.executor:
            yield Driver(algorithm)
