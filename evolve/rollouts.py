"""An agent on a benchmark, as an executor."""

from germline.evolve.agent import Agent
from germline.evolve.benchmark import Benchmark
from germline.evolve.benchmark_digest import digest
from germline.evolve.executor import Executor, Job
from germline.evolve.results import Trajectory


class Rollouts(Executor):
    """Has an agent attempt each job's task, and the benchmark grade the attempt."""

    def __init__(
        self, agent: Agent, benchmark: Benchmark, *, slots: int, timeout: float, version: str = ""
    ) -> None:
        self._agent = agent
        self._benchmark = benchmark
        self.slots = slots
        self.timeout = timeout
        self.fingerprint = digest([benchmark.fingerprint, agent.fingerprint, version])

    async def run(self, job: Job) -> Trajectory:
        assert job.task is not None
        async with self._benchmark.lend(job.task) as environment:
            trajectory = await self._agent.rollout(job.task, job.snapshot, environment)
            reward = await environment.finish() if environment else None
        return self._benchmark.judge(trajectory, reward)
