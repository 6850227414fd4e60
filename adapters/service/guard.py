"""What every request meets first: the token, and the limit on its size."""

import asyncio
import contextlib
import os
import secrets
from pathlib import Path

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from germline.adapters.service.client import exported_token
from germline.adapters.service.protocol import TOKEN_VARIABLE


def service_token(file: Path) -> str:
    """The exported token, or else the one in `file`, which is made once and then kept."""
    if token := exported_token():
        return token
    if not file.is_file() or not file.read_text().strip():
        file.unlink(missing_ok=True)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as made:
            made.write(f"{secrets.token_urlsafe(32)}\n")
    file.chmod(0o600)
    return file.read_text().strip()


class Guard:
    """Nothing of a body is read before its sender is known."""

    def __init__(self, app: ASGIApp, token: str, request_mb: float) -> None:
        self._app, self._token = app, token.encode()
        self._limit = request_mb * 2**20
        self._too_large = f"the request is larger than {request_mb:g} MB (limits.request_mb)"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        scheme, _, offered = headers.get("authorization", "").partition(" ")
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > self._limit:
                raise HTTPException(413, self._too_large)
            return message

        app = self._app
        if scheme.lower() != "bearer" or not secrets.compare_digest(offered.encode(), self._token):
            detail = f"the bearer token is missing or wrong; set {TOKEN_VARIABLE} to the service's"
            app = JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        elif int(headers.get("content-length", 0)) > self._limit:
            app = JSONResponse({"detail": self._too_large}, 413)
        # Only a server that has hung up and is stopping cancels a request. That is no error.
        with contextlib.suppress(asyncio.CancelledError):
            await app(scope, receive_within_limit, send)
