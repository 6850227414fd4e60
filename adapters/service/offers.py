"""Choosing among the primary evaluators of a service."""

from collections.abc import Sequence
from typing import Any

from germline.adapters.evaluation.config import EvaluatorConfig
from germline.adapters.service.protocol import Offer
from germline.evolve.errors import SetupError


def shared_settings(evaluator: EvaluatorConfig) -> dict[str, Any]:
    """Those that a run must not give otherwise than the service, where they would go unheeded."""
    settings = evaluator.model_dump(mode="json", include={"program", "args", "options", "version"})
    return settings | {"auxiliary": [script.name for script in evaluator.auxiliary]}


def choose(offers: Sequence[Offer], module: str | None, function: str) -> Offer:
    """`module` may be dotted or a path. Only its last part counts, and only as a name."""
    name = module and module.strip().removesuffix(".py").replace("/", ".").rpartition(".")[2]
    found = [each for each in offers if name in (None, each.module) and each.function == function]
    if not found and len(offers) == 1 and (name, function) == (None, "main"):
        found = list(offers)
    if len(found) != 1:
        known = ", ".join(f"{each.module}:{each.function}" for each in offers)
        wanted = f"{name or '*'}:{function}"[:200]
        raise SetupError(
            f"the service has {'more than one' if found else 'no'} evaluator {wanted}; set "
            f"evaluator_module and evaluator_function to one of: {known}. Others are added with "
            "`germline serve --primary-evaluator SCRIPT:FUNCTION`"
        )
    return found[0]
