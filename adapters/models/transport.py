"""One attempt at a request."""

import asyncio
import os
from collections.abc import Callable
from functools import cached_property
lazy import ssl

lazy import aiohttp
lazy import httpx2

from germline.adapters.models import anthropic_messages
from germline.adapters.models.failures import Failure, read_failure
from germline.adapters.models.proxy import find_proxy
from germline.adapters.models.route import Route
from germline.adapters.models.wire import MALFORMED, Json, Reply, decode, encode
from germline.evolve.errors import SetupError

_CONNECT_SECONDS = 30
_IDLE_SECONDS = 4
"""Many servers close an idle connection after five, which would fail a request sent just then."""
_OPENAI_ACCOUNT = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}


class Transport:
    """Posts JSON with aiohttp. An SDK on top of it would double a run's start-up time."""

    def __init__(self, route: Route, timeout: float) -> None:
        self._route = route
        self._timeout = timeout
        self._headers, self._proxy = _headers(route), find_proxy(route)
        self._reached = False
        self.proven = False
        """Whether a request has had a reply, which shows that the key and the name are right."""

    async def send(
        self, path: str, read: Callable[[Json], Reply], body: Json, headers: Json
    ) -> Reply | Failure:
        # As a session's headers, these would be shown to a proxy too.
        url, headers = self._route.base_url + path, self._headers | headers
        try:
            async with (
                asyncio.timeout(self._timeout),
                # No redirect may carry a request, or its key, somewhere unintended.
                self._session.post(
                    url, data=encode(body), headers=headers, allow_redirects=False
                ) as response,
            ):
                content = await response.read()
        except aiohttp.ClientError as error:
            absent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.InvalidURL)
            text = f"the connection failed: {_describe(error)}"
            return Failure("address" if absent and not self._reached else "passing", text)
        except TimeoutError:
            return Failure("passing", f"no reply within its timeout of {self._timeout:g} s")

        self._reached = True
        if response.status < 300:
            try:
                reply = read(decode(content))
            except MALFORMED:
                if not self.proven and "html" in response.content_type:
                    return Failure("address", "it answered with a web page")
            else:
                self.proven = True
                return reply
        return read_failure(response.status, response.headers, content, proven=self.proven)

    async def aclose(self) -> None:
        if "_session" in vars(self):
            await self._session.close()

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        is_secure = self._route.base_url.lower().startswith("https:")
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=_trust() if is_secure else True
            ),
            proxy=self._proxy,
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        )


def _trust() -> ssl.SSLContext:
    """The system's certificates, on macOS too."""
    try:
        return httpx2.create_ssl_context()
    except OSError as error:
        raise SetupError(f"cannot read the certificates in SSL_CERT_FILE: {error}") from None


def _headers(route: Route) -> dict[str, str]:
    key = route.key or "none"
    headers = {"accept": "application/json", "content-type": "application/json"}
    if route.provider == "anthropic":
        headers |= {"anthropic-version": anthropic_messages.VERSION, "x-api-key": key}
    if route.ambient:
        headers |= _exported_headers(route)
    return headers | {"authorization": f"Bearer {key}"}


def _exported_headers(route: Route) -> dict[str, str]:
    """Those that the provider's SDK takes from the environment."""
    account = _OPENAI_ACCOUNT if route.provider == "openai" else {}
    lines = [(each, f"{account[each]}:{value}") for each in account if (value := os.getenv(each))]
    custom = f"{route.provider.upper()}_CUSTOM_HEADERS"
    lines += [(custom, line) for line in os.environ.get(custom, "").splitlines() if ":" in line]
    headers = {}
    for variable, line in lines:
        name, _, value = map(str.strip, line.partition(":"))
        if not (name + value).expandtabs().isprintable():
            raise SetupError(f"{variable} holds a character that no header can")
        headers[name.lower()] = value
    return headers


def _describe(error: BaseException) -> str:
    if isinstance(error, aiohttp.InvalidURL):  # Its text could show a proxy's password.
        return "the address, or that of the proxy, is not valid"
    if isinstance(error, aiohttp.ClientResponseError):
        return f"{error.status} {error.message}"
    return str(error.__cause__ or "") or str(error)
