"""Whose fault a failure is, through each framework's adapter, on a running fleet. No tool is decorated."""

import asyncio
import subprocess
import sys
import time
from contextlib import suppress
from datetime import date

import httpx2
import pytest

from reknit import SkillMonitor
from reknit.model.lessons import ADD_LESSON, NewLesson
from support.calls import MONITOR, health, tickets
from support.frameworks import LangChain, LangGraph, OpenAIAgents, PydanticAI
from support.waiting import eventually
from support.web import Web

each_framework = pytest.mark.parametrize("framework", [PydanticAI, LangChain, LangGraph, OpenAIAgents])


@pytest.fixture
async def monitor(fleet, workspace):
    await fleet.start(*MONITOR, "lessons")
    return await asyncio.to_thread(SkillMonitor, workspace=workspace, node="a")


async def standing(fleet, monitor):
    """The skill's status, the faults of its errors, and how many tickets are pending."""
    await asyncio.to_thread(monitor.flush)
    found = await health(fleet)
    return found.status, sorted({error.fault for error in found.errors}), len(await tickets(fleet))


async def try_each(agent, monitor, values, caller="chat"):
    """Call the tool with each value in a run of its own, since an exception may end one. Count refusals."""
    results = []
    for value in values:
        with (
            monitor.context(caller=caller),
            suppress(ValueError, OSError, httpx2.HTTPError, subprocess.SubprocessError),
        ):
            results += (await agent.run({"value": value})).results
    return sum("out of service" in result for result in results)


def reply(status, **headers):
    def answer(request):
        request.send_response(status)
        for name, value in {"Content-Length": "0", **headers}.items():
            request.send_header(name.replace("_", "-"), value)
        request.end_headers()

    return answer


@each_framework
async def test_rejections_guesses_findings_and_denials_refuse_nobody(framework, fleet, monitor, tmp_path):
    def parse(value: str) -> str:
        """Parse."""
        if value.endswith("March"):
            raise ValueError(f"day {value!r} must be DD.MM.YYYY")
        if value.startswith("x"):
            httpx2.get(f"{web.url}/{value}").raise_for_status()
        if value.endswith(".txt"):
            return (tmp_path / value).read_text()
        if value.endswith(".py"):
            findings = f"print('{value}:3:1: F401 unused import\\nFound 1 error.'); exit(1)"
            subprocess.run([sys.executable, "-c", findings], check=True, capture_output=True)
        if value.endswith(".out"):
            raise OSError(30, "Read-only file system", value)
        return "parsed"

    forms = "{} March", "x{}", "notes-{}.txt", "app{}.py", "report{}.out"
    with Web({f"/x{n}": reply(404) for n in range(6)}) as web:
        values = [form.format(n) for form in forms for n in range(6)]
        assert await try_each(framework(parse, monitor), monitor, [*values, "03.03.2027"]) == 0
    assert await standing(fleet, monitor) == ("healthy", ["caller"], 0)
    assert (await health(fleet)).total_failures == 30


@each_framework
@pytest.mark.parametrize("result", [{"error": "KeyError: 'total'"}, {"success": False}, "Error: it crashed"])
async def test_a_returned_error_is_a_failure(framework, result, fleet, monitor):
    def parse(value: str):
        """Parse."""
        return result

    assert await try_each(framework(parse, monitor), monitor, "abcdef") == 1
    assert await standing(fleet, monitor) == ("quarantined", ["skill"], 1)


@each_framework
async def test_one_tenants_dead_key_refuses_only_that_tenant(framework, fleet, monitor):
    def parse(value: str) -> str:
        """Parse."""
        return httpx2.get(f"{web.url}/{key}").raise_for_status().text

    with Web({"/old": reply(401), "/new": reply(200)}) as web:
        agent, key = framework(parse, monitor), "old"
        assert await try_each(agent, monitor, "abcdef", "late") == 1
        key = "new"
        assert await try_each(agent, monitor, "a", "other") == 0
    assert await standing(fleet, monitor) == ("degraded", ["dependency"], 0)


@each_framework
async def test_retry_after_sets_the_wait(framework, fleet, monitor):
    def parse(value: str) -> str:
        """Parse."""
        return httpx2.get(web.url).raise_for_status().text

    with Web({"/": reply(429, Retry_After="2")}) as web:
        agent = framework(parse, monitor)
        for number in range(5):
            began = time.time()
            await try_each(agent, monitor, "a", f"chat-{number}")
        await asyncio.to_thread(monitor.flush)
        circuit = (await health(fleet)).circuit
        assert circuit.state == "open" and began + 2 <= circuit.retry_at <= time.time() + 2
        web.pages["/"] = reply(200)

        async def works():
            return await try_each(agent, monitor, "a") == 0

        await eventually(works)
    await eventually(lambda: fleet.events("circuit.closed"))


@each_framework
async def test_a_tool_that_hangs_has_timed_out(framework, fleet, monitor):
    async def parse(value: int) -> str:
        """Parse."""
        await asyncio.sleep(value)
        return "parsed"

    agent = framework(parse, monitor, timeout=1, lessons=False)
    await agent.run(*[{"value": 0}] * 9)
    await agent.run({"value": 100})
    assert await standing(fleet, monitor) == ("healthy", ["dependency"], 0)
    assert (await health(fleet)).errors[0].kind == "timeout"


@each_framework
async def test_a_program_that_loops_on_the_same_input_has_a_bug(framework, fleet, monitor):
    def parse(value: str) -> str:
        """Parse."""
        subprocess.run(["sleep", "100" if value == "loop" else "0"], timeout=0.1 if value == "loop" else 60)
        return "parsed"

    await try_each(framework(parse, monitor), monitor, ["a", "loop", "b", "loop", "c", "loop"] * 2)
    assert (await standing(fleet, monitor))[1:] == (["skill"], 1)


@pytest.mark.parametrize(
    ("name", "faults"), [("ApprovalRequired", []), ("CallDeferred", []), ("ModelRetry", ["caller"])]
)
async def test_pydantic_ais_signals_are_not_the_skills_fault(name, faults, fleet, monitor):
    import pydantic_ai

    def parse(value: str) -> None:
        if value:
            raise getattr(pydantic_ai, name)(*["Please try again later."] * len(faults))

    assert await try_each(PydanticAI(parse, monitor), monitor, [*"abcdefgh", ""]) == 0
    assert await standing(fleet, monitor) == ("healthy", faults, 0)
    assert (await health(fleet)).total_calls == 1 + 8 * len(faults)


@pytest.mark.parametrize("framework", [LangChain, LangGraph])
async def test_an_interrupt_is_no_failure(framework, fleet, monitor):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    def parse(value: str) -> str:
        """Refund."""
        return interrupt("approve?")

    agent = framework(parse, monitor)
    await agent.run()
    agent.agent.checkpointer, agent.script.calls = InMemorySaver(), [{"value": "a"}]
    for number in range(8):
        thread = {"configurable": {"thread_id": number}}
        assert (await agent.agent.ainvoke({"messages": ["Go"]}, thread))["__interrupt__"]
        await agent.agent.ainvoke(Command(resume="yes"), thread)
        assert agent.script.results == ["yes"]
    assert await standing(fleet, monitor) == ("healthy", [], 0)
    assert (await health(fleet)).total_calls == 8


@each_framework
async def test_with_no_set_up_a_correction_and_a_rule_reach_the_next_run(
    framework, fleet, monitor, workspace, monkeypatch
):
    def parse(day: date, seats: int = 1) -> str:
        """Book a day."""
        return "booked"

    monkeypatch.chdir(workspace)
    await fleet.ask(ADD_LESSON, NewLesson(text="Always confirm the day.", rule=True))
    agent, wrong, right = framework(parse, None), {"day": "3 March"}, {"day": "2027-03-03"}
    first = await agent.run(wrong, right)
    assert first.descriptions[0] == "Book a day."

    async def is_told():
        return (await agent.run()).descriptions != ["Book a day."]

    await eventually(is_told)
    second = await agent.run({"day": "next week"}, right)
    assert second.descriptions == ["Book a day.\n\nPass day as YYYY-MM-DD."] * 3
    assert "reknit: Pass day as YYYY-MM-DD." in second.results[0]
    assert second.instructions == ["Be brief.\n\nStanding rules:\n- Always confirm the day."] * 3
    assert agent.tool.description == "Book a day."
