import asyncio
from contextlib import suppress

import pytest

from reknit import SkillMonitor, monitor_skill
from reknit.model.streams import MEMORY
from reknit.settings.labels import Labels
from support.calls import MONITOR, bug, ok, send
from support.hooks import Agent
from support.waiting import eventually

NOTE = "Pass day as YYYY-MM-DD."


async def agent(workspace, node, **labels):
    monitor = await asyncio.to_thread(SkillMonitor, workspace=workspace, node=node, labels=Labels(**labels))

    @monitor_skill(monitor, "book")
    def book(customer, day):
        if len(day) != 10:
            raise ValueError(f"day {day!r} is not a valid date")
        if customer == "nobody":
            raise ValueError("the customer must exist")

    return monitor, book


async def correct_a_call(monitor, book):
    with suppress(ValueError):
        book("Globex", "3 March")
    book("Globex", "2027-03-03")
    await asyncio.to_thread(monitor.flush)


async def test_one_agents_correction_reaches_the_next_until_it_is_revoked(fleet, workspace, processes):
    await fleet.start(*MONITOR, "lessons")
    first, (second, book) = await agent(workspace, "a"), await agent(workspace, "b")
    assert second.usage_notes("book") == ""
    await correct_a_call(*first)
    assert await eventually(lambda: second.usage_notes("book")) == NOTE
    public = await fleet.value(MEMORY, ("usage_notes", "book"))
    assert public["text"] == NOTE
    late = "from reknit import SkillMonitor; print(SkillMonitor().usage_notes('book'))"
    await eventually(lambda: says(processes, late, NOTE))

    with pytest.raises(ValueError, match="not a valid date") as same:
        book("Initech", "next week")
    with pytest.raises(ValueError, match="must exist") as other:
        book("nobody", "2027-01-01")
    assert (same.value.__notes__, hasattr(other.value, "__notes__")) == ([f"reknit: {NOTE}"], False)

    await asyncio.to_thread(second.flush)
    await fleet.settle()
    id = public["notes"][0]["id"]
    assert id in (await processes.run("lessons", "list")).out
    shown = (await processes.run("lessons", "show", id)).out
    assert "1 of 2 calls (50%) before it, and 1 of 2 calls (50%) with it" in shown
    assert (await processes.run("lessons", "revoke", id)).code == 0
    await eventually(lambda: second.usage_notes("book") == "")
    await correct_a_call(*first)
    await fleet.settle()
    assert await fleet.value(MEMORY, ("usage_notes", "book")) is None


async def says(processes, code, text):
    return text in (await processes.python(code).wait()).out


async def test_notes_stay_in_their_project_and_environment(fleet, workspace):
    await fleet.start(*MONITOR, "lessons")
    shop, staging = (
        await agent(workspace, "a", project="shop"),
        await agent(workspace, "a", project="shop", env="qa"),
    )
    blog = await agent(workspace, "a", project="blog")
    await correct_a_call(*shop)
    await eventually(lambda: shop[0].usage_notes("book"))
    assert (staging[0].usage_notes("book"), blog[0].usage_notes("book")) == ("", "")
    for each in (staging, blog):
        await correct_a_call(*each)
        await eventually(lambda each=each: each[0].usage_notes("book"))


async def test_a_raw_publishers_correction_is_told_through_hooks(fleet, workspace, monkeypatch):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "60")
    await fleet.start(*MONITOR, "lessons", "hooks")
    rejected = bug(error_type="ToolError", error_message="invalid day", input_args={"day": "soon"})
    await send(fleet, rejected, ok(input_args={"day": "2027-03-03"}), skill="mcp__rooms__book")
    await eventually(lambda: fleet.value(MEMORY, ("usage_notes", "mcp__rooms__book")))

    async def told():
        _, call = await claude.begin("mcp__rooms__book", day="later")
        return NOTE in await claude.send("PostToolUseFailure", **call, error="invalid day")

    claude = Agent(workspace)
    await eventually(told, every=0.5)


async def test_a_correction_that_hooks_see_is_told_to_another_conversation(fleet, workspace, monkeypatch):
    monkeypatch.setenv("REKNIT_HOOK_SECONDS", "60")
    await fleet.start(*MONITOR, "lessons", "hooks")

    async def book(session, day, error=""):
        claude = Agent(workspace, session=session)
        _, call = await claude.begin("mcp__rooms__book", day=day)
        return await claude.send("PostToolUseFailure" if error else "PostToolUse", **call, error=error)

    assert NOTE not in await book("first", "3 March", "day '3 March' is not a valid date")
    await book("first", "2027-03-03")

    async def told():
        return NOTE in await book("second", "soon", "day 'soon' is not a valid date")

    await eventually(lambda: fleet.value(MEMORY, ("usage_notes", "mcp__rooms__book")))
    await eventually(told, every=0.5)
    assert NOTE not in await book("second", "2027-03-04", "There is no free room")
