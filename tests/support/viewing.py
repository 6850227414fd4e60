"""A small run with known figures and hostile text, and a viewer to show it."""

import subprocess
from contextlib import contextmanager

from germline.evolve.candidates import read_candidate
from germline.store import Store
from support import runs

MARKUP = '</script><img id="injected" src="x" onerror="window.hacked = 1"><b>bold</b>'
SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40" onload="top.hacked = 1">'
    '<script>top.hacked = 1</script><circle cx="20" cy="20" r="9"/></svg>'
)
PROGRAM = "".join(f"line_{n} = {n}\n" for n in range(30))


def set_candidate(store, snapshot, **fields):
    record = read_candidate(store, snapshot).model_dump() | fields
    store.records.put("candidate", f"{snapshot.generation:09d}", record)


def call(worker, cost, prompt="Improve it."):
    usage = {"calls": 1, "input_tokens": 100, "output_tokens": 10, "cost": cost}
    return {"worker": worker, "prompt": prompt, "reply": {"output": MARKUP, "usage": usage}}


def plant_run(folder):
    """Lower is better. gen_4, a merge, wins; gen_5 and gen_6 score lower, but have no rank."""
    with Store.init(folder) as store:
        files = {"main.py": PROGRAM.encode(), "notes/old.txt": b"old\n", "data.bin": b"\0\1"}
        start = store.create(files, {"code": ["**"]})

        def edit(parent, line, message, **more):
            text = parent.files["main.py"].content.replace(b"= %d\n" % line, b"= -1\n")
            return parent.edit({"main.py": text, **more}, message=message)

        first = edit(start, 2, "Change the top")
        second = edit(start, 25, MARKUP, **{"notes/old.txt": None, "a b#%?.md": MARKUP.encode()})
        broken = edit(first, 10, "Break it")
        merged = first.merge(second, message="Keep both")
        rows = [
            (start, "start", None, 10.0, {"group": None}),
            (first, "diff", "large", 7.0, {}),
            (second, "diff", "small", 8.0, {"group": "<a href='x'>isle</a>"}),
            (broken, "rewrite", "small", None, {"status": "crashed", "error": MARKUP}),
            (merged, "merge", None, 6.0, {}),
            (edit(merged, 11, "Scored long ago"), "tune", None, 1.0, {"evaluator": "old"}),
            (edit(merged, 12, "Lucky once"), "tune", None, 2.0, {"over": "1 sample"}),
        ]
        for number, (snapshot, operator, model, score, more) in enumerate(rows):
            usual = {"status": "ok", "evaluator": "new", "over": "3 samples", "group": "island-0"}
            fields = usual | {"at": 10.0 * number, "spent": number / 2, "step": number or None}
            set_candidate(
                store, snapshot, operator=operator, model=model, score=score, **fields | more
            )
            attempt = {
                "score": score,
                "status": (fields | more)["status"],
                "metrics": {"speed": 1.5, MARKUP: MARKUP, "ratio": float("inf")},
                "private_metrics": {"held_out": 0.25},
                "feedback": MARKUP,
            }
            artifacts = {
                "plot.svg": {"text": SVG},
                "page.html": {"text": MARKUP},
                "huge.bin": {"omitted": "too big for git", "size": 10**9},
            }
            evaluator = (fields | more)["evaluator"]
            outcome = {"trajectory": attempt, "evaluator": evaluator, "artifacts": artifacts}
            key = f"{snapshot.id}/{evaluator}/0000/"
            store.records.put("outcome", key, outcome | {"timeout": 9})
        store.best = merged
        journal = {
            "000000001/call-1": call("large", 1.0),
            "000000001/commit-1": {"generation": 1},
            "000000002/call-1": call("small", 0.125),
            "000000002/refusal-1": {"reason": f"no edit {MARKUP}"},
            "000000002/call-2": call("small", 0.125, prompt=f"Again {MARKUP}"),
            "000000002/commit-1": {"generation": 2},
            "000000003/call-1": call("small", 0.25),
            "000000003/commit-1": {"generation": 3},
            "000000007/decision-1": {"operator": "diff"},
            "000000007/call-1": call("large", 1.75),
            "000000007/refusal-1": {"reason": "no edit"},
        }
        store.records.write([("journal", key, entry) for key, entry in journal.items()])
        state = {
            "config": {"minimize": True, "description": MARKUP},
            "progress": {"state": "finished", "reason": MARKUP, "evaluator": "new"},
            "checkpoint": {"next_step": 8},
            "spent": {"usage": {"calls": 5, "cost": 3.25}, "seconds": 70.0},
        }
        store.records.write([("run", key, value) for key, value in state.items()])
    return folder


@contextmanager
def viewing(run):
    """The address that `germline view` prints."""
    with runs.start("view", run, "--no-browser") as viewer:
        try:
            address = viewer.stdout.readline().strip()
            assert address, viewer.stderr.read()
            yield address
        finally:
            viewer.terminate()
            try:
                viewer.wait(30)
            except subprocess.TimeoutExpired:
                viewer.kill()
