"""Commands that outlast an agent's wait, and a hooks worker that is frozen."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from importlib.resources import files

import pytest

from reknit.model.streams import CALLS
from reknit_services.hooks import event_spool, hook, last_seen
from support.hooks import BROKEN, HOOK, MONITOR, TRACEBACK, Agent, health, run_hook
from support.waiting import eventually

# Plays OpenClaw: each step is a tool's name, its parameters and the details of its result, or else a prompt.
OPENCLAW = """
const [plugin, hook, cwd, steps] = process.argv.slice(1);
const handlers = {}, ctx = { sessionKey: "s", workspaceDir: cwd };
(await import(plugin)).default.register({
  pluginConfig: { command: [hook, "openclaw"] },
  logger: { warn(text) { throw new Error(text); } },
  on: (name, handler) => (handlers[name] = handler),
});
await handlers.before_prompt_build({ prompt: "Go on" }, ctx);
for (const [toolCallId, step] of Object.entries(JSON.parse(steps))) {
  if (typeof step === "string") { await handlers.before_prompt_build({ prompt: step }, ctx); continue; }
  const [toolName, params, details] = step;
  await handlers.before_tool_call({ toolName, params, toolCallId }, ctx);
  await handlers.after_tool_call({ toolName, toolCallId, result: { content: [], details } }, ctx);
}
await handlers.agent_end({}, ctx);
"""
MOVED = {"stdout": "", "interrupted": False, "backgroundTaskId": "b3gldo7wh"}


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "60")


async def test_a_command_that_claude_code_stops_waiting_for_is_a_time_out(fleet, workspace):
    await fleet.start("hooks", *MONITOR)
    agent = Agent(workspace)

    async def run(line, response, **arguments):
        _, call = await agent.begin("Bash", command=line, **arguments)
        await agent.send("PostToolUse", **call, tool_response=response, duration_ms=120_000)

    late = MOVED | {"timedOutAfterMs": 120_000}
    await run(BROKEN, MOVED, run_in_background=True)
    await run(BROKEN, MOVED | {"backgroundedByUser": True})
    await run(f"pytest; {BROKEN}", late)
    await run(f"sleep 500 && {BROKEN}", late)
    await run(BROKEN, late)
    await run(f"cd . && {BROKEN} 2>&1 | tail -5", late)
    await agent.bash(BROKEN, 143, "Command timed out after 2m 0s")
    await agent.bash(BROKEN)

    found = await eventually(lambda: _with_a_success(fleet))
    assert (found.total_calls, [(it.error_type, it.count) for it in found.errors]) == (
        4,
        [("TimeoutExpired", 3)],
    )


async def _with_a_success(fleet):
    found = await health(fleet, "weather", 1)
    return found.total_successes and found


def started(**params):
    return (
        "exec",
        {"command": BROKEN, **params},
        {"status": "running", "sessionId": "calm-otter", "pid": os.getpid()},
    )


def then(action, **details):
    return "process", {"action": action, "sessionId": "calm-otter"}, details


TIMED_OUT = {"status": "failed", "exitReason": "overall-timeout", "timedOut": True}
CRASHED = then("poll", status="completed", exitCode=1, aggregated=TRACEBACK)


@pytest.mark.skipif(not shutil.which("node"), reason="OpenClaw's plugin needs Node")
@pytest.mark.parametrize(
    ("steps", "successes", "errors"),
    [
        ([started(), then("poll", status="running"), CRASHED, CRASHED], 0, ["CalledProcessError"]),
        ([started(), then("log", status="completed", exitCode=0, output="sunny")], 1, []),
        (
            [started(), "It has ended:\n\nExec failed (calm-ott, code 1) :: no data"],
            0,
            ["CalledProcessError"],
        ),
        ([started(), then("poll", **TIMED_OUT)], 0, ["TimeoutExpired"]),
        ([started(), then("kill", status="completed")], 0, ["TimeoutExpired"]),
        ([started()], 0, ["TimeoutExpired"]),
        ([("exec", {"command": BROKEN}, TIMED_OUT)], 0, ["TimeoutExpired"]),
        ([started(background=True), then("kill", status="completed")], 0, []),
    ],
)
async def test_a_command_that_openclaw_moves_to_the_background_has_its_later_result(
    fleet, workspace, steps, successes, errors
):
    await fleet.start("hooks", *MONITOR)
    plugin = files("reknit_services.hooks") / "openclaw/index.js"
    command = "node", "--input-type=module", "-e", OPENCLAW, plugin, HOOK, workspace, json.dumps(steps)
    await asyncio.to_thread(subprocess.run, command, check=True)
    await Agent(workspace).bash(BROKEN)

    found = await health(fleet, "weather", successes + len(errors) + 1)
    assert (found.total_successes, found.total_failures) == (successes + 1, len(errors))
    assert [error.error_type for error in found.errors] == errors


async def test_a_hook_does_not_call_on_a_worker_that_has_gone_silent(workspace, monkeypatch):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "1.5")
    monkeypatch.chdir(last_seen.folder())
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind("socket")
        silent.listen()
        for _ in range(3):
            await run_hook("codex", stdin={"hook_event_name": "SessionEnd", "cwd": str(workspace)})
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            for _ in range(2):
                silent.accept()[0].close()
    assert len(event_spool.waiting()) == 3


async def test_a_frozen_worker_is_asked_again_once_it_thaws(server, processes, workspace):
    worker, stop = await processes.start("run", "hooks"), Agent(workspace).request("Stop")
    path = last_seen.folder() / "socket"
    worker.process.send_signal(signal.SIGSTOP)
    await eventually(lambda: time.time() - path.stat().st_mtime > 1.5)
    assert hook.ask(stop, 1.5) is None
    worker.process.send_signal(signal.SIGCONT)
    await eventually(lambda: hook.ask(stop, 1.5) == b"")


async def test_calls_count_for_the_node_that_the_agent_runs_as(fleet):
    await fleet.start("hooks", "ledger")
    failure = {"hook_event_name": "PostToolUseFailure", "tool_name": "mcp__demo__crash", "error": "boom"}
    env = os.environ | {"REKNIT_NODE": "coder-1"}
    await asyncio.to_thread(
        subprocess.run, [HOOK, "claude-code"], input=json.dumps(failure).encode(), env=env
    )
    [calls] = await eventually(lambda: fleet.stored(CALLS, "reknit.call.>"))
    assert '"node": "coder-1"' in json.dumps(calls)
