"""`germline list`."""

from germline.adapters import plugins
from germline.adapters.cli.terminal import printable
from germline.evolve.errors import SetupError
from germline.evolve.text import first_line

_KINDS: tuple[plugins.Kind, ...] = ("task", "algorithm", "agent", "benchmark")


def main() -> None:
    """List the installed tasks, algorithms, agents and benchmarks."""
    installed = {kind: plugins.installed(kind) for kind in _KINDS}
    width = max((len(name) for names in installed.values() for name in names), default=0)
    sections = []
    for kind, names in installed.items():
        lines = [f"  {name:{width}}  {_summary(kind, name)}".rstrip() for name in names]
        sections.append("\n".join([f"{kind.capitalize()}s", *lines]))
    print(printable("\n\n".join(sections)))


def _summary(kind: plugins.Kind, name: str) -> str:
    try:
        return first_line(plugins.load(kind, name).__doc__ or "")
    except SetupError as error:
        return f"(broken) {first_line(str(error))}"
