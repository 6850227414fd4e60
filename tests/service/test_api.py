"""The service as an HTTP client meets it."""

import http.client
import io
import json
import stat
import tarfile
from itertools import count

import pytest

from germline.adapters import tasks
from germline.adapters.programs import with_conventions
from germline.adapters.service.guard import service_token
from germline.adapters.service.protocol import WireObject
from germline.adapters.service.server import serve
from germline.adapters.service.settings import configure
from germline.store import Store, StoreError
from germline.store.transfer import added_objects, named_objects
from support.remote import TOKEN, Gate, Service, driving, make_open_task
from support.runs import wait_for

NOTIFY = "notify/generation_complete"
FUNCTIONS = """
    def main(program_path, results_dir):
        return {"combined_score": 1.5}

    def other(program_path, results_dir):
        return {"combined_score": 2.5, "correct": False, "error": "not quite"}
"""


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    return make_open_task(tmp_path_factory.mktemp("api") / "task", {"functions.py": FUNCTIONS})


@pytest.fixture(scope="module")
def service(task):
    names = ["evaluate.py", "functions.py", "functions.py:other"]
    flags = [f"--primary-evaluator={task}/{name}" for name in names]
    flags += ["--workers=1", "--set=limits.queue=1", "--set=limits.request_mb=1"]
    with Service(task.with_name("service"), *flags, "--set=limits.archives_mb=0.15") as service:
        yield service


@pytest.fixture(scope="module")
def order(service, task):
    """Makes the request for a candidate, once the service has the start."""
    keys = count()
    with Store.init(task.with_name("store")) as store:
        start = store.create({"main.py": b""}, {"program": ["main.py"]})

        def order(code=None, **fields):
            snapshot = start.draft({"main.py": code.encode()}) if code else start
            objects = [WireObject.of(each).model_dump() for each in added_objects(snapshot)]
            ours = {"run": {"id": "test"}, "key": str(next(keys)), "evaluator_module": "evaluate"}
            return ours | {"snapshot": snapshot.id, "objects": objects} | fields

        first = order()
        while (answer := service.ask(NOTIFY, first))[0] == 409:
            missing = named_objects(start, answer[1]["missing"])
            first["objects"] = [WireObject.of(each).model_dump() for each in missing]
        finish(service, first)
        yield order


def finish(service, request):
    status, accepted = service.ask(NOTIFY, request)
    assert status == 202, accepted
    return service.ask(f"jobs/{accepted['job_id']}?wait=60")[1]


def test_a_job_is_accepted_at_once_and_runs_once_however_often_it_is_ordered(service, order, task):
    gate = Gate(task, "once")
    request = order(f"{gate.code}score = 7")
    job_id = service.ask(NOTIFY, request)[1]["job_id"]
    wait_for(lambda: gate.starts)
    assert service.ask(f"jobs/{job_id}?wait=0.05")[1]["status"] == "running"
    assert service.ask(NOTIFY, request)[1]["job_id"] == job_id
    gate.open()
    done = finish(service, request)
    assert (done["status"], done["results"]["score"]) == ("done", 7)
    assert finish(service, request) == done and gate.starts == 1
    with tarfile.open(fileobj=io.BytesIO(service.ask(f"jobs/{job_id}/files")[1])) as files:
        assert json.load(files.extractfile("metrics.json"))["combined_score"] == 7


def test_a_request_chooses_among_the_services_evaluators_and_no_others(service, order, task):
    assert finish(service, order(evaluator_module="a.functions"))["results"]["score"] == 1.5
    other = finish(service, order(evaluator_module="functions", evaluator_function="other"))
    assert other["results"]["error_message"] == "not quite"
    for module, function in [(f"{task}/initial.py", "main"), ("evaluate", "other"), (None, "main")]:
        request = order(evaluator_module=module, evaluator_function=function)
        status, problem = service.ask(NOTIFY, request)
        assert status == 409 and "evaluate:main, functions:main" in problem["detail"]
    assert "has changed" in service.ask(NOTIFY, order(fingerprint="old"))[1]["detail"]
    for field in ("results_dir", "program_path", "code_path"):
        status, problem = service.ask(NOTIFY, order(**{field: str(task)}))
        assert status == 422 and field in problem["detail"]


def test_a_timeout_is_never_passed_off_as_one_under_a_longer_limit(service, order):
    request = order("import time; time.sleep(0.1)")
    assert finish(service, request | {"timeout": 0.01})["results"]["status"] == "timeout"
    assert finish(service, request | {"timeout": 60})["results"]["status"] == "ok"
    status, problem = service.ask(NOTIFY, request | {"timeout": 301})
    assert status == 409 and "after 300 s" in problem["detail"]


@pytest.mark.parametrize(("settings", "function"), [({}, "main"), ({"function": "other"}, "other")])
def test_it_calls_the_function_that_a_run_would(tmp_path, settings, function):
    task = make_open_task(tmp_path / "task", {"evaluate.py": FUNCTIONS}, evaluator=settings)
    (served,), _ = configure([f"{task}/evaluate.py"], None, tasks.Overrides())
    local = with_conventions(tasks.configure(tasks.task_settings(task), tasks.Overrides()))
    assert served.config.evaluator.function == local.evaluator.function == function


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1], TOKEN + "é"])
def test_every_address_needs_the_token(service, token):
    for path in ("evaluators", "analysis", f"jobs/{'0' * 32}", "/openapi.json", "/elsewhere"):
        assert service.ask(path, token=token)[0] == 401
    assert service.ask(NOTIFY, {}, token=token)[0] == 401


def test_it_describes_itself_and_listens_on_loopback(service):
    paths = service.ask("/openapi.json")[1]["paths"]
    assert {f"/api/v1/{NOTIFY}", "/api/v1/jobs/{job_id}", "/api/v1/analysis"} <= paths.keys()
    assert service.url.startswith("http://127.0.0.1:")
    assert service.ask("analysis")[1]["diagnosis"] == ""


def test_bad_requests_are_named(service, order):
    assert service.ask(f"jobs/{'0' * 32}")[0] == 404
    assert service.ask(NOTIFY, b"{")[0] == 422
    assert service.ask(NOTIFY, b"[" * 100_000)[0] in (400, 422)
    assert service.ask(NOTIFY, order(subject="\ud800", generation=-1))[0] == 422
    status, problem = service.ask("objects", {"objects": [{"kind": "blob", "content": "é"}]})
    assert (status, problem["detail"]) == (409, "An object's content is not base64")
    for subject in ("\0\nGeneration: 5", "--amend"):
        assert finish(service, order(f"# {subject!r}", subject=subject))["status"] == "done"


@pytest.mark.parametrize("chunked", [False, True])
def test_a_request_that_is_too_large_gets_413(service, chunked):
    connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    headers |= {} if chunked else {"Content-Length": str(2**40)}
    connection.request(
        "POST", "/api/v1/objects", [b" " * (2**20 + 1)] if chunked else None, headers
    )
    response = connection.getresponse()
    assert response.status == 413 and b"limits.request_mb" in response.read()
    connection.close()


def test_a_full_queue_gets_429_and_a_cancelled_job_makes_room(service, order, task):
    gate = Gate(task, "queue")
    requests = [order(gate.code) for _ in range(3)]
    answers = [service.ask(NOTIFY, each) for each in requests]
    assert [status for status, _ in answers] == [202, 202, 429]
    assert service.ask(f"jobs/{answers[1][1]['job_id']}/cancel", b"")[1]["status"] == "cancelled"
    assert service.ask(NOTIFY, requests[2])[0] == 202
    gate.open()
    assert [finish(service, requests[n])["status"] for n in (0, 2, 1)] == ["done"] * 3


def test_large_results_make_room_for_each_other_and_are_made_again(service, order):
    requests = [
        order("open(results + '/large', 'wb').write(os.urandom(100_000))") for _ in range(2)
    ]
    first, second = (f"jobs/{finish(service, each)['job_id']}/files" for each in requests)
    assert (service.ask(first)[0], service.ask(second)[0]) == (404, 200)
    finish(service, requests[0])
    assert service.ask(first)[0] == 200


async def test_a_snapshot_larger_than_a_request_goes_in_parts(service, task, tmp_path):
    settings = service.settings | {"evaluator_module": "evaluate"}
    async with driving(task, tmp_path / "run", **settings) as driver:
        files = {f"part{n}": bytes([n]) * 2**19 for n in range(5)}
        root = driver.store.create(files | {"main.py": b""}, {"all": ["*"]})
        job = driver.job("score = os.path.getsize(checkout + '/part4')", root)
        assert (await driver.executor.run(job)).score == 2**19


async def test_it_makes_a_private_token_and_keeps_it(tmp_path, task, monkeypatch):
    with Service(tmp_path / "service", f"--task={task}", env={}) as service:
        file = service.folder / "token"
        token = file.read_text().strip()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
        assert service.ask("evaluators", token=token)[0] == 200
        assert service.ask("evaluators")[0] == 401
        with pytest.raises(StoreError, match="already being run"):
            await serve(service.folder, *configure([], task, tasks.Overrides()), "127.0.0.1", 0)
    assert service.process.returncode == 0 and token not in service.log.read_text()
    monkeypatch.delenv("GERMLINE_TOKEN")
    assert service_token(file) == token
