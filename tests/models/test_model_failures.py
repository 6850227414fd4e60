import asyncio
import json
import socket
import time
import traceback
from email.utils import formatdate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from germline.adapters.models.client import connect
from germline.adapters.models.config import ModelConfig
from germline.adapters.models.failures import RequestRefused, read_failure
from germline.evolve.errors import GermlineError, MachineryError, SetupError
from support.model_server import Fault, ModelServer, Reply

ASK = [{"role": "user", "content": "Hello"}]


async def test_passing_faults_are_retried(serve, provider):
    faults = [
        Fault(429, "You exceeded your current quota of requests a minute", retry_after=0),
        Fault(500),
        Fault(529, retry_after="soon"),
        Fault(502, body=b"<html>Bad gateway</html>"),
        Fault(cut_off=True),
        Fault(200, body=b'{"choices": [{"mess'),
        Fault(200, body=b""),
        Fault(200, body=b"not gzip", headers={"Content-Encoding": "gzip"}),
        Fault(200, body={"choices": []}),
        Fault(200, body={"error": {"code": 502, "message": "the provider is down"}}),
    ]
    faults = [*faults, "Hi"]
    model, server = serve(*faults, provider=provider, retries=len(faults) - 1)
    result = await model.complete(ASK)
    assert (result.output, result.usage.calls, server.count) == ("Hi", 1, len(faults))


async def test_a_hang_is_timed_out_and_retried(serve, provider):
    model, server = serve(Fault(hang=True), "Hi", provider=provider, timeout=0.3, retries=30)
    assert (await model.complete(ASK)).output == "Hi"
    assert server.count >= 2


async def test_spent_retries_are_a_failure_of_the_machinery(serve, provider):
    model, server = serve(Fault(503, "overloaded"), provider=provider, retries=2)
    with pytest.raises(MachineryError, match=r"HTTP 503: overloaded \(attempt 3 of 3\)"):
        await model.complete(ASK)
    assert server.count == 3


async def test_retry_after_holds_back_every_call(serve):
    model, server = serve(Fault(429, retry_after=0.3), "Hi")
    told = asyncio.Event()
    first = asyncio.create_task(model.exchange({"messages": ASK}, lambda error: told.set()))
    await told.wait()
    await asyncio.gather(first, model.complete(ASK))
    refused, *later = server.requests
    assert [each.time - refused.time >= 0.3 for each in later] == [True, True]


def test_retry_after_in_each_form():
    def wait(headers):
        return read_failure(429, headers, b"", proven=True).wait

    assert wait({"retry-after-ms": "1500", "retry-after": "2"}) == 1.5
    assert 3000 < wait({"retry-after": formatdate(time.time() + 3600, usegmt=True)}) <= 3600
    assert [wait({"retry-after": each}) for each in ("-1", "nan", "a:b")] == [0, None, None]


@pytest.mark.parametrize(
    ("fault", "kind", "advice"),
    [
        (Fault(401, "Incorrect key"), SetupError, "check the key in TEST_MODEL_KEY"),
        (Fault(400, body=b'[{"error": {"message": "API key not valid"}}]'), SetupError, "the key"),
        (Fault(404, "model: scripted"), SetupError, "model's name"),
        (Fault(400, "scripted is not a valid model ID"), SetupError, "model's name"),
        (Fault(429, code="insufficient_quota"), SetupError, "used up"),
        (Fault(400, "Your credit balance is too low"), SetupError, "used up"),
        (Fault(200, body={"error": {"code": 402, "message": "Pay"}}), SetupError, "used up"),
        (Fault(400, "temperature: at most 1"), SetupError, "model's settings"),
        (Fault(200, body=b"<p>", headers={"Content-Type": "text/html"}), SetupError, "base_url"),
        (Fault(400, "Too much", code="context_length_exceeded"), RequestRefused, "Too much"),
        (Fault(400, "prompt is too long: 9 tokens > 8"), RequestRefused, "too long"),
        (Fault(403, "Your input was flagged"), RequestRefused, "flagged"),
        (Fault(429, "Request too large for this model"), RequestRefused, "too large"),
        (Fault(400, "roles must alternate"), RequestRefused, "alternate"),
        (Fault(400, "Bad tool name 'insufficient_quota'"), RequestRefused, "tool name"),
        (Fault(429, retry_after=86400), MachineryError, "a wait of 86400 s"),
    ],
)
async def test_what_a_retry_cannot_mend_fails_at_once(serve, provider, fault, kind, advice):
    model, server = serve(fault, provider=provider, temperature=2)
    with pytest.raises(kind, match=advice):
        await model.complete(ASK)
    assert server.count == 1


async def test_a_filtered_reply_is_refused_with_what_it_cost(serve, provider):
    model, server = serve(Reply("Hal", filtered=True, output_tokens=7), provider=provider)
    with pytest.raises(RequestRefused, match="content filter") as refusal:
        await model.complete(ASK)
    assert (refusal.value.usage.output_tokens, server.count) == (7, 1)


async def test_a_redirect_is_not_followed(serve, provider):
    _, elsewhere = serve("Hi")
    moved = Fault(307, headers={"Location": f"{elsewhere.url}/chat/completions"})
    with pytest.raises(SetupError, match="base_url"):
        await serve(moved, provider=provider)[0].complete(ASK)
    assert elsewhere.count == 0


async def test_an_endpoint_that_was_never_there(serve, provider):
    with socket.socket() as bound_but_not_listening:
        bound_but_not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_but_not_listening.getsockname()[1]}/v1"
        with pytest.raises(SetupError, match="server is running"):
            await serve("Hi", provider=provider, base_url=url)[0].complete(ASK)


async def test_an_endpoint_that_went_away_may_come_back():
    with ModelServer(lambda request: "Hi") as server:
        model = connect(ModelConfig(name="m", base_url=server.url, retries=2))
        await model.complete(ASK)
    with socket.socket() as keep_the_port:
        keep_the_port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        keep_the_port.bind(("127.0.0.1", server.port))
        with pytest.raises(MachineryError, match="attempt 3 of 3"):
            await model.complete(ASK)
    await model.aclose()


@pytest.mark.parametrize("status", [200, 400, 401, 500])
async def test_no_error_or_log_holds_the_key(serve, provider, key, status, caplog):
    caplog.set_level("INFO")
    said = f"\x1b[2J{key} is bad {'.' * 440}{key}"
    model, _ = serve(Fault(status, said), provider=provider, retries=1)
    with pytest.raises(GermlineError, match=r"\[key\] is bad") as failure:
        await model.complete(ASK)
    shown = "".join(traceback.format_exception(failure.value)) + caplog.text
    assert key[:8] not in shown
    assert "\x1b[2J" not in shown


JSON = st.recursive(
    st.none() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["error", "message", "code"]), inner)
    ),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(st.binary() | JSON.map(lambda value: json.dumps(value).encode()))
def test_any_body_of_a_server_error_is_retried(raw):
    assert read_failure(503, {}, raw, proven=False).cause == "passing"
