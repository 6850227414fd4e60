"""Lining up the old and the new lines of a hunk."""

import re
from collections.abc import Sequence

MAX_COMPARISONS = 250_000

Pair = tuple[int | None, int | None]
"""An old line and the new line that it became. A line with no partner has None."""

_WORD = re.compile(rb"[\w.\x80-\xff]+|=")


def pair_lines(old: Sequence[bytes], new: Sequence[bytes]) -> list[Pair]:
    """Pair lines in order, so that the pairs share the most shapes, and then the most words."""
    if len(old) * len(new) > MAX_COMPARISONS:
        if len(old) == len(new):
            return [(line, line) for line in range(len(old))]
        return [*((i, None) for i in range(len(old))), *((None, j) for j in range(len(new)))]
    before, after = ([*map(_words, side)] for side in (old, new))
    old_shapes, new_shapes = (
        [_WORD.sub(b"w", line.rstrip()) for line in side] for side in (old, new)
    )
    best = [[0.0] * (len(new) + 1) for _ in range(len(old) + 1)]
    for i in reversed(range(len(old))):
        for j in reversed(range(len(new))):
            likeness = len(before[i] & after[j]) / (len(before[i] | after[j]) or 1)
            likeness += old_shapes[i] == new_shapes[j]
            best[i][j] = max(best[i + 1][j], best[i][j + 1], best[i + 1][j + 1] + likeness)
    pairs: list[Pair] = []
    i = j = 0
    while i < len(old) or j < len(new):
        if i < len(old) and best[i][j] == best[i + 1][j]:
            pairs.append((i, None))
            i += 1
        elif best[i][j] == best[i][j + 1]:
            pairs.append((None, j))
            j += 1
        else:
            pairs.append((i, j))
            i, j = i + 1, j + 1
    return pairs


def _words(line: bytes) -> set[bytes]:
    """The first counts twice, since `a = 1` becomes `a = 2` more often than `b = 1`."""
    words = _WORD.findall(line)
    return {*words, *(b"^" + first for first in words[:1])}
