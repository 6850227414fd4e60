"""What confined code may ask of a model.

Endpoints can be told to browse, run code, fetch addresses or route elsewhere, any of which would
be a way out of the sandbox. So only known fields, tools and kinds of content are passed on.
"""

from typing import Any

from germline.adapters.models.failures import RequestRefused
from germline.adapters.models.openai_chat import REASONING_FIELDS
from germline.adapters.models.wire import Json, decode

MAX_BODY_BYTES = 16 * 2**20
MAX_VALUES = 2_000_000
MAX_DEPTH = 64

_SHARED_FIELDS = {"messages", "tools", "tool_choice", "max_tokens", "temperature", "top_p"}
_CHAT_FIELDS = _SHARED_FIELDS | {
    "frequency_penalty",
    "parallel_tool_calls",
    "presence_penalty",
    "reasoning_effort",
    "response_format",
    "seed",
    "stop",
}
_MESSAGES_FIELDS = _SHARED_FIELDS | {
    "cache_control",
    "output_config",
    "stop_sequences",
    "system",
    "thinking",
    "top_k",
}
_CHAT_MESSAGE_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", *REASONING_FIELDS}
_PLAIN_BLOCKS = {"text", "tool_use", "tool_reference", "thinking", "redacted_thinking"}
_CLIENT_TOOLS = ("custom", "bash_2", "text_editor_2", "computer_2", "memory_2")


def parse(raw: bytes) -> Json:
    """Read a request's body, unless it would take too much memory or stack."""
    if raw.count(b",") + raw.count(b"[") + raw.count(b"{") > MAX_VALUES:
        raise RequestRefused(f"the request holds more than {MAX_VALUES:,} values")
    body: Json = decode(raw)
    if not isinstance(body, dict):
        raise RequestRefused("the request must be a JSON object")
    check_depth(body)
    return body


def check_depth(body: Json) -> None:
    level: list[Any] = [body]
    for _ in range(MAX_DEPTH):
        children = (c for each in level for c in (each.values() if type(each) is dict else each))
        if not (level := [child for child in children if isinstance(child, dict | list)]):
            return
    raise RequestRefused(f"the request is nested more than {MAX_DEPTH} deep")


def screen_chat(body: Json, *, for_anthropic: bool) -> Json:
    if body.get("n") not in (None, 1):
        raise RequestRefused("n must be 1; send a request for each sample")
    limit = body.get("max_completion_tokens") or body.get("max_tokens")
    request = _screen_fields(body | {"max_tokens": limit}, _CHAT_FIELDS)
    fields = _CHAT_MESSAGE_FIELDS | ({"thinking_blocks"} if for_anthropic else set())
    request["messages"] = [_only(message, fields) for message in request["messages"]]
    for message in request["messages"]:
        _check_blocks(message.get("thinking_blocks"))
        for part in _parts(message.get("content")):
            inline = part["type"] == "image_url" and part["image_url"]["url"].startswith("data:")
            if part["type"] != "text" and not inline:
                raise _refusal(f"content of type {part['type']!r}, unless it is an inline image,")
    for tool in request.get("tools", ()):
        if tool["type"] != "function":
            raise _refusal(f"a tool of type {tool['type']!r}")
    return request


def screen_messages(body: Json) -> Json:
    request = _screen_fields(body, _MESSAGES_FIELDS)
    _check_blocks(request.get("system"))
    for turn in request["messages"]:
        _check_blocks(turn["content"])
    for tool in request.get("tools", ()):
        if not (tool.get("type") or "custom").startswith(_CLIENT_TOOLS):
            raise _refusal(f"a tool of type {tool['type']!r}")
    return request


def _screen_fields(body: Json, fields: set[str]) -> Json:
    request = _only(body, fields)
    messages = request.get("messages")
    if not isinstance(messages, list) or not messages:
        raise RequestRefused("messages must be a list of one message or more")
    if not all(isinstance(each, dict) and isinstance(each.get("role"), str) for each in messages):
        raise RequestRefused("every message needs a role")
    limit = request.get("max_tokens", 1)
    if type(limit) is not int or limit < 1:
        raise RequestRefused("max_tokens must be a whole number above 0")
    if not isinstance(request.get("output_config", {}), dict):
        raise RequestRefused("output_config must be an object")
    return request


def _check_blocks(content: Any) -> None:
    for block in _parts(content):
        if block["type"] == "tool_result":
            _check_blocks(block.get("content"))
        elif block["type"] in ("image", "document"):
            if block["source"]["type"] not in ("base64", "text"):
                raise _refusal(f"a source of type {block['source']['type']!r}")
        elif block["type"] not in _PLAIN_BLOCKS:
            raise _refusal(f"content of type {block['type']!r}")


def _parts(content: Any) -> list[Json]:
    return [] if content is None or isinstance(content, str) else [*content]


def _only(fields: Json, allowed: set[str]) -> Json:
    return {name: value for name, value in fields.items() if name in allowed and value is not None}


def _refusal(what: str) -> RequestRefused:
    return RequestRefused(f"{what[:200]} is not allowed: it could reach outside the sandbox")
