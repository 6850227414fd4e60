import asyncio
import json
import os
import re
from base64 import b64decode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.adapters.models import anthropic_messages
from germline.adapters.models.openai_chat import without_reasoning
from germline.adapters.models.proxy import find_proxy
from germline.adapters.models.wire import decode
from germline.evolve.errors import MachineryError, SetupError
from germline.evolve.results import Usage
from support.model_server import Fault, Reply, ToolCall

ASK = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "add", "parameters": {"type": "object"}}}]
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)


async def test_a_reply_with_its_tokens_and_cost(serve, provider, key):
    reply = Reply("Hi", reasoning="Hmm", input_tokens=1000, cached_tokens=400, output_tokens=50)
    price = {"input": 10, "cached": 1, "output": 100}
    model, server = serve(reply, provider=provider, price=price, extra_body={"top_k": 3})
    result = await model.complete(ASK)

    assert (result.output, result.truncated) == ("Hi", False)
    assert result.messages == ({"role": "assistant", "content": "Hi"},)
    assert result.usage == Usage(
        calls=1, input_tokens=1000, cached_tokens=400, output_tokens=50, cost=0.0114
    )
    assert result.seconds > 0
    (request,) = server.requests
    assert (request.prompt, request.model, request.key) == ("Be brief.\nHello", "scripted", key)
    assert request.body["top_k"] == 3
    assert "temperature" not in request.body
    assert (model.priced, model.secrets) == (True, (key,))


async def test_reasoning_that_used_every_token(serve, provider):
    model, _ = serve(Reply(None, reasoning="Hmm", truncated=True), provider=provider)
    result = await model.complete(ASK)
    assert (result.output, result.truncated) == ("", True)
    assert (model.priced, result.usage.unpriced_calls) == (False, 1)


async def test_tool_calls_go_round_with_their_reasoning(serve, provider):
    calls = [ToolCall("add", {"a": 1}), ToolCall("add", {"a": 2})]
    model, server = serve(Reply(tool_calls=calls, reasoning="Hmm"), "3", provider=provider)
    (message,) = (await model.complete(ASK, tools=TOOLS)).messages
    arguments = [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]]
    assert arguments == [{"a": 1}, {"a": 2}]

    ids = [call["id"] for call in message["tool_calls"]]
    results = [{"role": "tool", "tool_call_id": each, "content": "done"} for each in ids]
    assert (await model.complete([*ASK, message, *results], tools=TOOLS)).output == "3"
    sent = server.requests[1].body
    if provider == "openai":
        assert sent["messages"][2]["reasoning_content"] == "Hmm"
        assert (sent["messages"][3:], sent["tools"]) == (results, TOOLS)
    else:
        _, assistant, user = sent["messages"]
        assert assistant["content"] == [
            {"type": "thinking", "thinking": "Hmm", "signature": "signed"},
            {"type": "tool_use", "id": ids[0], "name": "add", "input": {"a": 1}},
            {"type": "tool_use", "id": ids[1], "name": "add", "input": {"a": 2}},
        ]
        assert [block["tool_use_id"] for block in user["content"]] == ids
        assert sent["tools"] == [{"name": "add", "input_schema": {"type": "object"}}]


async def test_anthropic_caches_the_system_message_and_thinks_on_request(serve):
    model, server = serve("Hi", provider="anthropic", reasoning_effort="high")
    await model.complete(ASK)
    assert server.requests[0].body == {
        "model": "scripted",
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [{"role": "user", "content": [{"type": "text", "text": "Hello"}]}],
        "max_tokens": 16384,
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "high"},
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("o3-mini", {"max_completion_tokens": 9}),
        ("gpt-5.5", {"max_completion_tokens": 9}),
        ("olmo2", {"max_tokens": 9, "temperature": 0.5}),
        ("gpt-35-turbo", {"max_tokens": 9, "temperature": 0.5}),
    ],
)
async def test_known_reasoning_models_get_their_own_parameters(serve, name, expected):
    model, server = serve("Hi", name=name, max_tokens=9, temperature=0.5)
    await model.complete(ASK)
    assert server.requests[0].body == {"model": name, "messages": ASK, **expected}


async def test_an_unknown_reasoning_model_teaches_its_parameters_once(serve, caplog):
    def reply(request):
        if "max_tokens" in request.body:
            return Fault(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
        if "temperature" in request.body:
            return Fault(400, "Unsupported value: 'temperature' does not support 0.5")
        return "Hi"

    model, server = serve(reply, max_tokens=9, temperature=0.5, retries=0)
    assert [(await model.complete(ASK)).output for _ in range(2)] == ["Hi", "Hi"]
    assert (server.count, server.requests[-1].body["max_completion_tokens"]) == (4, 9)
    assert caplog.text.count("does not take temperature") == 1


async def test_the_loose_replies_of_local_servers(serve):
    call = {"function": {"name": "add", "arguments": {"a": 1}}}
    message = {"content": [{"type": "text", "text": "Hi"}], "tool_calls": [call]}
    model, _ = serve(Fault(200, body={"choices": [{"message": message}]}))
    result = await model.complete(ASK)
    assert (result.output, result.usage) == ("Hi", Usage(calls=1, unpriced_calls=1))
    assert result.messages[0]["tool_calls"] == (
        {"id": "call_0", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}},
    )


async def test_lone_surrogates_in_either_direction(serve, provider):
    model, server = serve("a\ud83d b 🙂", provider=provider)
    result = await model.complete([{"role": "user", "content": "é\udc80"}])
    assert json.loads(result.model_dump_json().encode())["output"] == "a? b 🙂"
    assert server.requests[0].prompt == "é?"


async def test_many_requests_are_in_flight_at_once(serve, provider):
    everyone = asyncio.Barrier(128)

    async def reply(request):
        await everyone.wait()
        return request.prompt

    model, server = serve(reply, provider=provider)
    asks = [model.complete([{"role": "user", "content": str(n)}]) for n in range(128)]
    assert [int(each.output) for each in await asyncio.gather(*asks)] == [*range(128)]
    assert server.peak_in_flight == 128


async def test_a_local_server_needs_no_key_and_sees_nothing_ambient(serve, provider, monkeypatch):
    for name in ("OPENAI_ORG_ID", "OPENAI_ADMIN_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "private")
    headers = "authorization: Bearer private\nX-Team: private"
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", headers)
    _, proxy = serve("From the proxy")
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
    monkeypatch.setenv("no_proxy", "")
    model, server = serve("Hi", provider=provider, api_key_env=None)
    assert (await model.complete(ASK)).output == "Hi"
    assert "private" not in str(server.requests[0].headers)
    assert model.secrets == ()


async def test_a_placeholder_key_is_no_secret(serve, monkeypatch):
    monkeypatch.setenv("TEST_MODEL_KEY", "x")
    assert serve("Hi")[0].secrets == ()


async def test_a_request_has_the_headers_that_the_sdk_sends(serve, provider, key, monkeypatch):
    _, server = serve("Hi")
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url)
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "X-Team: a:b \n\nX-Cost-Centre:7")
    monkeypatch.setenv("OPENAI_ORG_ID", "org")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project")
    await serve("Unused", provider=provider, base_url=server.url)[0].complete(ASK)
    if provider == "openai":
        import openai

        async with openai.AsyncOpenAI(api_key=key) as sdk:
            await sdk.chat.completions.create(model="scripted", messages=ASK)
    else:
        import anthropic

        async with anthropic.AsyncAnthropic(api_key=key, base_url=server.url[:-3]) as sdk:
            await sdk.messages.create(model="scripted", messages=ASK, max_tokens=10)
    ours, theirs = (request.headers for request in server.requests)
    incidental = re.compile("x-stainless|user-agent|content-length|connection|accept-enc", re.I)
    names = {name.lower() for name in theirs if not incidental.match(name)}
    assert "x-team" in names and all(name in ours for name in names)
    assert all(ours[name] == theirs[name] for name in names - {"anthropic-version"})


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
async def test_a_remote_endpoint_is_reached_through_the_proxy(serve, monkeypatch, variable):
    _, proxy = serve("From the proxy")
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv(variable, f"me:word@127.0.0.1:{proxy.port}")
    model, _ = serve("Unused", base_url="http://models.invalid/v1")
    assert (await model.complete(ASK)).output == "From the proxy"
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic bWU6d29yZA=="
    monkeypatch.setenv("no_proxy", "localhost,.invalid")
    assert find_proxy(model.route) is None


@pytest.mark.parametrize(
    ("host", "exempt"),
    [
        ("models.invalid", "localhost, *"),
        ("[fd00::1]:8000", "fd00::1"),
        ("gpu:8000", "gpu:8000"),
        ("10.1.2.3:8000", "localhost, 10.0.0.1/8"),
        ("[fd00::1]", "10.0.0.0/8,fd00::/8"),
    ],
)
async def test_no_proxy_is_read_as_other_clients_read_it(serve, monkeypatch, host, exempt):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    route = serve("Unused", base_url=f"http://{host}/v1")[0].route
    for listed, proxy in ("other,172.16.0.0/12", "http://127.0.0.1:1"), (exempt, None):
        monkeypatch.setenv("no_proxy", listed)
        assert find_proxy(route) == proxy


@pytest.mark.parametrize(
    ("written", "sent"),
    [("zoë:пароль", "zoë:пароль"), ("me:%D1%8F%40", "me:я@"), ("me:a@b/c#d", "me:a@b/c#d")],
)
async def test_a_proxys_password_may_hold_any_letter(serve, monkeypatch, written, sent):
    _, proxy = serve("From the proxy")
    monkeypatch.setenv("http_proxy", f"http://{written}@127.0.0.1:{proxy.port}")
    monkeypatch.setenv("no_proxy", "")
    await serve("Unused", base_url="http://models.invalid/v1")[0].complete(ASK)
    assert b64decode(proxy.requests[0].headers["Proxy-Authorization"][6:]).decode() == sent


async def test_unreadable_certificates_are_named(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    _, server = serve("Unused")
    model, _ = serve("Unused", base_url=server.url.replace("http:", "https:"))
    with pytest.raises(SetupError, match="SSL_CERT_FILE"):
        await model.complete(ASK)


@pytest.mark.parametrize(
    ("variable", "value"),
    [("OPENAI_ORG_ID", "sesame\nx"), ("OPENAI_CUSTOM_HEADERS", "X-Pass: sesame\x01")],
)
async def test_a_header_that_cannot_be_sent_is_named(serve, monkeypatch, variable, value):
    _, server = serve("Unused")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv(variable, value)
    with pytest.raises(SetupError, match=variable) as failure:
        serve("Unused", base_url=server.url)
    assert "sesame" not in str(failure.value)


async def test_a_tunnelling_proxy_sees_no_key_and_its_password_is_never_shown(
    serve, key, monkeypatch
):
    heard = []

    async def refuse(reader, writer):
        heard.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 407 Who are you\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as proxy:
        port = proxy.sockets[0].getsockname()[1]
        monkeypatch.setenv("https_proxy", f"http://me:sesame@127.0.0.1:{port}")
        monkeypatch.setenv("no_proxy", "")
        model, _ = serve("Unused", base_url="https://models.invalid/v1", retries=0)
        with pytest.raises(MachineryError, match="407 Who are you") as failure:
            await model.complete(ASK)
    assert heard[0].startswith("CONNECT models.invalid:443") and key not in heard[0]
    assert "sesame" not in str(failure.value)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("\n<think>a\nb</think>\n\nHi </think>", "Hi </think>"),
        ("<think>never finished", ""),
        ("The template opened it.\n</think>\n\nHi", "Hi"),
        ("Write\n<think>\nhere\n</think>\nfirst", None),
        ("```\nprompt\n</think>\n```", None),
        ("<<<<<<< SEARCH\n</think>\n=======\n>>>>>>> REPLACE", None),
        ("  indented", None),
    ],
)
def test_only_leading_reasoning_is_dropped(text, answer):
    assert without_reasoning(text) == (text if answer is None else answer)


@seeded
@given(st.lists(st.sampled_from(["\ud83d", "\ude42", "🙂", "\\", "ud800", "é", '"'])).map("".join))
def test_whatever_is_decoded_is_utf8(text):
    read = json.loads(json.dumps(text))
    assert decode(json.dumps(text).encode()).encode() == read.encode(errors="replace")


@seeded
@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=2, max_size=6))
def test_a_conversation_survives_translation(texts):
    roles = ["system", *["user", "assistant"] * 3]
    chat = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    assert anthropic_messages.to_chat(anthropic_messages.from_chat({"messages": chat})) == chat
