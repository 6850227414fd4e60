"""What a page asks for about one candidate. Each answer holds links to its larger parts."""

import re
from base64 import b64encode
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

from germline.adapters.viewer.spending import entry_kind
from germline.evolve import evaluations, journal
from germline.evolve.candidates import read_candidate
from germline.evolve.edits import as_text
from germline.evolve.evaluations import Outcome
from germline.evolve.proposals import Call
from germline.evolve.text import first_line
from germline.store import Snapshot, Store

MAX_TEXT_BYTES = 2 << 20
MAX_PICTURE_BYTES = 10 << 20
PICTURES = {
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}

Json = dict[str, Any]


def link(kind: str, generation: int | None, *names: str) -> str:
    quoted = (quote(name, safe="", errors="surrogatepass") for name in names)
    return "/".join((kind, str(generation), *quoted))


def read_outcome(snapshot: Snapshot, job: str) -> Outcome:
    record = snapshot.store.records.get(evaluations.KIND, f"{snapshot.id}/{job}")
    if record is None:
        raise LookupError(job)
    return Outcome.model_validate(record)


def follow(
    store: Store, address: str, outcome_of: Callable[[Snapshot, str], Outcome] = read_outcome
) -> Any:
    """What a link stands for. Raises `LookupError` or `StoreError` if the run lacks it."""
    kind, *parts = (unquote(part, errors="surrogatepass") for part in address.split("/"))
    if not parts or not re.fullmatch("[0-9]{1,12}", parts[0]):
        raise LookupError(address)
    snapshot = store.get(int(parts[0]))
    match kind, parts[1:]:
        case "candidate", []:
            return _candidate(snapshot)
        case "files", []:
            return {path: _file_entry(snapshot, path) for path in snapshot.files}
        case "file", [path]:
            file = snapshot.files[path]
            return _content(path, file.size, lambda: file.content)
        case "calls", []:
            return _calls(snapshot)
        case "evaluation", [job]:
            return _evaluation(snapshot, job, outcome_of(snapshot, job))
        case "artifact", [job, name]:
            manifest = outcome_of(snapshot, job).artifacts or {}
            size = _size(manifest[name])
            return _content(name, size, lambda: store.artifacts.read(manifest, name))
    raise LookupError(address)


def _candidate(snapshot: Snapshot) -> Json:
    store, prefix = snapshot.store, f"{snapshot.id}/"
    outcomes = {
        key.removeprefix(prefix): Outcome.model_validate(record)
        for key, record in store.records.scan(evaluations.KIND, prefix)
    }
    inspirations = re.findall("gen_([0-9]+)", snapshot.trailers.get("Inspirations", ""))
    return {
        "body": snapshot.body,
        "inspirations": [int(each) for each in inspirations],
        # Relative to the start, so that a large harness is listed only once.
        "files": {
            path: _file_entry(snapshot, path) for path in store.get(0).changed_paths(snapshot)
        },
        "calls": link("calls", snapshot.generation),
        "evaluations": [
            outcome.model_dump(include={"evaluator", "task_id", "sample", "void"})
            | outcome.trajectory.model_dump(include={"status", "score", "seconds"})
            | {"link": link("evaluation", snapshot.generation, job), "asked": _asked(outcome)}
            for job, outcome in outcomes.items()
        ],
    }


def _asked(outcome: Outcome) -> str:
    """How a transcript begins, since a task's id may be only a hash."""
    contents = (
        each.get("content") for each in outcome.trajectory.messages if each.get("role") == "user"
    )
    question = next(contents, None)
    return first_line(question, 100) if isinstance(question, str) else ""


def _file_entry(snapshot: Snapshot, path: str) -> Json | None:
    if (file := snapshot.files.get(path)) is None:
        return None
    kind = "link" if file.is_link else "executable" if file.executable else "file"
    return {"id": file.id, "kind": kind, "link": link("file", snapshot.generation, path)}


def _calls(snapshot: Snapshot) -> list[Json]:
    """The calls and refusals of a candidate's step, but not of threads that made its siblings."""
    step = read_candidate(snapshot.store, snapshot).step
    if step is None:
        return []
    entries = dict(snapshot.store.records.scan(journal.KIND, journal.step_prefix(step)))
    commits = {
        each["generation"]: key for key, each in entries.items() if entry_kind(key) == "commit"
    }
    own = _thread(commits.get(snapshot.generation, ""))
    others = tuple(each for each in map(_thread, commits.values()) if not own.startswith(each))

    def order(key: str) -> tuple[bool, list[int]]:
        return _thread(key) == own, [int(number) for number in re.findall("[0-9]+", key)]

    keys = sorted((key for key in entries if not key.startswith(others)), key=order)
    calls = (Call.model_validate(entries[key]) for key in keys if entry_kind(key) == "call")
    return [
        *(call.model_dump(exclude={"changes"}) for call in calls),
        *({"refused": entries[key]["reason"]} for key in keys if entry_kind(key) == "refusal"),
    ]


def _thread(key: str) -> str:
    return key[: key.rfind("/") + 1]


def _evaluation(snapshot: Snapshot, job: str, outcome: Outcome) -> Json:
    artifacts = [
        {"name": name, "size": _size(item)}
        | (
            {"omitted": item["omitted"]}
            if "omitted" in item
            else {
                "link": link("artifact", snapshot.generation, job, name),
                "is_picture": _picture_type(name) is not None,
            }
        )
        for name, item in (outcome.artifacts or {}).items()
    ]
    return outcome.trajectory.model_dump() | {"artifacts": artifacts}


def _size(item: Json) -> int:
    return len(item["text"].encode()) if "text" in item else int(item["size"])


def _picture_type(name: str) -> str | None:
    return PICTURES.get(PurePosixPath(name).suffix.lower())


def is_read(name: str, size: int) -> bool:
    return size <= (MAX_PICTURE_BYTES if _picture_type(name) else MAX_TEXT_BYTES)


def _content(name: str, size: int, read: Callable[[], bytes]) -> Json:
    """A file as text, as a picture, as both (SVG) or as neither. It is never served as itself."""
    if not is_read(name, size):
        return {"size": size, "text": None, "picture": None}
    content, media_type = read(), _picture_type(name)
    return {
        "size": size,
        "text": as_text(content) if size <= MAX_TEXT_BYTES else None,
        "picture": media_type and f"data:{media_type};base64,{b64encode(content).decode()}",
    }
