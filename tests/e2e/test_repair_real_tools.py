"""Tools as people write them go from a failure to a fix, with a replay."""

import asyncio
import json
import os
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from textwrap import dedent

import pytest

from reknit.model.repairs import SHOW_PROOF, OfRepair
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from support.evolutions import put
from support.projects import UNITTEST, WORKERS, Coder, Project, writes

HEAD = "from reknit import SkillMonitor, monitor_skill\nmonitor = SkillMonitor()\n"
A_TEST = {"tests/test_tool.py": "import unittest\nclass T(unittest.TestCase):\n    def test(self): pass\n"}
AGENT = """
import asyncio, contextlib, inspect
from tool import *
for call in [{calls}]:
    with contextlib.suppress(Exception):
        if inspect.iscoroutine(result := call()):
            asyncio.run(result)
monitor.flush()
"""


@pytest.fixture
def break_it(fleet, workspace, tmp_path):
    async def break_it(source, calls, *edits, files=None, **skill):
        """Commit a tool and call it. Each edit is a patch: a file, its text to replace, and the new text."""
        skill = {"path": "tool.py", "entry": "tool:run", "replay": True} | skill
        toml = "[skills.tool]\n" + "".join(f"{key} = {json.dumps(it)}\n" for key, it in skill.items())
        project = Project(workspace, {"tool.py": HEAD + dedent(source), "reknit.toml": toml, **(files or {})})
        steps = [writes({file: project.read(file).replace(old, new)}) for file, old, new in edits]
        project.coder = Coder(tmp_path / "coder", *steps or ["true"])
        project.settings = {"skills": {"tool": skill}, "coder": project.coder.settings, "gates": UNITTEST}
        await fleet.start(*WORKERS[:-1], **project.settings)
        project.host = await fleet.start("repair", **project.settings)
        script = AGENT.format(calls=", ".join(f"lambda: {call}" for call in calls))
        agent = await asyncio.create_subprocess_exec(sys.executable, "-Bc", script, cwd=workspace)
        assert await agent.wait() == 0
        (ticket,) = await fleet.ask(LIST_TICKETS, TicketQuery())
        return project, ticket

    return break_it


def assert_replayed(repair, evidence="error_gone"):
    assert (repair.status, repair.evidence) == ("proposed", evidence), repair.reason
    assert {"cured", "general", "unharmed"} <= {it.name for it in repair.checks if it.passed}


async def test_a_pydantic_argument_and_a_context(break_it, fleet):
    source = """
        import enum, threading
        from datetime import date
        from decimal import Decimal
        from pydantic import BaseModel, Field

        class Speed(enum.Enum):
            SLOW = "slow"
            FAST = "fast"

        class Order(BaseModel):
            due: date = Field(alias="dueDate")
            prices: list[Decimal]
            speed: Speed = Speed.SLOW
            discount: Decimal | None = None

        class ToolContext:
            def __init__(self):
                self.lock, self.fees = threading.Lock(), {Speed.SLOW: 1, Speed.FAST: 5}

        @monitor_skill(monitor, "tool")
        def run(ctx: ToolContext, order: Order):
            return f"{order.due:%A}: {sum(order.prices) + ctx.fees[order.speed] - order.discount}"
    """
    call = 'run(ToolContext(), Order(dueDate="2026-03-0{}", prices=["1.10"], speed="fast"{}))'
    calls = [call.format(1, ", discount=1"), *(call.format(day, "") for day in (2, 3, 4))]
    fix = "tool.py", "- order.discount", "- (order.discount or 0)"
    project, ticket = await break_it(source, calls, fix, factory="tool:ToolContext")
    order = {"due": "2026-03-02", "prices": ["1.10"], "speed": "fast", "discount": None}
    assert ticket.failing_input == {"ctx": "{ToolContext}", "order": order}
    repair = await project.repair(fleet, ticket.ticket_id)
    assert_replayed(repair)
    assert repair.results[0].fixed == '"Monday: 6.10"' and repair.changed == ["tool.py"]


async def test_a_project_with_no_tests_needs_no_python_on_the_path(break_it, fleet, tmp_path, monkeypatch):
    source = """
        @monitor_skill(monitor, "tool")
        def run(price, off=None):
            return price - off
    """
    fix = "tool.py", "- off", "- (off or 0)"
    project, ticket = await break_it(source, ["run(5, 1)", "run(2)", "run(3)", "run(4)"], fix)
    put(tmp_path, "bin/python", "#!/bin/sh\necho this one lacks reknit; exit 1\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    await fleet.kill(project.host)
    await fleet.start("repair", **project.settings | {"gates": {}}, repair={"max_attempts": 1})
    assert_replayed(await project.repair(fleet, ticket.ticket_id))

    project.commit(A_TEST)
    assert (await project.repair(fleet, ticket.ticket_id)).status == "blocked"
    shown = await fleet.ask(SHOW_PROOF.at(project.id), OfRepair(ticket.ticket_id))
    assert "this one lacks reknit" in shown.markdown


async def test_a_method(break_it, fleet, processes):
    source = """
        class Shop:
            def __init__(self, stock):
                self.stock = stock

            @monitor_skill(monitor, "tool")
            async def count(self, item):
                return self.stock.get(item) * 12
    """
    shop = 'Shop({"nut": 1, "bolt": 2, "pin": 3})'
    calls = [f"{shop}.count({item!r})" for item in ("nut", "Nut", "Bolt", "Pin")]
    files = {**A_TEST, "replays.py": f"from tool import Shop\n\ndef shop():\n    return {shop}\n"}
    fix = "tool.py", "get(item)", "get(item.lower())"
    project, ticket = await break_it(source, calls, fix, files=files, entry="tool:Shop.count")
    assert "a function that makes self" in (await project.repair(fleet, ticket.ticket_id)).reason

    await fleet.kill(project.host)
    project.settings["skills"]["tool"]["factory"] = "replays:shop"
    await fleet.start("repair", **project.settings)
    assert_replayed(await project.repair(fleet, ticket.ticket_id))

    project.commit({"reknit.toml": "# empty\n"})
    (found,) = [
        it for it in json.loads((await processes.run("doctor", "--json")).out) if it["check"] == "skill tool"
    ]
    assert tomllib.loads(found["remedy"]) == {
        "skills": {"tool": {"path": "tool.py", "entry": "tool:Shop.count"}}
    }
    assert "makes self" in found["remedy"]


class Bank(BaseHTTPRequestHandler):
    """Accounts from 2 on get the new shape of reply."""

    def do_GET(self):
        account = int(self.path.partition("?")[0].rpartition("/")[2])
        reply = {"balance": 10} if account < 2 else {"funds": {"available": 8100 + account}}
        self.server.requests += 1
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(
            json.dumps(
                reply | {"session_token": "k9Zq2LmX7vB4nR8t", "seen": self.headers["Authorization"][7:]}
            ).encode()
        )

    def do_POST(self):
        """Repeat the caller's cookie, and the one that it is given."""
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Set-Cookie", "sid=mmmmnnnnoooo; Path=/")
        self.end_headers()
        reply = {"funds": len(self.path), "was": self.headers["Cookie"], "now": "mmmmnnnnoooo"}
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def bank():
    with ThreadingHTTPServer(("127.0.0.1", 0), Bank) as server:
        server.requests = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


GETS = {
    "httpx": "reply = httpx.get(url, headers=KEY).json()",
    "requests": "reply = requests.get(url, headers=KEY).json()",
    "aiohttp": "async with aiohttp.request('GET', url, headers=KEY) as got: reply = await got.json()",
}


@pytest.mark.parametrize("library", GETS)
async def test_an_http_api_that_changed_shape(break_it, fleet, bank, library):
    source = f"""
        import {library}
        KEY = {{"Authorization": "Bearer " + "wq81" * 3}}

        @monitor_skill(monitor, "tool")
        {"async " * (library == "aiohttp")}def run(account):
            url = f"http://127.0.0.1:{bank.server_port}/v1/{{account}}?api_key={{'zx73' * 4}}"
            {GETS[library]}
            return reply["balance"]
    """
    fix = (
        "tool.py",
        'reply["balance"]',
        'reply["funds"]["available"] if "funds" in reply else reply["balance"]',
    )
    calls = ["run(1)"] * 300 * (library == "requests") + [f"run({account})" for account in (1, 2, 3, 4)]
    project, ticket = await break_it(source, calls, fix, ("tool.py", "/v1/", "/v2/"))
    assert not any(secret in str(ticket.failing_inputs) for secret in ("k9Zq", "wq81", "zx73"))

    repair = await project.repair(fleet, ticket.ticket_id)
    assert_replayed(repair)
    assert [it.fixed for it in repair.results] == ["8102", "8103", "8104"] and bank.requests == len(calls)
    assert '"available":8102' in project.coder.prompt(1) and "8104" not in project.coder.prompt(1)

    project.commit(A_TEST)
    repair = await project.repair(fleet, ticket.ticket_id)
    assert (repair.status, repair.evidence, repair.attempts) == ("needs_review", "none", [])
    assert "a request that was not recorded" in repair.reason


@pytest.mark.parametrize("library", GETS)
async def test_secrets_in_forms_addresses_and_cookies_are_redacted_whole(break_it, fleet, bank, library):
    source = f"""
        import {library}
        SENT = {{
            "params": {{"password": "two " + "q" * 6}},
            "data": {{"client_secret": "a1 b&" + "z" * 6, "scope": "funds"}},
            "headers": {{"Cookie": "sid=" + "k" * 12 + "; theme=dark"}},
        }}

        @monitor_skill(monitor, "tool")
        {"async " * (library == "aiohttp")}def run(account):
            url = f"http://127.0.0.1:{bank.server_port}/v1/{{account}}"
            {GETS[library].replace(".get(", ".post(").replace("GET", "POST").replace("headers=KEY", "**SENT")}
            return reply["balance"]
    """
    fix = "tool.py", '"balance"', '"funds"'
    project, ticket = await break_it(source, ["run(1)", "run(22)", "run(333)"], fix, files=A_TEST)
    recorded = str(ticket.failing_inputs)
    assert "scope=funds" in recorded
    assert [it for it in ("qqqq", "zzzz", "kkkk", "mmmm") if it in recorded] == []
    assert_replayed(await project.repair(fleet, ticket.ticket_id))


async def test_a_bug_in_a_shared_helper(break_it, fleet):
    source = """
        from common.money import cents

        @monitor_skill(monitor, "tool")
        def run(prices):
            return sum(map(cents, prices))
    """
    files = {"common/money.py": "def cents(price):\n    return price['units'] * 100 + price['cents']\n"}
    calls = ["run([{'units': 1, 'cents': 5}])", *(f"run([{{'units': {n}}}])" for n in (2, 3, 4))]
    fix = "common/money.py", "price['cents']", "price.get('cents', 0)"
    project, ticket = await break_it(source, calls, fix, files=files)
    repair = await project.repair(fleet, ticket.ticket_id)
    assert (repair.status, project.coder.runs) == ("blocked", 1)
    assert 'path = ["tool.py", "common/money.py"]' in repair.reason and "def cents" in project.coder.prompt(1)

    await fleet.kill(project.host)
    project.settings["skills"]["tool"]["path"] = ["tool.py", "common/money.py"]
    await fleet.start("repair", **project.settings)
    assert_replayed(await project.repair(fleet, ticket.ticket_id))


async def test_a_wrong_result_found_by_check(break_it, fleet):
    source = """
        from dataclasses import dataclass

        @dataclass
        class Split:
            shares: tuple

        def adds_up(result, total):
            assert sum(result.shares) == total and isinstance(result.shares, tuple)

        @monitor_skill(monitor, "tool", check=adds_up)
        def run(total, people=3):
            return Split(tuple(total // people for n in range(people)))
    """
    loosens = "tool.py", "== total and", "<= total and"
    fix = "tool.py", "total // people", "total // people + (n < total % people)"
    project, ticket = await break_it(source, [f"run({total})" for total in (9, 10, 20, 31)], loosens, fix)
    repair = await project.repair(fleet, ticket.ticket_id)
    assert_replayed(repair, "checked")
    assert "the skill's check rejects" in repair.attempts[0].refusal and repair.holds == []
    assert (repair.results[0].other, repair.results[0].fixed) == (
        '{"shares": [3, 3, 3]}',
        '{"shares": [4, 3, 3]}',
    )
