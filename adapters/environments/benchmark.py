"""The base of benchmarks that lend an environment for each rollout."""

from abc import abstractmethod
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import ClassVar

from germline.adapters.agents.host import Host
from germline.adapters.models.config import ModelConfig
from germline.evolve.benchmark import Benchmark
from germline.evolve.benchmark_digest import digest
from germline.evolve.environment import Environment
from germline.evolve.errors import SetupError
from germline.evolve.results import Task, Trajectory
from germline.evolve.schema import suggest
lazy from germline.adapters.models.gateway import Gateway
lazy from germline.adapters.models.lease import Lease


class EnvironmentBenchmark(Benchmark):
    """Write `_iter_tasks` and `lend`. A setting named `model` is filled in as an agent's is."""

    rollout_seconds: ClassVar[float] = 3600
    """The default of `--timeout`."""
    rollout_calls: ClassVar[int] = 200
    """The default of `target.max_calls`."""
    _host: Host | None = None

    @abstractmethod
    def lend(self, task: Task) -> AbstractAsyncContextManager[Environment]:
        """A fresh environment. An algorithm may have changed the task's id and question."""

    def grade(self, trajectory: Trajectory) -> Mapping[str, float]:
        raise SetupError(f"{self.name} can score only an attempt made in its environment")

    def attach(self, host: Host) -> None:
        """Spend the host's budget from now on."""
        self._host = host
        if model := self._model:
            host.connect(model)

    async def aclose(self) -> None:
        """Release its processes."""

    @property
    def host(self) -> Host:
        if self._host is None:
            raise SetupError(f"the benchmark {self.name} cannot call a model before attach(host)")
        return self._host

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[Lease]:
        """The benchmark's own model, behind a gateway on loopback that charges the run."""
        host, model = self.host, self._model
        assert model is not None
        gateway = Gateway(
            [host.connect(model)],
            admit=host.admit,
            record=lambda _, reply: host.charge(reply),
            concurrency=1,
        )
        async with gateway, gateway.lease() as lease:
            yield lease

    def _chosen(self, names: Collection[str], wanted: list[str] | None) -> list[str]:
        for name in wanted or ():
            if name not in names:
                hint = suggest(name, sorted(names))
                raise SetupError(f"benchmark.tasks: {self.name} has no task {name!r}; {hint}")
        return sorted(names if wanted is None else set(wanted))

    @property
    def _model(self) -> ModelConfig | None:
        return getattr(self.config, "model", None)


def digest_files(root: Path, paths: Iterable[Path]) -> str:
    """Covers the names and contents of these files under `root`, but not where that is."""
    return digest((str(path.relative_to(root)), path) for path in sorted(paths) if path.is_file())
