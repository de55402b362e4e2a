import json
import os

import pytest
import skills_ref
from mcp import Client, StdioServerParameters

from support import evolutions
from support.hooks import LEARNING, MONITOR
from support.processes import REKNIT
from support.waiting import eventually
from support.web import Web, pages_about

TOKEN = "ghp_" + "a1B2" * 9


class Tools:
    def __init__(self, client):
        self.client, self.called = client, set()

    async def text(self, tool, /, *, fails=False, **arguments):
        self.called.add(tool)
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error == fails, result.content
        return result.content[0].text

    async def json(self, tool, /, **arguments):
        return json.loads(await self.text(tool, **arguments))


@pytest.fixture
def web():
    with Web(pages_about("reconciling")) as web:
        yield web


async def evolve(tools, web, workspace):
    skill = {"type": "skill", "name": "s3-reconcile", "need": evolutions.NEED}
    assert (await tools.json("start_evolution", **skill))["state"] == "obtaining"
    assert (await tools.json("abort_evolution", reason="A false start"))["state"] == "aborted"
    started = await tools.json("start_evolution", **skill)
    assert "blocked" in await tools.text("resume_evolution", fails=True)
    locking = await tools.json("submit_findings", findings=web.findings())
    assert locking["state"] == "locking" and (workspace / locking["draft_path"]).exists()
    await tools.json("submit_draft", content=evolutions.draft())
    done = await tools.json("read_evolution", id=started["id"])
    assert done["state"] == "enabled" and (workspace / done["path"]).exists()


async def test_a_real_client_calls_every_tool(fleet, processes, workspace, web):
    await fleet.start(
        "dispatcher", "recovery", "research", "evolve", *MONITOR, *LEARNING, research=web.settings
    )
    await processes.start("node", "--id", "echo", "--role", "writer", "--", "tail", "-n", "1")
    failure = {
        "ok": False,
        "error_type": "KeyError",
        "error_message": "'data'",
        "input_args": {"city": "Oslo"},
    }
    await fleet.publish("reknit.call.weather", [failure] * 5)
    await fleet.settle()
    server = StdioServerParameters(
        command=REKNIT[0], args=[*REKNIT[1:], "mcp"], env=dict(os.environ), cwd=workspace
    )

    async with Client(server) as client:
        tools = Tools(client)
        health = await tools.json("check_skill", skill="weather")
        assert (health["status"], health["usable"], health["total_failures"]) == ("quarantined", False, 5)
        assert (await tools.json("check_skill", skill="unheard-of"))["usable"]
        [ticket] = await tools.json("list_tickets")
        assert "Oslo" in await tools.text("read_ticket", ticket_id=ticket["ticket_id"])
        assert "no ticket" in (await tools.text("read_ticket", ticket_id="nonsense", fails=True)).lower()

        await tools.json("report_outcome", task="Bill Acme", status="failed", error=f"No VAT id for {TOKEN}")
        await tools.text("report_outcome", task="Bill Acme", status="splendid", fails=True)

        async def lessons():
            text = await tools.text("read_lessons", task="Bill Acme")
            return "No VAT id" in text and text

        assert TOKEN not in await eventually(lessons)

        order = await tools.json("submit_order", task="Write a haiku", role="writer")
        done = await tools.json("read_order", order_id=order["orderId"], wait_seconds=60)
        assert (done["status"], done["result"].strip()) == ("completed", "Write a haiku")

        await evolve(tools, web, workspace)
        assert {tool.name for tool in (await client.list_tools()).tools} == tools.called

    assert (await processes.run("mcp", "skill")).code == 0
    skill = workspace / ".claude/skills/reknit"
    assert skills_ref.validate(skill) == []
    assert all(f"`{tool}`" in (skill / "SKILL.md").read_text() for tool in tools.called)
