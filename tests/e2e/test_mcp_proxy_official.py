"""The official MCP client and servers, with the proxy between them."""

import asyncio
import json
import re

import pytest
from mcp import Client, types

from reknit.model.streams import MEMORY
from support.hooks import MONITOR, health
from support.mcp_servers import SDK, client, everything_over_http, listening, official, proxy
from support.waiting import eventually


async def results(session, calls):
    return [(await session.call_tool(tool, arguments)).model_dump() for tool, arguments in calls]


async def test_the_filesystem_server_gives_the_same_results_and_wrong_paths_quarantine_nothing(
    fleet, workspace
):
    await fleet.start(*MONITOR)
    (files := workspace / "files").mkdir()
    (files / "big.txt").write_text("Blåbær 😀\n" * 200_000)
    (files / "crash.log").write_text("Traceback (most recent call last):\nKeyError: 'data'\n")
    wrong = [f"{files}/no-{n}.txt" for n in range(8)] + [f"{files}/no/such/{n}" for n in range(6)]
    wrong += [f"{workspace}/outside-{n}" for n in range(6)] + [str(files)] * 6
    code = [
        "try:\r\n  x()\r\nexcept KeyError:",
        "f():\n  raise TypeError('x')",
        "timeout = 30",
        "KeyError: 'a'",
    ]
    edits = [{"path": f"{files}/crash.log", "edits": [{"oldText": it, "newText": ""}]} for it in code * 3]
    calls = [
        *(("edit_file", edit) for edit in edits),
        *(("read_text_file", {"path": path}) for path in wrong),
        *(("list_directory", {"path": path}) for path in [*wrong[:20], *[f"{files}/big.txt"] * 6]),
        *(("write_file", {"path": path, "content": "x"}) for path in wrong[8:]),
        *[("read_text_file", {"file": 3})] * 6,
        *[("read_text_file", {"path": f"{files}/crash.log"})] * 6,
        ("write_file", {"path": f"{files}/new.txt", "content": "Hello"}),
        ("read_text_file", {"path": f"{files}/big.txt"}),
        ("list_directory", {"path": str(files)}),
    ]
    server, seen = ("node", official("filesystem"), files), []
    for command in (server, proxy("files", "--", *server)):
        async with client(command, workspace) as session:
            found = [await session.list_tools(), *await results(session, calls)]
            seen.append([re.sub(r"\w{32}\.tmp", "", repr(it)) for it in found])  # drafts have random names
    assert seen[0] == seen[1]

    for tool, total, failures in (
        ("read_text_file", 39, 32),
        ("list_directory", 27, 26),
        ("write_file", 19, 18),
        ("edit_file", 12, 12),
    ):
        found = await health(fleet, f"mcp__files__{tool}", total)
        assert (found.total_calls, found.total_failures) == (total, failures)
        assert [it.error_message for it in found.errors if it.fault != "caller"] == []
    await fleet.settle()
    assert await fleet.events("circuit.opened") == await fleet.events("ticket.opened") == []


async def tour(connect):
    """Use every kind of message that the "everything" server has, and return what the client saw."""
    progress, logs = [], []

    async def sample(context, params):
        text = types.TextContent(type="text", text=params.messages[0].content.text.upper())
        return types.CreateMessageResult(role="assistant", content=text, model="scripted")

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///project", name="project")])

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    async def log(params):
        logs.append(params.data)

    async def advance(done, total, message):
        progress.append((done, total))

    async with connect(
        sampling_callback=sample, list_roots_callback=roots, elicitation_callback=elicit, logging_callback=log
    ) as session:
        await eventually(lambda: logs)  # the server asks for the roots unprompted, and logs the answer
        seen = await results(
            session,
            [
                ("echo", {"message": "two\nlines \u2028 😀"}),
                ("get-sum", {"a": 1, "b": 2.5}),
                ("get-sum", {"a": "one"}),
                ("get-tiny-image", {}),
                ("get-structured-content", {"location": "Chicago"}),
                ("trigger-sampling-request", {"prompt": "hello"}),
                ("trigger-elicitation-request", {}),
                ("get-roots-list", {}),
                ("no-such-tool", {}),
            ],
        )
        slow = {"duration": 0.3, "steps": 3}
        seen.append(
            await session.call_tool("trigger-long-running-operation", slow, progress_callback=advance)
        )
        resources = await session.list_resources()
        seen += [resources, await session.read_resource(resources.resources[0].uri)]
        seen += [await session.list_tools(), await session.get_prompt("simple-prompt")]
    assert progress[:2] == [(1, 3), (2, 3)] and "HELLO" in json.dumps(seen[5])
    return seen, logs


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_the_everything_server_gives_the_same_results(fleet, processes, workspace, transport):
    await fleet.start(*MONITOR)
    if transport == "stdio":
        server = ("node", official("everything"), "stdio")
        direct, words = await tour(lambda **it: client(server, workspace, **it)), ("--", *server)
    else:
        url = await listening(processes, everything_over_http())
        direct, words = await tour(lambda **it: Client(url, **it)), ("--server", url)
    assert await tour(lambda **it: client(proxy("all", *words), workspace, **it)) == direct
    found = await health(fleet, "mcp__all__get-sum", 2)
    assert (found.total_calls, [error.fault for error in found.errors]) == (2, ["caller"])


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_broken_tool_is_refused_to_a_second_client(fleet, processes, workspace, transport):
    await fleet.start(*MONITOR)
    words = ("--", *SDK) if transport == "stdio" else ("--server", await listening(processes, (*SDK, "http")))
    async with client(proxy("shop", *words), workspace) as first:
        assert first.protocol_version == "2026-07-28"
        for n in range(5):
            assert "quarantined" not in (await first.call_tool("total", {"order": f"A{n}"})).content[0].text
            assert "Unknown tool" in (await first.call_tool("totals", {})).content[0].text
    await eventually(lambda: fleet.events("circuit.opened"))
    [ticket] = await eventually(lambda: fleet.events("ticket.opened"))
    assert ticket["skill"] == "mcp__shop__total"

    async with client(proxy("shop", *words), workspace) as second:
        await second.list_tools()
        refused = await second.call_tool("total", {"order": "B"})
        assert refused.is_error and "'mcp__shop__total' is quarantined" in refused.content[0].text
        assert (await second.call_tool("stock", {"region": " Tromsø"})).content[0].text == "12 in  Tromsø"

        waiting = asyncio.create_task(second.call_tool("wait", {"folder": str(workspace)}))
        await eventually((workspace / "began").exists)
        waiting.cancel()
        await eventually((workspace / "cancelled").exists)
    assert (await health(fleet, "mcp__shop__total", 5)).total_calls == 5
    assert len(await fleet.events("circuit.opened")) == 1


async def test_one_clients_correction_reaches_the_next_in_the_tool_list_and_with_the_error(fleet, workspace):
    await fleet.start(*MONITOR, "lessons")
    command, note = proxy("shop", "--", *SDK), "Pass day as YYYY-MM-DD."
    async with client(command, workspace) as first:
        before = {it.name: it.model_dump() for it in (await first.list_tools()).tools}
        untold, _ = await results(first, [("book", {"day": "3 March"}), ("book", {"day": "2027-03-03"})])
    await eventually(lambda: fleet.value(MEMORY, ("usage_notes", "mcp__shop__book")))

    async with client(command, workspace) as second:
        after = {it.name: it.model_dump() for it in (await second.list_tools()).tools}
        told, booked = await results(second, [("book", {"day": "3 March"}), ("book", {"day": "2027-03-04"})])
    assert after == before | {"book": before["book"] | {"description": f"Book a day.\n\n{note}"}}
    assert told["is_error"] and told["content"][:-1] == untold["content"]
    assert told["content"][-1]["text"] == f"reknit: {note}"
    assert [it["text"] for it in booked["content"]] == ["booked"]


async def test_wrong_paths_that_are_put_right_teach_no_usage_note(fleet, workspace):
    await fleet.start(*MONITOR, "lessons")
    (files := workspace / "files").mkdir()
    (right := files / "notes.txt").write_text("Hello")
    wrong = [files / "note.txt", files / "docs/notes.txt", files / "notes", files, workspace / "notes.txt"]
    async with client(proxy("files", "--", "node", official("filesystem"), files), workspace) as session:
        await results(
            session, [("read_text_file", {"path": str(it)}) for bad in wrong for it in (bad, right)]
        )
    assert (await health(fleet, "mcp__files__read_text_file", 10)).total_failures == 5
    await fleet.settle()
    assert await fleet.value(MEMORY, ("usage_notes", "mcp__files__read_text_file")) is None
