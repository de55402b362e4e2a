import httpx2 as httpx
import pytest

from benchmarks import retrieval
from reknit import Lessons, locate
from reknit.learning import embedding, meanings, model_files
from reknit.model.lessons import REVOKE_LESSON, SHOW_LESSON, LessonId
from reknit.story import story
from reknit_services.cli.mcp.tools import Tools
from reknit_services.cli.options import Where
from support.hooks import Agent
from support.learning import briefing, everything_public, lessons, listed, report
from support.waiting import eventually


async def test_a_plain_success_is_found_by_its_id_and_stays_revoked(fleet):
    await fleet.start("lessons")
    await report(fleet, "o1", "completed", payload="count the zebras")
    [success] = await listed(fleet, "lessons_by_role.coding")
    assert (await fleet.ask(SHOW_LESSON, LessonId(id=success["id"]))).summary == success["summary"]
    await fleet.ask(REVOKE_LESSON, LessonId(id=success["id"]))
    await report(fleet, "o1", "completed", payload="count the zebras", attempt=2)
    await fleet.settle()
    assert "zebras" not in await everything_public(fleet)


TASK = "Arrange somewhere to stay"


@pytest.fixture
def model(monkeypatch):
    """The default, which is downloaded once."""
    monkeypatch.delenv("REKNIT_LESSONS__EMBEDDINGS")
    try:
        model_files.fetch(embedding.DEFAULT_MODEL)
    except OSError as error:
        pytest.skip(f"the model cannot be downloaded: {error}")
    return meanings.chosen(True, locate.workspace())


async def fail_at_a_hotel_and_then_much_else(fleet):
    await report(fleet, "o1", payload="Reserve a hotel", error="ValueError: a cost center is needed")
    for part in ("linker", "bootloader", "kernel", "driver", "compiler", "assembler", "debugger"):
        await report(fleet, part, payload=f"Build the {part}", error=f"ImportError: No module named '{part}'")
    assert len(await lessons(fleet)) == 8


async def test_a_model_that_cannot_be_loaded_costs_no_lesson(fleet, workspace, processes, caplog):
    (workspace / "empty").mkdir()
    await fleet.start("lessons", lessons={"embeddings": "empty"})
    await fail_at_a_hotel_and_then_much_else(fleet)
    assert "hotel" not in await briefing(fleet, "b", TASK)
    assert "hotel" in (await briefing(fleet, "b", "Find a hotel")).splitlines()[1]
    await eventually(lambda: "cannot be used: found no onnx/" in caplog.text)
    told = await processes.run("lessons", "context", "Find a hotel", REKNIT_LESSONS__EMBEDDINGS="empty")
    assert "hotel" in told.out and "by their words alone" in told.err and told.code == 0


async def test_the_story_of_a_lesson_names_its_order(fleet):
    await fleet.start("lessons")
    await report(fleet, "o1", error="KeyError: 'currency'")
    [lesson] = await lessons(fleet)
    [learned] = await story(await fleet.bus(), lesson.id)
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
    assert [each.orderId for each in await eventually(lambda: lessons(fleet, text=TASK))] == ["o1"]

    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        over_http = await client.get(
            locate.console_file().read_text().partition("/?")[0] + "/v1/lessons",
            params={"task": TASK},
            headers={"Authorization": f"Bearer {token}", "Accept": "text/plain"},
        )
    with Lessons("coding", wait=30) as copy:
        texts = {
            "order": await briefing(fleet, "b", TASK),
            "Python": copy.context(TASK),
            "command": (await processes.run("lessons", "context", TASK)).out,
            "hook": await Agent(workspace).send("UserPromptSubmit", prompt=TASK),
            "MCP": await Tools(Where(workspace=workspace), None).read_lessons(TASK),
            "HTTP": over_http.text,
        }
    assert [reader for reader, text in texts.items() if "hotel" not in text.splitlines()[1]] == []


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


def test_the_relevant_lesson_among_500_is_in_the_top_five(model):
    ranked, _, last_fifty = retrieval.measure(0, "retrieval", meanings=model)
    assert ranked >= 0.9 > 0.2 > last_fifty


def test_another_process_reuses_the_vectors_and_survives_their_loss(model, home, monkeypatch):
    known = [retrieval.lesson("Reserve a hotel", "ValueError: no", 0)]

    def afresh():
        return meanings.Meanings(model.name).study(known, patience=60)[known[0].id].tolist()

    first = afresh()
    with monkeypatch.context() as patch:
        patch.delattr(embedding.Model, "embed")
        assert afresh() == first
    (home / "lessons/vectors.db").write_bytes(b"damaged" * 100)
    assert afresh() == first
    monkeypatch.delattr(embedding.Model, "embed")
    assert afresh() == first


def test_a_model_that_fails_on_the_task_leaves_the_ranking_to_words(model, monkeypatch, caplog):
    known, own = [retrieval.lesson("Reserve a hotel", "ValueError: no", 0)], meanings.Meanings(model.name)
    assert own.closeness(known, TASK, patience=60)
    monkeypatch.delattr(embedding.Model, "embed")
    assert own.closeness(known, TASK) == own.closeness(known, TASK) == {}
    assert caplog.text.count("by their words alone") == 1
