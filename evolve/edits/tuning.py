"""The operator that needs no model: nudge a program's numbers."""

import math
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from germline.evolve.edits.edit import Edit, EditError, one_line
from germline.evolve.edits.literals import Literal, find_literals
from germline.evolve.edits.text import as_text

INITIAL_STEP = 0.2
"""A step is the typical size of a change, as a fraction of the number changed."""

_MIN_STEP, _MAX_STEP = 0.001, 1.0
_GROWTH = 1.3
_TARGET_SUCCESS = 0.1  # The step holds steady when this share of tunings improve.
_FILES_READ = 8
_MAX_WEIGHT = 5
_LARGE_BYTES = 256 << 10
_LARGEST = 1e300

# The chance that a tuning...
_EXPLORE = 0.15  # ignores the adapted step;
_PEER_SCALE = 0.2  # moves a number on the scale of another;
_ANOTHER = 0.3  # moves one more number;
_INTEGER_SHARE = 0.05  # picks integers where there are floats.


def can_tune(files: Mapping[str, bytes]) -> bool:
    """Whether any editable region holds a number."""
    return any(_literals_by_file(files, files))


def adapt_step(step: float, improved: bool) -> float:
    """Lengthen the step after a success and shorten it after a failure."""
    factor = _GROWTH if improved else math.pow(_GROWTH, _TARGET_SUCCESS / (_TARGET_SUCCESS - 1))
    return min(max(step * factor, _MIN_STEP), _MAX_STEP)


def tune(files: Mapping[str, bytes], rng: random.Random, step: float) -> Edit:
    """Change one number, or a few in one file."""
    paths = shuffled(sorted(files), rng)
    by_file = [*islice(_literals_by_file(files, paths), _FILES_READ)]
    if not by_file:
        raise EditError("There is no number to tune in the editable regions.")
    floats, integers = _of_one_file(float, by_file, rng), _of_one_file(int, by_file, rng)
    pool = integers if not floats or (integers and rng.random() < _INTEGER_SHARE) else floats
    chosen = _choose(pool, rng)
    peer = rng.choice(pool).magnitude or 1.0
    # Heavy tails, and now and then a fresh start, keep a step that has shrunk from stalling.
    reach = INITIAL_STEP if rng.random() < _EXPLORE else min(max(step, _MIN_STEP), _MAX_STEP)
    reach *= rng.lognormvariate(0, 1)
    return _edit([(each, _nudge(each.value, peer, reach, rng)) for each in chosen])


def shuffled(paths: Sequence[str], rng: random.Random) -> Iterator[str]:
    """In a random order, at a cost in proportion to how many are taken."""
    moved: dict[int, int] = {}
    for last in reversed(range(len(paths))):
        place = rng.randrange(last + 1)
        yield paths[moved.get(place, place)]
        moved[place] = moved.get(last, last)


def _literals_by_file(files: Mapping[str, bytes], paths: Iterable[str]) -> Iterator[list[Literal]]:
    """A large file is likely to be data, and slow to search, so it is a last resort."""
    large, any_small = [], False
    for path in paths:
        if len(content := files[path]) > _LARGE_BYTES:
            large.append(path)
        elif found := _literals_in(path, content):
            any_small = True
            yield found
    if not any_small:
        yield from islice(filter(None, (_literals_in(path, files[path]) for path in large)), 1)


def _literals_in(path: str, content: bytes) -> list[Literal]:
    return find_literals(path, as_text(content) or "")


def _of_one_file(kind: type, by_file: list[list[Literal]], rng: random.Random) -> list[Literal]:
    """A file weighs as many as its numbers, up to a cap, or a table would crowd out the program."""
    pools = [[each for each in found if isinstance(each.magnitude, kind)] for found in by_file]
    weights = [min(len(pool), _MAX_WEIGHT) for pool in pools]
    return rng.choices(pools, weights)[0] if any(weights) else []


def _choose(pool: list[Literal], rng: random.Random) -> list[Literal]:
    """One literal, and perhaps others: numbers that interact tend to stand close together."""
    first = rng.choice(pool)
    chosen = {first.start: first}
    on_line = [each for each in pool if each.line == first.line]
    while rng.random() < _ANOTHER:
        rest = [each for each in on_line if each.start not in chosen]
        other = rng.choice(rest or pool)
        chosen[other.start] = other
    return [chosen[start] for start in sorted(chosen)]


def _nudge(value: int | float, peer: float, reach: float, rng: random.Random) -> int | float:
    # A change in proportion to the number itself could never leave zero, and seldom cross it.
    scale = abs(value) if value and rng.random() > _PEER_SCALE else max(abs(value), peer)
    size = min(scale * reach * abs(rng.gauss(0, 1)), _LARGEST)
    direction = rng.choice((-1, 1))
    if isinstance(value, int):
        change = direction * max(round(size), 1)
        # Most integers count something, so one that is not negative stays so.
        return value - change if value >= 0 > value + change else value + change
    size = max(size, abs(value) * 1e-9, 1 / _LARGEST)
    if abs(value) > _LARGEST:
        direction = -1 if value > 0 else 1
    return round(value + direction * size, 1 - math.floor(math.log10(size)))


def _edit(moves: list[tuple[Literal, int | float]]) -> Edit:
    path, text = moves[0][0].path, moves[0][0].text
    for literal, value in reversed(moves):
        start, spelling = literal.replacement(value)
        text = text[:start] + spelling + text[literal.stop :]
    steps = [f"{literal.value} → {value}" for literal, value in moves]
    lines = [str(line) for line in sorted({literal.line for literal, _ in moves})]
    what = " and ".join(steps) if len(moves) <= 2 else f"{len(moves)} numbers"
    summary = f"Tune {what} on line{'s' * (len(lines) > 1)} {', '.join(lines)}"
    details = (f"{path}:{each.line}: {step}" for (each, _), step in zip(moves, steps, strict=True))
    return Edit({path: text.encode()}, one_line(summary), "\n".join(details))
