"""Drawing advice for later prompts from what recent candidates tried."""

import re
from collections.abc import Sequence

from germline.evolve.agent import Agent
from germline.evolve.algorithm import Algorithm
from germline.evolve.algorithms.islands.briefing import difference
from germline.evolve.text import first_line

MAX_LESSONS = 5
HISTORY = 30
DIFF_CHARS = 600

_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d+[.)])[ \t]+(\S.*)", re.MULTILINE)


async def draw_lessons(
    algorithm: Algorithm, worker: Agent | None, earlier: Sequence[str]
) -> list[str]:
    """The new lessons, or the earlier ones if the reply lists none."""
    read, latest = algorithm.run.candidates.read, algorithm.run.store.latest_generation or 0
    history = []
    for snapshot in map(algorithm.get, range(max(1, latest - HISTORY + 1), latest + 1)):
        child = read(snapshot)
        if child.status != "pending" and child.parents:
            parent = algorithm.get(child.parents[0])
            before = read(parent)
            if before.evaluator == child.evaluator:
                history.append((before, child, difference(parent, snapshot, DIFF_CHARS)))
    prompt = algorithm.render(
        "lessons",
        history=history,
        earlier=earlier,
        count=MAX_LESSONS,
        minimize=algorithm.run.settings.minimize,
    )
    bullets = _BULLET.findall(await algorithm.ask(prompt, worker=worker))
    return [first_line(each, 300) for each in bullets[:MAX_LESSONS]] or list(earlier)
