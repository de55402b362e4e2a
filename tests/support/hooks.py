"""An agent runtime as its hooks show it: through the socket, or through the real `reknit-hook`."""

import asyncio
import json
import subprocess
import sys
from itertools import count
from pathlib import Path

from reknit.model.health import HEALTH
from reknit.model.ledger import OfSkill
from reknit_services.hooks import hook
from support.waiting import eventually

HOOK = Path(sys.executable).with_name("reknit-hook")
MONITOR = ("ledger", "breaker", "tickets")
LEARNING = ("lessons", "reflection")
BROKEN = "python3 .claude/skills/weather/run.py Oslo"
TRACEBACK = """Traceback (most recent call last):
  File "/home/dev/app/.claude/skills/weather/run.py", line 1, in <module>
    print({}["data"])
KeyError: 'data'"""

_ids = count()


def captured(runtime):
    lines = (Path(__file__).parents[1] / f"data/{runtime}-hooks.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def broken_skill(workspace, folder=".claude/skills/weather"):
    (workspace / folder).mkdir(parents=True)
    (workspace / folder / "run.py").write_text('print({}["data"])\n')


async def run_hook(*arguments, stdin):
    data = stdin if isinstance(stdin, bytes) else json.dumps(stdin).encode()
    return await asyncio.to_thread(subprocess.run, [HOOK, *arguments], input=data, capture_output=True)


async def health(fleet, skill, calls):
    async def counted():
        found = await fleet.ask(HEALTH, OfSkill(skill))
        return found.total_calls >= calls and found

    return await eventually(counted)


class Agent:
    def __init__(self, cwd, runtime="claude-code", session="one", evolve=False, node="", env=(), **fields):
        variables = [f"{name}={value}" for name, value in {"REKNIT_NODE": node, **dict(env)}.items()]
        self.heading = "\0".join([runtime, "evolve" * evolve, str(len(variables)), *variables, ""]).encode()
        self.fields = {"cwd": str(cwd), "session_id": session} | fields

    def request(self, event, **fields):
        return self.heading + json.dumps(self.fields | {"hook_event_name": event} | fields).encode()

    async def send(self, event, **fields):
        """What the hook would tell the agent."""
        reply = await asyncio.to_thread(hook.ask, self.request(event, **fields), 60)
        assert reply is not None, "no worker answered"
        said = json.loads(reply or "{}").get("hookSpecificOutput", {})
        assert said.get("permissionDecision") in (None, "deny")
        return said.get("permissionDecisionReason") or said.get("additionalContext", "")

    async def begin(self, tool, **arguments):
        """The refusal, if any, and the fields that the hook after the tool repeats."""
        call = {"tool_name": tool, "tool_input": arguments, "tool_use_id": f"use-{next(_ids)}"}
        return await self.send("PreToolUse", **call), call

    async def bash(self, command, code=0, output=""):
        """The refusal, or else what the agent is told afterwards."""
        refusal, call = await self.begin("Bash", command=command)
        if refusal:
            return refusal
        if code:
            return await self.send("PostToolUseFailure", **call, error=f"Exit code {code}\n{output}")
        return await self.send("PostToolUse", **call, tool_response={"stdout": output})
