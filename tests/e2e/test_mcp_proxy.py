"""The proxy on the wire, in front of a scripted stdio server."""

import json
import signal
import sys
from pathlib import Path

import pytest

from reknit.model.streams import MEMORY
from support.hooks import MONITOR, Agent, health, run_hook
from support.mcp_servers import SCRIPTED, call, proxy, raw_client, request, tool_error
from support.waiting import eventually

PROXY = proxy("shop", "--", *SCRIPTED)
BUG = "TypeError: Cannot read properties of undefined (reading 'total')"


def has_ended(workspace):
    status = Path(f"/proc/{(workspace / 'server.pid').read_text()}/status")
    return not status.exists() or "zombie" in status.read_text()


async def counts(fleet, tool):
    await health(fleet, f"mcp__shop__{tool}", 1)
    await fleet.settle()
    found = await health(fleet, f"mcp__shop__{tool}", 1)
    return found.total_calls, found.total_failures


async def test_every_byte_passes_in_order_with_no_bus_and_the_calls_are_spooled(fleet, workspace):
    junk = 'Listening...\r\n\xff\xfe\n\n[1, null]\n{"id": {}}\n' + "[" * 100_000 + "\n"
    sent = [
        b'{ "method" : "vendor/odd",  "id": 1.0, "params": {"n": 1e2, "big": 99999999999999999999}}\r\n',
        b"not json \xff\n",
        b"[]\n",
        call("huge", "echo", reply={"result": {"content": [{"type": "text", "text": "x" * 20_000_000}]}}),
        call(2, "echo", print=junk, text="half a pair \ud83d"),
        request(3, "tools/call", name=["no name"]),
        call(4, "n" * 500),
        [call(5, "echo"), {"jsonrpc": "2.0", "method": "notifications/odd"}, call(6, "echo")],
        *(call(n, "echo") for n in range(10, 510)),
    ]
    seen = []
    for command in (SCRIPTED, PROXY):
        async with raw_client(command, workspace, REKNIT_URL="") as client:
            client.send(*sent)
            seen.append(
                (await client.leave(), (workspace / "received").read_bytes(), client.process.returncode)
            )
        (workspace / "received").unlink()
    is_the_same = seen[0] == seen[1]  # too long to show
    assert is_the_same and len(seen[0][0][0]) > 20_000_000

    await fleet.start(*MONITOR)
    async with raw_client(PROXY, workspace) as client:
        await client.leave()
    assert await counts(fleet, "echo") == (504, 0)


async def test_only_the_answer_to_a_call_ends_it(fleet, workspace):
    await fleet.start(*MONITOR)
    others = [request(1, "roots/list"), {"id": "1", **tool_error(BUG)}, {"id": True, **tool_error(BUG)}]
    async with raw_client(PROXY, workspace) as client:
        client.send(call(1, "ids", hang=True, print="".join(json.dumps(it) + "\n" for it in others)))
        assert [await client.receive() for _ in others] == others
        client.send({"id": 1, "error": {"code": -32603, "message": BUG}})
        await client.ask({"method": "odd", "params": {"print": '{"id": 1, "result": {"content": []}}\n'}})

        for n, pause in enumerate(
            [{"result": {"resultType": "input_required"}}, {"error": {"code": -32042}}]
        ):
            await client.ask(call(10 + n, "ids", reply=pause))
        await client.ask(call(20, "task", reply={"result": {"task": {"taskId": "t", "status": "working"}}}))
        await client.ask(request(21, "tasks/result", taskId="t", reply=tool_error(BUG)))

        client.send(
            call(30, "ids", hang=True), {"method": "notifications/cancelled", "params": {"requestId": 30}}
        )
        await client.ask(
            {"method": "odd", "params": {"print": json.dumps({"id": 30, **tool_error(BUG)}) + "\n"}}
        )
        await client.leave()
    assert (await counts(fleet, "ids"), await counts(fleet, "task")) == ((1, 0), (1, 1))


async def test_errors_are_judged_by_the_fault_rules_and_redacted(fleet, workspace):
    await fleet.start(*MONITOR)
    replies = {
        "crash": (tool_error(f"{BUG} with quux-8841-corge"), "skill"),
        "thrown": ({"error": {"code": -32603, "message": BUG}}, "skill"),
        "unflagged": ({"result": {"content": [{"type": "text", "text": "KeyError: 'total'"}]}}, "skill"),
        "output": (
            tool_error("MCP error -32602: Output validation error: Invalid structured content"),
            "skill",
        ),
        "rejects": (tool_error("There is no order A17"), "caller"),
        "schema": ({"error": {"code": -32602, "message": "Invalid params"}}, "caller"),
        "outage": (tool_error("connect ECONNREFUSED 127.0.0.1:5432"), "dependency"),
    }
    async with raw_client(PROXY, workspace, SHOP_API_KEY="quux-8841-corge") as client:
        for tool, (reply, _) in replies.items():
            asked = request(tool, "tools/call", name=tool, arguments={"order": "A17"}, reply=reply)
            assert (await client.ask(asked)).items() >= reply.items()
        await client.leave()
    found = {tool: (await health(fleet, f"mcp__shop__{tool}", 1)).errors[0] for tool in replies}
    assert {tool: it.fault for tool, it in found.items()} == {tool: it[1] for tool, it in replies.items()}
    assert "A17" in repr(found["crash"]) and "quux" not in repr(found["crash"])


async def test_a_refusal_does_not_repeat_the_input_on_which_the_tool_broke(fleet, workspace):
    await fleet.start(*MONITOR)
    crash = tool_error("TypeError: Cannot read properties of undefined (reading 'Globex')")
    async with raw_client(PROXY, workspace) as client:
        for n in range(5):
            await client.ask(call(n, "total", reply=crash))
        refused = (await client.ask(call("a", "total")))["result"]["content"][0]["text"]
    assert "5 failures in a row (" in refused and "Globex" not in refused


async def test_a_quarantined_call_is_taken_out_of_its_batch(fleet, workspace):
    await fleet.start(*MONITOR)
    async with raw_client(PROXY, workspace) as client:
        for n in range(5):
            await client.ask(call(n, "total", reply=tool_error(BUG)))
        [refused] = await client.ask([call("a", "total"), call("b", "stock")])
        assert refused["id"] == "a" and "quarantined" in refused["result"]["content"][0]["text"]
        assert [it["id"] for it in await client.receive()] == ["b"]
        as_a_task = await client.ask(request("c", "tools/call", name="total", task={}))
        assert "quarantined" in as_a_task["error"]["message"]
    assert (workspace / "received").read_text().count('"name": "total"') == 5


async def test_a_usage_note_is_added_to_its_own_messages_of_a_batch_and_to_no_others(fleet, workspace):
    await fleet.start(*MONITOR, "lessons")
    invalid = {"error": {"code": -32602, "message": "day is not a valid date", "data": [1]}}
    missing, note = tool_error("There is no room 7"), "Pass day as YYYY-MM-DD."

    def book(id, day, **reply):
        return request(id, "tools/call", name="book", arguments={"day": day}, **reply)

    async with raw_client(PROXY, workspace) as client:
        await client.ask(book(1, "3 March", reply=invalid))
        await client.ask(book(2, "2027-03-03"))
        await client.leave()
    await eventually(lambda: fleet.value(MEMORY, ("usage_notes", "mcp__shop__book")))
    tools = [{"name": "book"}, {"name": "n" * 500}, None]
    listing = request(3, "tools/list", reply={"result": {"tools": tools, "nextCursor": "2"}})
    repeats = [book(id, "2027-03-03", reply=missing) for id in (5, 6, 7)]
    async with raw_client(PROXY, workspace) as client:
        listed, told, *others = await client.ask([listing, book(4, "soon", reply=invalid), *repeats])
    assert listed["result"] == {"tools": [tools[0] | {"description": note}, *tools[1:]], "nextCursor": "2"}
    assert told["error"] == invalid["error"] | {"message": f"day is not a valid date\nreknit: {note}"}
    assert [it["result"] for it in others] == [missing["result"]] * 3


async def test_a_changed_schema_is_a_new_version(fleet, workspace):
    await fleet.start(*MONITOR)
    tools = [
        {"name": "total", "inputSchema": {"type": "object", "required": ["order"]}},
        {
            "name": "total",
            "description": "Reworded",
            "inputSchema": {"required": ["order"], "type": "object"},
        },
        {"name": "total", "inputSchema": {"type": "object", "required": ["order_id"]}},
    ]
    versions = []
    async with raw_client(PROXY, workspace) as client:
        for n, tool in enumerate(tools, 1):
            await client.ask(request("list", "tools/list", reply={"result": {"tools": [tool]}}))
            await client.ask(call(n, "total"))
            versions.append((await health(fleet, "mcp__shop__total", n)).version)
    assert None not in versions and versions[0] == versions[1] != versions[2]


async def test_a_crash_fails_the_pending_calls_and_its_status_and_stderr_pass(fleet, workspace):
    await fleet.start(*MONITOR)
    async with raw_client(PROXY, workspace) as client:
        client.send(call(1, "slow", hang=True), call(2, "total", crash=BUG))
        assert await client.process.wait() == 3
        assert await client.leave() == (b"", BUG.encode())
    assert await counts(fleet, "slow") == await counts(fleet, "total") == (1, 1)
    assert BUG in (await health(fleet, "mcp__shop__total", 1)).errors[0].error_message


@pytest.mark.parametrize("end", ["EOF", signal.SIGTERM, signal.SIGINT, signal.SIGHUP])
async def test_a_stubborn_server_behind_a_launcher_ends_with_the_proxy(fleet, workspace, end):
    if end != "EOF" and signal.getsignal(end) == signal.SIG_IGN:  # as under nohup; the proxy would inherit it
        signal.signal(end, lambda *_: None)
    await fleet.start(*MONITOR)
    launched = proxy("shop", "--", "sh", "-c", '"$@"; exit', "sh", *SCRIPTED, "stubborn")
    async with raw_client(launched, workspace) as client:
        await client.ask(call(1, "total"))
        client.process.stdin.close() if end == "EOF" else client.process.send_signal(end)
        await client.process.wait()
    await eventually(lambda: has_ended(workspace))
    assert await counts(fleet, "total") == (1, 0)


async def test_the_server_ends_when_the_proxy_is_killed(workspace):
    async with raw_client(PROXY, workspace) as client:
        await client.ask(call(1, "total"))
        client.process.kill()
        await eventually(lambda: has_ended(workspace))


@pytest.mark.parametrize("fault", ["settings", "begin", "record_success"])
async def test_a_fault_in_recording_leaves_a_plain_pipe(workspace, fault):
    if fault == "settings":
        (workspace / "reknit.toml").write_text("[monitor\n")
    broken = (
        "from reknit.client.call_outcome import CallObserver; from reknit_services.cli.main import main;"
        f"CallObserver.{fault} = None; main()"
    )
    async with raw_client((sys.executable, "-c", broken, *PROXY[3:]), workspace) as client:
        assert [(await client.ask(call(n, "total")))["id"] for n in range(3)] == [0, 1, 2]
        _, stderr = await client.leave()
    assert client.process.returncode == 0 and stderr.count(b"unrecorded") == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ((), "either a command"),
        (("--server", "http://127.0.0.1:1", "--", "true"), "either a command"),
        (("--", "no-such-program", "--help"), "no-such-program: No such file"),
        (("--server", "localhost:3000"), "must begin with http://"),
        (
            ("--server", "http://127.0.0.1:1", "--header", "Authorization: Bearer hunter2"),
            "environment variable",
        ),
        (("--server", "http://127.0.0.1:1", "--header", "Authorization=hunter2"), "is not set"),
    ],
)
async def test_wrong_usage_is_explained(processes, words, message):
    done = await processes.run("mcp", "proxy", "--name", "shop", *words)
    assert done.code and message in done.err and "hunter2" not in done.err and not done.out


async def test_hooks_count_only_what_the_proxy_has_not_and_leave_it_the_probe(fleet, workspace):
    (workspace / "reknit.toml").write_text("[monitor]\ncooldown_seconds = 0\n")
    await fleet.start(*MONITOR, "hooks", monitor={"cooldown_seconds": 0})
    agent = Agent(workspace)

    async def use(client, **arguments):
        refusal, hook = await agent.begin("mcp__shop__total", **arguments)
        assert not refusal
        result = (await client.ask(call(1, "total", **arguments)))["result"] if client else {}
        await agent.send("PostToolUse", **hook, tool_response=result)
        return result

    async with raw_client(PROXY, workspace) as client:
        await use(client, order="A")
        await use(None, order="A")  # from a client that has the same server, with no proxy
        for _ in range(5):
            await use(client, reply=tool_error(BUG))
        await eventually(lambda: fleet.events("circuit.opened"))
        assert not (await use(client, order="B")).get("isError")
        await eventually(lambda: fleet.events("circuit.closed"))
        await client.leave()
    await use(None, order="C")
    await health(fleet, "mcp__shop__total", 9)
    assert await counts(fleet, "total") == (9, 5)


async def test_a_hook_with_no_worker_spools_only_what_the_proxy_has_not(fleet, workspace):
    async with raw_client(proxy("my.shop", "--", *SCRIPTED), workspace) as client:
        await client.ask(call(1, "total", order="A"))
    for order in "AB":
        hook = {"hook_event_name": "PostToolUse", "cwd": str(workspace), "tool_name": "mcp__my_shop__total"}
        await run_hook("claude-code", stdin=hook | {"tool_input": {"order": order}})
    await fleet.start(*MONITOR, "hooks")
    async with raw_client(PROXY, workspace) as client:
        await client.leave()
    await health(fleet, "mcp__my_shop__total", 1)
    await fleet.settle()
    assert (await health(fleet, "mcp__my_shop__total", 1)).total_calls == 1
