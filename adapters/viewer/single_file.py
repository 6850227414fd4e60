"""A run as one HTML file: the live page, with its server's answers inside."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from germline.adapters.viewer import details
from germline.adapters.viewer.page import build_page, to_json
from germline.adapters.viewer.spending import Spending
from germline.adapters.viewer.timeline import Row, Timeline
from germline.store import Store

MAX_CANDIDATES = 2000
"""With files, results and prompts. All candidates are in the charts and the table."""
MAX_BYTES = 64 << 20
"""Of those details, before compression. A browser holds them all in memory."""
READ_PER_BYTE = 8
"""How much more it may read. Binary and repeated files take time, but no room."""


class SingleFile(NamedTuple):
    html: str
    left_out: str
    """What the file lacks, in a sentence, or nothing."""


def single_file(
    store: Store, *, max_candidates: int = MAX_CANDIDATES, max_bytes: int = MAX_BYTES
) -> SingleFile:
    timeline = Timeline(store)
    run = timeline.since(0)
    order = _by_interest(timeline.candidates, run["headline"])
    answers = _Answers(store, max_bytes)
    detailed = sum(map(answers.add_candidate, order[:2]))
    answers.add_postponed(sparing=max_bytes // 2)  # The winner's transcripts must not wait.
    detailed += sum(map(answers.add_candidate, order[2:max_candidates]))
    answers.add_postponed()

    lacks = []
    if lacking := len(order) - detailed:
        lacks.append(f"the details of {lacking:,} of {len(order):,} candidates")
    if answers.skipped:
        lacks.append(f"{len(answers.skipped):,} files, prompts or evaluations of those it details")
    left_out = f"To stay small, this file leaves out {', and '.join(lacks)}." if lacks else ""
    answers.put("run/0", to_json(run | {"left_out": left_out}))
    answers.put("spending", to_json(Spending(store).totals(timeline.candidates)))
    return SingleFile(build_page(answers.to_json()).html, left_out)


def _by_interest(candidates: Sequence[Row], headline: dict[str, Any]) -> list[int]:
    """The winner, the start, the winner's ancestors from the latest, then the rest by score."""
    winner = headline["best_generation"] or 0
    ancestors = {winner}
    for candidate in reversed(candidates):
        if candidate.generation in ancestors:
            ancestors.update(candidate.parents)

    def interest(candidate: Row) -> tuple[int, float]:
        if candidate.generation in ancestors or candidate.generation == 0:
            return (0 if candidate.generation in (0, winner) else 1), -candidate.generation
        if candidate.score is None or candidate.evaluator != headline["evaluator"]:
            return 3, -candidate.generation
        return 2, candidate.score if headline["minimize"] else -candidate.score

    return [candidate.generation for candidate in sorted(candidates, key=interest)]


class _Answers:
    """Answers by link, within a budget of bytes. Equal answers are kept once."""

    def __init__(self, store: Store, max_bytes: int) -> None:
        self._store = store
        self._room, self._readable = max_bytes, READ_PER_BYTE * max_bytes
        # Each of an evaluation's artifacts is found in its record, which lists them all.
        self._outcome_of = lru_cache(1)(details.read_outcome)
        self._values: dict[str, int] = {}
        self._links: dict[str, int] = {}
        self._postponed: list[str] = []
        self.skipped: set[str] = set()
        is_empty = store.latest_generation is None
        self._start = {} if is_empty else self._add(details.link("files", 0))

    def add_candidate(self, generation: int) -> bool:
        """Add a candidate with its changed files, its calls and its first evaluation."""
        candidate = self._add(details.link("candidate", generation))
        if candidate is None:
            return False
        evaluations = list(_links_in(candidate["evaluations"]))
        files = list(_links_in(candidate["files"].values()))
        originals = _links_in(map(self._start.get, candidate["files"]))
        self._add_parts([*files, *originals, candidate["calls"], *evaluations[:1]])
        self._postponed += evaluations[1:]
        if generation == 0:
            self._postponed += _links_in(self._start.values())
        return True

    def add_postponed(self, sparing: int = 0) -> None:
        """Fill the room that is left with further tasks and samples, and unchanged files."""
        for link in self._postponed:
            if sparing and self._room <= sparing:
                return
            self._add_parts([link])

    def put(self, link: str, value: str) -> None:
        if value not in self._values:
            self._values[value] = len(self._values)
            self._room -= len(value)
        self._links[link] = self._values[value]
        self._room -= len(link)

    def to_json(self) -> str:
        return f'{{"links":{to_json(self._links)},"values":[{",".join(self._values)}]}}'

    def _add_parts(self, links: Iterable[str]) -> None:
        for link in links:
            if link in self._links:
                continue
            answer = self._add(link)
            if answer is None:
                self.skipped.add(link)
            elif link.startswith("evaluation/"):
                self._add_parts(_links_in(answer["artifacts"]))

    def _add(self, link: str) -> Any:
        """The last answer may overdraw the budget, so that no work is thrown away."""
        if self._room <= 0 or self._readable <= 0:
            return None
        answer = details.follow(self._store, link, self._outcome_of)
        if link.startswith(("file/", "artifact/")) and details.is_read(link, answer["size"]):
            self._readable -= answer["size"]
        self.put(link, to_json(answer))
        return answer


def _links_in(entries: Iterable[dict[str, Any] | None]) -> Iterator[str]:
    return (entry["link"] for entry in entries if entry and "link" in entry)
