"""Score a packing of 26 circles in the unit square by the sum of their radii.

python evaluate.py --program_path initial.py --results_dir results
"""

import argparse
import json
import math
import os
from itertools import combinations, islice
from typing import Any

COUNT = 26
BEST_PUBLISHED = 2.635983
# Every finite float is a whole multiple of 2**-1074, so integers can hold the geometry exactly.
ONE = 1 << 1074

Circle = tuple[float, float, float]


class Invalid(Exception):
    """The program's answer is not a packing."""


def run(program_path: str) -> object:
    """Call the program's `pack()`."""
    namespace: dict[str, object] = {"__name__": "candidate", "__file__": program_path}
    with open(program_path, "rb") as source:
        exec(compile(source.read(), program_path, "exec"), namespace)
    if not callable(pack := namespace.get("pack")):
        raise Invalid("The program defines no function pack().")
    return pack()


def read_circles(answer: object) -> list[Circle]:
    """Copy the answer into plain floats, once, so that its own types have no say in the checks."""
    circles = []
    for index, row in enumerate(take(answer, COUNT, "pack() must return 26 circles")):
        values = take(row, 3, f"Circle {index} must be three numbers, (x, y, radius)")
        if any(isinstance(value, bool) or not hasattr(value, "__float__") for value in values):
            raise Invalid(f"Circle {index} holds something that is not a number.")
        x, y, radius = map(float, values)
        if not all(map(math.isfinite, (x, y, radius))):
            raise Invalid(f"Circle {index} is not finite: {(x, y, radius)}.")
        circles.append((x, y, radius))
    return circles


def take(items: Any, count: int, rule: str) -> list[Any]:
    if isinstance(items, str | bytes | dict | set) or not hasattr(items, "__iter__"):
        raise Invalid(f"{rule}, not a {type(items).__name__}.")
    taken = list(islice(items, count + 1))
    if len(taken) != count:
        raise Invalid(f"{rule}, not {'more' if len(taken) > count else len(taken)}.")
    return taken


def exact(value: float) -> int:
    numerator, denominator = value.as_integer_ratio()
    return numerator * (ONE // denominator)


def validate(circles: list[Circle]) -> None:
    """Check the packing in exact arithmetic. Circles may touch."""
    for index, circle in enumerate(circles):
        x, y, radius = map(exact, circle)
        if not (0 <= x <= ONE and 0 <= y <= ONE) or radius > min(x, y, ONE - x, ONE - y):
            raise Invalid(f"Circle {index}, {circle}, is not inside the unit square.")
        if radius <= 0:
            raise Invalid(f"Circle {index} has radius {circle[2]}, which is not positive.")
    for (i, a), (j, b) in combinations(enumerate(circles), 2):
        gap = math.hypot(a[0] - b[0], a[1] - b[1]) - a[2] - b[2]
        if gap < 1e-9:  # Only a pair this close can be misjudged by rounding.
            (ax, ay, ar), (bx, by, br) = map(exact, a), map(exact, b)
            if (ax - bx) ** 2 + (ay - by) ** 2 < (ar + br) ** 2:
                amount = f"{-gap:.3g}" if gap < 0 else "a rounding error"
                raise Invalid(f"Circles {i} and {j} overlap by {amount}.")


def measure(circles: list[Circle]) -> dict[str, object]:
    radii = [radius for _, _, radius in circles]
    score = math.fsum(radii)
    covered = math.pi * math.fsum(radius**2 for radius in radii)
    x, y, smallest = min(circles, key=lambda circle: circle[2])
    return {
        "combined_score": score,
        "public": {"covered_area": covered, "min_radius": smallest, "max_radius": max(radii)},
        "text_feedback": (
            f"The radii sum to {score:.6f}, {score / BEST_PUBLISHED:.1%} of the best published "
            f"packing. The smallest circle, at ({x:.3f}, {y:.3f}), has radius {smallest:.4f}."
        ),
    }


def draw(circles: list[Circle]) -> str:
    shapes = "".join(
        f'<circle cx="{x:.4f}" cy="{1 - y:.4f}" r="{abs(r):.4f}"/>' for x, y, r in circles
    )
    return (
        '<svg xmlns="http://www.w3.org/2000/svg" width="400" height="400" viewBox="0 0 1 1">'
        '<g fill="#4c9be8" fill-opacity=".6" stroke="#1b4f80" stroke-width=".003">'
        f'<rect width="1" height="1" fill="white" fill-opacity="1"/>{shapes}</g></svg>\n'
    )


def main(program_path: str, results_dir: str) -> None:
    circles, error = [], None
    try:
        circles = read_circles(run(program_path))
        validate(circles)
    except Invalid as invalid:
        error = str(invalid)
    except (Exception, SystemExit) as failure:
        error = f"{type(failure).__name__}: {failure}"
    metrics = {"combined_score": 0.0, "text_feedback": error} if error else measure(circles)
    outputs = {"packing.svg": draw(circles)} if circles else {}
    outputs["metrics.json"] = json.dumps(metrics)
    outputs["correct.json"] = json.dumps({"correct": error is None, "error": error})
    os.makedirs(results_dir, exist_ok=True)
    for name, text in outputs.items():
        with open(os.path.join(results_dir, name), "w", encoding="utf-8") as file:
            file.write(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program_path", required=True)
    parser.add_argument("--results_dir", required=True)
    arguments = parser.parse_args()
    main(arguments.program_path, arguments.results_dir)
