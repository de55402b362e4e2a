import pytest

from reknit import Lessons
from reknit.errors import SettingsError
from reknit.model.lessons import REVOKE_LESSON, SHOW_LESSON, LessonId
from reknit.story import story
from support.learning import briefing, everything_public, lessons, listed, report
from support.waiting import eventually

MODEL = "Xenova/all-MiniLM-L6-v2"


async def test_a_plain_success_is_found_by_its_id_and_stays_revoked(fleet):
    await fleet.start("lessons")
    await report(fleet, "o1", "completed", payload="count the zebras")
    [success] = await listed(fleet, "lessons_by_role.coding")
    assert (await fleet.ask(SHOW_LESSON, LessonId(id=success["id"]))).summary == success["summary"]
    await fleet.ask(REVOKE_LESSON, LessonId(id=success["id"]))
    await report(fleet, "o1", "completed", payload="count the zebras", attempt=2)
    await fleet.settle()
    assert "zebras" not in await everything_public(fleet)


async def test_a_model_that_cannot_be_loaded_costs_no_lesson_and_the_story_names_the_order(fleet, workspace):
    (workspace / "empty").mkdir()
    await fleet.start("lessons", lessons={"embeddings": "empty"})
    await report(fleet, "o1", error="KeyError: 'currency'")
    assert "currency" in await briefing(fleet, "b")
    [lesson] = await lessons(fleet)
    [learned] = await story(await fleet.bus(), lesson.id)
    assert learned.summary.startswith("Learned from order o1: ")
    with pytest.raises(SettingsError, match="cannot be loaded: found no onnx/"):
        Lessons(embeddings=str(workspace / "empty"))


@pytest.mark.embeddings
async def test_a_real_model_finds_a_lesson_by_its_meaning(fleet):
    await fleet.start("lessons", lessons={"embeddings": MODEL})
    await report(fleet, "o1", payload="Reserve a hotel", error="ValueError: a cost center is needed")
    await report(fleet, "o2", payload="Compile the firmware", error="ld: region FLASH overflowed")
    task = "Arrange somewhere to stay"
    assert [each.orderId for each in await eventually(lambda: lessons(fleet, text=task))] == ["o1"]
    assert "hotel" in (await briefing(fleet, "b", task)).splitlines()[1]
    with Lessons("coding", embeddings=MODEL, wait=30) as copy:
        assert copy.for_task(task)[0].orderId == "o1"
