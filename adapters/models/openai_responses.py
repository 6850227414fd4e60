"""OpenAI's Responses protocol. Germline only relays it, for confined code that knows no other."""

from typing import Any

from germline.adapters.models.openai_chat import read_tokens
from germline.adapters.models.wire import Json, Reply, encode

PATH = "/responses"
NATIVE = "responses"
"""The field that holds such a request. Its `messages` beside it are only for the record."""

_CALLS = ("function_call", "custom_tool_call", "tool_search_call")
_RESULTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")


def wrap(request: Json) -> Json:
    """Give a request the `messages` that every other has."""
    instructions = request.get("instructions")
    system = [{"role": "system", "content": instructions}] if instructions else []
    return {"messages": [*system, *to_chat(request["input"])], NATIVE: request}


def spell(body: Json) -> Json:
    """Rename the settings that chat completions know by other names."""
    body = dict(body)
    for name in ("max_tokens", "max_completion_tokens"):
        if name in body:
            body["max_output_tokens"] = body.pop(name)
    if effort := body.pop("reasoning_effort", None):
        body["reasoning"] = {**body.get("reasoning", {}), "effort": effort}
    return body


def to_chat(items: list[Json]) -> list[Json]:
    """The text and tool calls among the items. Those of one reply become one message."""
    messages: list[Json] = []
    for item in items:
        kind = item.get("type") or "message"
        if kind in _RESULTS:
            result = _text(item["output"]) if "output" in item else encode(item["tools"]).decode()
            call = item.get("call_id")  # Codex sends some notices as results of no call.
            messages.append({"role": "tool", "tool_call_id": call, "content": result})
        elif kind in _CALLS or item.get("role") == "assistant":
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            reply = messages[-1]
            if kind in _CALLS:
                reply.setdefault("tool_calls", []).append(_tool_call(item))
            else:
                reply["content"] = "\n".join(
                    filter(None, [reply["content"], _text(item["content"])])
                )
        elif kind in ("message", "agent_message"):
            role = "system" if item.get("role") in ("system", "developer") else "user"
            messages.append({"role": role, "content": _text(item["content"])})
    return messages


def read(body: Json) -> Reply:
    if body.get("error") or body["status"] not in ("completed", "incomplete"):
        raise ValueError("the reply broke off")
    reason = (body.get("incomplete_details") or {}).get("reason")
    replies = [each for each in to_chat(body["output"]) if each["role"] == "assistant"]
    return Reply(
        replies[-1] if replies else {"role": "assistant", "content": ""},
        read_tokens(body["usage"], "input", "output") if body.get("usage") else None,
        truncated=reason == "max_output_tokens",
        filtered=reason == "content_filter",
        body=body,
    )


def _text(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(filter(None, (part.get("text") or part.get("refusal") for part in content)))


def _tool_call(item: Json) -> Json:
    """A custom tool takes free text, where a function takes JSON."""
    arguments = {"input": item["input"]} if "input" in item else item["arguments"]
    function = {
        "name": item.get("name", "tool_search"),
        "arguments": arguments if isinstance(arguments, str) else encode(arguments).decode(),
    }
    return {"id": item["call_id"], "type": "function", "function": function}
