"""One call that evolves a task: python scripts/run_from_python.py RUN_DIR"""

import sys

from germline.adapters import scripting

winner = scripting.run("circle-packing", results_dir=sys.argv[1], generations=20)

print(f"The score went from {winner.summary.start_score:.4f} to {winner.score:.4f}, by way of:")
for candidate in winner.store.lineage(winner.snapshot):
    print(f"  gen_{candidate.generation}: {candidate.message}")
print(winner.files["main.py"])
