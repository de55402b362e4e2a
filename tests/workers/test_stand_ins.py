"""Workers that store or compare what a failed call held use the same stand-ins."""

from support.calls import MONITOR, bug, health, ok, send
from support.lessons import lessons, report


async def test_a_lesson_holds_no_contact_from_the_task_or_the_error(fleet):
    await fleet.start("lessons")
    await report(fleet, "o1", error="ValueError: cannot reach ann@corp.com", payload="call +1 415 555 0132")
    [lesson] = await lessons(fleet)
    assert "example.com" in lesson.text
    assert "ann@corp.com" not in repr(lesson) and "555 0132" not in repr(lesson)


async def test_an_input_with_a_contact_is_known_again_when_it_succeeds(fleet):
    await fleet.start(*MONITOR)
    await send(fleet, bug(input_args={"to": "ann@corp.com"}))
    await send(fleet, ok(input_args={"to": "ann@corp.com"}))
    assert (await health(fleet)).errors[0].flaky
