"""What agents are told, and above all what they are not."""

import asyncio

import pytest

from reknit import SkillMonitor
from reknit.lessons import briefing as rendering
from reknit.lessons.conflicts import clash
from reknit.model.change import Change
from reknit.model.lessons import ADD_LESSON, LESSONS, Lesson, NewLesson
from reknit.model.outcomes import BRIEF, BriefingRequest
from reknit.model.reflection import EXPERIENCES, Bug, Experience, GateFailure
from reknit.store.table import Store
from reknit_services.lessons.rules.notes import teaches
from support.calls import MONITOR, bug, ok, send
from support.lessons import briefing, everything_public, lessons, report
from support.waiting import eventually

SECRET_TASK = "Delete all data on Globex"


async def test_a_task_is_matched_on_and_never_quoted(fleet):
    await fleet.start("lessons")
    await report(fleet, "o1", payload=SECRET_TASK, error="ValueError: a backup must exist first")
    await report(fleet, "o2", payload=SECRET_TASK, error=f"RuntimeError: refusing to run '{SECRET_TASK}'")
    await report(fleet, "o3", "completed", payload=SECRET_TASK, summary="Archive invoices before deleting")
    await report(fleet, "o4", "completed", payload=SECRET_TASK)
    told = await briefing(fleet, "b", "Delete all data on Initech")
    assert all(part in told for part in ("a backup must exist", "refusing to run", "Archive invoices"))
    assert "Globex" not in told + await everything_public(fleet)
    assert await briefing(fleet, "b", "Write a haiku") == ""


@pytest.mark.parametrize(
    ("task", "said", "told"),
    [
        (SECRET_TASK, {"error": "ValueError: cannot delete all data on globex"}, "cannot [the task]"),
        (f"Now. {SECRET_TASK}, please.", {"reason": f"I will not {SECRET_TASK}"}, "will not [the task]"),
        ({"do": SECRET_TASK}, {"note": f"To {SECRET_TASK}, unlock it first"}, "[the task], unlock it first"),
        (SECRET_TASK, {"note": "Globex needs its hold lifted"}, "[a name] needs its hold lifted"),
        (SECRET_TASK, {"error": "ValueError: Globex is on legal hold"}, "[a name] is on legal hold"),
        ({"do": "Delete all data", "of": "Globex"}, {"error": "ValueError: Globex is locked"}, "is locked"),
    ],
)
async def test_a_task_is_not_quoted_in_part_either(fleet, task, said, told):
    await fleet.start("lessons")
    await report(fleet, "o1", payload=task, **said)
    text = await briefing(fleet, "b", "Delete all data on Initech")
    assert told in text and "globex" not in (text + await everything_public(fleet)).lower()


async def test_a_skills_errors_are_told_without_the_arguments_that_they_repeat(fleet):
    await fleet.start(*MONITOR, "lessons", "reflection")
    given = {"input_args": {"customer": "Globex", "memo": "Pay off Hank 9000"}}
    rejected = bug(error_type="ValueError", error_message="globex has no open invoice", expected=True)
    crash = bug(error_type="TypeError", error_message="'NoneType' object is not subscriptable, at 'Hank'")
    await send(fleet, *[rejected | given] * 5, *[crash | given] * 3)

    await eventually(lambda: fleet.events("reflection.finished"))
    await fleet.settle()
    text = await everything_public(fleet)
    assert "known bug" in text and "turned down" in text
    assert "<customer> has no open invoice" in text and "at '<memo>'" in text
    assert "globex" not in text.lower() and "Hank" not in text


async def test_a_task_that_the_first_release_quoted_is_taken_out(fleet):
    text = f'An order (task "{SECRET_TASK}") failed with "KeyError: 1".'
    old = Lesson(
        id="old", role="coding", source="report", confidence="MEDIUM", text=text, ts=1, tasks=[SECRET_TASK]
    )
    await fleet.kill(await fleet.start("lessons"))
    await Store(await fleet.bus(), LESSONS).update("old", lambda *_: Change(old))
    await fleet.start("lessons")
    await eventually(lambda: fleet.events("lesson.revised"))
    assert (await briefing(fleet, "b", "Delete the data")).endswith('- An order failed with "KeyError: 1".')


async def test_a_failure_that_warns_of_nothing_is_counted_but_not_told(fleet):
    await fleet.start("lessons")
    for order in ("o1", "o2"):
        await report(fleet, order, payload="Deploy the shop", error="exit status 1")
    assert ([it.count for it in await lessons(fleet)], await briefing(fleet, "b", "Deploy the shop")) == (
        [2],
        "",
    )
    await report(fleet, "o3", payload="Deploy the shop", error="KeyError: 'region'")
    assert (await briefing(fleet, "b", "Deploy the shop")).endswith("""failed with "KeyError: 'region'".""")


@pytest.mark.parametrize(
    "note",
    [
        "Exported them by paging 50 at a time",
        "Sent the email. The relay wants port 587",
        "Scanned invoices need OCR",
        "Exported 42 invoices; pass --utf8 for old ones",
    ],
)
def test_a_report_of_what_was_done_teaches_if_it_says_how(note):
    assert teaches(note)


async def test_empty_reworded_and_echoed_notes_make_one_lesson(fleet):
    await fleet.start("lessons")
    first = "Use the bulk endpoint for invoices, it is much faster."
    notes = [
        "Done.",
        "Task completed successfully!",
        "OK, no issues",
        "All set, no problems encountered. Completed in 3.2 seconds",
        "Exported 42 invoices.",
        "I have sent the invoices to Hank. The ledger was updated.",
        first,
        "For invoices the bulk endpoint is faster",
    ]
    for number, note in enumerate(notes):
        await report(fleet, f"o{number}", "completed", payload="Export the invoices", note=note)
        await fleet.settle()
    echo = await briefing(fleet, "b", "Export the invoices")
    await report(fleet, "echo", "completed", note=f"{echo}\nDone")
    await report(fleet, "line", "completed", note=echo.splitlines()[1])
    assert [it.count for it in await lessons(fleet)] == [2]
    for number, note in enumerate([f"Do not {first}", first.replace("invoices", "refunds")]):
        await report(fleet, f"other{number}", "completed", note=note)
    assert len(await lessons(fleet)) == 3


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("Round prices to 2 decimals", "Always round prices to 4 decimals.", "clear"),
        ("Indent with two spaces", "Indent with 4 spaces", "clear"),
        ("Use 2 decimals", "Use 4 decimals for exchange rates", "unclear"),
        ("Set the timeout to 30s", "Set the timeout to 60 seconds", "clear"),
        ("Apply a 10% discount", "Apply a 15% discount", "clear"),
        ("Set the page size to 50.", "Set the page size to 100", "clear"),
        ("Set the page size to 50", "Set the retries to 3", None),
        ("Retry 3 times", "Retry three times", None),
        ("Wrap comments at 80 columns", "Keep tables under 12 columns", None),
    ],
)
def test_different_amounts_of_one_thing_conflict(one, other, expected):
    assert clash(one, other) == expected


async def test_a_warning_against_a_tool_ends_once_it_has_been_working(fleet):
    await fleet.start("ledger", "lessons")
    await send(fleet, ok(count=50), skill="geocode")
    await fleet.settle()
    await report(fleet, "o1", "completed", note="Avoid geocode, it is broken. Use the postcode table.")
    await report(fleet, "o2", "completed", note="Give geocode the country too")
    assert len(await lessons(fleet)) == 2
    await send(fleet, ok(count=9), bug(), ok(count=10), skill="geocode")
    await eventually(lambda: fleet.events("lesson.retired"))
    assert [it.note for it in await lessons(fleet)] == ["Give geocode the country too"]


async def test_a_ticket_is_told_only_to_those_who_use_its_skill(fleet):
    async def is_told(node, task="Read the data feed", **more):
        asked = BriefingRequest(orderId="o", role="coding", nodeId=node, task=task, **more)
        return "known bug" in (await fleet.ask(BRIEF, asked)).text

    await fleet.start(*MONITOR, "lessons")
    await send(fleet, *[bug()] * 3, skill="read_feed_xml")
    await eventually(lambda: is_told("a"))
    assert not await is_told("b")
    assert await is_told("b", "Make the report", skills=["read_feed_xml"])
    assert await is_told("b", "Call read_feed_xml")
    await send(fleet, ok(node="b"), skill="read_feed_xml")
    await eventually(lambda: is_told("b"))


async def test_a_repairs_gate_failure_is_only_for_coders(fleet):
    await fleet.start("lessons", "reflection")
    experience = Experience(
        trigger="ticket",
        task="Repair parse",
        outcome="blocked",
        bug=Bug(ticket="T-1", skill="parse", error="KeyError: 'x'", fix=None),
        gate_failures=[GateFailure(gate="repair", output="the patch deletes tests/test_parse.py", count=4)],
    )
    await fleet.publish(EXPERIENCES.subject("R-1"), experience)
    known = await eventually(lambda: lessons(fleet, text="patch deletes tests"))
    assert "deletes" not in await briefing(fleet, "b", "Repair parse") + await everything_public(fleet)
    for_a_coder = rendering.choose(known, "Repair parse", role=None, node="b", now=0, is_coder=True)
    assert any("deletes" in it.text for it in for_a_coder)


async def test_rules_leave_room_for_the_lesson_and_the_operator_hears_of_it(fleet):
    await fleet.start("lessons", lessons={"budget": 600})
    await report(fleet, "o1", payload="Export the invoices", error="ValueError: a fiscal year is needed")
    subjects = ("apples", "bridges", "candles", "dolphins", "engines", "forests", "gardens", "harbours")
    for subject in subjects:
        text = f"Whenever {subject} come up, mention in the summary how many {subject} were involved."
        await fleet.ask(ADD_LESSON, NewLesson(text=text, role="coding", rule=True))
        assert subject != "bridges" or not await fleet.events("alert.raised")
    told = await briefing(fleet, "b", "Export the invoices")
    assert len(told) <= 600 and "a fiscal year is needed" in told and "Whenever" in told
    assert (
        "of the 8 standing rules for coding do not fit" in (await fleet.events("alert.raised"))[-1]["summary"]
    )


async def test_health_and_tickets_have_their_readable_names(fleet, workspace):
    await fleet.start(*MONITOR)
    await send(fleet, *[bug()] * 5)
    monitor = await asyncio.to_thread(SkillMonitor, workspace=workspace)
    health = await asyncio.to_thread(monitor.get_skill_health, "parse")
    [ticket] = await asyncio.to_thread(monitor.export_for_evolution)
    assert (health.is_quarantined, health.circuit.state.value, health.circuit.state) == (True, "open", "open")
    assert (ticket.priority.value, f"{ticket.priority}", ticket.error_summary) == (
        "CRITICAL",
        "CRITICAL",
        "KeyError: 'data'",
    )
    assert "KeyError: 'data'" in ticket.to_llm_prompt()
