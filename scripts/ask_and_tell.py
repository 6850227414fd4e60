"""Your own mutation in Germline's search: python scripts/ask_and_tell.py RUN_DIR

Stop it at any moment, and run it again to carry on.
"""

import random
import re
import sys

from germline.adapters.scripting import AskTell, Refused

with AskTell("circle-packing", results_dir=sys.argv[1], generations=20) as search:
    for parent in search:
        text = parent.files["main.py"]
        number = random.choice([*re.finditer(r"\d+\.\d+", text)])
        new = f"{float(number[0]) * random.uniform(0.9, 1.1):.4f}"
        changes = {"main.py": text[: number.start()] + new + text[number.end() :]}
        try:
            child = search.tell(parent, changes, f"Change {number[0]} to {new}")
        except Refused:  # The number lies outside the EVOLVE-BLOCK.
            continue
        print(f"gen_{parent.generation} -> gen_{child.generation}: {child.score}")

print(f"The best score is {search.close().score}")
