"""A shell in the container of one Harbor trial."""

import shlex
from collections.abc import Mapping
from typing import Any

from germline.adapters.environments.bridge import Bridge
from germline.evolve.environment import Environment, Reward

SECONDS = 120
MAX_SECONDS = 3600
MAX_COMMAND_BYTES = 100_000
"""Linux takes no argument above 128 KiB."""
MAX_OUTPUT_BYTES = 16_000

_CHECK = "type timeout mktemp head tail wc >/dev/null"
# Output goes to a file: a pipe would stay open for whatever is left running in the background,
# and Harbor would hold all of it in memory.
_SCRIPT = """\
{check} || exit
log=$(mktemp); began=$SECONDS
timeout -s KILL {seconds} bash -c {command} >"$log" 2>&1 </dev/null & wait $! 2>/dev/null; status=$?
if [ "$(wc -c <"$log")" -le {limit} ]; then cat "$log"
else head -c {half} "$log"; printf '\\n[... cut ...]\\n'; tail -c {half} "$log"; fi
rm -f "$log"
if [ $status = 137 ] && [ $((SECONDS - began)) -ge {seconds} ]
then printf '[stopped after {seconds} s]'
elif [ $status != 0 ]; then printf '[exit status %s]' $status; fi
"""
SHELL = {
    "name": "shell",
    "description": "Run a bash command in the task's container, and return what it prints. Each "
    "call is a new shell, but files and background processes last.",
    "parameters": {
        "type": "object",
        "properties": {
            "command": {"type": "string"},
            "seconds": {"type": "integer", "description": f"The time limit; by default {SECONDS}."},
        },
        "required": ["command"],
    },
}


class Terminal(Environment):
    instructions = (
        "The task is in a Linux container, which you can reach only through the environment's "
        "`shell` tool; any other tool works elsewhere. Nobody will answer questions. Stop when "
        "the work is done."
    )
    tools = ({"type": "function", "function": SHELL},)

    def __init__(self, bridge: Bridge, seconds: float | None) -> None:
        self._bridge, self.seconds = bridge, seconds

    async def use(self, name: str, arguments: Mapping[str, Any]) -> str:
        command, seconds = arguments.get("command"), arguments.get("seconds") or SECONDS
        if name != SHELL["name"]:
            return f"There is no tool named {name}. The only tool is shell."
        if not isinstance(command, str) or "\0" in command:
            return "`command` must be text, with no NUL character."
        if not (isinstance(seconds, int | float) and 1 <= seconds <= MAX_SECONDS):
            return f"`seconds` must be a number from 1 to {MAX_SECONDS}."
        quoted = shlex.quote(command.encode(errors="replace").decode())
        if len(quoted.encode()) > MAX_COMMAND_BYTES:
            return f"The command is longer than {MAX_COMMAND_BYTES:,} bytes. Split it up."
        script = _SCRIPT.format(
            check=_CHECK,
            command=quoted,
            seconds=int(seconds),
            limit=MAX_OUTPUT_BYTES,
            half=MAX_OUTPUT_BYTES // 2,
        )
        reply = await self._bridge.ask("exec", script=script, check=_CHECK, seconds=seconds)
        return str(reply["output"]).replace(
            "\r\n", "\n"
        )  # The runtime may have lent it a terminal.

    async def finish(self) -> Reward:
        """What the tests printed is left out, since it quotes them."""
        return Reward((await self._bridge.ask("finish"))["rewards"])
