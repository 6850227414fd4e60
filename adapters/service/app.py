"""The service's HTTP interface."""

import base64
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer

from germline.adapters.service import protocol
from germline.adapters.service.jobs import Jobs, QueueFull
from germline.adapters.service.protocol import API, Analysis, Notice, Offer, Problem, Report, Upload
from germline.evolve.errors import SetupError
from germline.store import StoreError
from germline.store.transfer import Missing

JobId = Annotated[str, Path(pattern=protocol.JOB_ID)]
Wait = Annotated[
    float, Query(ge=0, le=protocol.LONGEST_WAIT, description="Seconds to wait for news.")
]
ARCHIVE = "application/gzip"

_PROBLEMS = {
    400: "The body is not JSON.",
    401: "The token is missing or wrong.",
    404: "There is no such job, or it has no files.",
    409: "Objects are missing, or the request does not fit the service's evaluators or store.",
    413: "The request is too large.",
    422: "The request is malformed.",
    429: "The queue is full. Try again after `Retry-After` seconds.",
    503: "The service's disk has failed.",
}


def _problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _PROBLEMS[status]} for status in statuses}


def make_app(jobs: Jobs) -> FastAPI:
    app = FastAPI(
        title="Germline evaluation service",
        version="1",
        docs_url=None,  # Both pages would load scripts from elsewhere.
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        dependencies=[Depends(HTTPBearer())],  # For the description. `Guard` does the checking.
        responses=_problems(401, 413, 422, 503),
        exception_handlers=dict.fromkeys(
            (RequestValidationError, SetupError, StoreError, QueueFull), _refuse
        ),
    )

    @app.get(f"{API}/evaluators", responses=_problems(409))
    async def evaluators() -> list[Offer]:
        """The primary evaluators that a job can choose from, as their files are now."""
        return [await each.present_offer() for each in jobs.evaluators]

    @app.post(f"{API}/objects", status_code=204, responses=_problems(400, 409))
    async def objects(upload: Upload) -> None:
        """Send git objects ahead of a job, when they are too many for its own request."""
        jobs.ledger.receiver.accept(each.decoded() for each in upload.objects)

    @app.post(
        f"{API}/notify/generation_complete", status_code=202, responses=_problems(400, 409, 429)
    )
    async def generation_complete(notice: Notice) -> Report:
        """Order an evaluation, or with `outcome` tell of one. It answers at once."""
        return jobs.submit(notice)

    @app.get(f"{API}/jobs/{{job_id}}", responses=_problems(404))
    async def job(job_id: JobId, wait: Wait = 0) -> Report:
        """A job's status and results. With `wait`, the answer is held until the job has ended."""
        return _found(await jobs.wait(job_id, wait))

    @app.post(f"{API}/jobs/{{job_id}}/cancel", responses=_problems(404))
    async def cancel(job_id: JobId) -> Report:
        """End a job that is queued or running."""
        return _found(await jobs.cancel(job_id))

    @app.get(
        f"{API}/jobs/{{job_id}}/files",
        response_class=Response,
        responses=_problems(404) | {200: {"content": {ARCHIVE: {}}}},
    )
    async def files(job_id: JobId) -> Response:
        """The job's results folder, as a gzipped tar."""
        if inline := _found(jobs.report(job_id)).files:
            return Response(base64.b64decode(inline), media_type=ARCHIVE)
        if archive := jobs.ledger.archive(job_id):
            return FileResponse(archive, media_type=ARCHIVE)
        raise HTTPException(404, "this job has no files; order it again to have them made")

    @app.get(f"{API}/analysis")
    async def analysis(
        run: Annotated[str | None, Query(pattern=protocol.NAME)] = None,
        after: Annotated[int, Query(description="The version that the caller has.")] = -1,
        wait: Wait = 0,
    ) -> Analysis:
        """The agent's diagnosis of a run, by default the one last heard of."""
        return await jobs.analyst.analysis(run, after, wait)

    return app


def _found(report: Report | None) -> Report:
    if report is None:
        raise HTTPException(404, "there is no such job")
    return report


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, QueueFull):
        return JSONResponse(
            {"detail": "the queue is full (limits.queue)"}, 429, {"Retry-After": "1"}
        )
    status, detail = 503 if isinstance(error.__cause__, OSError) else 409, str(error)
    if isinstance(error, RequestValidationError):  # Its own text would repeat the whole request.
        mistakes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:10])
        status, detail = 422, "; ".join(mistakes)
    problem = Problem(
        detail=detail[:4000].encode(errors="replace").decode(),
        missing=error.ids if isinstance(error, Missing) else [],
    )
    return JSONResponse(problem.model_dump(), status)
