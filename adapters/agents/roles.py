"""From the sections `benchmark:`, `target:` and `worker:` to what they name."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from germline.adapters import plugins
from germline.adapters.agents.config import ModelOnly
from germline.adapters.agents.host import Host
from germline.adapters.config import Config, anchored, naming_mistakes
from germline.adapters.layers import DEFAULT_NAMES, merge, without
from germline.evolve.agent import Agent
from germline.evolve.benchmark import Benchmark
from germline.evolve.errors import SetupError

Role = Literal["target", "worker"]


def create_agent(settings: Mapping[str, Any], host: Host, search: Path | None = None) -> Agent:
    """Make an agent from plain settings, such as `target_settings` gives. `aclose` ends it."""
    kind = agent_class(settings["agent"], search)
    with naming_mistakes():
        agent: Agent = kind.create(kind.Config.model_validate(settings), host)
    return agent


def create_benchmark(settings: Mapping[str, Any], search: Path | None = None) -> Benchmark:
    """Make and load a benchmark from plain settings, such as `Config.benchmark`."""
    kind = _benchmark_class(settings, search)
    return kind(without(settings, "name")).load()


def target_settings(config: Config) -> dict[str, Any]:
    """The target's settings, with its model spelt out, so that they stand without the run's."""
    return _spelt_out(config, "target") | {"timeout": config.evaluator.timeout}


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

    sections = {}
    if config.benchmark is not None:
        kind = _benchmark_class(config.benchmark, config.task_dir)
        sections["benchmark"] = check("benchmark", kind, config.benchmark)
    elif config.target is not None:
        raise SetupError("a `target` agent needs a `benchmark` to be scored on")
    role: Role
    for role in ("target", "worker"):
        if (given := getattr(config, role)) is not None:
            values = _spelt_out(config, role)
            checked = check(role, agent_class(values["agent"], config.task_dir), values)
            # The model stays as given, so that a later --model or --base-url still reaches it.
            own = {"model": given["model"]} if given.get("model") else {}
            sections[role] = without(checked, "model") | own
    return config.model_copy(update=sections)


def _spelt_out(config: Config, role: Role, index: int = 0) -> dict[str, Any]:
    """An agent's model lies over the run's model of that name or, with no name, over this one."""
    settings = {"agent": DEFAULT_NAMES[role], **(getattr(config, role) or {})}
    own = settings.pop("model", None) or {}
    if not isinstance(own, Mapping):
        raise SetupError(f"{role}.model must be one model: a name, or a mapping with a `name`")
    known = [each for each in config.models if own.get("name") == each.name]
    known = known if "name" in own else config.models[index:]
    model = merge(known[0].model_dump(mode="json", exclude_unset=True) if known else {}, own)
    return settings | ({"model": config.model_defaults | model} if model else {})


def agent_class(name: object, search: Path | None) -> Any:
    kind = plugins.load("agent", str(name), search)
    if not (hasattr(kind, "create") and issubclass(getattr(kind, "Config", object), ModelOnly)):
        raise SetupError(f"{name} must derive from germline.adapters.agents.hosted.HostedAgent")
    return kind


def _benchmark_class(settings: Mapping[str, Any], search: Path | None) -> type[Benchmark]:
    if not (name := settings.get("name")):
        known = ", ".join(plugins.installed("benchmark"))
        raise SetupError(f"benchmark.name is missing; choose from: {known}")
    kind = plugins.load("benchmark", str(name), search)
    if not (isinstance(kind, type) and issubclass(kind, Benchmark)):
        raise SetupError(f"{name} must derive from germline.evolve.benchmark.Benchmark")
    return kind
