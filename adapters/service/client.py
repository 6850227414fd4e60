"""The driver's side of the service's HTTP interface."""

import asyncio
import base64
import contextlib
import os
from collections.abc import Iterable, Iterator
from ipaddress import ip_address
from typing import Any, Self

import aiohttp
from pydantic import TypeAdapter, ValidationError

from germline.adapters.service.protocol import (
    API,
    LONGEST_WAIT,
    TOKEN_VARIABLE,
    Analysis,
    Offer,
    Order,
    Problem,
    Report,
    Upload,
    WireObject,
)
from germline.evolve.errors import MachineryError, SetupError
from germline.store import Snapshot
from germline.store.secrets import MIN_LENGTH
from germline.store.transfer import GitObject, added_objects, named_objects

POLL_SECONDS = LONGEST_WAIT // 2
_BATCH_OBJECTS, _BATCH_BYTES = 1000, 4 << 20
_OFFERS, _REPORT, _ANALYSIS = TypeAdapter(list[Offer]), TypeAdapter(Report), TypeAdapter(Analysis)


class Unreachable(MachineryError):
    """The service does not answer, for now."""


class Busy(MachineryError):
    """The service's queue is full."""


class Forgotten(MachineryError):
    """The service has no such job, or no longer has its files."""


class _TooLarge(SetupError):
    """The request is larger than the service takes."""


class _Lacking(SetupError):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem.detail)
        self.ids = problem.missing


def exported_token() -> str | None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if token and not (len(token) >= MIN_LENGTH and token.isascii() and token.isprintable()):
        raise SetupError(f"{TOKEN_VARIABLE} must be at least {MIN_LENGTH} ASCII characters")
    return token or None


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Client:
    """Use it inside `async with`. It follows no redirect and uses no proxy."""

    def __init__(self, url: str, token: str) -> None:
        self.url, self._token = url, token

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"},
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(sock_connect=5, sock_read=2 * POLL_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def offers(self) -> list[Offer]:
        return self._parse(_OFFERS, await self._ask("GET", "/evaluators"))

    async def order(self, order: Order, snapshot: Snapshot) -> Report:
        """Have a job accepted, and send as much of its snapshot as that takes."""
        try:
            return await self._order(order, snapshot, _BATCH_OBJECTS)
        except _TooLarge:
            return await self._order(order, snapshot, 1)

    async def _order(self, order: Order, snapshot: Snapshot, at_once: int) -> Report:
        objects, asked_for = added_objects(snapshot), set[str]()
        while True:
            batches = _batches(objects, at_once)
            last = next(batches)
            for following in batches:
                await self._ask("POST", "/objects", last.model_dump())
                last = following
            notice = order.model_dump(exclude_defaults=True) | last.model_dump()
            try:
                answer = await self._ask("POST", "/notify/generation_complete", notice)
            except _Lacking as lacking:
                if asked_for.issuperset(lacking.ids):
                    raise MachineryError("the service loses the objects that it is sent") from None
                asked_for.update(lacking.ids)
                objects = named_objects(snapshot, lacking.ids)
            else:
                return self._parse(_REPORT, answer)

    async def wait(self, job_id: str) -> Report:
        return self._parse(_REPORT, await self._ask("GET", f"/jobs/{job_id}?wait={POLL_SECONDS}"))

    async def files(self, report: Report) -> bytes:
        if report.files is None:
            return await self._ask("GET", f"/jobs/{report.job_id}/files")
        try:
            return base64.b64decode(report.files)
        except ValueError:
            raise MachineryError("the service sent results that are not base64") from None

    async def cancel(self, job_id: str) -> None:
        """If the service cannot be told, the job merely runs to its end."""
        with contextlib.suppress(MachineryError, SetupError, TimeoutError):
            async with asyncio.timeout(5):
                await self._ask("POST", f"/jobs/{job_id}/cancel")

    async def analysis(self, run: str, after: int) -> Analysis:
        query = f"run={run}&after={after}&wait={POLL_SECONDS}"
        return self._parse(_ANALYSIS, await self._ask("GET", f"/analysis?{query}"))

    async def _ask(self, method: str, path: str, body: dict[str, Any] | None = None) -> bytes:
        try:
            async with self._session.request(
                method, f"{self.url}{API}{path}", json=body, allow_redirects=False
            ) as response:
                status, content = response.status, await response.read()
        except aiohttp.ClientSSLError as error:
            raise SetupError(f"cannot trust the service at {self.url}: {error}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = str(error) or type(error).__name__
            raise Unreachable(f"the service at {self.url} does not answer: {cause}") from None
        if status < 300:
            return content
        try:
            problem = Problem.model_validate_json(content)
        except ValidationError:
            problem = Problem(detail=f"status {status}, which is not how `germline serve` answers")
        if problem.missing:
            raise _Lacking(problem)
        kinds = {
            413: _TooLarge,
            429: Busy,
            404: Forgotten if path.startswith("/jobs/") else SetupError,
        }
        kind = Unreachable if status >= 500 else kinds.get(status, SetupError)
        raise kind(f"the service at {self.url} says: {problem.detail:.1000}")

    def _parse[T](self, shape: TypeAdapter[T], content: bytes) -> T:
        try:
            return shape.validate_json(content)
        except ValidationError:
            raise SetupError(f"{self.url} does not answer as `germline serve` does") from None


def _batches(objects: Iterable[GitObject], at_once: int) -> Iterator[Upload]:
    """At least one, even if it is empty."""
    batch: list[WireObject] = []
    size = 0
    for each in objects:
        if batch and (len(batch) == at_once or size + len(each.content) > _BATCH_BYTES):
            yield Upload(objects=batch)
            batch, size = [], 0
        batch.append(WireObject.of(each))
        size += len(each.content)
    yield Upload(objects=batch)
