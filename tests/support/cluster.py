"""A real Dask scheduler and workers on loopback, started as a user would start them."""

import socket
import subprocess
import sys

from support.runs import environment, wait_for

_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


class Cluster:
    """Each of `workers` is one worker's further arguments."""

    def __init__(self, folder, *workers, tls=(), env=None):
        folder.mkdir(exist_ok=True)
        self.folder, self._wanted, self._tls, self._env = folder, workers, tls, env or {}
        self.workers = []
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        self.address = f"{'tls' if tls else 'tcp'}://127.0.0.1:{self._port}"
        self.settings = {"executor": "dask", "dask.scheduler": self.address}
        self._started = []

    def __enter__(self):
        self.start_scheduler()
        self.add_workers(*self._wanted)
        return self

    def __exit__(self, *exception):
        for process in self._started:
            process.kill()
            process.wait()

    def start_scheduler(self):
        protocol = self.address.partition(":")[0]
        self.scheduler = self._start("scheduler", f"--port={self._port}", f"--protocol={protocol}")

    def add_workers(self, *workers):
        common = [self.address, "--no-nanny", f"--local-directory={self.folder}"]
        added = [self._start("worker", *common, *each.split()) for each in workers]
        wait_for(lambda: all("Registered to" in each.log.read_text() for each in added))
        self.workers += added

    def _start(self, role, *arguments):
        command = [sys.executable, "-m", "dask", role, *_LOOPBACK, *self._tls, *arguments]
        log = self.folder / f"{role}-{len(self._started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                command, stdout=file, stderr=file, cwd=self.folder, env=environment(**self._env)
            )
        process.log = log
        self._started.append(process)
        return process
