"""The agent's loop. `solve` is called once for each task, and returns the answer.

Its `session` offers:
    files                       the text under prompts/ and skills/, by path
    instructions                standing instructions from whoever set the task, if any
    tools                       the TOOLS of tools.py
    max_calls                   how many times `ask` may be called
    await ask(messages, tools)  the model's next message, in OpenAI's chat shapes
    await use(name, arguments)  the result of `call` in tools.py
    await say(text)             the user's next message, or None if there is nobody to talk to

Where a task brings tools of its own, `tools` and `use` are those, and tools.py plays no part.
To add a tool there, offer it and answer its calls in this loop.
"""

from typing import Any

LAST_CALL = "You have no steps left. Give your final answer now, without using a tool."


def system_prompt(session: Any) -> str:
    parts = [text for _, text in sorted(session.files.items())] + [session.instructions]
    return "\n\n".join(part.strip() for part in parts if part.strip())


async def solve(task: str, session: Any) -> str:
    system = system_prompt(session)
    messages = [{"role": "system", "content": system}] if system else []
    messages.append({"role": "user", "content": task})
    for calls_left in reversed(range(session.max_calls)):
        reply = await session.ask(messages, session.tools)
        messages.append(reply)
        if not reply.get("tool_calls"):
            if (answer := await session.say(reply.get("content") or "")) is None:
                break
            messages.append({"role": "user", "content": answer})
            continue
        if not calls_left:
            break
        for call in reply["tool_calls"]:
            result = await session.use(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        if calls_left == 1:
            messages.append({"role": "user", "content": LAST_CALL})
    return reply.get("content") or ""
