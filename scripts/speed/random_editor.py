"""A scripted model that makes one random local edit to the parent in its prompt."""

import random
import re

from search_problems import CHOICES

_FENCE = re.compile(r"^```.*\n((?s:.*?))^```", re.MULTILINE)
_CONSTANT = re.compile(r"^(x\d+) = (\S+)$", re.MULTILINE)
_CONFLICT = re.compile(r"^<{7}.*\n((?s:.*?))^={7}\n((?s:.*?))^>{7}.*\n", re.MULTILINE)


def answer(prompt: str, rng: random.Random) -> str:
    """It knows nothing of the problem, and reads nothing in the prompt but the parent."""
    programs = [code for code in _FENCE.findall(prompt) if code.startswith("# EVOLVE-BLOCK")]
    if not programs:
        return "- Keep changing one constant at a time."
    parent = programs[-1]
    if _CONFLICT.search(parent):
        return _fenced(_CONFLICT.sub(lambda sides: rng.choice(sides.groups()), parent))
    line = rng.choice(list(_CONSTANT.finditer(parent)))
    edited = f"{line[1]} = {_change(line[2], rng)}"
    if "<<<<<<< SEARCH" in prompt:
        return f"<<<<<<< SEARCH\n{line[0]}\n=======\n{edited}\n>>>>>>> REPLACE\n"
    return _fenced(parent[: line.start()] + edited + parent[line.end() :])


def _change(value: str, rng: random.Random) -> float:
    if value.isdigit():
        return (int(value) + rng.randrange(1, CHOICES)) % CHOICES
    return round(float(value) + rng.gauss(0, 0.1), 4)


def _fenced(program: str) -> str:
    return f"```python\n{program}```\n"
