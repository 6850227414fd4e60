"""Runs a harness's code inside the sandbox: the whole loop, or one tool.

It reads its job as JSON and prints the result. It needs only the standard library of Python 3.9.
"""

import asyncio
import importlib
import json
import os
import sys
from http.client import HTTPConnection
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit


def post(url: str, request: dict[str, Any]) -> Any:
    gateway = urlsplit(url)
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    connection = HTTPConnection(gateway.netloc)
    try:
        connection.request("POST", gateway.path, json.dumps(request), headers)
        body = json.load(connection.getresponse())
    finally:
        connection.close()
    if "error" in body:
        raise RuntimeError(body["error"]["message"])
    return body


def solve(job: dict[str, Any], tools: Any) -> Any:
    model = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    environment = os.environ.get("GERMLINE_ENVIRONMENT_URL", "")

    async def ask(messages: Any, tools: Any = ()) -> Any:
        reply = await asyncio.to_thread(post, model, {"messages": messages, "tools": tools or None})
        return reply["choices"][0]["message"]

    async def lent(name: str, arguments: Any) -> Any:
        params = {"name": name, "arguments": arguments}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        result = (await asyncio.to_thread(post, environment, call))["result"]
        return None if result["_meta"]["over"] else result["content"][0]["text"]

    async def use(name: str, arguments: str) -> Any:
        return await lent(name, arguments) if environment else tools.call(name, arguments).strip()

    async def say(message: str) -> Any:
        return await lent("reply_to_user", {"message": message}) if environment else None

    job["session"].setdefault("tools", tools.TOOLS)
    session = SimpleNamespace(**job["session"], ask=ask, use=use, say=say)
    return asyncio.run(importlib.import_module("agent").solve(job["task"], session))


def main() -> None:
    job = json.load(sys.stdin)
    sys.path[0] = job["source"]
    with open(os.dup(1), "w", encoding="utf-8", errors="replace") as result:
        os.dup2(2, 1)  # What the harness prints is no part of its answer.
        tools = importlib.import_module("tools")
        result.write(tools.call(*job["call"]) if "call" in job else solve(job, tools))


if __name__ == "__main__":
    main()
