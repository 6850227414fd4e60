"""A hill climber on the store alone: python scripts/hill_climber.py RUN_DIR"""

import random
import string
import sys

from germline.store import Store

GOAL, LETTERS = "every candidate is a commit", string.ascii_lowercase + " "
rng = random.Random(0)

with Store.init(sys.argv[1]) as store:
    best = store.create({"guess.txt": b"?" * len(GOAL)}, rules={"text": ["*.txt"]})
    best_score = 0
    while best_score < len(GOAL):
        guess = list(best.files["guess.txt"].content.decode())
        place = rng.choice([i for i, letter in enumerate(GOAL) if guess[i] != letter])
        guess[place] = rng.choice(LETTERS)
        message = f"Try {guess[place]!r} at {place}"
        child = best.edit({"guess.txt": "".join(guess).encode()}, message=message)
        score = sum(a == b for a, b in zip(guess, GOAL, strict=True))
        store.record(child, {"score": score})
        if score > best_score:
            store.best = best = child
            best_score = score

print(f"Solved by gen_{best.generation}. Try: git -C {sys.argv[1]} lineage best")
