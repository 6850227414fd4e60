"""Three problems for `sample_efficiency.py`. A program is a list of constants, one to a line.

This file is also the evaluator, in OpenEvolve's format, that both engines are given. It appends
every score to a ledger, so neither engine's own account of its run is relied on.
"""

import json
import math
import random
import runpy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

CHOICES = 4
"""A whole-number constant is one of `range(CHOICES)`."""


def weights(values: Sequence[float]) -> float:
    """Independent parts: each weight has a hidden best value of its own."""
    rng = random.Random("weights")
    return 1 / (1 + sum((value - rng.random()) ** 2 for value in values))


def circles(values: Sequence[float]) -> float:
    """Neighbours interact: the sum of the radii of circles with these centres in a unit square."""
    centres = list(zip(values[::2], values[1::2], strict=True))
    radii: list[float] = []
    for index, (x, y) in enumerate(centres):
        gaps = [math.dist((x, y), other) for other in centres]
        room = [gap - radius for gap, radius in zip(gaps, radii, strict=False)]
        room += [gap / 2 for gap in gaps[index + 1 :]]
        radii.append(max(0.0, min(x, y, 1 - x, 1 - y, *room)))
    return sum(radii)


def landscape(values: Sequence[float]) -> float:
    """Strong interaction: an NK landscape, where a part's worth depends on four others anywhere."""
    worth = 0.0
    for index, value in enumerate(values):
        others = [*values[:index], *values[index + 1 :]]
        partners = random.Random(f"partners {index}").sample(others, 4)
        worth += random.Random(f"worth {index} {value} {partners}").random()
    return worth / len(values)


@dataclass(frozen=True)
class Problem:
    score: Callable[[Sequence[float]], float]
    size: int
    draw: Callable[[random.Random], float]

    def program(self, seed: int) -> str:
        rng = random.Random(f"start {seed}")
        lines = [f"x{index:02} = {self.draw(rng)}\n" for index in range(self.size)]
        return f"# EVOLVE-BLOCK-START\n{''.join(lines)}# EVOLVE-BLOCK-END\n"


PROBLEMS = {
    "weights": Problem(weights, 30, lambda rng: round(rng.random(), 4)),
    "circles": Problem(circles, 32, lambda rng: round(rng.random(), 4)),
    "landscape": Problem(landscape, 40, lambda rng: rng.randrange(CHOICES)),
}


def evaluate(program_path: str) -> dict[str, float]:
    job = json.loads(Path(__file__).with_name("job.json").read_text())
    problem, constants = PROBLEMS[job["problem"]], runpy.run_path(program_path)
    score = problem.score([constants[f"x{index:02}"] for index in range(problem.size)])
    with open(job["ledger"], "a") as ledger:
        ledger.write(f"{time.monotonic()} {score}\n")
    return {"combined_score": score}
