"""An environment as an agent meets it: called directly, or as an MCP server on the gateway."""

import json
from collections.abc import Mapping
from typing import Any

from germline.adapters.models import screening
from germline.adapters.models.failures import RequestRefused
from germline.adapters.models.wire import MALFORMED, Json
from germline.evolve.environment import Environment
from germline.evolve.errors import GermlineError
lazy from germline.adapters.agents.attempt import Attempt

PATH = "/mcp"
VARIABLE = "GERMLINE_ENVIRONMENT_URL"
SERVER = "environment"
SAY = "reply_to_user"
OVER = "The user has left. End your turn now."
_PROTOCOLS = ("2025-06-18", "2025-03-26", "2025-11-25")
_SAY_TOOL = {
    "name": SAY,
    "description": "Send the user a message, and get their answer. They see nothing else that "
    "you write. Keep the conversation going with this tool until they have left.",
    "inputSchema": {
        "type": "object",
        "properties": {"message": {"type": "string"}},
        "required": ["message"],
    },
}


class Lent:
    """An environment's failure fails the attempt, even if the agent hides it."""

    def __init__(self, environment: Environment, attempt: Attempt) -> None:
        self._environment, self._attempt = environment, attempt

    async def use(self, name: str, arguments: object) -> str:
        """`arguments` are an object, or the JSON text that a model wrote for one."""
        try:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            parsed = screening.parse(_valid(text).encode() or b"{}")
        except (RequestRefused, *MALFORMED):
            return "The arguments must be one JSON object."
        name = _valid(name)
        with self._attempt.noting_failures():
            return await self._environment.use(name, parsed)

    async def say(self, message: str) -> str | None:
        message = _valid(message)
        with self._attempt.noting_failures(), self._attempt.held_up():
            return await self._environment.say(message)

    async def answer(self, body: bytes) -> Json | None:
        """The JSON-RPC response to an MCP message. A notification has none."""
        number = None
        try:
            message = screening.parse(body)
            if (number := message.get("id")) is None:
                return None
            outcome = await self._dispatch(message["method"], message.get("params") or {})
        except (RequestRefused, *MALFORMED) as error:
            outcome = _error(-32600, f"the request is malformed ({error!r:.200})")
        except GermlineError:
            outcome = _error(-32603, "the environment failed")  # The cause may quote the task.
        return {"jsonrpc": "2.0", "id": number, **outcome}

    async def _dispatch(self, method: str, params: Json) -> Json:
        result: Json
        if method == "initialize":
            asked = params.get("protocolVersion")
            result = {
                "protocolVersion": asked if asked in _PROTOCOLS else _PROTOCOLS[0],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": SERVER, "version": "1"},
            }
        elif method == "ping":
            result = {}
        elif method == "tools/list":
            tools = [_mcp_tool(each["function"]) for each in self._environment.tools]
            result = {"tools": [*tools, _SAY_TOOL] if self._environment.opening else tools}
        elif method == "tools/call":
            name, arguments = params["name"], params.get("arguments") or {}
            text = await (
                self.say(arguments["message"]) if name == SAY else self.use(name, arguments)
            )
            content = [{"type": "text", "text": OVER if text is None else text}]
            result = {"content": content, "_meta": {"over": text is None}}
        else:
            return _error(-32601, "there is no such method")
        return {"result": result}


def _mcp_tool(function: Mapping[str, Any]) -> Json:
    return {
        "name": function["name"],
        "description": function.get("description", ""),
        "inputSchema": function["parameters"],
    }


def _error(code: int, message: str) -> Json:
    return {"error": {"code": code, "message": message}}


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
