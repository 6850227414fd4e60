"""Anthropic's messages, translated to and from OpenAI's chat shapes."""

from typing import Any

from germline.adapters.models.config import ModelConfig
from germline.adapters.models.wire import (
    Json,
    Reply,
    Tokens,
    count,
    decode,
    encode,
    text_of,
    without_nulls,
)

PATH = "/messages"
VERSION = "2026-10-21"
DEFAULT_MAX_TOKENS = 16_384
"""The protocol requires a limit."""

_CACHED = {"cache_control": {"type": "ephemeral"}}


def settings(config: ModelConfig) -> Json:
    fields = without_nulls(temperature=config.temperature, top_p=config.top_p)
    if config.reasoning_effort == "none":
        fields["thinking"] = {"type": "disabled"}
    elif config.reasoning_effort:
        fields["thinking"] = {"type": "adaptive"}
        fields["output_config"] = {"effort": config.reasoning_effort}
    return fields


def from_chat(request: Json) -> Json:
    """Translate a chat request, leaving out the options that have no counterpart."""
    system: list[Json] = []
    turns: list[Json] = []
    for message in request["messages"]:
        role = "assistant" if message["role"] == "assistant" else "user"
        blocks = _blocks(message)
        if message["role"] in ("system", "developer"):
            system += blocks
        elif turns and turns[-1]["role"] == role:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": role, "content": blocks})
    if system:
        system[-1] |= _CACHED
    if request.get("tools") and len(turns) > 1 and turns[-1]["role"] == "user":
        turns[-1]["content"][-1] |= _CACHED  # An agent's next turn will repeat all of this one.
    stop = request.get("stop")
    return without_nulls(
        system=system or None,
        messages=turns,
        tools=[_tool(tool["function"]) for tool in request.get("tools") or ()] or None,
        tool_choice=_tool_choice(request),
        stop_sequences=[stop] if isinstance(stop, str) else stop,
        output_config=_output_config(request.get("response_format") or {}),
        **{name: request.get(name) for name in ("max_tokens", "temperature", "top_p")},
    )


def to_chat(request: Json) -> list[Json]:
    """The text and tool calls of a request's conversation, as chat messages."""
    system = text_of(request.get("system"))
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    for turn in request["messages"]:
        blocks = _content(turn["content"]) if isinstance(turn["content"], str) else turn["content"]
        if turn["role"] == "assistant":
            messages.append(_assistant_message(blocks))
            continue
        messages += [
            {
                "role": "tool",
                "tool_call_id": block["tool_use_id"],
                "content": text_of(block.get("content")),
            }
            for block in blocks
            if block["type"] == "tool_result"
        ]
        if text := text_of(blocks):
            messages.append({"role": turn["role"], "content": text})
    return messages


def read(body: Json) -> Reply:
    stop = body.get("stop_reason")
    return Reply(
        _assistant_message(body["content"]),
        _tokens(body["usage"]) if body.get("usage") else None,
        truncated=stop in ("max_tokens", "model_context_window_exceeded"),
        filtered=stop == "refusal",
        body=body,
    )


def _assistant_message(blocks: list[Json]) -> Json:
    message: Json = {"role": "assistant", "content": text_of(blocks)}
    calls = [
        {
            "id": block["id"],
            "type": "function",
            "function": {"name": block["name"], "arguments": encode(block["input"]).decode()},
        }
        for block in blocks
        if block["type"] == "tool_use"
    ]
    if calls:
        message["tool_calls"] = calls
        # Signed thinking must come back unchanged with the tools' results.
        if thinking := [b for b in blocks if b["type"] in ("thinking", "redacted_thinking")]:
            message["thinking_blocks"] = thinking
    return message


def _blocks(message: Json) -> list[Json]:
    content = _content(message.get("content"))
    if message["role"] == "tool":
        return [{"type": "tool_result", "tool_use_id": message["tool_call_id"], "content": content}]
    calls = [
        {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": decode(call["function"]["arguments"].encode(errors="replace") or b"{}"),
        }
        for call in message.get("tool_calls") or ()
    ]
    return [*map(dict, message.get("thinking_blocks") or ()), *content, *calls]


def _content(content: Any) -> list[Json]:
    if isinstance(content, str):
        content = [{"type": "text", "text": content}]
    blocks: list[Json] = []
    for part in content or ():
        if part["type"] == "image_url":
            blocks.append({"type": "image", "source": _image(part["image_url"]["url"])})
        elif part["text"].strip():  # Blank text is refused.
            blocks.append({"type": "text", "text": part["text"]})
    return blocks


def _image(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "base64", "media_type": media_type, "data": data}


def _tool(function: Json) -> Json:
    return without_nulls(
        name=function["name"],
        description=function.get("description"),
        input_schema=function.get("parameters") or {"type": "object"},
    )


def _tool_choice(request: Json) -> Json | None:
    if not request.get("tools"):
        return None
    asked = request.get("tool_choice") or "auto"
    choice: Json
    if isinstance(asked, str):
        choice = {"type": "any" if asked == "required" else asked}
    else:
        choice = {"type": "tool", "name": asked["function"]["name"]}
    if request.get("parallel_tool_calls") is False and asked != "none":
        choice["disable_parallel_tool_use"] = True
    return choice


def _output_config(response_format: Json) -> Json | None:
    if response_format.get("type") != "json_schema":
        return None
    return {"format": {"type": "json_schema", "schema": response_format["json_schema"]["schema"]}}


def _tokens(usage: Json) -> Tokens:
    cache_read = count(usage, "cache_read_input_tokens")
    cache_write = count(usage, "cache_creation_input_tokens")
    for_an_hour = count(usage.get("cache_creation") or {}, "ephemeral_1h_input_tokens")
    return Tokens(
        input=count(usage, "input_tokens") + cache_read + cache_write,
        output=count(usage, "output_tokens"),
        cache_read=cache_read,
        cache_write=cache_write,
        cache_write_1h=min(cache_write, for_an_hour),
    )
