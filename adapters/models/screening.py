"""What confined code may ask of a model.

Endpoints can be told to browse, run code, fetch addresses or route elsewhere, any of which would
be a way out of the sandbox. So only known fields, tools and kinds of content are passed on.
"""

import re
from collections.abc import Mapping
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
_RESPONSES_FIELDS = (_SHARED_FIELDS - {"messages"}) | {
    "input",
    "instructions",
    "parallel_tool_calls",
    "prompt_cache_key",
    "reasoning",
    "text",
}
_ITEMS = {
    "additional_tools",
    "agent_message",
    "custom_tool_call",
    "custom_tool_call_output",
    "function_call",
    "function_call_output",
    "message",
    "reasoning",
    "tool_search_call",
    "tool_search_output",
}
_PLAIN_PARTS = {"encrypted_content", "input_text", "output_text", "reasoning_text", "refusal"}
_SEALED_REASONING = "reasoning.encrypted_content"
# What the makers' CLIs need. Other values turn on tools that the provider runs, or other prices.
_HEADER_VALUES = {
    "anthropic-beta": re.compile(r"(claude-code|effort|interleaved-thinking)-[0-9-]{8,10}"),
    "x-openai-internal-codex-responses-lite": re.compile("true"),
}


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


def screen_responses(body: Json) -> Json:
    """Nothing is stored with the provider, and nothing that is stored there can be named."""
    request = _only(body | {"max_tokens": body.get("max_output_tokens")}, _RESPONSES_FIELDS)
    _check_limit(request)
    if isinstance(request.get("input"), str):
        request["input"] = [{"role": "user", "content": request["input"]}]
    if not isinstance(request.get("input"), list) or not request["input"]:
        raise RequestRefused("input must be text, or a list of one item or more")
    for item in request["input"]:
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind not in _ITEMS:
            raise _refusal(f"an item of type {kind!r}")
        _check_tools(item.get("tools"))
        for part in (*_parts(item.get("content")), *_parts(item.get("output"))):
            image = part["type"] == "input_image" and not part.get("file_id")
            if not (
                part["type"] in _PLAIN_PARTS or (image and part["image_url"].startswith("data:"))
            ):
                raise _refusal(f"content of type {part['type']!r}, unless it is an inline image,")
    _check_tools(request.get("tools"))
    if not isinstance(request.get("tool_choice", "auto"), str):
        _check_tools([request["tool_choice"]])
    if "reasoning" in request:
        request["reasoning"] = _only(request["reasoning"], {"context", "effort", "summary"})
    if _SEALED_REASONING in (body.get("include") or ()):
        request["include"] = [_SEALED_REASONING]
    return request | {"store": False}


def screen_headers(headers: Mapping[str, str]) -> Json:
    kept = {}
    for name, allowed in _HEADER_VALUES.items():
        values = (value.strip() for value in headers.get(name, "").split(","))
        if value := ",".join(filter(allowed.fullmatch, values)):
            kept[name] = value
    return kept


def _check_tools(tools: Any) -> None:
    for tool in tools or ():
        own_search = tool["type"] == "tool_search" and tool.get("execution") == "client"
        if tool["type"] == "namespace":
            _check_tools(tool["tools"])
        elif tool["type"] not in ("function", "custom") and not own_search:
            raise _refusal(f"a tool of type {tool['type']!r}")


def _check_limit(request: Json) -> None:
    limit = request.get("max_tokens", 1)
    if type(limit) is not int or limit < 1:
        raise RequestRefused("max_tokens must be a whole number above 0")


def _screen_fields(body: Json, fields: set[str]) -> Json:
    request = _only(body, fields)
    messages = request.get("messages")
    if not isinstance(messages, list) or not messages:
        raise RequestRefused("messages must be a list of one message or more")
    if not all(isinstance(each, dict) and isinstance(each.get("role"), str) for each in messages):
        raise RequestRefused("every message needs a role")
    _check_limit(request)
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
