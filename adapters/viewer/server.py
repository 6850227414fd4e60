"""Serving the page and its data, to this machine's user alone."""

import asyncio
import os
import re
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from aiohttp import web

from germline.adapters.viewer import details
from germline.adapters.viewer.page import build_page, to_json
from germline.adapters.viewer.spending import Spending
from germline.adapters.viewer.timeline import Timeline
from germline.evolve.errors import SetupError
from germline.store import Store, StoreError

# Any port, since an SSH tunnel may change it.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)


@asynccontextmanager
async def serving(store: Store, port: int = 0) -> AsyncIterator[str]:
    """Listen on loopback, and give the page's address."""
    viewer = _Viewer(store)
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        reason = os.strerror(error.errno or 0)
        raise SetupError(f"cannot listen on port {port} ({reason}); try another --port") from None
    runner = web.ServerRunner(web.Server(viewer.handle, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/{viewer.token}/"
    finally:
        await runner.cleanup()


class _Viewer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._page = build_page()
        self._timeline = Timeline(store)
        self._spending = Spending(store)
        # Loopback is open to the machine's other users, and to evaluators that have a network.
        self.token = secrets.token_urlsafe(16)

    async def handle(self, request: web.BaseRequest) -> web.Response:
        response = await self._answer(request)
        response.headers.update(
            {
                "Content-Security-Policy": f"{self._page.policy}; frame-ancestors 'none'",
                "Cross-Origin-Resource-Policy": "same-origin",
                "X-Content-Type-Options": "nosniff",
                "Referrer-Policy": "no-referrer",
                "Cache-Control": "no-store",
            }
        )
        return response

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        if not _is_from_this_site(request):
            return web.Response(status=403, text="Paste the address into the browser's own bar.")
        if request.method != "GET":
            return web.Response(status=405, text="The viewer only reads.", headers={"Allow": "GET"})
        token, slash, name = request.rel_url.raw_path[1:].partition("/")
        is_known = token.isascii() and secrets.compare_digest(token, self.token)
        if not (is_known and slash and name in ("", "data")):
            return web.Response(status=404, text="Use the address that `germline view` printed.")
        if not name:
            return web.Response(text=self._page.html, content_type="text/html")
        return await asyncio.to_thread(_json_response, self._read, request.query.get("link", ""))

    def _read(self, link: str) -> Any:
        if cursor := re.fullmatch("run/([0-9]{1,12})", link):
            return self._timeline.since(int(cursor[1]))
        if link == "spending":
            return self._spending.totals(self._timeline.candidates)
        return details.follow(self._store, link)


def _is_from_this_site(request: web.BaseRequest) -> bool:
    """Host stops a name that was rebound to loopback; the others stop other sites' pages."""
    host = request.headers.get("Host", "")
    return (
        _LOOPBACK.fullmatch(host) is not None
        and request.headers.get("Origin") in (None, f"http://{host}")
        and request.headers.get("Sec-Fetch-Site") in (None, "none", "same-origin")
    )


def _json_response(read: Callable[[str], Any], link: str) -> web.Response:
    try:
        return web.json_response(text=to_json(read(link)))
    except LookupError, UnicodeError:
        return web.Response(status=404, text="The run holds no such thing.")
    except StoreError as error:
        return web.Response(status=404, body=str(error).encode(errors="replace"))
