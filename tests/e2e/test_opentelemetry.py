"""Agents that know nothing of reknit, instrumented by real libraries, with the variables in the docs."""

import asyncio
import os
import re
import shlex
import sys
import time
from pathlib import Path

import pytest

from support import npm
from support.spans import as_json, chat, export, tool

AGENTS = Path(__file__).parents[1] / "otel_agents"
PAGE = Path(__file__).parents[2] / "docs/integrations/opentelemetry.md"
QUIET = {"OTEL_SERVICE_NAME": "shop", "OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none"}
PYTHON = ("opentelemetry-instrument", "python")


@pytest.mark.parametrize(
    ("command", "error", "argument"),
    [
        ((*PYTHON, "langchain_agent.py"), "KeyError", "input"),  # OpenInference drops a lone text's name
        ((*PYTHON, "pydantic_ai_agent.py"), "KeyError", "order"),
        (("node", "vercel_agent.mjs"), "TypeError", "order"),
    ],
    ids=["langchain", "pydantic-ai", "vercel"],
)
async def test_a_broken_tool_is_ticketed_with_its_arguments(processes, command, error, argument):
    if command[0] == "node":
        await asyncio.to_thread(npm.installed, AGENTS)
    await processes.start("up", "--port", "0", "--http-port", "0")
    variables = re.search(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)[1]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    script = f"set -e\n{variables}{shlex.join(command)}"
    agent = await processes.spawn("sh", "-c", script, cwd=AGENTS, PATH=path, **QUIET).wait()
    assert agent.code == 0, agent.err

    [ticket] = await processes.json("tickets")
    assert (ticket["skill_name"], ticket["error_type"], ticket["occurrence_count"]) == ("total", error, 5)
    assert [it["args"] for it in ticket["failing_inputs"]] == [{argument: f"A-{it}"} for it in range(1, 6)]
    assert len(ticket["trace_ids"]) == 5 and ticket["traceback"]
    stock = await processes.json("health", "stock")
    assert (stock["total_calls"], stock["expected_errors"], stock["status"]) == (10, 5, "healthy")
    [costs] = await processes.json("costs")
    assert (costs["name"], costs["input_tokens"], costs["output_tokens"]) == ("shop", 1500, 150)


async def test_a_collectors_file_is_imported_once_as_it_grows(fleet, processes, workspace):
    await fleet.start("ledger", "tickets", "analyst", "costs")
    failures = [
        tool(arguments={"n": it}, raised=("KeyError", "'data'"), ended=time.time() - it) for it in range(4)
    ]
    model, file = chat(), workspace / "traces.jsonl"
    lines = [as_json(export(*failures[:3], model)), b'{"resourceMetrics": []}', as_json(export(failures[0]))]
    file.write_bytes(b"\xef\xbb\xbf" + b"\r\n".join(lines))
    assert (await processes.json("import", file))["calls"] == 3
    file.write_bytes(b"\n".join([*lines, as_json(export(failures[3], model, chat(), tool(span_id=b"")))]))
    again = await processes.run("import", file)
    assert again.code == 1 and "span id" in again.err and "1 had not been imported" in again.out
    [ticket] = await processes.json("tickets")
    assert ticket["occurrence_count"] == 4 and ticket["failing_input"].keys() == {"n"}
    assert [it["input_tokens"] for it in await processes.json("costs")] == [200]
