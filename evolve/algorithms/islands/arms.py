"""Pairing operators with the workers that can carry them out."""

import logging
from collections.abc import Collection
from random import Random

from germline.evolve.agent import Agent
from germline.evolve.algorithms.islands import parameters
from germline.evolve.algorithms.islands.bandit import Arm
from germline.evolve.algorithms.islands.briefing import show_files
from germline.evolve.algorithms.islands.parameters import IslandsParameters, Operator
from germline.evolve.drafts import Contents
from germline.evolve.edits import as_text, can_tune
from germline.evolve.errors import SetupError
from germline.store import Snapshot

log = logging.getLogger("germline")


def weigh_arms(
    params: IslandsParameters, workers: Collection[Agent], start: Snapshot
) -> dict[Arm, float]:
    """Each arm's prior weight. Raises `SetupError` if the operators cannot work."""
    editors = [worker for worker in workers if worker.can_edit]
    writers = [worker for worker in workers if not worker.can_edit] or editors
    chosen = params.operators or {}
    if not any(chosen.values()):  # Zeros alone take operators out of the default mix.
        chosen = _default(editors, writers) | chosen
    modelless = parameters.WITHOUT_MODEL
    needs_model = any(weight and name not in modelless for name, weight in chosen.items())
    if not workers and (needs_model or params.operators is None):
        log.warning("No model was given (--model), so the search uses only tune and merge.")
        chosen = modelless
    weights = {name: weight / sum(chosen.values()) for name, weight in chosen.items() if weight}
    if not weights:
        raise SetupError("algorithm.operators leaves no operator with a weight above 0")
    editable = Contents(start)
    if "agent" not in weights and all(as_text(each) is None for each in editable.values()):
        raise SetupError("the start has no editable file that is UTF-8 text; save it as UTF-8")
    prompted = weights.keys() & {"diff", "rewrite", "cross"}
    if prompted and not show_files(start, params.max_file_chars, Random(0)).editable:
        raise SetupError("no editable text file fits a prompt; raise algorithm.max_file_chars")
    if "tune" in weights and not can_tune(editable):
        del weights["tune"]
        if weights.keys() <= {"merge"}:
            raise SetupError(
                "the editable regions hold no number for `tune` to change; "
                "give a model with --model, and a weight to `diff`"
            )
    arms = {Arm(name): weight for name, weight in weights.items() if name in modelless}
    for name, weight in weights.items():
        able = editors if name == "agent" else writers
        if name == "agent" and not able:
            raise SetupError("the operator agent needs a `worker` that can edit files")
        if name != "tune":
            arms |= _shared(name, weight, able)
    if params.repair_weight and weights.keys() - modelless.keys():
        arms |= _shared("repair", params.repair_weight, writers)
    return arms


def _default(editors: list[Agent], writers: list[Agent]) -> dict[Operator, float]:
    if editors:
        return parameters.WITH_AGENT
    return parameters.WITH_MODEL if writers else parameters.WITHOUT_MODEL


def _shared(operator: str, weight: float, workers: list[Agent]) -> dict[Arm, float]:
    total = sum(worker.weight for worker in workers)
    return {Arm(operator, worker.name): weight * worker.weight / total for worker in workers}
