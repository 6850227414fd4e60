"""Runs tau2's own simulation in tau2's interpreter, with Germline's agent at the other end."""

import json
from functools import partial
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from litellm import ModelResponse
from loguru import logger
from tau2 import HalfDuplexAgent, Task, TextRunConfig, registry
from tau2.data_model.message import AssistantMessage, ToolCall
from tau2.data_model.simulation import TerminationReason
from tau2.runner import build, run_simulation
from tau2.utils import llm_utils

if TYPE_CHECKING:
    from germline.adapters.environments.channel import Channel

AGENT = "germline"


class Agent(HalfDuplexAgent):  # type: ignore[misc]
    """Each turn answers Germline's last request, and is decided by its next."""

    def __init__(self, channel: "Channel", tools: Any, domain_policy: str, **_: Any) -> None:
        super().__init__(tools, domain_policy)
        self.channel = channel
        self.orchestrator: Any = None
        self.request: dict[str, Any] = {}
        self._numbers = count()

    def get_init_state(self, message_history: Any = None) -> None:
        return None

    def generate_next_message(self, message: Any, state: None) -> tuple[Any, None]:
        request = self.answer(message.content or "")
        if request["op"] == "use":
            number = f"call_{next(self._numbers)}"
            call = ToolCall(id=number, name=request["name"], arguments=request["arguments"])
            return AssistantMessage(role="assistant", tool_calls=[call]), None
        if not (text := request.get("text", "")).strip():
            self.orchestrator.done, text = True, "(The agent has stopped.)"
            self.orchestrator.termination_reason = TerminationReason.AGENT_ERROR
        return AssistantMessage(role="assistant", content=text), None

    def answer(self, text: str | None) -> dict[str, Any]:
        self.channel.send(text=text)
        self.request = self.channel.receive()
        return self.request


def serve(channel: "Channel") -> None:
    logger.remove()
    registry.register_agent_factory(partial(Agent, channel), AGENT)
    while True:
        simulate(channel, channel.receive())


def simulate(channel: "Channel", start: dict[str, Any]) -> None:
    llm_utils.completion = partial(complete, start["gateway"])
    task = Task.model_validate_json(Path(start["task"]).read_bytes())
    config = TextRunConfig(
        domain="banking_knowledge",
        agent=AGENT,
        retrieval_config=start["retrieval"],
        max_steps=start["max_steps"],
    )
    orchestrator = build.build_text_orchestrator(config, task)
    agent = orchestrator.agent
    agent.orchestrator = orchestrator
    channel.send(policy=agent.domain_policy, tools=[tool.openai_schema for tool in agent.tools])
    agent.request = channel.receive()
    simulation = run_simulation(orchestrator, env_kwargs=build._build_env_kwargs(config, task))
    while agent.request["op"] != "finish":
        agent.answer(None)
    judged = simulation.reward_info
    channel.send(
        reward=judged.reward,
        ending=simulation.termination_reason,
        failed=[check for check, score in (judged.reward_breakdown or {}).items() if score < 1],
        actions=[check.action_match for check in judged.action_checks or ()],
    )


def complete(gateway: dict[str, str], **request: Any) -> Any:
    """Takes LiteLLM's place, for the customer and for the judge of written assertions alike."""
    body = {name: request.get(name) for name in ("messages", "tools", "tool_choice", "temperature")}
    for message in body["messages"] or ():
        for call in message.get("tool_calls") or ():
            call.pop("name", None)  # tau2 repeats it outside `function`, where it is not valid.
    url = urlsplit(gateway["OPENAI_BASE_URL"])
    headers = {"Authorization": f"Bearer {gateway['OPENAI_API_KEY']}"}
    connection = HTTPConnection(url.netloc)
    try:
        connection.request("POST", f"{url.path}/chat/completions", json.dumps(body), headers)
        reply = json.load(connection.getresponse())
    finally:
        connection.close()
    if "error" in reply:
        raise RuntimeError(reply["error"]["message"])
    return ModelResponse(**reply)
