"""A scripted model behind real HTTP on loopback, in OpenAI's two protocols and Anthropic's.

    with ModelServer(lambda request: request.prompt.upper()) as server:
        ...  # point a client at server.url, then read server.requests

It has a thread and an event loop of its own, so synchronous tests and subprocesses can use it.
"""

import asyncio
import inspect
import json
import socket
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from aiohttp import web


@dataclass(frozen=True)
class Request:
    number: int
    """Counted from 0, in order of arrival."""
    path: str
    headers: Mapping[str, str]
    body: dict
    time: float
    """By `time.monotonic`."""

    @property
    def anthropic(self):
        return self.path.endswith("/messages")

    @property
    def responses(self):
        return self.path.endswith("/responses")

    @property
    def model(self):
        return self.body.get("model")

    @property
    def messages(self):
        return self.body["input" if self.responses else "messages"]

    @property
    def key(self):
        bearer = self.headers.get("Authorization", "").removeprefix("Bearer ")
        return self.headers.get("X-Api-Key", bearer)

    @property
    def prompt(self):
        """The text of every message, the system's and tools' results included."""
        system = self.body.get("system") or self.body.get("instructions")
        contents = [system, *(each.get("content") or each.get("output") for each in self.messages)]
        return "\n".join(filter(None, map(_text, contents)))


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict | str
    """Text is the input of a custom tool, which only the Responses protocol has."""
    namespace: str | None = None


@dataclass(frozen=True)
class Reply:
    text: str | None = None
    tool_calls: Sequence[ToolCall] = ()
    reasoning: str | None = None
    truncated: bool = False
    filtered: bool = False
    input_tokens: int | None = None
    """Includes the cached ones. By default, tokens are a quarter of the characters."""
    cached_tokens: int = 0
    output_tokens: int | None = None


@dataclass(frozen=True)
class Fault:
    """`Fault(429, retry_after=1)`, `Fault(hang=True)`, `Fault(cut_off=True)` and so on."""

    status: int = 500
    message: str = "scripted fault"
    code: str | None = None
    retry_after: float | str | None = None
    hang: bool = False
    """Never answer."""
    cut_off: bool = False
    """Start a good reply, then drop the connection."""
    body: bytes | dict | None = None
    """Send exactly this, with `status`."""
    headers: Mapping[str, str] | None = None


def in_turn(*answers):
    """A script that gives these answers in order, and then repeats the last."""
    return lambda request: answers[min(request.number, len(answers) - 1)]


class ModelServer:
    """`reply` maps a Request to a str, a Reply or a Fault. It may be async, and must not block.

    Each answer is held back for `delay` seconds. With `keep=False` the ledger stays empty, for
    long runs. An exception in the script is raised again when the server stops.
    """

    def __init__(self, reply, delay=0.0, *, keep=True):
        self.reply = reply
        self.delay = delay
        self.requests = []
        self.count = 0
        self.in_flight = 0
        self.peak_in_flight = 0
        self._keep = keep
        self._errors = []

    def __enter__(self):
        listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/v1"
        started = threading.Event()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._serve(listener, started)), daemon=True
        )
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *exception):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        if self._errors:
            raise self._errors[0]

    async def _serve(self, listener, started):
        self._loop = asyncio.get_running_loop()
        self._stop = asyncio.Event()
        server = web.Server(self._handle, access_log=None, handler_cancellation=True)
        listening = await self._loop.create_server(server, sock=listener, backlog=1024)
        started.set()
        await self._stop.wait()
        listening.close()
        for connection in server.connections:
            connection.force_close()
        await asyncio.sleep(0)

    async def _handle(self, http):
        if http.path not in ("/v1/chat/completions", "/v1/messages", "/v1/responses"):
            return _fault(Fault(404, f"no such path: {http.path}"))
        body = json.loads(await http.content.read())
        request = Request(self.count, http.path, http.headers, body, time.monotonic())
        self.count += 1
        if self._keep:
            self.requests.append(request)
        self.in_flight += 1
        self.peak_in_flight = max(self.peak_in_flight, self.in_flight)
        try:
            return await self._respond(http, request)
        finally:
            self.in_flight -= 1

    async def _respond(self, http, request):
        try:
            answer = self.reply(request)
            if inspect.isawaitable(answer):
                answer = await answer
        except Exception as error:
            self._errors.append(error)
            return _fault(Fault(400, f"the script failed: {error!r}"))
        if self.delay:
            await asyncio.sleep(self.delay)
        if not isinstance(answer, Fault):
            reply = answer if isinstance(answer, Reply) else Reply(answer)
            read = (
                http.content.total_bytes if reply.input_tokens is None else 4 * reply.input_tokens
            )
            written = len(reply.text or "") // 4 + 1
            tokens = read // 4, written if reply.output_tokens is None else reply.output_tokens
            render = (
                _message if request.anthropic else _response if request.responses else _completion
            )
            return web.json_response(render(request, reply, *tokens))
        if answer.hang:
            await asyncio.Future()
        if answer.cut_off:
            response = web.StreamResponse(headers={"Content-Type": "application/json"})
            response.content_length = 1000
            await response.prepare(http)
            await response.write(b'{"id": "cut off", "choices": [{"message": {"content": "Half')
            http.transport.close()
            return response
        return _fault(answer)


def _text(content):
    if isinstance(content, list):
        parts = (part.get("text") or _text(part.get("content")) for part in content)
        return "\n".join(filter(None, parts))
    return content or ""


def _fault(fault):
    headers = {"Content-Type": "application/json", **(fault.headers or {})}
    if fault.retry_after is not None:
        headers["Retry-After"] = str(fault.retry_after)
    error = {"message": fault.message, "type": fault.code or "api_error", "code": fault.code}
    body = {"type": "error", "error": error} if fault.body is None else fault.body
    raw = body if isinstance(body, bytes) else json.dumps(body).encode()
    return web.Response(status=fault.status, body=raw, headers=headers)


def _stop_reason(reply, filtered, truncated, tools, done):
    if reply.filtered or reply.truncated:
        return filtered if reply.filtered else truncated
    return tools if reply.tool_calls else done


def _completion(request, reply, input_tokens, output_tokens):
    message = {"role": "assistant", "content": reply.text}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.tool_calls:
        message["tool_calls"] = [
            {
                "id": f"call_{request.number}_{index}",
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.arguments)},
            }
            for index, call in enumerate(reply.tool_calls)
        ]
    stop = _stop_reason(reply, "content_filter", "length", "tool_calls", "stop")
    return {
        "id": f"chatcmpl-{request.number}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": stop}],
        "usage": {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "total_tokens": input_tokens + output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        },
    }


def _response(request, reply, input_tokens, output_tokens):
    output = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        output.append({"type": "reasoning", "summary": summary, "encrypted_content": "sealed"})
    if reply.text:
        content = [{"type": "output_text", "text": reply.text, "annotations": []}]
        output.append({"type": "message", "role": "assistant", "content": content})
    for index, call in enumerate(reply.tool_calls):
        item = {"call_id": f"call_{request.number}_{index}", "name": call.name}
        if isinstance(call.arguments, str):
            item |= {"type": "custom_tool_call", "input": call.arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(call.arguments)}
        output.append(item | ({"namespace": call.namespace} if call.namespace else {}))
    reason = _stop_reason(reply, "content_filter", "max_output_tokens", None, None)
    return {
        "id": f"resp_{request.number}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": [item | {"id": f"item_{request.number}_{n}"} for n, item in enumerate(output)],
        "usage": {
            "input_tokens": input_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": input_tokens + output_tokens,
        },
    }


def _message(request, reply, input_tokens, output_tokens):
    content = []
    if reply.reasoning:
        content.append({"type": "thinking", "thinking": reply.reasoning, "signature": "signed"})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [
        {
            "type": "tool_use",
            "id": f"toolu_{request.number}_{index}",
            "name": call.name,
            "input": call.arguments,
        }
        for index, call in enumerate(reply.tool_calls)
    ]
    return {
        "id": f"msg_{request.number}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": _stop_reason(reply, "refusal", "max_tokens", "tool_use", "end_turn"),
        "stop_sequence": None,
        "usage": {
            "input_tokens": input_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "cache_creation_input_tokens": 0,
            "output_tokens": output_tokens,
        },
    }
