"""The page in real Chromium."""

import asyncio
import json
import random
import re
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from germline.adapters.scripting import AskTell
from germline.adapters.viewer.timeline import Timeline
from germline.store import Store
from support import runs
from support.agents import shout_if_told, shouting_task
from support.model_server import ModelServer
from support.viewing import MARKUP, viewing

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
PATIENCE = 120_000
REPORT_VIOLATIONS = """addEventListener("securitypolicyviolation", (event) => {
  const isForMaps = event.target.textContent?.startsWith(".maplibregl");
  if (!isForMaps) reportError(new Error(`refused: ${event.violatedDirective}`));
})"""

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)


@contextmanager
def opened(browser, address, routes=None):
    """A page that may raise no error, break no policy and ask nothing of anyone else."""
    page = browser.new_page(viewport={"width": 1440, "height": 1600})
    page.set_default_timeout(PATIENCE)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("request", lambda request: requests.append(request.url))
    page.add_init_script(REPORT_VIOLATIONS)
    for pattern, handler in (routes or {}).items():
        page.route(pattern, handler)
    page.goto(address)
    expect(page.locator("#state")).to_be_visible()
    yield page
    page.close()
    assert not errors
    assert all(url.startswith((address, "data:")) for url in requests), requests


@pytest.fixture(scope="module", params=["served", "file"])
def page(request, browser, planted, tmp_path_factory):
    if request.param == "served":
        with viewing(planted) as address, opened(browser, address) as page:
            yield page
    else:
        out = tmp_path_factory.mktemp("file") / "new folder/run.html"
        runs.germline("view", planted, "--out", out)
        with opened(browser, out.as_uri()) as page:
            yield page


def press(page, where, name):
    page.locator(where).get_by_role("button", name=name, exact=True).click()


def show(page, generation, tab):
    page.evaluate("name => { location.hash = name }", f"gen_{generation}")
    expect(page.locator("#detail h2")).to_have_text(f"gen_{generation}")
    press(page, "#detail .tabs", tab)
    return page.locator("#detail .panel")


def listed(page):
    cells = page.locator("#candidates .lines .line > :first-child").all_inner_texts()
    return [int(cell.strip("★ ")) for cell in cells]


def best_line(page):
    return page.evaluate("find('#progress .plot').data.find((each) => each.mode === 'lines')")


def test_the_best_score_honours_minimize_and_ranks_only_comparable_scores(page):
    axes = {"Time": [0, 10, 40, 70], "Cost": [0, 0.5, 2, 3.25], "Candidates": [0, 1, 4, 6]}
    for axis, places in axes.items():
        press(page, "#progress", axis)
        assert (best_line(page)["x"], best_line(page)["y"]) == (places, [10, 7, 6, 6])
    expect(page.locator("#progress .note")).to_contain_text("1 score by an older evaluator")
    expect(page.locator("#figures")).to_contain_text("-4 from 10")


def test_the_table_sorts_searches_and_filters(page):
    assert listed(page) == [4, 1, 2, 0, 3, 5, 6]
    press(page, "#candidates .head", "vs parent")
    assert listed(page)[:3] == [1, 2, 4]
    page.locator("#candidates .head button", has_text="Score").click()
    page.get_by_role("searchbox").fill("SMALL diff")
    assert listed(page) == [2]
    page.get_by_role("searchbox").fill("")
    for name, wanted in {"Failed": [3], "Winner's ancestors": [4, 1, 2, 0]}.items():
        press(page, "#candidates .controls", name)
        assert listed(page) == wanted
    press(page, "#candidates .controls", "All")
    page.locator("#candidates .line", has_text="Change the top").click()
    expect(page.locator("#detail h2")).to_have_text("gen_1")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#detail h2")).to_have_text("gen_2")


def test_the_lineage_shows_islands_merges_and_the_winners_path(page):
    lanes = page.locator("#lineage .ytick")
    assert sorted(lanes.all_text_contents()) == ["<a href='x'>isle</a>", "island-0"]
    assert page.locator("#lineage a").count() == 0
    shapes = page.evaluate("find('#lineage .plot').layout.shapes.filter((each) => each.path)")

    def edges(shape):
        return re.findall(r"M(\d+),[^M]* (\d+),[\d.]+(?=M|$)", shape["path"])

    assert edges(shapes[-1]) == [("0", "1"), ("1", "4")]
    assert [edges(each) for each in shapes if "dash" in each["line"]] == [[("2", "4")]]

    show(page, 0, "Results")
    page.wait_for_function("() => lineageChart.plot.data.at(-1).x[0] === 0")
    failed = page.locator("#lineage .trace").filter(has=page.locator("[style*='1.2px']"))
    failed.locator(".point").hover(force=True)
    expect(page.locator("#tooltip")).to_contain_text("Break it")
    failed.locator(".point").click(force=True)
    expect(page.locator("#detail h2")).to_have_text("gen_3")


def test_gains_are_set_against_all_that_was_spent(page):
    def row(name):
        return page.locator("#gains tbody tr", has_text=name).locator("td")

    expect(row("diff")).to_have_text(
        ["diff", "2", "2", "0", "100%", "1", "-3", "440", "$3.00", "-1"]
    )
    press(page, "#gains", "Model")
    expect(row("small")).to_have_text(
        ["small", "2", "1", "1", "50%", "0", "0", "330", "$0.5000", "0"]
    )


def test_a_candidate_is_compared_with_its_parents_or_any_other(page):
    panel = show(page, 4, "Changes")
    added, removed = panel.locator(".added .source"), panel.locator(".removed .source")
    expect(removed).to_have_text(["line_25 = 25", "old"])
    expect(panel.locator("summary")).to_have_text(
        ["a b#%?.mdnew", "main.py", "notes/old.txtdeleted"]
    )
    press(page, "#detail", "Parent gen_2")
    expect(added).to_have_text(["line_2 = -1"])
    panel.get_by_role("textbox").fill("gen_3")
    page.keyboard.press("Enter")
    expect(removed).to_have_text(["line_10 = -1", "line_25 = 25", "old"])
    panel.get_by_role("textbox").fill("70")
    page.keyboard.press("Enter")
    expect(panel).to_contain_text("no candidate “70”")


def test_all_that_models_and_evaluators_wrote_stays_text(page):
    panel = show(page, 2, "Prompt")
    expect(page.locator("#detail .subject")).to_have_text(MARKUP)
    expect(panel.locator("pre")).to_have_text([f"Again {MARKUP}", MARKUP, f"no edit {MARKUP}"])

    show(page, 2, "Files")
    expect(panel.locator("summary")).to_have_text(["a b#%?.md", "data.bin", "main.py"])
    panel.get_by_text("a b#%?.md").click()
    expect(panel.locator(".source")).to_have_text([MARKUP])

    show(page, 2, "Results")
    expect(panel.locator("dd")).to_have_text(["1.5", MARKUP, "Infinity", "0.25"])
    private = panel.locator("section", has_text="never shown to a model")
    expect(private.locator("dt")).to_have_text(["held_out"])
    expect(panel.locator("img")).to_have_js_property("naturalWidth", 40)
    expect(panel.locator("img")).to_have_css("pointer-events", "none")
    for name, content in {"page.html": "onerror", "huge.bin": "too big for git"}.items():
        panel.get_by_text(name).click()
        expect(panel.locator("details", has_text=name)).to_contain_text(content)
    assert page.locator("#injected").count() == 0
    assert page.evaluate("window.hacked") is None


def test_both_themes_follow_the_system_and_the_button(page):
    def colours():
        return page.evaluate("getComputedStyle(document.body).color"), best_line(page)["line"]

    light = colours()
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    assert all(new != old for new, old in zip(colours(), light, strict=True))
    press(page, "header", "Light / dark")
    assert colours() == light


def common_length(before, after):
    lengths = [0] * (len(after) + 1)
    for item in before:
        above, lengths = lengths, [0]
        for index, other in enumerate(after):
            lengths.append(
                above[index] + 1 if item == other else max(above[index + 1], lengths[-1])
            )
    return lengths[-1]


def test_edit_scripts_are_exact_and_shortest(page):
    draw = random.Random(0)
    pairs = [["".join(draw.choices("abc", k=draw.randrange(14))) for _ in "12"] for _ in range(300)]
    pairs.append(["a" * 1500, "b" * 1500])  # Past the limit of edits.
    scripts = page.evaluate(
        "(pairs) => JSON.stringify(pairs.map(([a, b]) => editScript([...a], [...b])))", pairs
    )
    for (before, after), steps in zip(pairs, json.loads(scripts), strict=True):
        assert "".join(item for sign, item in steps if sign != "+") == before
        assert "".join(item for sign, item in steps if sign != "-") == after
        assert sum(sign == " " for sign, _ in steps) == common_length(before, after)


def test_a_page_follows_a_run_from_before_its_start_and_fetches_only_news(browser, tmp_path):
    allowed = [2]

    async def reply(request):
        while request.number >= allowed[0]:
            await asyncio.sleep(0.02)
        return runs.nudge(request)

    run, task = tmp_path / "run", runs.make_task(tmp_path / "task")
    Store.init(run).close()
    with ModelServer(reply) as model, viewing(run) as address, opened(browser, address) as page:
        expect(page.locator("#detail")).to_contain_text("no candidate yet")
        options = runs.with_model(model, "algorithm.operators={diff: 1}")
        with runs.start("run", task, "--results-dir", run, "--generations", 5, *options) as driver:
            try:
                expect(page.locator("#candidates .count")).to_have_text("3 of 3")
                expect(page.locator("#candidates .lines")).not_to_contain_text("pending")
                expect(page.locator("#state")).to_have_text("running")
                with page.expect_response(re.compile("link=run")) as poll:
                    pass
                assert poll.value.json()["rows"] == []
            finally:
                allowed[0] = 1000
                driver.communicate(timeout=200)
        expect(page.locator("#state")).to_have_text("finished")
        expect(page.locator("#candidates .count")).to_have_text("6 of 6")
        assert best_line(page)["y"][-1] == runs.result(run)["best_score"]
        expect(page.locator("#figures")).to_contain_text("of unknown price")
        expect(show(page, 5, "Prompt")).to_contain_text("<<<<<<< SEARCH")


def test_an_agents_run_shows_each_task_with_its_transcript(browser, tmp_path):
    with ModelServer(shout_if_told) as model:
        algorithm = {"operators": {"agent": 1}}
        task = shouting_task(
            tmp_path / "task", model.url, 3, worker="miniagent", algorithm=algorithm
        )
        runs.germline("run", task)
    with viewing(tmp_path / "run") as address, opened(browser, address) as page:
        expect(page.locator("#figures")).to_contain_text("0 → 1")
        panel = show(page, 1, "Results")
        panel.get_by_role("button", name="Better than parent").click()
        panel.locator(".evaluations summary", has_text="word").first.click()
        expect(panel.locator("details details", has_text="Transcript")).to_contain_text("SHOUT")
        expect(show(page, 1, "Changes").locator(".added .source")).to_have_text(["SHOUT"])


def test_an_ablation_hides_no_result_and_moves_no_best(browser, tmp_path):
    run, task = tmp_path / "run", runs.make_task(tmp_path / "task")
    with AskTell(task, results_dir=run) as search:
        start = search.ask()
        text = start.files["main.py"].replace("0.0", "1.0", 1).replace("0.0", "-0.25", 1)
        search.tell(start, {"main.py": text})
    runs.germline("ablate", run)
    assert [each.score for each in runs.candidates(run)] == [-6, -5.5625, -5]
    with viewing(run) as address, opened(browser, address) as page:
        expect(page.locator("#candidates .count")).to_have_text("3 of 3")
        assert best_line(page)["y"][-1] == -5.5625
        panel = show(page, 1, "Results")
        expect(panel.locator("summary", has_text="metrics.json")).to_be_visible()
        expect(panel.locator(".evaluations summary", has_text="sample 3")).to_be_visible()


def test_a_large_run_draws_a_bounded_number_of_elements(browser, planted):
    with Store.open(planted, read_only=True) as store:
        answer = Timeline(store).since(0)
    like = dict(zip(answer["columns"], answer["rows"][1], strict=True))
    for number in range(7, 20_000):
        fields = {"generation": number, "parents": [number - 3], "score": 6 + 9 / number}
        answer["rows"].append([*(like | fields).values()])

    routes = {re.compile("link=run%2F0$"): lambda route: route.fulfill(json=answer)}
    with viewing(planted) as address, opened(browser, address, routes) as page:
        expect(page.locator("#candidates .count")).to_have_text("20,000 of 20,000")
        expect(page.locator("#progress .note")).to_contain_text("until you zoom in")
        press(page, "#lineage", "Whole run")
        expect(page.locator("#lineage .note")).to_contain_text("Only the winner's path")
        page.evaluate("scroller.scrollTop = scroller.scrollHeight")
        expect(page.locator("#candidates .line").last).to_contain_text("Lucky once")
        assert page.locator("*").count() < 3000
