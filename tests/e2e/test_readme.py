"""Each way in that the README shows, run as it is written there."""

import json
import os
import re
import shlex
import sys
from functools import partial
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from support import frameworks
from support.mcp_servers import SDK
from support.waiting import eventually

TESTS = Path(__file__).parents[1]
WAYS = dict(re.findall(r"^\| \[(.+?)\].*\| `([^`]+)` \|$", (TESTS.parent / "README.md").read_text(), re.M))
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

AGENT = """
import asyncio, sys
from reknit import SkillMonitor
from support import frameworks

def forecast(city: str) -> str:
    "The weather in a city."
    return "rain"

scripted = getattr(frameworks, sys.argv[1])(forecast, SkillMonitor())
exec(sys.argv[2])
scripted.agent = eval(sys.argv[3])
asyncio.run(scripted.run({"city": "Oslo"}))
"""
SET_UP = {
    "pydantic-ai": (
        frameworks.PydanticAI,
        "from pydantic_ai import Agent; from reknit.integrations.pydantic_ai import Reknit\n"
        "model, tools = scripted.agent.model, [forecast]",
    ),
    "LangChain": (
        frameworks.LangChain,
        "from langchain.agents import create_agent; from reknit.integrations.langchain import Reknit\n"
        "model, tools = scripted.model(), [forecast]",
    ),
    "OpenAI Agents": (
        frameworks.OpenAIAgents,
        "from agents import Agent, function_tool\n"
        "from reknit.integrations.openai_agents import monitor_agent\n"
        "agent = Agent(name='Clerk', model=scripted.agent.model, tools=[function_tool(forecast)])",
    ),
}


@pytest.fixture(autouse=True)
async def up(processes):
    await processes.start("up", "--port", "0", "--http-port", "0")


async def shell(processes, script, **options):
    done = await processes.spawn("sh", "-ec", script, PATH=PATH, **options).wait()
    assert done.code == 0, done.err


async def calls_of(processes, skill):
    return (await eventually(partial(processes.json, "health", skill)))["total_calls"]


@pytest.mark.parametrize("way", SET_UP)
async def test_a_frameworks_line(processes, way):
    kind, set_up = SET_UP[way]
    done = await processes.python(AGENT, kind.__name__, set_up, WAYS[way], PYTHONPATH=str(TESTS)).wait()
    assert done.code == 0, done.err
    assert await calls_of(processes, "forecast") == 1


async def test_an_mcp_client(processes, workspace):
    file = workspace / ".mcp.json"
    file.write_text(json.dumps({"mcpServers": {"shop": {"command": SDK[0], "args": [str(SDK[1])]}}}))
    await shell(processes, WAYS["An MCP client"])
    entry = json.loads(file.read_text())["mcpServers"]["shop"]
    async with Client(StdioServerParameters(command=entry["command"], args=entry["args"])) as client:
        await client.call_tool("stock", {"region": "Oslo"})
    assert await calls_of(processes, "mcp__shop__stock") == 1


async def test_claude_code(processes, workspace, tmp_path):
    await shell(processes, WAYS["Claude Code"], HOME=str(tmp_path))
    hooks = json.loads((workspace / ".claude/settings.json").read_text())["hooks"]
    event = {"session_id": "s", "cwd": str(workspace), "tool_name": "mcp__shop__stock", "tool_use_id": "1"}
    event |= {"hook_event_name": "PostToolUse", "tool_input": {}, "tool_response": "12"}
    hook = hooks["PostToolUse"][0]["hooks"][0]
    command = shlex.join([hook["command"], *hook["args"]]) if "args" in hook else hook["command"]
    await shell(
        processes, f'printf %s "$EVENT" | {command}', EVENT=json.dumps(event), REKNIT_HOOK_SECONDS="60"
    )
    assert await calls_of(processes, "mcp__shop__stock") == 1


async def test_opentelemetry(processes):
    script = (
        WAYS["Anything that emits OpenTelemetry"] + "\nopentelemetry-instrument python pydantic_ai_agent.py"
    )
    quiet = {"OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none"}
    await shell(processes, script, cwd=TESTS / "otel_agents", **quiet)
    assert await calls_of(processes, "stock") == 10


async def test_a_command(processes, workspace):
    (workspace / "report.sh").write_text("#!/bin/sh\necho ok\n")
    (workspace / "report.sh").chmod(0o755)
    await shell(processes, WAYS["A command"])
    assert await calls_of(processes, "report") == 1
