"""The commands that only read a run, live or stopped."""

import json
import subprocess
from pathlib import Path

from germline.adapters.cli import terminal
from germline.adapters.cli.terminal import dollars, fields, printable, score
from germline.evolve import journal
from germline.evolve.candidates import Candidate, read_candidate, read_candidates
from germline.evolve.evaluations import Outcome, read_outcomes
from germline.evolve.inbox import read_inbox
from germline.evolve.summary import Progress, Summary, summarize_from_outside
from germline.evolve.text import clip
from germline.store import Store

MAX_OUTCOMES_SHOWN = 10


def status(run: Path, *, as_json: bool) -> None:
    with Store.open(run, read_only=True) as store:
        summary = summarize_from_outside(store)
        print(summary.model_dump_json() if as_json else describe(store, summary))


def describe(store: Store, summary: Summary) -> str:
    outcomes = ", ".join(f"{count:,} {status}" for status, count in summary.outcomes.items())
    calls = (
        f"{summary.model_calls:,} ({summary.input_tokens:,} tokens in, "
        f"{summary.output_tokens:,} out)"
    )
    unpriced = f", and {summary.unpriced_calls:,} calls of unknown price" * bool(
        summary.unpriced_calls
    )
    return fields(
        {
            "Run": terminal.argument(store.path),
            "State": ": ".join(filter(None, (summary.state, summary.reason))),
            "Start": score(summary.start_score),
            "Best": f"{score(summary.best_score)} (gen_{summary.best_generation or 0})",
            "Test": _test(summary),
            "Candidates": f"{summary.generations:,} in {terminal.duration(summary.seconds)}",
            "Evaluations": outcomes,
            "Model calls": calls if summary.model_calls else "",
            "Cost": dollars(summary.cost) + unpriced if summary.model_calls else "",
            "Inbox": "\n".join(f"{name}: {fate}" for name, fate in read_inbox(store).items()),
        }
    )


def _test(summary: Summary) -> str:
    if (test := summary.test) is None:
        return ""
    verdict = "more than chance" if test.significant else "which could be chance"
    return (
        f"{score(test.start)} at the start, {score(test.winner)} for the winner, on {test.tasks} "
        f"tasks\n{test.gain:+.3g} (95% interval {test.low:+.3g} to {test.high:+.3g}), {verdict}"
    ) + "".join(f"\n{name}: {score(a)} to {score(b)}" for name, (a, b) in test.figures.items())


def candidates(run: Path, *, as_json: bool) -> None:
    with Store.open(run, read_only=True) as store:
        evaluator = Progress.read(store).evaluator
        if not as_json:
            print(_row("gen", "status", "score", "operator", "parents", "change"))
        for each in read_candidates(store):
            stale = each.evaluator not in (None, evaluator)
            if as_json:
                print(json.dumps(each.model_dump(exclude={"sketch"}) | {"stale": stale}))
            else:
                figure = "" if each.score is None else score(each.score) + " (old)" * stale
                parents = ",".join(map(str, each.parents))
                print(
                    _row(each.generation, each.status, figure, each.operator, parents, each.subject)
                )


def _row(*cells: object) -> str:
    return printable("{:>6}  {:<9}  {:<15}  {:<8}  {:<13}  {}".format(*cells))


def show(run: Path, rev: str, *, prompts: bool) -> None:
    with Store.open(run, read_only=True) as store:
        snapshot = store.get(rev)
        candidate = read_candidate(store, snapshot)
        print(_origin(candidate, snapshot.body, snapshot.trailers.get("Inspirations")))
        outcomes = list(read_outcomes(store, snapshot, candidate.evaluator))
        for outcome in outcomes[:MAX_OUTCOMES_SHOWN]:
            print(f"\n{_outcome(outcome)}")
        if len(outcomes) > MAX_OUTCOMES_SHOWN:
            print(f"\nAnd {len(outcomes) - MAX_OUTCOMES_SHOWN} more evaluations.")
        if prompts and candidate.step is not None:
            _print_calls(store, candidate.step)
        if candidate.parents:
            revisions = (f"gen_{candidate.parents[0]}", candidate.commit)
            command = ["git", f"--git-dir={store.git_dir}", "diff-tree", "--patch", *revisions]
            diff = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
            print(f"\n{printable(diff.decode(errors='replace'))}", end="")


def _origin(candidate: Candidate, body: str, inspirations: str | None) -> str:
    return fields(
        {
            f"gen_{candidate.generation}": f"{candidate.subject}\n{body}",
            "Commit": candidate.commit,
            "Snapshot": candidate.snapshot,
            "Parents": ", ".join(f"gen_{parent}" for parent in candidate.parents),
            "Inspirations": inspirations,
            "Operator": candidate.operator,
            "Model": candidate.model,
            "Status": candidate.status,
            "Score": None if candidate.score is None else f"{candidate.score} ({candidate.over})",
            "Decision": candidate.decision,
        }
    )


def _outcome(outcome: Outcome) -> str:
    attempt = outcome.trajectory
    task = f"task {outcome.task_id}, " if outcome.task_id else ""
    return fields(
        {
            "Evaluation": f"{task}sample {outcome.sample}: {attempt.status}, "
            f"score {score(attempt.score)}, {attempt.seconds:.3g} s",
            "Output": clip(attempt.output, 1000),
            "Metrics": json.dumps(attempt.metrics) if attempt.metrics else "",
            "Private": json.dumps(attempt.private_metrics) if attempt.private_metrics else "",
            "Feedback": attempt.feedback,
            "Error": attempt.error_message,
            "Files": (outcome.artifacts and f"{outcome.folder}/: {', '.join(outcome.artifacts)}")
            or "",
        }
    )


def _print_calls(store: Store, step: int) -> None:
    for _, entry in store.records.scan(journal.KIND, journal.step_prefix(step)):
        if "prompt" in entry:
            reply = entry["reply"].get("output") or entry["reply"].get("error_message", "")
            print(f"\n--- Prompt to {printable(entry['worker'])}")
            print(printable(f"{entry.get('system', '')}\n\n{entry['prompt']}".strip()))
            print(f"\n--- Reply\n{printable(reply)}")
        elif "reason" in entry:
            print(f"\n--- Refused\n{printable(entry['reason'])}")
