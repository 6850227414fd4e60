"""Who the server answers, and that it only reads."""

import json
import socket
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest

from germline.adapters.viewer.server import serving
from germline.evolve.errors import SetupError
from germline.store import Store
from support.viewing import viewing


def on_disk(folder):
    return {path: path.lstat().st_mtime_ns for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def address(planted):
    before = on_disk(planted)
    with viewing(planted) as address:
        yield urlsplit(address)
    assert on_disk(planted) == before


def ask(address, link="run/0", *, method="GET", path=None, headers=None):
    connection = HTTPConnection(address.hostname, address.port, timeout=60)
    path = path or f"{address.path}data?{urlencode({'link': link})}"
    connection.request(method, path, headers=headers or {})
    with connection.getresponse() as response:
        response.body = response.read()
    connection.close()
    return response


def test_the_page_is_on_loopback_under_a_strict_policy(address):
    response = ask(address, path=address.path)
    policy = response.headers["Content-Security-Policy"]
    assert (address.hostname, response.status) == ("127.0.0.1", 200)
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_other_sites_are_refused(address, headers):
    assert ask(address, headers=headers).status == 403


def test_a_tunnel_may_change_the_port(address):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert ask(address, headers=headers).status == 200


@pytest.mark.parametrize("path", ["/", "/data?link=run/0", "/wrong/data?link=run/0", "/%C3%A9/"])
def test_the_token_is_needed(address, path):
    response = ask(address, path=path)
    assert response.status == 404 and address.path.strip("/").encode() not in response.body


@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE", "OPTIONS"])
def test_only_reading_is_allowed(address, method):
    assert ask(address, method=method).status == 405


@pytest.mark.parametrize(
    "link",
    [
        *("", "run/-1", "candidate", "candidate/99", "candidate/best", "candidate/0/more"),
        *("file/0/..%2Fconfig", "file/0/%2Fmain.py", "file/0/notes", "file/0/", "file/0/%00"),
        *("file/0/%FF", "file/0/%ED%A0%80", "evaluation/0/none", "evaluation/0/%00"),
        "artifact/0/new%2F0000%2F/none",
    ],
)
def test_a_link_to_nothing_is_not_found(address, link):
    assert ask(address, link).status == 404


def test_an_evaluators_files_are_only_ever_served_inside_json(address):
    response = ask(address, "artifact/0/new%2F0000%2F/plot.svg")
    assert response.headers.get_content_type() == "application/json"
    assert response.headers["X-Content-Type-Options"] == "nosniff"
    assert json.loads(response.body)["picture"].startswith("data:image/svg+xml;base64,")


async def test_a_port_in_use_is_explained(planted):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        Store.open(planted, read_only=True) as run,
        pytest.raises(SetupError, match=r"already in use.*--port"),
    ):
        async with serving(run, taken.getsockname()[1]):
            pass
