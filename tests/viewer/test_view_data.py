"""What the page is told: only news while live, and the most useful part in a file."""

import gzip
import json
import re
from base64 import b64decode

import pytest

from germline.adapters.viewer import details, timeline
from germline.adapters.viewer.single_file import single_file
from germline.adapters.viewer.spending import Spending
from germline.adapters.viewer.timeline import Timeline
from germline.store import Store
from support.runs import germline
from support.viewing import call, plant_run, set_candidate


@pytest.fixture
def stores(tmp_path):
    """A run's writer, and a reader beside it."""
    run = plant_run(tmp_path / "run")
    with Store.open(run) as writer, Store.open(run, read_only=True) as reader:
        yield writer, reader


def scores(answer):
    rows = (dict(zip(answer["columns"], row, strict=True)) for row in answer["rows"])
    return {row["generation"]: row["score"] for row in rows}


def answers_in(html):
    packed = re.search('type="application/gzip">([^<]*)<', html)[1]
    data = json.loads(gzip.decompress(b64decode(packed)))
    return {link: data["values"][index] for link, index in data["links"].items()}


def test_a_cursor_gets_only_new_and_newly_scored_candidates(stores):
    writer, reader = stores
    line = Timeline(reader)
    everything = line.since(0)
    assert list(scores(everything)) == list(range(7))
    assert line.since(everything["cursor"])["rows"] == []

    child = writer.get(4).edit({"new.txt": b"new"})
    pending = line.since(everything["cursor"])
    assert scores(pending) == {7: None}
    set_candidate(writer, child, status="ok", score=5.0)
    assert scores(line.since(pending["cursor"])) == {7: 5.0}
    assert len(line.since(0)["rows"]) == 8


def test_an_old_candidate_that_is_scored_again_is_news(stores, monkeypatch):
    monkeypatch.setattr(timeline, "REST_PER_SWEEP", 0)
    writer, reader = stores
    line = Timeline(reader)
    cursor = line.since(0)["cursor"]
    set_candidate(writer, writer.get(2), score=9.0)
    writer.records.put("run", "spent", {"seconds": 71.0})
    assert scores(line.since(cursor)) == {2: 9.0}


def test_a_run_is_running_only_while_it_has_a_driver(stores):
    writer, reader = stores
    writer.records.put("run", "progress", {"state": "running"})
    with writer.driver_lock():
        assert Timeline(reader).since(0)["headline"]["state"] == "running"
    assert Timeline(reader).since(0)["headline"]["state"] == "interrupted"


def test_spending_counts_each_call_once_and_follows_open_steps(stores):
    writer, reader = stores
    line, spending = Timeline(reader), Spending(reader)

    def totals():
        line.since(0)
        return {
            (each["operator"], each["model"]): (each["cost"], each.get("refused", 0))
            for each in spending.totals(line.candidates)
        }

    settled = {
        ("diff", "large"): (2.75, 1),
        ("diff", "small"): (0.25, 1),
        ("rewrite", "small"): (0.25, 0),
    }
    assert totals() == totals() == settled
    writer.records.put("journal", "000000008/fork-1/call-1", call("large", 4.0))
    writer.records.put("run", "checkpoint", {"next_step": 10, "open_steps": [8]})
    assert totals() == settled | {("other", "large"): (4.0, 0)}
    writer.get(4).edit({"new.txt": b"new"}, trailers={"Operator": "reflect"})
    writer.records.put("journal", "000000008/commit-1", {"generation": 7})
    assert totals() == settled | {("reflect", "large"): (4.0, 0)}


def test_large_and_binary_files_are_described_and_not_sent(stores):
    writer, reader = stores
    writer.get(0).edit({"big.txt": b"x" * (details.MAX_TEXT_BYTES + 1)})
    for path, size in {"big.txt": details.MAX_TEXT_BYTES + 1, "data.bin": 2}.items():
        answer = details.follow(reader, details.link("file", 7, path))
        assert answer == {"size": size, "text": None, "picture": None}


def test_a_file_holds_every_link_of_a_small_run(planted):
    with Store.open(planted, read_only=True) as store:
        written = single_file(store)
    answers = answers_in(written.html)
    links = set(re.findall(r'"(?:link|calls)": "([^"]+)"', json.dumps(answers)))
    assert not written.left_out and len(links) > 30 and links <= answers.keys()
    assert "connect-src 'none'" in written.html


def test_a_file_that_is_cut_keeps_what_matters_most_and_says_so(planted):
    with Store.open(planted, read_only=True) as store:
        few, small = single_file(store, max_candidates=5), single_file(store, max_bytes=3000)
    answers = answers_in(few.html)
    detailed = [link for link in answers if link.startswith("candidate/")]
    assert detailed == [f"candidate/{number}" for number in (4, 0, 2, 1, 6)]
    assert "details of 2 of 7 candidates" in few.left_out == answers["run/0"]["left_out"]
    assert len(answers["run/0"]["rows"]) == 7
    answers = answers_in(small.html)
    assert "candidate/4" in answers and "candidate/3" not in answers
    assert "files, prompts or evaluations" in small.left_out


def test_out_overwrites_only_when_forced(planted, tmp_path):
    out = tmp_path / "run.html"
    out.write_text("mine")
    assert "--force" in germline("view", planted, "--out", out, ok=False).stderr
    assert out.read_text() == "mine"
    germline("view", planted, "--out", out, "--force")
    assert "run/0" in answers_in(out.read_text())


def test_a_candidates_calls_come_in_order_and_without_its_siblings(stores):
    writer, reader = stores
    keys = ["call-1", "fork-1/call-1", *(f"fork-2/call-{number}" for number in range(1, 12))]
    entries = {key: call("large", 0.0, prompt=key) for key in keys}
    for fork in ("fork-1", "fork-2"):
        key = f"{fork}/commit-1"
        child = writer.get(0).edit({fork: b""}, trailers={"Step": f"000000008/{key}"})
        entries[key] = {"generation": child.generation}
    writer.records.write([("journal", f"000000008/{key}", each) for key, each in entries.items()])
    assert [each["prompt"] for each in details.follow(reader, "calls/7")] == keys[:2]
    assert [each["prompt"] for each in details.follow(reader, "calls/8")] == [keys[0], *keys[2:]]


def test_spending_counts_a_step_once_as_it_settles(stores):
    writer, reader = stores
    line, spending = Timeline(reader), Spending(reader)

    def costs():
        totals = spending.totals(line.candidates)
        return {each["operator"]: each["cost"] for each in totals if each["model"] == "new"}

    line.since(0)
    writer.records.put("run", "checkpoint", {"next_step": 9, "open_steps": [8]})
    writer.records.put("journal", "000000009/call-1", call("new", 1.0))
    assert costs() == costs() == {"other": 1.0}
    writer.get(4).edit({"new.txt": b"new"}, trailers={"Operator": "reflect"})
    writer.records.put("journal", "000000008/call-1", call("new", 2.0))
    writer.records.put("journal", "000000008/commit-1", {"generation": 7})
    writer.records.put("run", "checkpoint", {"next_step": 10})
    assert costs() == {"other": 3.0}  # The timeline has yet to meet the candidate.
    line.since(0)
    assert costs() == costs() == {"other": 1.0, "reflect": 2.0}


def test_a_file_stops_reading_what_takes_no_room(stores):
    writer, reader = stores
    for number in range(12):
        writer.get(0).edit({"data.bin": bytes([number]) + bytes(1 << 20)})
    assert not single_file(reader).left_out
    assert "leaves out the details of" in single_file(reader, max_bytes=1 << 20).left_out
