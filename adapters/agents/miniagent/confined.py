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


def post(request: dict[str, Any]) -> Any:
    gateway = urlsplit(os.environ["OPENAI_BASE_URL"])
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    connection = HTTPConnection(gateway.netloc)
    try:
        connection.request("POST", f"{gateway.path}/chat/completions", json.dumps(request), headers)
        body = json.load(connection.getresponse())
    finally:
        connection.close()
    if "error" in body:
        raise RuntimeError(body["error"]["message"])
    return body["choices"][0]["message"]


def solve(job: dict[str, Any], tools: Any) -> Any:
    async def ask(messages: Any, tools: Any = ()) -> Any:
        return await asyncio.to_thread(post, {"messages": messages, "tools": tools or None})

    async def use(name: str, arguments: str) -> Any:
        return tools.call(name, arguments).strip()

    offered = tools.TOOLS if job["tools"] else []
    session = SimpleNamespace(**job["session"], tools=offered, ask=ask, use=use)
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
