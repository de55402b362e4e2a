"""Whose fault an error is, and what follows: real clients, frameworks and servers on a running fleet."""

import asyncio
import sys
import time
from contextlib import suppress

import httpx2
import pytest

from reknit import SkillMonitor, SkillQuarantined, monitor_skill
from reknit.model.circuits import END_COOLDOWN, EarlyProbe
from reknit.model.health import EXPLAIN
from reknit.model.ledger import RECLASSIFY, OfError, Reclassify
from reknit.model.lessons import LESSONS
from reknit.model.streams import CIRCUITS
from reknit.store.table import Store
from support.calls import MONITOR, bug, health, ok, outage, send, tickets
from support.hooks import Agent
from support.waiting import eventually
from support.web import Web


@pytest.fixture
async def monitor(fleet, workspace):
    await fleet.start(*MONITOR, "lessons")
    return await asyncio.to_thread(SkillMonitor, workspace=workspace, node="a")


async def standing(fleet, monitor=None, skill="parse"):
    """A skill's status, the faults of its errors, and how many tickets are pending."""
    if monitor:
        await asyncio.to_thread(monitor.flush)
    found = await health(fleet, skill)
    return found.status, sorted({error.fault for error in found.errors}), len(await tickets(fleet))


async def lesson_sources(fleet):
    await fleet.settle()
    return [it.source for it in await Store(await fleet.bus(), LESSONS).scan() if it.status == "active"]


def rejected(user, message="user {} not found", **more):
    return bug(error_type="ToolError", error_message=message.format(user), input_args={"user": user}, **more)


def reply(status, **headers):
    def answer(request):
        request.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            request.send_header(name.replace("_", "-"), value)
        request.end_headers()

    return answer


async def test_a_rejected_argument_is_the_callers_mistake_before_any_success(fleet, monitor):
    @monitor_skill(monitor)
    def parse(day):
        if "." not in day:
            raise ValueError(f"day {day!r} must be DD.MM.YYYY")

    for day in range(1, 13):
        with pytest.raises(ValueError):
            parse(f"{day} March")
    await standing(fleet, monitor)
    assert await lesson_sources(fleet) == ["calls"]
    parse("03.03.2027")
    assert await standing(fleet, monitor) == ("healthy", ["caller"], 0)
    explained = await fleet.ask(EXPLAIN, OfError((await health(fleet)).errors[0].fingerprint))
    assert (explained.fault, explained.fault_reason) == ("caller", "it rejected a value that the caller gave")


async def test_guessed_ids_and_paths_refuse_nobody(fleet, monitor, tmp_path):
    with Web({f"/users/x{n}": reply(404) for n in range(6)}) as web:
        for n in range(6):
            with pytest.raises(httpx2.HTTPStatusError):
                monitor.execute(
                    "parse", lambda user: httpx2.get(f"{web.url}/users/{user}").raise_for_status(), [f"x{n}"]
                )
            with pytest.raises(FileNotFoundError):
                monitor.execute("parse", lambda name: (tmp_path / name).read_text(), [f"notes-{n}.txt"])
    await send(
        fleet,
        *(rejected(f"x{n}") for n in range(6)),
        *[rejected("main", "a pull request already exists")] * 6,
    )
    assert await standing(fleet, monitor) == ("healthy", ["caller"], 0)
    assert await fleet.events("circuit.opened") == [] and "ticket" not in await lesson_sources(fleet)
    assert [event["caller"] for event in await fleet.events("call.repeated")] == ["a"]


async def test_langgraphs_interrupt_is_no_failure(fleet, monitor):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, StateGraph
    from langgraph.types import Command, interrupt

    @monitor_skill(monitor, "parse")
    def refund(state):
        return {"approved": interrupt("approve?")}

    graph = StateGraph(dict).add_node("refund", refund).add_edge(START, "refund").compile(InMemorySaver())
    for number in range(8):
        thread = {"configurable": {"thread_id": number}}
        assert (await graph.ainvoke({}, thread))["__interrupt__"]
        assert await graph.ainvoke(Command(resume="yes"), thread) == {"approved": "yes"}
    await send(fleet, bug(error_type="langgraph.errors.GraphInterrupt"))
    assert await standing(fleet, monitor) == ("healthy", [], 0)
    assert ((await health(fleet)).total_calls, await lesson_sources(fleet)) == (8, [])


async def run_pydantic_ai(tool, times, **options):
    from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, Tool, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, _):
        return ModelResponse([TextPart("done") if messages[1:] else ToolCallPart("parse", {"order": 7})])

    agent = Agent(
        FunctionModel(model), tools=[Tool(tool, **options)], output_type=[str, DeferredToolRequests]
    )
    return [(await agent.run("go")).output for _ in range(times)]


@pytest.mark.parametrize(
    ("name", "faults"), [("ApprovalRequired", []), ("CallDeferred", []), ("ModelRetry", ["caller"])]
)
async def test_pydantic_ais_signals_are_not_the_skills_fault(fleet, monitor, name, faults):
    import pydantic_ai

    @monitor_skill(monitor)
    async def parse(order: int):
        if order:
            raise getattr(pydantic_ai, name)(*["Please try again later."] * len(faults))

    assert len(await run_pydantic_ai(parse, 8)) == 8
    await parse(0)
    assert await standing(fleet, monitor) == ("healthy", faults, 0)
    assert (await health(fleet)).total_failures == 8 * len(faults)


async def run_openai_agents(tool):
    from agents.tool import function_tool, invoke_function_tool
    from agents.tool_context import ToolContext

    arguments = '{"order": 7}'
    context = ToolContext(None, tool_name="parse", tool_call_id="1", tool_arguments=arguments)
    await invoke_function_tool(
        function_tool=function_tool(tool, timeout=0.5), context=context, arguments=arguments
    )


@pytest.mark.parametrize("run", [lambda tool: run_pydantic_ai(tool, 1, timeout=0.5), run_openai_agents])
async def test_a_tool_that_its_framework_cancels_has_timed_out(fleet, monitor, run):
    @monitor_skill(monitor)
    async def parse(order: int):
        await asyncio.sleep(order * 100)

    for _ in range(9):
        await parse(0)
    await run(parse)
    assert await standing(fleet, monitor) == ("healthy", ["dependency"], 0)
    assert (await health(fleet)).errors[0].kind == "timeout"


async def test_an_mcp_servers_errors_are_failures_of_the_right_party(fleet, monitor):
    from mcp import Client
    from mcp.server import MCPServer
    from mcp.server.mcpserver.exceptions import ToolError

    server = MCPServer("people")

    @server.tool()
    def find(user: str) -> str:
        if user.startswith("x"):
            raise ToolError(f"user {user} not found")
        return {}["data"]

    async with Client(server) as client:

        @monitor_skill(monitor)
        async def parse(user):
            return await client.call_tool("find", {"user": user})

        for number in range(8):
            assert (await parse(f"x{number}")).is_error
        assert await standing(fleet, monitor) == ("healthy", ["caller"], 0)
        for _ in range(5):
            await parse("ops")
    assert await standing(fleet, monitor) == ("quarantined", ["caller", "skill"], 1)


@pytest.mark.parametrize(
    "output",
    [
        'Traceback (most recent call last):\n  File "skills/parse/run.py", line 2, in <module>\n'
        '    open("/srv/out", "w")\nOSError: [Errno 30] Read-only file system: \'/srv/out\'',
        'Traceback (most recent call last):\n  File "skills/parse/run.py", line 2, in <module>\n'
        "    socket.socket()\nPermissionError: [Errno 1] Operation not permitted",
        "src/app.py:3:1: F401 `os` imported but unused\nFound 1 error.",
    ],
)
async def test_a_sandboxs_denials_and_a_checkers_findings_quarantine_nothing(
    fleet, workspace, monkeypatch, output
):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "60")
    await fleet.start(*MONITOR, "hooks")
    for number in range(10):
        agent = Agent(workspace, session=f"session-{number}")
        assert "quarantined" not in await agent.bash("python3 skills/parse/run.py src", 1, output)

    async def all_counted():
        return (await health(fleet)).total_failures == 10

    await eventually(all_counted)
    assert await standing(fleet) == ("healthy", ["caller"], 0)


async def test_hooks_read_returned_errors_and_tell_an_agent_that_repeats_itself(
    fleet, workspace, monkeypatch
):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "60")
    await fleet.start(*MONITOR, "hooks")
    agent, told = Agent(workspace), []
    for _ in range(2):
        _, call = await agent.begin("mcp__people__find", user="x1")
        content = [{"type": "text", "text": '{"error": "user x1 not found"}'}]
        told.append(await agent.send("PostToolUse", **call, tool_response=content))
    assert told[0] == "" and "failed 2 times in a row" in told[1]


@pytest.mark.parametrize(("status", "alert"), [(401, "credentials"), (402, "credit")])
async def test_one_tenants_dead_key_refuses_only_that_tenant(fleet, monitor, workspace, status, alert):
    with Web({"/old": reply(status), "/new": reply(200)}) as web:
        keys = {"late": "old", "other": "new"}

        def call(monitor, tenant):
            with monitor.context(caller=tenant):
                monitor.execute("parse", lambda: httpx2.get(f"{web.url}/{keys[tenant]}").raise_for_status())

        for _ in range(5):
            with pytest.raises(httpx2.HTTPStatusError):
                call(monitor, "late")
        with pytest.raises(SkillQuarantined, match=f"this caller only.*{status}"):
            call(monitor, "late")
        assert await standing(fleet, monitor) == ("degraded", ["dependency"], 0)
        elsewhere = await asyncio.to_thread(SkillMonitor, workspace=workspace, node="b")
        with elsewhere.context(caller="late"):
            await eventually(lambda: elsewhere.is_quarantined("parse"))
        call(monitor, "other")
        call(elsewhere, "other")
        circuit = await fleet.value(CIRCUITS, "parse")
        assert (circuit["state"], circuit["nodes"], list(circuit["callers"])) == ("closed", {}, ["late"])
        alerts = [it for it in await fleet.events("alert.raised") if it["kind"] != "velocity"]
        assert [(it["kind"], "late" in it["summary"]) for it in alerts] == [(alert, True)]

        keys["late"] = "new"
        await fleet.ask(END_COOLDOWN, EarlyProbe("parse"))
        await eventually(lambda: asyncio.to_thread(lambda: call(monitor, "late") or True))
    await eventually(lambda: fleet.events("caller.released"))


async def test_a_key_that_everyone_shares_comes_to_refuse_everyone(fleet, monitor):
    denied = {"error_type": "HTTPError", "error_message": "401 Client Error: Unauthorized"}
    await send(fleet, *(bug(caller=f"chat-{n}", **denied) for n in range(4)))
    assert (await health(fleet)).circuit.state == "closed"
    await send(fleet, bug(caller="chat-4", **denied))
    assert await standing(fleet) == ("quarantined", ["dependency"], 0)


async def test_retry_after_sets_the_wait(fleet, monitor):
    with Web({"/": reply(429, Retry_After="2")}) as web:
        parse = monitor_skill(monitor, "parse")(lambda: httpx2.get(web.url).raise_for_status())
        for _ in range(5):
            began = time.time()
            with pytest.raises(httpx2.HTTPStatusError):
                parse()
        await asyncio.to_thread(monitor.flush)
        circuit = (await health(fleet)).circuit
        assert circuit.state == "open" and began + 2 <= circuit.retry_at <= time.time() + 2
        web.pages["/"] = reply(200)
        await eventually(lambda: asyncio.to_thread(parse))
    await eventually(lambda: fleet.events("circuit.closed"))


async def test_a_program_that_loops_on_the_same_input_has_a_bug(fleet, monitor):
    def run(number):
        code = "import sys\nwhile sys.argv[1] == '0': pass"
        with suppress(Exception):
            monitor.execute_subprocess(
                "parse", [sys.executable, "-c", code, str(number)], 60 if number else 0.3
            )

    for number in (0, 1, 0):
        await asyncio.to_thread(run, number)
    assert (await standing(fleet, monitor))[1:] == (["dependency"], 0)
    for number in (2, 0):
        await asyncio.to_thread(run, number)
    assert (await standing(fleet, monitor))[1:] == (["skill"], 1)
    found = await health(fleet)
    assert (found.errors[0].error_class, found.deterministic_errors, found.transient_errors) == (
        "deterministic",
        3,
        0,
    )


async def test_a_wiped_backend_is_contained_and_its_lesson_withdrawn(fleet, monitor):
    await send(
        fleet, *(rejected(f"x{n}") for n in range(6)), *(ok(input_args={"user": f"u{n}"}) for n in range(9))
    )
    assert await lesson_sources(fleet) == ["calls"]
    await send(fleet, *(rejected(f"u{n}") for n in range(5)))
    assert await standing(fleet) == ("quarantined", ["dependency"], 0)
    assert (await health(fleet)).errors[0].fault_reason == "inputs that used to work are now rejected"
    assert await lesson_sources(fleet) == []


async def test_one_nodes_false_rejections_quarantine_that_node(fleet, monitor):
    await send(fleet, *(ok(input_args={"user": f"u{n}"}) for n in range(9)))
    for n in range(5):
        await send(fleet, rejected(f"u{n}"), ok(node="b"))
    await send(fleet, rejected("x1", node="b"))
    found = await health(fleet)
    assert (found.circuit.state, list(found.circuit.nodes), found.errors[0].fault) == (
        "closed",
        ["a"],
        "dependency",
    )


async def test_a_version_that_rejects_what_the_last_accepted_gets_a_ticket(fleet, monitor):
    await send(fleet, *(ok(input_args={"user": f"u{n}"}, version="1") for n in range(5)))
    for n in range(5):
        await send(
            fleet, rejected(f"u{n}", "user '{}' must be upper case", version="2"), *[ok(version="2")] * 3
        )
    assert (await standing(fleet))[1:] == (["skill"], 1)


async def test_an_outage_is_contained_for_a_caller_then_a_node_then_the_fleet(fleet, monitor):
    async def contained(*calls):
        await send(fleet, *calls)
        circuit = (await health(fleet)).circuit
        return list(circuit.callers), list(circuit.nodes), circuit.state

    assert await contained(ok(node="b"), *[outage(caller="one")] * 5) == (["one"], [], "closed")
    assert await contained(outage(caller="two")) == (["one"], ["a"], "closed")
    assert await contained(outage(node="b")) == (["one"], ["a"], "open")


async def test_successes_that_precede_a_crash_in_one_message_spare_no_node(fleet, monitor):
    await send(fleet, ok(node="b"), *[bug()] * 5)
    assert (await health(fleet)).circuit.state == "open"


async def test_an_operators_ruling_sticks_in_the_fleet_and_in_each_process(fleet, monitor):
    def crash(times):
        for _ in range(times):
            with pytest.raises(KeyError):
                monitor.execute("parse", lambda city: {}[city], ["Oslo"])

    crash(5)
    assert await standing(fleet, monitor) == ("quarantined", ["skill"], 1)
    found = (await health(fleet)).errors[0].fingerprint
    await fleet.ask(RECLASSIFY, Reclassify(found, fault="caller"))
    await eventually(lambda: not monitor.is_quarantined("parse"))
    crash(10)
    assert await standing(fleet, monitor) == ("healthy", ["caller"], 0)
    assert "caller's fault: an operator's ruling" in (await tickets(fleet, all=True))[0].note

    await fleet.ask(RECLASSIFY, Reclassify(found, fault="skill"))
    assert await standing(fleet) == ("degraded", ["skill"], 1)


@pytest.mark.parametrize(
    ("script", "fault"), [("echo 'a.py:3: unused import'; exit 1", "caller"), ("echo 'Error: boom'", "skill")]
)
async def test_exec_judges_what_a_command_printed_and_passes_it_on(fleet, monitor, processes, script, fault):
    done = await processes.run("exec", "parse", "--", "sh", "-c", script)
    assert done.out == script.split("'")[1] + "\n"
    assert (await standing(fleet))[1] == [fault]


async def test_a_manual_quarantine_lasts_until_it_is_reset(fleet, monitor, processes):
    await send(fleet, ok())
    assert (await processes.run("quarantine", "prase")).code == 1
    assert (await processes.run("quarantine", "parse", "--reason", "it bills twice")).code == 0
    await fleet.ask(END_COOLDOWN, EarlyProbe("parse"))
    await send(fleet, ok(probe=True))
    assert (await health(fleet)).circuit.state == "open"
    await eventually(lambda: monitor.is_quarantined("parse"))
    with pytest.raises(SkillQuarantined, match=r"until it is reset.*it bills twice"):
        monitor.execute("parse", int)
    await processes.run("reset", "parse")
    await eventually(lambda: not monitor.is_quarantined("parse"))


async def test_status_says_what_observe_mode_would_have_refused(fleet, workspace, processes):
    await fleet.start(*MONITOR, monitor={"mode": "observe"})
    monitor = await asyncio.to_thread(SkillMonitor, workspace=workspace)
    await eventually(lambda: monitor.observer("parse").recorder.circuits.settings.monitor.mode == "observe")
    for reply in [{}] * 7 + [{"data": 1}]:
        with suppress(KeyError):
            monitor.execute("parse", lambda reply: reply["data"], [reply])
    assert await standing(fleet, monitor) == ("quarantined", ["skill"], 1)
    assert monitor.execute("other", int) == 0 and not monitor.is_quarantined("parse")
    said = " ".join((await processes.run("status")).out.split())
    assert "parse: 3 calls would have been refused, of which 1 succeeded" in said
