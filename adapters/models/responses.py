"""The gateway's answers. A stream is sent once the whole reply is in, and has been recorded."""

import json
import secrets
import time
from collections.abc import Iterable, Iterator

from aiohttp import web

from germline.adapters.models.failures import RequestRefused
from germline.adapters.models.wire import Json, encode
from germline.evolve.errors import BudgetReached, GermlineError
from germline.evolve.results import Trajectory


def chat_response(model: str, reply: Trajectory, *, stream: bool, usage: bool) -> web.Response:
    """`usage` asks for the last chunk of a stream, which has counts and no choices."""
    message = dict(reply.messages[0])
    calls = message.get("tool_calls")
    finish = "length" if reply.truncated else "tool_calls" if calls else "stop"
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": int(time.time()), "model": model}
    counts = {
        "prompt_tokens": reply.usage.input_tokens,
        "completion_tokens": reply.usage.output_tokens,
        "total_tokens": reply.usage.input_tokens + reply.usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": reply.usage.cached_tokens},
    }
    if not stream:
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return _json(head | {"object": "chat.completion", "choices": [choice], "usage": counts})

    if calls:
        message["tool_calls"] = [{**call, "index": index} for index, call in enumerate(calls)]
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        *([{"choices": [], "usage": counts}] if usage else []),
    ]
    head["object"] = "chat.completion.chunk"
    return _events([*(b"data: " + _line(head | chunk) for chunk in chunks), b"data: [DONE]"])


def messages_response(message: Json, *, stream: bool) -> web.Response:
    if not stream:
        return _json(message)
    return _named_events(_message_events(message))


def responses_response(response: Json, *, stream: bool) -> web.Response:
    if not stream:
        return _json(response)
    return _named_events(
        (name, fields | {"sequence_number": number})
        for number, (name, fields) in enumerate(_response_events(response))
    )


def failure_response(failure: GermlineError) -> web.Response:
    if isinstance(failure, RequestRefused):
        return error_response(400, "invalid_request_error", str(failure))
    if isinstance(failure, BudgetReached):
        return error_response(402, "billing_error", f"the run's budget is spent: {failure}")
    # The cause may quote an account or part of a key, so only the driver learns it.
    return error_response(424, "api_error", "the model's endpoint failed; the run has the cause")


def error_response(status: int, kind: str, message: str) -> web.Response:
    """An error in a shape that both SDKs read, and that neither tries again."""
    response = _json({"type": "error", "error": {"type": kind, "message": message}}, status)
    response.headers["x-should-retry"] = "false"
    return response


def _message_events(message: Json) -> Iterator[tuple[str, Json]]:
    ending = {name: value for name, value in message.items() if name.startswith("stop_")}
    usage = message.get("usage") or {}
    opening: Json = {"content": [], "usage": usage | {"output_tokens": 0}}
    yield "message_start", {"message": message | opening | dict.fromkeys(ending)}
    for index, block in enumerate(message["content"]):
        empty, deltas = _split(block)
        yield "content_block_start", {"index": index, "content_block": block | empty}
        for delta in deltas:
            yield "content_block_delta", {"index": index, "delta": delta}
        yield "content_block_stop", {"index": index}
    yield "message_delta", {"delta": ending, "usage": usage}
    yield "message_stop", {}


def _response_events(response: Json) -> Iterator[tuple[str, Json]]:
    """Each item comes whole, with no deltas."""
    opening: Json = {"status": "in_progress", "output": [], "usage": None}
    yield "response.created", {"response": response | opening}
    for index, item in enumerate(response["output"]):
        yield "response.output_item.added", {"output_index": index, "item": item}
        yield "response.output_item.done", {"output_index": index, "item": item}
    yield f"response.{response['status']}", {"response": response}


def _split(block: Json) -> tuple[Json, list[Json]]:
    """The fields that a block starts without, and the deltas that fill them."""
    if block["type"] == "tool_use":
        arguments = encode(block["input"]).decode()
        return {"input": {}}, [{"type": "input_json_delta", "partial_json": arguments}]
    names = [name for name in ("text", "thinking", "signature") if name in block]
    return dict.fromkeys(names, ""), [
        {"type": f"{name}_delta", name: block[name]} for name in names
    ]


def _line(value: Json) -> bytes:
    # Escaped to ASCII, because some clients take Unicode's line separators for ends of lines.
    return json.dumps(value).encode()


def _json(body: Json, status: int = 200) -> web.Response:
    return web.Response(status=status, body=encode(body), content_type="application/json")


def _named_events(events: Iterable[tuple[str, Json]]) -> web.Response:
    return _events(
        b"event: %s\ndata: %s" % (name.encode(), _line({"type": name, **fields}))
        for name, fields in events
    )


def _events(events: Iterable[bytes]) -> web.Response:
    body = b"".join(event + b"\n\n" for event in events)
    return web.Response(body=body, content_type="text/event-stream")
