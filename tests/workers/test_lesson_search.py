import httpx2 as httpx
import pytest

from reknit import Lessons
from reknit.embedding.onnx_model import DEFAULT_MODEL
from reknit.model.lessons import REVOKE_LESSON, SHOW_LESSON, LessonId
from reknit.util import paths
from reknit_services.common.event_log import causal_chain
from reknit_services.tools.mcp.tools import Tools
from reknit_services.tools.target import Target
from support.embeddings import downloaded
from support.hooks import Agent
from support.lessons import briefing, everything_public, lessons, listed, report
from support.waiting import eventually


async def test_a_plain_success_is_found_by_its_id_and_stays_revoked(fleet):
    await fleet.start("lessons")
    await report(fleet, "o1", "completed", payload="count the zebras")
    [success] = await listed(fleet, "lessons_by_role.coding")
    assert (await fleet.ask(SHOW_LESSON, LessonId(id=success["id"]))).summary == success["summary"]
    await fleet.ask(REVOKE_LESSON, LessonId(id=success["id"]))
    await report(fleet, "o1", "completed", payload="count the zebras", attempt=2)
    await fleet.settle()
    assert success["id"] not in await everything_public(fleet)


TASK = "Arrange somewhere to stay"


@pytest.fixture
def model(monkeypatch):
    monkeypatch.delenv("REKNIT_LESSONS__EMBEDDINGS")
    downloaded(DEFAULT_MODEL)


async def fail_at_a_hotel_and_then_much_else(fleet):
    await report(fleet, "o1", payload="Reserve a hotel", error="ValueError: a cost center is needed")
    for part in ("linker", "bootloader", "kernel", "driver", "compiler", "assembler", "debugger"):
        await report(fleet, part, payload=f"Build the {part}", error=f"ImportError: No module named '{part}'")
    assert len(await lessons(fleet)) == 8


async def test_a_model_that_cannot_be_loaded_costs_no_lesson(fleet, workspace, processes, caplog):
    (workspace / "empty").mkdir()
    await fleet.start("lessons", lessons={"embeddings": "empty"})
    await fail_at_a_hotel_and_then_much_else(fleet)
    assert await briefing(fleet, "b", TASK) == ""
    assert "cost center" in (await briefing(fleet, "b", "Find a hotel")).splitlines()[1]
    await eventually(lambda: "cannot be used: found no onnx/" in caplog.text)
    told = await processes.run("lessons", "context", "Find a hotel", REKNIT_LESSONS__EMBEDDINGS="empty")
    assert "cost center" in told.out and "by their words alone" in told.err and told.code == 0


async def test_the_story_of_a_lesson_names_its_order(fleet):
    await fleet.start("lessons")
    await report(fleet, "o1", error="KeyError: 'currency'")
    [lesson] = await lessons(fleet)
    [learned] = await causal_chain(await fleet.bus(), lesson.id)
    assert learned.summary.startswith("Learned from order o1: ")


async def test_every_reader_finds_a_lesson_by_its_meaning_by_default(fleet, workspace, processes, model):
    token = "intake-token-0123456789"
    await fleet.start(
        "lessons",
        "hooks",
        "console",
        lessons={"embeddings": True},
        console={"port": 0, "intake_token": token},
    )
    await fail_at_a_hotel_and_then_much_else(fleet)

    async def found(text):
        return [each.orderId for each in await lessons(fleet, text=text)]

    async def only_the_hotel_is_found():
        return await found(TASK) == ["o1"]

    await eventually(only_the_hotel_is_found, timeout=90)
    assert [await found(text) for text in ("zxqv", "yes", "?")] == [[], [], []]

    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        over_http = await client.get(
            paths.console_file().read_text().partition("/?")[0] + "/v1/lessons",
            params={"task": TASK},
            headers={"Authorization": f"Bearer {token}", "Accept": "text/plain"},
        )
    with Lessons("coding", wait=30) as copy:
        texts = {
            "order": await briefing(fleet, "b", TASK),
            "Python": copy.context(TASK),
            "command": (await processes.run("lessons", "context", TASK)).out,
            "hook": await Agent(workspace).send("UserPromptSubmit", prompt=TASK),
            "MCP": await Tools(Target(workspace=workspace), None).read_lessons(TASK),
            "HTTP": over_http.text,
        }
    assert [reader for reader, text in texts.items() if "cost center" not in text.splitlines()[1]] == []


async def test_a_forked_child_waits_for_its_own_model(fleet, processes, model):
    await fleet.start("lessons")
    await fail_at_a_hotel_and_then_much_else(fleet)
    agent = """
        import os, sys
        from reknit import Lessons

        lessons = Lessons("coding", wait=60)
        lessons.context(sys.argv[1])
        if os.fork() == 0:
            print(lessons.for_task(sys.argv[1])[0].orderId, flush=True)
            os._exit(0)
        os.wait()
    """
    assert (await processes.python(agent, TASK).wait()).out == "o1\n"
