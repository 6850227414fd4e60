"""What holds for both of the makers' CLIs. They are real and confined; the model is scripted."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from germline.adapters.agents.host import Host
from germline.adapters.agents.roles import create_agent
from germline.evolve.errors import BudgetReached, SetupError
from support.agents import configure, germline, shouting_task, write
from support.clis import CLAUDE_CODE, CODEX, KEY, skill
from support.model_server import ModelServer, Reply, in_turn

environments = pytest.mark.environments


@pytest.fixture(params=[CLAUDE_CODE, CODEX], ids=lambda cli: cli.agent)
def cli(request):
    return request.param


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@environments
def test_it_evolves_its_own_harness_and_leaves_the_users_alone(cli, tmp_path):
    def reply(request):
        if "Edit the files in your working directory" not in request.prompt:
            return "YES" if "AGREE" in request.prompt else "no"
        if "1 insertion" in request.prompt:
            return "Ask for agreement"
        return cli.shell(f"echo AGREE >> {cli.instruction_file}; git diff --stat")

    planted = {
        f".{cli.executable}/{cli.instruction_file}": "PLANTED",
        f".{cli.executable}/skills/PLANTED/SKILL.md": skill("PLANTED", "PLANTED"),
        ".claude/settings.json": '{"language": "PLANTED"}',
        ".codex/config.toml": 'developer_instructions = "PLANTED"',
    }
    home = write(tmp_path / "home", planted)
    before = contents(home)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "CLAUDE_CONFIG_DIR": str(home / ".claude"),
        "CODEX_HOME": str(home / ".codex"),
        "TEST_MODEL_KEY": KEY,
    }
    with ModelServer(reply) as server:
        agent = cli.settings(server)
        settings = {"models": [agent.pop("model")], "algorithm": {"operators": {"agent": 1}}}
        task = shouting_task(tmp_path / "task", None, target=agent, worker=agent, **settings)
        write(task, {"data.csv": "question,answer\nOne?,YES\nTwo?,YES\nThree?,YES\n"})
        done = germline("run", "task", cwd=tmp_path, env=env)
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "run/result.json").read_text())
    assert (result["test"]["start"], result["test"]["winner"]) == (0, 1)
    assert result["model_calls"] == server.count
    show = ["git", "-C", tmp_path / "run", "show", "gen_1"]
    commit = subprocess.run(show, capture_output=True, text=True, check=True).stdout
    assert "Ask for agreement" in commit and "\n+AGREE\n" in commit
    assert not any("PLANTED" in json.dumps(each.body) for each in server.requests)
    assert contents(home) == before


@environments
async def test_a_worker_is_traced_and_takes_no_orders_from_its_checkout(cli, tmp_path):
    checkout = write(tmp_path / "checkout", {cli.instruction_file: "THE TARGET'S OWN"})
    system = 'Say "é🙂"\n\\ \x7f $HOME'
    script = in_turn(
        cli.shell("env; echo edited > new.txt"),
        Reply("Done.", reasoning="Hmm", input_tokens=1000, output_tokens=500),
    )
    with ModelServer(script) as server:
        async with cli.start(server, model={"reasoning_effort": "low"}) as agent:
            outcome = await agent.run("/help me", checkout, system=system)
    assert (outcome.status, outcome.output) == ("ok", "Done."), outcome.error_message
    assert (checkout / "new.txt").read_text() == "edited\n"
    first, second = server.requests
    assert "/help me" in first.prompt and system in first.prompt
    assert "TARGET'S OWN" not in second.prompt
    assert (first.body.get("reasoning") or first.body["output_config"])["effort"] == "low"
    assert first.key == KEY and KEY not in second.prompt and "_API_KEY=germline-" in second.prompt
    said = [each for each in outcome.messages if each["role"] in ("assistant", "tool")]
    assert [each["role"] for each in said] == ["assistant", "tool", "assistant"]
    assert "new.txt" in said[0]["tool_calls"][0]["function"]["arguments"]
    usage = outcome.usage
    assert (usage.calls, usage.output_tokens) == (2, 501) and usage.input_tokens > 1000
    assert usage.cost == pytest.approx((usage.input_tokens + 2 * 501) / 1e6)


@environments
async def test_a_spent_budget_stops_it(cli):
    charged = []

    def admit():
        if charged:
            raise BudgetReached("1 of 1 calls")

    with ModelServer(lambda request: cli.shell("true")) as server:
        async with cli.start(server, Host(admit=admit, charge=charged.append)) as agent:
            with pytest.raises(BudgetReached):
                await agent.run("Go on")
    assert server.count == len(charged) == 1


@environments
async def test_max_calls_stops_it(cli):
    with ModelServer(lambda request: cli.shell("true")) as server:
        async with cli.start(server, max_calls=2) as agent:
            outcome = await agent.run("Go on")
    assert (outcome.status, outcome.usage.calls, server.count) == ("crashed", 2, 2)
    assert "its 2 max_calls" in outcome.error_message


@environments
async def test_its_time_runs_out(cli):
    with ModelServer(lambda request: cli.shell("tail -f /dev/null")) as server:
        async with cli.start(server, timeout=3) as agent:
            outcome = await agent.run("Wait")
    assert (outcome.status, outcome.usage.calls) == ("timeout", server.count)
    assert "more than 3 s" in outcome.error_message


def test_a_missing_cli_says_how_to_install_it(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    settings = {"agent": cli.agent, "model": cli.model}
    with pytest.raises(SetupError, match=rf"not on the PATH.*npm install -g @\S+{cli.executable}"):
        create_agent(settings, Host())
    with pytest.raises(SetupError, match=r"gone is not a program.*npm install -g"):
        create_agent(settings | {"program": tmp_path / "gone"}, Host())


@pytest.mark.parametrize(
    "source",
    ["#!/usr/bin/env no-such-node", '#!/bin/sh\n[ "$1" = --version ] || no-such-flag'],
    ids=["broken", "outdated"],
)
async def test_a_bad_installation_is_no_outcome_and_the_wrong_model_is_refused(
    cli, tmp_path, source
):
    program = write(tmp_path, {"cli": f"{source}\n"}) / "cli"
    program.chmod(0o755)
    settings = {"agent": cli.agent, "program": program}
    model = {"name": "other", "base_url": "http://127.0.0.1:9/v1"}
    async with Host() as host:
        agent = create_agent(settings | {"model": model}, host)
        fingerprint = agent.fingerprint
        with pytest.raises(SetupError, match=r"(?s)as far as its model.*no-such-.*npm install"):
            await agent.run("Hello")
        await agent.aclose()
        program.write_text("#!/bin/sh\n")
        assert create_agent(settings | {"model": model}, host).fingerprint != fingerprint
        other = "anthropic" if cli is CODEX else "openai"
        with pytest.raises(SetupError, match="cannot use the model other"):
            create_agent(settings | {"model": model | {"provider": other}}, host)


@environments
async def test_a_harness_that_keeps_it_from_starting_is_an_outcome(tmp_path):
    write(tmp_path, {"components.yaml": "settings: [config.toml]", "config.toml": "[unclosed"})
    with ModelServer(in_turn("Hello.")) as server:
        async with CODEX.start(server, folder=tmp_path) as agent:
            outcome = await agent.run("Hello")
    assert (outcome.status, server.count) == ("crashed", 0)
    assert "config.toml" in outcome.error_message


def test_the_documented_settings_are_valid(tmp_path):
    page = (Path(__file__).parents[2] / "docs/harnesses.md").read_text()
    settings, components = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    write(tmp_path, {"germline.yaml": settings, "harness/components.yaml": components})
    config = configure(tmp_path)
    assert (config.target["agent"], config.worker["agent"]) == ("claude_code", "codex")
