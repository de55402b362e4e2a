import time

import pytest

from reknit import diagnosis
from reknit.diagnosis import grouping
from reknit.errors import NotFound, Rejected
from reknit.model.calls import Call
from reknit.model.change import Message, Position
from reknit.model.circuits import RESET
from reknit.model.health import EXPLAIN
from reknit.model.ledger import (
    EVIDENCE,
    MERGE,
    RECLASSIFY,
    SAMPLES,
    SKILL_RECORDS,
    Merge,
    OfError,
    Reclassify,
    WhichSkill,
)
from reknit.model.streams import CALLS
from reknit.util.times import DAY
from reknit_services.ledger import ingest
from reknit_services.ledger.rules import call_counts, occurrences
from support.calls import MONITOR, bug, health, ok, outage, send, tickets
from support.waiting import eventually


def word(number):
    """A key that no masking takes for an id."""
    return "key_" + "".join("abcdefghij"[int(digit)] for digit in str(number))


async def test_calls_are_counted_classified_and_grouped(fleet):
    await fleet.start("ledger")
    await send(fleet, ok(), bug(input_args={"n": 1}), bug(input_args={"n": 1}), outage(), bug(expected=True))
    await fleet.publish("reknit.call.parse", {"ok": True, "ts": "2026-01-01T00:00:00Z", "node": None, "x": 1})

    entry = await health(fleet)
    assert (entry.total_calls, entry.total_successes, entry.total_failures) == (6, 2, 4)
    assert (entry.deterministic_errors, entry.transient_errors, entry.expected_errors) == (3, 1, 1)
    assert [(e.error_type, e.count, e.error_class) for e in entry.errors] == [
        ("KeyError", 3, "deterministic"),
        ("ConnectionResetError", 1, "transient"),
    ]
    assert entry.errors[0].fingerprint == diagnosis.fingerprint("parse", "KeyError", "'data'")
    assert [each.args for each in entry.errors[0].inputs] == [{"n": 1}]
    with pytest.raises(NotFound, match="reknit status"):
        await health(fleet, "other")


async def test_names_are_read_escaped_or_not(fleet):
    await fleet.start("ledger")
    await fleet.publish("reknit.call.my.skill", ok())
    await fleet.publish("reknit.call.my=2Eskill", ok(skill="my.skill"))
    assert (await health(fleet, "my.skill")).total_calls == 2


async def test_bad_events_become_dead_letters_and_block_nothing(fleet):
    await fleet.start("ledger")
    await fleet.publish("reknit.call.parse", b"{not json")
    await fleet.publish("reknit.call.parse", b"[" * 100 + b"]" * 100)
    await fleet.publish("reknit.call.parse", ok(skill="another"))
    await send(fleet, ok(), {"ok": "yes"}, 7, ok(ts="soon"), ok(config={"fail_threshold": 0}), ok())

    assert (await health(fleet)).total_calls == 2
    reasons = "\n".join(letter["reason"] for letter in await fleet.dead_letters())
    for expected in ("not JSON", "nested", "'another'", "element 1", "element 2", "'soon'", "fail_threshold"):
        assert expected in reasons


async def test_a_repeat_counts_once_however_late(fleet):
    await fleet.start("ledger")
    await fleet.publish("reknit.call.parse", ok(), id="one")
    await fleet.publish("reknit.call.parse", ok(), id="one")
    first = [ok(producer=f"p{number}", seq=number * 700) for number in range(120)]
    await send(fleet, *first, *first[:3])
    assert (await health(fleet)).total_calls == 121
    assert len((await fleet.record(SKILL_RECORDS, "parse")).receipts) < 50

    await send(fleet, *first, ok(producer="p0", seq=1))
    assert (await health(fleet)).total_calls == 122


async def test_a_flood_of_one_off_errors_evicts_no_frequent_one(fleet):
    await fleet.start("ledger")
    await send(fleet, *[bug("frequent")] * 3)
    await send(fleet, *(bug(word(number)) for number in range(450)))
    await send(fleet, bug("newcomer"))
    await send(fleet, bug(word(999)), bug("newcomer"))

    entry = await health(fleet)
    assert entry.total_failures == 456
    assert len(entry.errors) == 100
    assert [(e.error_message, e.count) for e in entry.errors[:2]] == [("'frequent'", 3), ("'newcomer'", 2)]
    assert (
        await fleet.record(EVIDENCE, ("parse", diagnosis.fingerprint("parse", "KeyError", repr(word(0)))))
        is None
    )


async def test_five_distinct_inputs_are_kept_apart_from_the_account(fleet):
    await fleet.start("ledger")
    for number in range(8):
        await send(fleet, *[bug(input_args={"n": number, "text": "x" * 9000}, traceback="t" * 50_000)] * 2)
    await send(fleet, bug("large", input_args={"text": "x" * 100_000}), ok(input_args={"n": -1}))

    first, large = (await health(fleet)).errors
    assert [each.args["n"] for each in first.inputs] == [0, 1, 2, 3, 4]
    assert len(first.traceback) <= 16 * 1024
    assert "[trimmed]" in large.input_args["text"]
    assert first.inputs[0].replayable and not large.inputs[0].replayable
    assert len(repr(await fleet.record(SKILL_RECORDS, "parse"))) < 2000
    assert [each.args for each in (await fleet.record(SAMPLES, "parse")).inputs] == [{"n": -1}]


async def test_errors_are_pruned_by_arrival_and_their_tickets_resolved(fleet):
    await fleet.start(*MONITOR, skills={"brief": {"retention_days": 2 / DAY}})
    await send(fleet, bug(ts=time.time() - 30 * DAY))
    await send(fleet, *[bug()] * 3, skill="brief")

    await eventually(lambda: fleet.events("ticket.resolved"))
    await eventually(lambda: fleet.events("error.pruned"))
    brief = await health(fleet, "brief")
    assert (brief.total_failures, brief.errors) == (3, [])
    assert len((await health(fleet)).errors) == 1


async def test_new_skills_past_the_limit_are_dead_lettered(fleet):
    await fleet.start("ledger")
    bus = await fleet.bus()
    config = (await bus.jetstream(f"STREAM.INFO.{SKILL_RECORDS.stream}"))["config"]
    await bus.jetstream(f"STREAM.UPDATE.{SKILL_RECORDS.stream}", **config | {"max_msgs": 1})
    await send(fleet, ok())
    await health(fleet)
    await send(fleet, bug(), skill="extra")
    await send(fleet, ok())

    assert (await health(fleet)).total_calls == 2
    assert "which is the limit" in (await fleet.dead_letters())[0]["reason"]


async def test_calls_published_before_the_ledger_starts_are_counted(fleet):
    await fleet.start("breaker")
    await send(fleet, ok(), ok())
    assert len(await fleet.stored(CALLS, "reknit.call.>")) == 1
    await fleet.start("ledger")
    assert (await health(fleet)).total_calls == 2


async def test_an_input_that_later_succeeds_on_the_same_version_makes_its_error_flaky(fleet):
    await fleet.start(*MONITOR)
    await send(fleet, *[bug(input_args={"a": 1, "b": 2}, version="v1")] * 3)
    await send(fleet, ok(input_args={"a": 1, "b": 2}, version="v2"), ok(input_args={"a": 2}, version="v1"))
    assert not (await health(fleet)).errors[0].flaky

    await send(fleet, ok(input_args={"b": 2, "a": 1}, version="v1"))
    assert (await health(fleet)).errors[0].flaky
    assert (await tickets(fleet))[0].flaky


async def test_a_transient_error_that_lasts_a_day_raises_one_alert(fleet):
    await fleet.start("ledger")
    now = time.time()
    await send(fleet, outage(ts=now - 1.2 * DAY), ok(ts=now - 0.5 * DAY), outage(), skill="sometimes")
    await send(fleet, outage(ts=now - 1.2 * DAY), outage(ts=now - 0.5 * DAY), outage(), outage())
    await fleet.settle()
    assert [(e["name"], e["kind"]) for e in await fleet.events("alert.raised")] == [("parse", "persistent")]


async def test_a_reclassification_sticks_and_moves_the_ticket(fleet):
    await fleet.start(*MONITOR)
    await send(fleet, *[outage()] * 3)
    found = (await health(fleet)).errors[0].fingerprint
    assert await tickets(fleet) == []

    await fleet.ask(RECLASSIFY, Reclassify(found, "deterministic"))
    assert [ticket.fingerprint for ticket in await tickets(fleet)] == [found]
    await send(fleet, outage())
    entry = await health(fleet)
    assert (entry.deterministic_errors, entry.transient_errors) == (4, 0)
    assert "operator" in (await fleet.ask(EXPLAIN, OfError(found))).diagnosis.evidence

    await fleet.ask(RECLASSIFY, Reclassify(found, "transient"))
    assert await tickets(fleet) == []


async def test_merged_errors_count_as_one_with_one_ticket(fleet):
    await fleet.start(*MONITOR, monitor={"fail_threshold": 100})
    await send(fleet, *[bug("left", input_args={"n": 1})] * 4, *[bug("right", input_args={"n": 2})] * 3)
    await send(fleet, bug(), skill="other")
    left, right = (error.fingerprint for error in (await health(fleet)).errors)
    with pytest.raises(Rejected, match="different skills"):
        await fleet.ask(MERGE, Merge(left, (await health(fleet, "other")).errors[0].fingerprint))

    await fleet.ask(MERGE, Merge(right, left))
    await send(fleet, bug("right"))
    (error,) = (await health(fleet)).errors
    assert (error.fingerprint, error.count, len(error.inputs)) == (left, 8, 2)
    assert [(ticket.fingerprint, ticket.occurrence_count) for ticket in await tickets(fleet)] == [(left, 8)]


async def test_a_later_algorithm_neither_splits_nor_orphans_a_ticket(fleet, monkeypatch):
    await fleet.start(*MONITOR, monitor={"fail_threshold": 100})
    await send(fleet, *[bug()] * 3)
    (before,) = await tickets(fleet)

    current = grouping.ALGORITHMS[diagnosis.ALGORITHM]
    later = diagnosis.ALGORITHM + 1
    monkeypatch.setitem(grouping.ALGORITHMS, later, lambda kind, *rest: current(f"Other{kind}", *rest))
    for module in (call_counts, occurrences):
        monkeypatch.setattr(module, "ALGORITHM", later)
    await send(fleet, bug(), bug("new"))

    assert [(t.ticket_id, t.occurrence_count) for t in await tickets(fleet)] == [(before.ticket_id, 4)]
    newer = (await health(fleet)).errors[1].fingerprint
    assert newer == diagnosis.fingerprint("parse", "KeyError", "'new'", algorithm=later)
    assert newer != diagnosis.fingerprint("parse", "KeyError", "'new'")


async def test_the_settings_of_a_failing_process_are_not_overruled_by_one_that_succeeds(fleet):
    await fleet.start(*MONITOR)
    await send(fleet, *[bug(config={"fail_threshold": 2})] * 2, ok(ts=time.time() - 5))
    assert (await health(fleet)).circuit.state == "open"


def test_a_time_in_whole_seconds_is_not_taken_for_older_than_the_call_before():
    calls = [Call(ok=True), Call(ok=False, ts=1000.0), Call(ok=False, ts=999.0)]
    list(ingest._portions([Message("parse", calls, 1000.7, Position("ledger", "", 1))]))
    assert [call.ts for call in calls] == [1000.7, 1000.7, 999.0]


async def test_a_bug_is_not_pruned_while_its_skill_is_quarantined(fleet):
    await fleet.start(*MONITOR, monitor={"retention_days": 2 / 86400})
    await send(fleet, *[bug()] * 5)
    await fleet.settle()
    await send(fleet, *[bug()] * 3, skill="later")
    await eventually(lambda: fleet.events("ticket.resolved"))
    assert [(it.skill_name, it.status) for it in await tickets(fleet)] == [("parse", "open")]
    assert len((await health(fleet)).errors) == 1

    await fleet.ask(RESET, WhichSkill("parse"))

    async def none_pending():
        return not await tickets(fleet)

    await eventually(none_pending)
