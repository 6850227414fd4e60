"""Pack 26 circles into the unit square, maximising the sum of their radii."""

import math

# The evaluator allows no overlap at all, so leave room for rounding errors.
MARGIN = 1e-12

# EVOLVE-BLOCK-START
# The first guess was a random scatter.
CENTRES = [
    (0.81, 0.73),
    (0.43, 0.28),
    (0.51, 0.41),
    (0.76, 0.32),
    (0.48, 0.58),
    (0.87, 0.5),
    (0.3, 0.73),
    (0.61, 0.28),
    (0.87, 0.93),
    (0.78, 0.86),
    (0.33, 0.71),
    (0.86, 0.67),
    (0.47, 0.14),
    (0.44, 0.6),
    (0.87, 0.92),
    (0.48, 0.83),
    (0.28, 0.77),
    (0.54, 0.06),
    (0.7, 0.41),
    (0.79, 0.65),
    (0.05, 0.49),
    (0.83, 0.27),
    (0.34, 0.83),
    (0.22, 0.56),
    (0.26, 0.92),
    (0.77, 0.45),
]


def pack() -> list[tuple[float, float, float]]:
    """Return (x, y, radius) for each circle."""
    centres = [(inside(x), inside(y)) for x, y in CENTRES]
    return [(x, y, radius) for (x, y), radius in zip(centres, grow(centres), strict=True)]


def inside(coordinate: float) -> float:
    return min(max(coordinate, 0.01), 0.99)


def grow(centres: list[tuple[float, float]]) -> list[float]:
    """Give each circle half the way to its nearest neighbour, then any room that is left."""
    walls = [min(x, y, 1 - x, 1 - y) for x, y in centres]
    gaps = [
        {j: math.dist(a, b) for j, b in enumerate(centres) if j != i} for i, a in enumerate(centres)
    ]
    radii = [min(wall, min(gap.values()) / 2) for wall, gap in zip(walls, gaps, strict=True)]
    for i, gap in enumerate(gaps):
        radii[i] = min(walls[i], *(distance - radii[j] for j, distance in gap.items()))
    return [radius - MARGIN for radius in radii]


# EVOLVE-BLOCK-END
