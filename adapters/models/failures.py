"""What an endpoint's error means: try again, give up on this request, or stop the run."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Literal

from germline.adapters.models.wire import MALFORMED, decode
from germline.evolve.errors import MachineryError
from germline.evolve.results import Usage

Cause = Literal["passing", "content", "request", "key", "model", "quota", "address"]

_CONTENT = re.compile(
    r"context.?(length|window|size|limit)|too long|too many tokens|maximum number of tokens"
    r"|content.?(filter|policy|management)|moderation|flagged|invalid_prompt",
    re.IGNORECASE,
)
# A rate limit may say "quota" too, so only these exact signs mean that waiting is no use.
_QUOTA_CODE = re.compile(r"insufficient_quota|billing_(hard_limit|not_active|error)|spend_limit")
_QUOTA_MESSAGES = ("Your credit balance is too low", "You have reached your specified")
_KEY = re.compile(r"api.?key", re.IGNORECASE)
_MODEL = re.compile(
    r"(invalid|unknown|valid|no such) model|model.{0,80}not.{0,3}(found|exist)", re.IGNORECASE
)


class RequestRefused(MachineryError):
    """The request itself is at fault, so sending it again will not help."""

    def __init__(self, message: str, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.usage = usage
        """What was billed, if a filter withheld a reply that had been written."""


@dataclass(frozen=True)
class Failure:
    """One attempt that gave no reply. Its text is the endpoint's, so it may hold the key."""

    cause: Cause
    text: str
    wait: float | None = None
    """Seconds that the endpoint asked for."""


def read_failure(status: int, headers: Mapping[str, str], raw: bytes, *, proven: bool) -> Failure:
    """Interpret a response. `proven` says that this key and model have had a reply before."""
    message, codes, inner_status = _read_error(raw)
    if status < 300:
        # OpenRouter and some proxies send errors with status 200.
        if inner_status is None:
            return Failure("passing", f"an unreadable reply: {message}")
        status = inner_status
    cause = _cause(status, message[:4000], codes, proven)
    if cause == "passing" and headers.get("x-should-retry") == "false":
        cause = "request"
    return Failure(cause, f"HTTP {status}: {message}", _retry_after(headers))


def _cause(status: int, message: str, codes: str, proven: bool) -> Cause:
    if status == 402 or _QUOTA_CODE.search(codes) or message.startswith(_QUOTA_MESSAGES):
        return "quota"
    said = f"{message} {codes}"
    if status == 429 and "request too large" in said.lower():
        return "content"  # Larger than the account's whole allowance for a minute.
    if status in (408, 409, 425, 429, 499) or status >= 500:
        return "passing"
    if status == 413 or (status != 401 and _CONTENT.search(said)):
        return "content"
    if status in (401, 403, 407) or (not proven and _KEY.search(said)):
        return "key"
    if status == 404 or (not proven and _MODEL.search(said)):
        return "model"
    return "address" if status < 400 or status == 405 else "request"


def _read_error(raw: bytes) -> tuple[str, str, int | None]:
    try:
        body = decode(raw)
        body = body[0] if isinstance(body, list) else body
        error = body.get("error") or body
        if isinstance(error, str):
            return error, "", None
        code = error.get("code")
        status = code if isinstance(code, int) and 400 <= code < 600 else None
        return str(error["message"]), f"{code} {error.get('type')} {error.get('details')}", status
    except MALFORMED:
        return raw.decode(errors="replace"), "", None


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif ":" in (value := headers.get("retry-after", "")):
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        else:
            seconds = float(value)
    except ValueError:
        return None
    return max(0.0, seconds) if math.isfinite(seconds) else None
