"""`germline ablate`."""

from germline.adapters.cli.commands import Run
lazy from germline.adapters.cli import ablation


def main(
    run: Run,
    rev: str = "best",
    /,
    *,
    tolerance: str | None = None,
    samples: int | None = None,
    evaluations: int | None = None,
    dollars: float | None = None,
    json: bool = False,
    task: str | None = None,
    workers: int | None = None,
) -> None:
    """Find out which of the winner's changes matter.

    It undoes each change in turn, and then puts the smallest patch that keeps the score on the
    branch `minimal`.

    Parameters
    ----------
    run
        The run's folder.
    rev
        A generation, tag, branch or commit (best).
    tolerance
        The score that the patch may lose, or a share of the gain, as in 5% (the measured noise).
    samples
        Evaluations averaged into each probe's score (as the noise needs).
    evaluations
        The budget, which is apart from the run's (enough for about six probes a change).
    dollars
        What the probes' model calls may cost (as much as the run's own budget).
    json
        Print one JSON object.
    task
        Where the task is now, if it has moved.
    workers
        Evaluations at once (as in the run).
    """
    settings = ablation.settings(
        tolerance, samples=samples, evaluations=evaluations, dollars=dollars
    )
    ablation.ablate(run, rev, settings, task=task, workers=workers, as_json=json)
