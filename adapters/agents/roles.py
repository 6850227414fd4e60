"""From the sections `benchmark:`, `target:` and `worker:` to what they name."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from germline.adapters import plugins
from germline.adapters.agents.host import Host
from germline.adapters.config import Config, anchored, naming_mistakes
from germline.adapters.environments.benchmark import EnvironmentBenchmark
from germline.adapters.layers import DEFAULT_NAMES, merge, without
from germline.evolve.agent import Agent
from germline.evolve.benchmark import Benchmark
from germline.evolve.errors import SetupError
lazy from germline.adapters.agents.plain import hosted

Role = Literal["target", "worker"]


def create_agent(settings: Mapping[str, Any], host: Host, search: Path | None = None) -> Agent:
    """Make an agent from plain settings, such as `target_settings` gives. `aclose` ends it."""
    kind = agent_class(settings["agent"], search)
    with naming_mistakes():
        agent: Agent = kind.create(kind.Config.model_validate(settings), host)
    return agent


def create_benchmark(settings: Mapping[str, Any], search: Path | None = None) -> Benchmark:
    """Make and load a benchmark from plain settings, such as `benchmark_settings` gives."""
    kind = _benchmark_class(settings, search)
    return kind(without(settings, "name")).load()


def target_settings(config: Config) -> dict[str, Any]:
    """The target's settings, with its model spelt out, so that they stand without the run's."""
    settings = _spelt_out(config, "target") | {"timeout": config.evaluator.timeout}
    kind = config.benchmark and _benchmark_class(config.benchmark, config.task_dir)
    if isinstance(kind, type) and issubclass(kind, EnvironmentBenchmark):
        settings.setdefault("max_calls", kind.rollout_calls)
    return settings


def benchmark_settings(config: Config) -> dict[str, Any]:
    """The benchmark's settings, with its model spelt out if it plays a part with one."""
    assert config.benchmark is not None
    kind, settings = _benchmark_class(config.benchmark, config.task_dir), dict(config.benchmark)
    if not (issubclass(kind, EnvironmentBenchmark) and "model" in kind.Config.model_fields):
        return settings
    return _with_model(config, "benchmark", settings)


def create_workers(config: Config, host: Host) -> list[Agent]:
    """A worker that names no model is made once for each of the run's."""
    if not (config.worker or config.models):
        return []
    own_model = "name" in ((config.worker or {}).get("model") or {})
    seen: Counter[str] = Counter()
    workers = []
    for index in range(1 if own_model else len(config.models) or 1):
        worker = create_agent(_spelt_out(config, "worker", index), host, config.task_dir)
        seen[worker.name] += 1
        worker.name = f"{worker.name}#{seen[worker.name]}".removesuffix("#1")
        workers.append(worker)
    return workers


def with_roles_checked(config: Config, folder_for: Callable[[str], Path]) -> Config:
    """Validate the three sections against their own classes, and make their paths absolute."""

    def check(section: str, kind: Any, values: Mapping[str, Any]) -> dict[str, Any]:
        with naming_mistakes(section):
            settings = anchored(kind.Config.model_validate(values), folder_for, f"{section}.")
        return dict(settings.model_dump(mode="json", exclude_unset=True))

    sections: dict[str, object] = {}
    if config.benchmark is not None:
        kind = _benchmark_class(config.benchmark, config.task_dir)
        checked = check("benchmark", kind, benchmark_settings(config))
        sections["benchmark"] = _with_model_as_given(checked, config.benchmark)
        is_default = "timeout" not in config.evaluator.model_fields_set
        if is_default and issubclass(kind, EnvironmentBenchmark):
            sections["evaluator"] = config.evaluator.model_copy(
                update={"timeout": kind.rollout_seconds}
            )
    elif config.target is not None:
        raise SetupError("a `target` agent needs a `benchmark` to be scored on")
    role: Role
    for role in ("target", "worker"):
        if (given := getattr(config, role)) is not None:
            values = _spelt_out(config, role)
            checked = check(role, agent_class(values["agent"], config.task_dir), values)
            sections[role] = _with_model_as_given(checked, given)
    return config.model_copy(update=sections)


def _with_model_as_given(checked: dict[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """So that a later --model or --base-url still reaches it."""
    return without(checked, "model") | ({"model": given["model"]} if given.get("model") else {})


def _spelt_out(config: Config, role: Role, index: int = 0) -> dict[str, Any]:
    settings = {"agent": DEFAULT_NAMES[role], **(getattr(config, role) or {})}
    return _with_model(config, role, settings, index)


def _with_model(
    config: Config, role: str, settings: dict[str, Any], index: int = 0
) -> dict[str, Any]:
    """A section's model lies over the run's model of that name or, with no name, over this one."""
    own = settings.pop("model", None) or {}
    own = {"name": own} if isinstance(own, str) else own
    if not isinstance(own, Mapping):
        raise SetupError(f"{role}.model must be one model: a name, or a mapping with a `name`")
    known = [each for each in config.models if own.get("name") == each.name]
    known = known if "name" in own else config.models[index:]
    model = merge(known[0].model_dump(mode="json", exclude_unset=True) if known else {}, own)
    return settings | ({"model": config.model_defaults | model} if model else {})


def agent_class(name: object, search: Path | None) -> Any:
    kind = plugins.load("agent", str(name), search)
    if not (isinstance(kind, type) and issubclass(kind, Agent)):
        raise SetupError(f"{name} must derive from germline.evolve.agent.Agent")
    if hasattr(kind, "create"):
        return kind
    return hosted(kind)


def _benchmark_class(settings: Mapping[str, Any], search: Path | None) -> type[Benchmark]:
    if not (name := settings.get("name")):
        known = ", ".join(plugins.installed("benchmark"))
        raise SetupError(f"benchmark.name is missing; choose from: {known}")
    kind = plugins.load("benchmark", str(name), search)
    if not (isinstance(kind, type) and issubclass(kind, Benchmark)):
        raise SetupError(f"{name} must derive from germline.evolve.benchmark.Benchmark")
    return kind
