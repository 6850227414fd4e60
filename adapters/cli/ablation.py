"""Running an ablation, and its report as text."""

import math
import time
from pathlib import Path

from germline.adapters.cli import running, terminal
from germline.adapters.cli.commands import Options
from germline.adapters.cli.progress import SECONDS_BETWEEN_LINES
from germline.adapters.cli.signals import run_until_signalled
from germline.adapters.cli.terminal import fields, printable, score
from germline.adapters.config import naming_mistakes
from germline.adapters.launch import launch
from germline.evolve import ablation
from germline.evolve.ablation.report import Finding, Report, Undone
from germline.evolve.errors import SetupError
from germline.evolve.text import first_line

MAX_LINES_SHOWN = 3


def settings(tolerance: str | None, **given: object) -> ablation.AblationSettings:
    if tolerance is not None:
        is_share = tolerance.strip().endswith("%")
        try:
            number = float(tolerance.strip().removesuffix("%"))
        except ValueError:
            raise SetupError("--tolerance takes a score such as 0.01, or a share: 5%") from None
        given |= {"tolerance": number / 100 if is_share else number, "tolerance_is_share": is_share}
    with naming_mistakes():
        return ablation.AblationSettings.model_validate(given)


def ablate(
    run: Path,
    rev: str,
    settings: ablation.AblationSettings,
    *,
    task: str | None,
    workers: int | None,
    as_json: bool,
) -> None:
    said = time.monotonic()

    def on_progress(done: int, limit: float) -> None:
        nonlocal said
        if time.monotonic() > said + SECONDS_BETWEEN_LINES:
            said = time.monotonic()
            of = f" of at most {limit:,.0f}" if math.isfinite(limit) else ""
            progress.say(f"{done:,}{of} evaluations")

    async def work() -> None:
        config = running.saved_config(run, task, Options(workers=workers))
        async with launch(config, resuming=True, scoring_only=True) as algorithm:
            store = algorithm.run.store
            winner = store.get(rev)
            if winner.generation:
                progress.say(f"Undoing the changes in gen_{winner.generation}")
            report = await ablation.ablate(algorithm, winner, settings, on_progress)
            print(report.model_dump_json() if as_json else describe(report, store.path))

    with running.showing_progress() as progress:
        run_until_signalled(work)


def describe(report: Report, run: Path) -> str:
    ranked = sorted(report.changes, key=lambda each: (not each.kept, -_loss(each.from_winner)))
    rows = [_row("", "worth", "from", "change"), *map(_finding, ranked)]
    kept, check = sum(each.kept for each in report.changes), report.check
    cost = f", for {terminal.dollars(report.cost)}" if report.cost else ""
    summary = {
        "Start": score(report.start.score),
        "Winner": f"{score(report.winner.score)} (gen_{report.winner.generation})",
        "Minimal": f"{score(report.minimal.score)} (gen_{report.minimal.generation}), "
        f"with {kept} of {len(report.changes)} changes",
        "Probes": f"on {report.over}",
        "Noise": f"{report.noise:.3g} a sample" if report.noise else "none seen",
        "Tolerance": f"{report.tolerance:.3g}",
        "Check": check
        and f"{score(check.minimal)} against the winner's {score(check.winner)}, "
        f"on {check.samples} fresh sample{'' if check.samples == 1 else 's'}",
        "Evaluations": f"{report.evaluations:,}{cost}",
        "Cut short": report.cut_short,
    }
    text, folder = "\n".join(rows) + f"\n\n{fields(summary)}", terminal.argument(run)
    if not kept:
        return f"{text}\n\nThe start does as well, within the tolerance: no change is needed."
    return (
        f"{text}\n\nTry next:\n"
        f"  git -C {folder} diff gen_0 minimal\n  {terminal.program()} export {folder} minimal"
    )


def _finding(finding: Finding) -> str:
    place = f"{finding.path}:{finding.line}" if finding.line else f"{finding.path} ({finding.kind})"
    alone, last = finding.from_winner, finding.from_minimal
    details = [*_lines("-", finding.removed), *_lines("+", finding.added)]
    if alone and alone.error:
        details.append(f"undone: {alone.error}")
    if last and _worth(last) != _worth(alone):
        details.append(f"in the minimal patch: {_worth(last)}")
    head = _row(
        "keep" if finding.kept else "drop",
        _worth(alone),
        f"gen_{finding.generation}",
        f"{place}  {first_line(finding.subject, 60)}",
    )
    return "\n".join([head, *(_row("", "", "", f"  {detail}") for detail in details)])


def _lines(sign: str, text: str) -> list[str]:
    lines = text.splitlines()
    more = len(lines) - MAX_LINES_SHOWN
    shown = [f"{sign} {first_line(line, 70)}" for line in lines[:MAX_LINES_SHOWN]]
    return [*shown, f"{sign} and {more} more"] if more > 0 else shown


def _worth(undone: Undone | None) -> str:
    if undone is None:
        return "not probed"
    return undone.status if undone.loss is None else f"{undone.loss + 0.0:.4g}"


def _loss(undone: Undone | None) -> float:
    if undone is None:
        return -math.inf
    return math.inf if undone.loss is None else undone.loss


def _row(*cells: str) -> str:
    return printable("{:<4}  {:>10}  {:<9}  {}".format(*cells)).rstrip()
