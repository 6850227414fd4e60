"""What the driver and the service say to each other."""

import base64
import hashlib
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from germline.evolve.results import Status, Trajectory
from germline.store import StoreError
from germline.store.transfer import GitObject

API = "/api/v1"
TOKEN_VARIABLE = "GERMLINE_TOKEN"
LONGEST_WAIT = 60
MAX_TEXT = 20_000
NAME = r"^[A-Za-z0-9_-]{1,64}$"
JOB_ID = r"^[0-9a-f]{32}$"

Name = Annotated[str, Field(pattern=NAME)]
ObjectId = Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Count = Annotated[int, Field(ge=0, lt=10**9)]
State = Literal["queued", "running", "done", "failed", "cancelled"]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class WireObject(Request):
    """A git object. Its id is worked out where it arrives."""

    kind: Literal["blob", "tree"]
    content: str = Field(json_schema_extra={"contentEncoding": "base64"})

    @classmethod
    def of(cls, found: GitObject) -> WireObject:
        return cls(kind=found.kind, content=base64.b64encode(found.content).decode())

    def decoded(self) -> GitObject:
        try:
            return GitObject(self.kind, base64.b64decode(self.content, validate=True))
        except ValueError:
            raise StoreError("An object's content is not base64") from None


class Upload(Request):
    objects: list[WireObject] = Field([], max_length=2000)


class RunInfo(Request):
    id: Name
    description: Text = ""
    minimize: bool = False


class Observation(Request):
    """An outcome, as far as a model may see it."""

    status: Status
    score: FiniteFloat | None = None
    metrics: Text = ""
    """The public ones, as JSON that may be cut short."""
    remarks: Text = ""
    """The evaluator's feedback, or its error."""


class Order(Request):
    """What a job is to do."""

    run: RunInfo
    key: Name
    """Chosen by the driver. A request that repeats it gets the same job, and a new one another."""
    snapshot: ObjectId
    """The id of a git tree."""
    generation: Count | None = None
    parents: list[Count] = Field([], max_length=16)
    """Their generations."""
    subject: Text = ""
    sample: Count = 0
    evaluator_module: Text | None = None
    evaluator_function: Text = "main"
    fingerprint: Name | None = None
    """The evaluator's. An evaluation is refused if the service has restarted with another."""
    timeout: Annotated[FiniteFloat, Field(gt=0)] | None = None
    """In seconds. The job is refused if the service's own is shorter."""
    outcome: Observation | None = None
    """Given by a driver that has evaluated the snapshot itself."""

    @property
    def job_id(self) -> str:
        chosen = (self.evaluator_module, self.evaluator_function, self.fingerprint, self.timeout)
        return hashlib.sha256(
            ascii((self.run.id, self.key, self.snapshot, self.sample, *chosen)).encode()
        ).hexdigest()[:32]


class Notice(Order, Upload):
    """An order, with those of the snapshot's objects that the service is likely to lack."""


class Report(BaseModel):
    job_id: str
    status: State
    results: Trajectory | None = None
    """The outcome of a job that is `done`, however the candidate failed."""
    files: str | None = None
    """The results folder, as a gzipped tar in base64, if it is small. Otherwise ask `/files`."""
    error: str | None = None
    """Why a job `failed`. That is never the candidate's fault."""
    passing: bool = False
    """Whether the job may succeed when it is ordered again."""

    @property
    def is_open(self) -> bool:
        return self.status in ("queued", "running")


class Problem(BaseModel):
    detail: str
    missing: list[str] = []
    """With status 409: the objects to send before the job is ordered again."""


class Offer(BaseModel):
    """One of the primary evaluators that the service was started with."""

    module: str
    function: str
    fingerprint: str
    timeout: float
    slots: int
    settings: dict[str, Any]
    """Its `program`, `args`, `options`, `version` and `auxiliary`."""


class Analysis(BaseModel):
    version: int = 0
    """Grows whenever anything here changes."""
    diagnosis: str = ""
    evaluators: list[str] = []
    """The auxiliary evaluators that the agent has added."""
    metrics: dict[str, dict[str, Any]] = {}
    """Their figures for the best candidate and the latest, by `gen_N`."""
