"""`germline serve`: the evaluation service."""

import asyncio
import logging
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

lazy from germline.adapters.cli.commands import Options
lazy from germline.adapters.cli.running import as_overrides
lazy from germline.adapters.remote import needing_extra
lazy from germline.adapters.service.settings import configure


def main(
    *,
    results_dir: Path,
    primary_evaluator: list[str] | None = None,
    auxiliary_evaluator: list[str] | None = None,
    task: str | None = None,
    host: str = "127.0.0.1",
    port: int = 8765,
    workers: int | None = None,
    timeout: float | None = None,
    python: str | None = None,
    model: str | None = None,
    base_url: str | None = None,
    set: Annotated[list[str] | None, Parameter(json_list=False)] = None,
) -> None:
    """Run the evaluation service. It prints its address once it is ready.

    Parameters
    ----------
    results_dir
        The service's own folder. Started again on it, the service carries on with its jobs.
    primary_evaluator
        SCRIPT or SCRIPT:FUNCTION, which gives the score. Repeat it to let runs choose.
    auxiliary_evaluator
        A script that adds metrics, and cannot change the score. Repeatable.
    task
        The task whose files and settings the evaluators have (each script's folder).
    host
        The address to listen on (127.0.0.1).
    port
        The port to listen on (8765), or 0 for any that is free.
    workers
        Evaluations at once (one a core, up to 8).
    timeout
        Seconds that one evaluation may take (300).
    python
        The evaluators' interpreter. It does not need Germline.
    model
        The analysis agent's model. Without one, there is no analysis.
    base_url
        The address of an OpenAI-compatible endpoint for that model.
    set
        KEY=VALUE: any setting by its dotted key, such as analysis.every=50. Repeatable.
    """
    with needing_extra("service"):
        from germline.adapters.service.server import serve

    options = Options(
        model=[model] if model else [],
        base_url=base_url,
        workers=workers,
        timeout=timeout,
        python=python,
        set=set or [],
    )
    flags: dict[str, Any] = {"evaluator.auxiliary": auxiliary_evaluator}
    overrides = as_overrides(options, **flags)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("germline").setLevel(logging.INFO)
    primaries, settings = configure(primary_evaluator or [], task, overrides)
    asyncio.run(serve(results_dir, primaries, settings, host, port))
