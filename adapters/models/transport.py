"""One attempt at a request, through the provider's SDK."""

import asyncio
import os
from collections.abc import Callable
from importlib import import_module

from germline.adapters.models.failures import Failure, read_failure
from germline.adapters.models.route import Route
from germline.adapters.models.wire import MALFORMED, Json, Reply, decode, encode
from germline.evolve.errors import SetupError

_CONNECT_SECONDS = 30


class Transport:
    """Posts bytes and reads plain JSON, since the SDKs' typed layers cost more than the request."""

    def __init__(self, route: Route, timeout: float) -> None:
        try:
            sdk = import_module(route.provider)
        except ModuleNotFoundError as error:
            extra = "germline[anthropic]" if route.provider == "anthropic" else "openai"
            raise SetupError(
                f"model {route.model} needs the {route.provider} SDK: pip install '{extra}'"
            ) from error
        # With no key at all, an SDK would look for one of the user's own.
        key = route.key or "none"
        headers = {name: sdk.Omit() for name in _ambient_headers(route)}
        client_class = sdk.AsyncAnthropic if route.provider == "anthropic" else sdk.AsyncOpenAI
        self._client = client_class(
            api_key=key,
            base_url=route.base_url,
            default_headers=headers | {"Authorization": f"Bearer {key}"},
            max_retries=0,
            timeout=sdk.Timeout(None, connect=_CONNECT_SECONDS),
            # No redirect or proxy may carry a request, or its key, somewhere unintended.
            http_client=sdk.DefaultAioHttpClient(follow_redirects=False, trust_env=not route.local),
        )
        self._sdk = sdk
        self._base_url = route.base_url
        self._timeout = timeout
        self._reached = False
        self.proven = False
        """Whether a request has had a reply, which shows that the key and the name are right."""

    async def send(
        self, path: str, read: Callable[[Json], Reply], body: Json, headers: Json
    ) -> Reply | Failure:
        import aiohttp
        import httpx2

        try:
            async with asyncio.timeout(self._timeout):
                response = await self._client.post(
                    self._base_url + path,
                    cast_to=httpx2.Response,
                    content=encode(body),
                    options={"headers": headers},
                )
        except self._sdk.APIStatusError as error:
            response = error.response
        except TimeoutError:
            return Failure("passing", f"no reply within its timeout of {self._timeout:g} s")
        except (self._sdk.APIConnectionError, httpx2.HTTPError, aiohttp.ClientError) as error:
            causes: list[BaseException] = [error]
            while causes[-1].__cause__:
                causes.append(causes[-1].__cause__)
            absent = any(isinstance(cause, aiohttp.ClientConnectorError) for cause in causes)
            text = f"the connection failed: {causes[-1] if str(causes[-1]) else error}"
            return Failure("address" if absent and not self._reached else "passing", text)

        self._reached = True
        if response.is_success:
            try:
                reply = read(decode(response.content))
            except MALFORMED:
                if not self.proven and "html" in response.headers.get("content-type", ""):
                    return Failure("address", "it answered with a web page")
            else:
                self.proven = True
                return reply
        return read_failure(
            response.status_code, response.headers, response.content, proven=self.proven
        )

    async def aclose(self) -> None:
        await self._client.close()


def _ambient_headers(route: Route) -> list[str]:
    """Headers that an SDK takes from the environment, and this endpoint must not see."""
    if route.ambient:
        return []
    lines = os.environ.get(f"{route.provider.upper()}_CUSTOM_HEADERS", "").splitlines()
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    return ["OpenAI-Organization", "OpenAI-Project", *names]
