import asyncio
import json
import socket
import sys
import threading
from contextlib import AsyncExitStack
from dataclasses import replace
from types import SimpleNamespace

import aiohttp
import pytest

from germline.adapters.models import listener, screening
from germline.adapters.models.failures import RequestRefused
from germline.adapters.models.gateway import Gateway
from germline.evolve.errors import BudgetReached, MachineryError, SetupError
from germline.evolve.results import Trajectory
from support.model_server import Fault, Reply, ToolCall

CHAT, MESSAGES, RESPONSES = "/v1/chat/completions", "/v1/messages", "/v1/responses"
ASK = [{"role": "user", "content": "Hello"}]
CALLS = Reply("Adding\u2028up", [ToolCall("add", {"a": 1})], reasoning="Hmm", output_tokens=7)


@pytest.fixture
async def open_gateway(serve):
    """Put a gateway before a scripted server. It admits as many requests as `budget`."""
    async with AsyncExitStack() as stack:

        async def start(*answers, concurrency=4, budget=1000, **settings):
            model, server = serve(*answers, **settings)
            records, left = [], iter(range(budget))

            def admit():
                if next(left, None) is None:
                    raise BudgetReached("$1.00 of $1.00")

            gateway = Gateway(
                [model],
                admit=admit,
                record=lambda name, reply: records.append((name, reply)),
                concurrency=concurrency,
            )
            await stack.enter_async_context(gateway)
            return SimpleNamespace(lease=gateway.lease, server=server, records=records)

        yield start


async def post(lease, path=CHAT, *, raw=None, headers=None, **fields):
    body = raw or json.dumps({"model": "scripted", "messages": ASK, **fields}).encode()
    headers = {"Authorization": f"Bearer {lease.token}", **(headers or {})}
    url = f"http://127.0.0.1:{lease.port}{path}"
    async with aiohttp.request("POST", url, data=body, headers=headers) as response:
        return response.status, await response.json()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


def held(answer):
    """A script that answers only once the test lets it."""
    release = threading.Event()

    async def reply(request):
        await until(release.is_set)
        return answer

    return reply, release


@pytest.mark.parametrize("stream", [False, True])
async def test_the_openai_sdk_reaches_either_provider(open_gateway, provider, key, stream):
    import openai

    run = await open_gateway(CALLS, provider=provider, price={"input": 0, "output": 1e6})
    async with run.lease() as lease:
        env = lease.env
        ask = {"model": env["GERMLINE_MODEL"], "messages": ASK}
        sdk = openai.AsyncOpenAI(base_url=env["OPENAI_BASE_URL"], api_key=env["OPENAI_API_KEY"])
        async with sdk:
            if stream:
                options = {"include_usage": True}
                async with sdk.chat.completions.stream(**ask, stream_options=options) as events:
                    completion = await events.get_final_completion()
            else:
                completion = await sdk.chat.completions.create(**ask)
            (choice,) = completion.choices
            (call,) = choice.message.tool_calls
            assert (choice.message.content, choice.finish_reason) == (CALLS.text, "tool_calls")
            assert (call.function.name, call.function.arguments) == ("add", '{"a": 1}')
            assert completion.usage.completion_tokens == 7

            result = {"role": "tool", "tool_call_id": call.id, "content": "1"}
            await sdk.chat.completions.create(**ask | {"messages": [*ASK, choice.message, result]})

    assert "Hmm" in json.dumps(run.server.requests[1].body)
    assert [each["role"] for each in lease.messages] == ["user", "assistant", "tool", "assistant"]
    assert len(Trajectory(messages=lease.messages).messages) == 4
    assert (lease.usage.calls, lease.usage.cost, lease.failure) == (2, 14, None)
    assert [(name, reply.usage.cost) for name, reply in run.records] == [("scripted", 7)] * 2
    assert run.server.requests[0].key == key
    assert key not in str(env)


@pytest.mark.parametrize("stream", [False, True])
async def test_the_anthropic_sdk(open_gateway, stream):
    import anthropic

    run = await open_gateway(CALLS, provider="anthropic")
    ask = {"model": "scripted", "max_tokens": 99, "system": "Be brief.", "messages": ASK}
    async with run.lease() as lease:
        url, token = lease.env["ANTHROPIC_BASE_URL"], lease.env["ANTHROPIC_API_KEY"]
        async with anthropic.AsyncAnthropic(base_url=url, api_key=token) as sdk:
            if stream:
                async with sdk.messages.stream(**ask) as events:
                    message = await events.get_final_message()
            else:
                message = await sdk.messages.create(**ask)

    thinking, text, call = message.content
    assert (thinking.thinking, thinking.signature, text.text) == ("Hmm", "signed", CALLS.text)
    assert (call.input, message.stop_reason) == ({"a": 1}, "tool_use")
    assert message.usage.output_tokens == lease.usage.output_tokens == 7
    assert run.server.requests[0].body == ask
    assert [each["content"] for each in lease.messages] == ["Be brief.", "Hello", CALLS.text]


async def test_a_token_serves_only_its_own_lease_and_dies_with_it(open_gateway):
    run = await open_gateway("Hi", provider="anthropic")
    async with run.lease() as lease, run.lease() as other:
        for wrong in (other.token, "", "é"):
            assert (await post(lease, headers={"Authorization": f"Bearer {wrong}"}))[0] == 401
        assert (await post(lease, "/v1/files"))[0] == 404
        assert (run.server.count, lease.failure) == (0, None)
        in_header = {"Authorization": "", "x-api-key": lease.token}
        assert (await post(lease, f"{MESSAGES}?beta=true", headers=in_header))[0] == 200
        reader, writer = await asyncio.open_connection("127.0.0.1", lease.port)
        await post(lease)
    assert await reader.read() == b""
    writer.close()
    async with run.lease() as later:
        assert (await post(later, headers={"Authorization": f"Bearer {lease.token}"}))[0] == 401


async def test_the_caller_chooses_no_upstream_header_or_setting(open_gateway, key):
    run = await open_gateway("Hi", temperature=0.2, max_tokens=50)
    elsewhere = {"api_base": "elsewhere", "models": ["other"], "web_search_options": {}}
    async with run.lease() as lease:
        headers = {"X-Extra": "chosen", "OpenAI-Project": "chosen"}
        await post(lease, headers=headers, temperature=1, max_tokens=999, seed=3, **elsewhere)
        await post(lease, max_completion_tokens=5)
    first, second = run.server.requests
    settings = {"temperature": 0.2, "max_tokens": 50, "seed": 3}
    assert first.body == {"model": "scripted", "messages": ASK, **settings}
    assert second.body["max_tokens"] == 5
    assert first.key == key
    assert "chosen" not in str(first.headers)


def saying(*blocks, **fields):
    return {"messages": [{"role": "user", "content": list(blocks), **fields}]}


LINKED = {"type": "image", "source": {"type": "url", "url": "link"}}
DEEP_CALL = {"id": "1", "function": {"name": "add", "arguments": "[" * 99 + "]" * 99}}


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        (CHAT, {"model": "other"}, "choose from: scripted"),
        (CHAT, {"n": 50}, "n must be 1"),
        (CHAT, {"max_tokens": "many"}, "whole number"),
        (CHAT, {"messages": []}, "one message or more"),
        (CHAT, {"messages": ["Hello"]}, "needs a role"),
        (CHAT, {"messages": [{"role": "tool"}]}, "malformed"),
        (CHAT, {"tools": [{"type": "web_search"}]}, "outside the sandbox"),
        (CHAT, saying({"type": "image_url", "image_url": {"url": "link"}}), "outside the sandbox"),
        (CHAT, saying(thinking_blocks=[LINKED]), "outside the sandbox"),
        (MESSAGES, {"tools": [{"type": "web_fetch_20250910"}]}, "outside the sandbox"),
        (MESSAGES, saying({"type": "tool_result", "content": [LINKED]}), "outside the sandbox"),
        (RESPONSES, {"input": "Hello"}, "not OpenAI's"),
        (CHAT, {"raw": b"{"}, "malformed"),
        (CHAT, {"raw": b"[]"}, "JSON object"),
        (CHAT, {"raw": b"[" * 100_000}, "malformed"),
        (CHAT, {"raw": b'{"a":' * 70 + b"1" + b"}" * 70}, "nested more than 64"),
        (CHAT, saying(tool_calls=[DEEP_CALL]), "nested more than 64"),
        (CHAT, {"raw": b"[" + b"0," * 200_000 + b"0]"}, "more than 150,000 values"),
        (CHAT, {"raw": b" " * (2**20 + 1)}, "larger than 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_a_refused_request_goes_no_further(open_gateway, monkeypatch, path, fields, cause):
    monkeypatch.setattr(screening, "MAX_BODY_BYTES", 2**20)
    monkeypatch.setattr(screening, "MAX_VALUES", 150_000)
    run = await open_gateway("Hi", provider="anthropic")
    async with run.lease() as lease:
        status, body = await post(lease, path, **fields)
    assert (status, run.server.count, type(lease.failure)) == (400, 0, RequestRefused)
    assert cause in body["error"]["message"]


async def test_an_inline_image_passes(open_gateway):
    run = await open_gateway("Hi", provider="anthropic")
    async with run.lease() as lease:
        image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
        await post(lease, **saying(image))
    (block,) = run.server.requests[0].messages[0]["content"]
    assert block["source"] == {"type": "base64", "media_type": "image/png", "data": "AAAA"}


async def test_messages_are_only_for_anthropic_models(open_gateway):
    run = await open_gateway("Hi")
    async with run.lease() as lease:
        assert f"use {CHAT}" in (await post(lease, MESSAGES))[1]["error"]["message"]


async def test_a_spent_budget_outranks_an_earlier_failure(open_gateway):
    run = await open_gateway(Fault(500), retries=0, budget=1)
    async with run.lease() as lease:
        await post(lease)
        status, body = await post(lease)
    assert (status, body["error"]["message"]) == (402, "the run's budget is spent: $1.00 of $1.00")
    assert (type(lease.failure), run.server.count) == (BudgetReached, 1)


@pytest.mark.parametrize(
    ("answer", "status", "kind", "paid"),
    [
        (Fault(500, "account details"), 424, MachineryError, 0),
        (Fault(401, "account details"), 424, SetupError, 0),
        (Fault(400, "prompt is too long"), 400, RequestRefused, 0),
        (Reply("Hal", filtered=True), 400, RequestRefused, 1),
    ],
)
async def test_a_failed_request_marks_the_lease(open_gateway, answer, status, kind, paid):
    run = await open_gateway(answer, "Hi", retries=0)
    async with run.lease() as lease:
        got, body = await post(lease)
        assert (got, lease.usage.calls, len(run.records)) == (status, paid, paid)
        assert "account details" not in str(body)
        assert (await post(lease))[0] == 200
    assert type(lease.failure) is kind


async def test_a_retry_that_succeeds_is_no_failure(open_gateway):
    run = await open_gateway(Fault(500), Fault(cut_off=True), "Hi", budget=1)
    async with run.lease() as lease:
        assert (await post(lease))[0] == 200
    assert lease.failure is None


async def test_a_job_that_ends_during_an_outage_is_not_to_blame(open_gateway):
    run = await open_gateway(Fault(503, "overloaded"), retries=10**6)
    async with run.lease() as lease:
        asking = asyncio.create_task(post(lease))
        await until(lambda: run.server.count > 1)
    assert "overloaded" in str(lease.failure)
    with pytest.raises(aiohttp.ClientError):
        await asking
    await until(lambda: not lease.retrying)


async def test_what_is_in_flight_is_recorded_and_what_is_queued_is_dropped(serve):
    reply, release = held("Hi")
    model, server = serve(reply)
    records = []
    gateway = Gateway(
        [model], admit=lambda: None, record=lambda *each: records.append(each), concurrency=1
    )
    async with gateway:
        async with gateway.lease() as lease:
            asking = asyncio.gather(post(lease), post(lease), return_exceptions=True)
            await until(lambda: server.in_flight)
        assert all(isinstance(each, aiohttp.ClientError) for each in await asking)
        release.set()
    assert ([reply.output for _, reply in records], server.count) == (["Hi"], 1)


async def test_concurrency_is_shared_by_all_leases(open_gateway):
    reply, release = held("Hi")
    run = await open_gateway(reply, concurrency=3)
    async with run.lease() as one, run.lease() as two:
        asking = asyncio.gather(*map(post, [one, two] * 5))
        await until(lambda: run.server.in_flight >= 3)
        await post(one, "/v1/nothing")  # Lets the others reach the queue.
        release.set()
        await asking
    assert (run.server.peak_in_flight, one.usage.calls, two.usage.calls) == (3, 5, 5)


async def test_a_reply_that_cannot_be_recorded_stops_the_driver(serve):
    def record(name, reply):
        raise OSError("No space left on device")

    model, _ = serve("Hi")
    with pytest.raises(OSError, match="No space"):
        async with Gateway([model], admit=lambda: None, record=record, concurrency=1) as gateway:
            async with gateway.lease() as lease:
                assert (await post(lease))[0] == 424
            pytest.fail("the lease should have raised")


async def test_connections_are_limited(open_gateway, monkeypatch):
    monkeypatch.setattr(listener, "MAX_CONNECTIONS", 1)
    run = await open_gateway("Hi")
    async with run.lease() as lease, run.lease() as other:
        _, writer = await asyncio.open_connection("127.0.0.1", lease.port)
        with pytest.raises(aiohttp.ClientError):
            await post(lease)
        assert (await post(other))[0] == 200
        writer.close()


JOB = """
import ctypes, fcntl, http.client, json, os, socket, struct, sys
if ctypes.CDLL(None).unshare(0x10000000 | 0x40000000):  # a user and a network namespace
    sys.exit(77)
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # loopback up
listener = socket.create_server(("127.0.0.1", 8099))
socket.send_fds(socket.socket(fileno=0), [b"."], [listener.fileno()])
connection = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
body = json.dumps({"messages": [{"role": "user", "content": "Hello"}]})
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
connection.request("POST", "/v1/chat/completions", body, headers)
print(json.load(connection.getresponse())["choices"][0]["message"]["content"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs namespaces")
async def test_a_job_in_its_own_network_namespace(open_gateway):
    run = await open_gateway("Hi")
    ours, theirs = socket.socketpair()
    async with run.lease(8099) as lease:
        with ours, theirs:
            job = await asyncio.create_subprocess_exec(
                sys.executable,
                "-c",
                JOB,
                env=lease.env,
                stdin=theirs,
                stdout=asyncio.subprocess.PIPE,
            )
            theirs.close()
            _, descriptors, *_ = await asyncio.to_thread(socket.recv_fds, ours, 1, 1)
        if not descriptors:
            await job.wait()
            pytest.skip("this system gives no usable network namespace")
        listening = socket.socket(fileno=descriptors[0])
        await lease.serve(listening)
        assert (await job.communicate())[0] == b"Hi\n"
    assert (lease.usage.calls, listening.fileno()) == (1, -1)


@pytest.mark.parametrize("stream", [False, True])
async def test_the_openai_sdk_gets_responses(open_gateway, key, stream):
    import openai

    reply = replace(CALLS, input_tokens=10, cached_tokens=4)
    run = await open_gateway(reply, price={"input": 1e6, "cached": 0, "output": 1e6})
    async with run.lease() as lease:
        url = lease.env["OPENAI_BASE_URL"]
        async with openai.AsyncOpenAI(base_url=url, api_key=lease.token) as sdk:
            ask = {"model": "scripted", "instructions": "Be brief.", "input": "Hello"}
            if stream:
                async with sdk.responses.stream(**ask) as events:
                    response = await events.get_final_response()
            else:
                response = await sdk.responses.create(**ask)
    call = response.output[-1]
    assert (response.output_text, call.name, call.arguments) == (CALLS.text, "add", '{"a": 1}')
    assert (lease.usage.cached_tokens, lease.usage.cost, len(run.records)) == (4, 13, 1)
    assert [each["content"] for each in lease.messages] == ["Be brief.", "Hello", CALLS.text]
    assert lease.messages[-1]["tool_calls"][0]["id"] == call.call_id
    assert run.server.requests[0].key == key


@pytest.mark.parametrize("name", ["scripted", "gpt-5"])
async def test_responses_have_the_models_settings_and_no_stored_state(open_gateway, name):
    run = await open_gateway(
        Reply("Hi", truncated=True), name=name, max_tokens=50, reasoning_effort="low"
    )
    chosen = {
        "reasoning": {"effort": "high", "summary": "auto", "mode": "pro"},
        "include": ["reasoning.encrypted_content", "web_search_call.results"],
        "max_output_tokens": 999,
        "store": True,
        "background": True,
        "service_tier": "priority",
        "previous_response_id": "resp_1",
        "conversation": "conv_1",
        "prompt": {"id": "pmpt_1"},
    }
    async with run.lease() as lease:
        _, response = await post(lease, RESPONSES, model=name, input=ASK, **chosen)
    assert run.server.requests[0].body == {
        "model": name,
        "input": ASK,
        "reasoning": {"effort": "low", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": 50,
        "store": False,
    }
    assert response["status"] == "incomplete" and run.records[0][1].truncated


BROWSER = {"type": "web_search"}
LINKED_INPUT = {"type": "input_image", "image_url": "link"}


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [BROWSER]},
        {"tools": [{"type": "tool_search"}]},
        {"tools": [{"type": "namespace", "tools": [{"type": "mcp"}]}]},
        {"tool_choice": BROWSER},
        {"input": [{"type": "additional_tools", "tools": [BROWSER]}]},
        {"input": [{"type": "tool_search_output", "tools": [BROWSER]}]},
        {"input": [{"type": "configuration_update", "tools": {"add": [BROWSER]}}]},
        {"input": [{"id": "stored"}]},
        {"input": [{"role": "user", "content": [LINKED_INPUT]}]},
        {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "stored"}]}]},
        {"input": [{"type": "function_call_output", "output": [LINKED_INPUT]}]},
    ],
)
async def test_responses_reach_nothing_outside(open_gateway, fields):
    run = await open_gateway("Hi")
    async with run.lease() as lease:
        status, body = await post(lease, RESPONSES, **{"input": ASK} | fields)
    assert (status, run.server.count) == (400, 0)
    assert "outside the sandbox" in body["error"]["message"]


async def test_only_known_headers_pass_and_none_from_the_body(open_gateway):
    run = await open_gateway("Hi", provider="anthropic")
    betas = "effort-2025-11-24, mcp-client-2025-11-20,interleaved-thinking-2025-05-14"
    smuggled = json.dumps({"messages": ASK, "headers": {"X-Extra": "1"}, "responses": {"a": 1}})
    async with run.lease() as lease:
        await post(lease, MESSAGES, headers={"Anthropic-Beta": betas})
        for path in (MESSAGES, CHAT):
            assert (await post(lease, path, raw=smuggled))[0] == 200
    first, *others = run.server.requests
    assert first.headers["anthropic-beta"] == "effort-2025-11-24,interleaved-thinking-2025-05-14"
    assert "headers" not in first.body
    assert all(each.anthropic and "X-Extra" not in each.headers for each in others)
