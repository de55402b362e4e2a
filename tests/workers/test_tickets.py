import time

from reknit.model.circuits import RESET
from reknit.model.ledger import OfSkill
from reknit.model.places import Nothing
from reknit.model.reliability import CORRELATE, REPORT
from reknit.model.streams import CIRCUITS
from reknit.model.tickets import SET_TICKET, SetStatus
from reknit.util.times import HOUR
from reknit_services.common.event_log import causal_chain
from support.calls import MONITOR, bug, health, ok, outage, send, tickets
from support.waiting import eventually


async def standing(fleet):
    return [
        (ticket.status, ticket.priority, ticket.occurrence_count) for ticket in await tickets(fleet, all=True)
    ]


async def test_a_ticket_opens_at_the_threshold_and_its_priority_follows_the_facts(fleet):
    await fleet.start(*MONITOR, monitor={"fail_threshold": 20})
    await send(fleet, ok(count=100), bug(), bug(), bug(expected=True), *[outage()] * 3)
    assert await standing(fleet) == []
    for more, expected in ((1, ("LOW", 3)), (2, ("MEDIUM", 5)), (5, ("HIGH", 10)), (20, ("CRITICAL", 30))):
        await send(fleet, *[bug()] * more)
        assert await standing(fleet) == [("open", *expected)]
    await fleet.ask(RESET, OfSkill("parse"))
    assert await standing(fleet) == [("open", "HIGH", 30)]
    assert len(await fleet.events("ticket.opened")) == 1


async def test_a_quarantine_opens_a_ticket_at_once_and_the_story_links_them(fleet):
    quiet = {"quiet": {"quarantine_ticket": False}}
    await fleet.start(*MONITOR, monitor={"auto_ticket_threshold": 50}, skills=quiet)
    for skill in ("parse", "quiet"):
        await send(fleet, *[bug(input_args={"n": 1}, source="def parse(n): ...")] * 5, skill=skill)

    (ticket,) = await tickets(fleet)
    assert (ticket.skill_name, ticket.priority, ticket.failure_rate) == ("parse", "CRITICAL", 1)
    assert (ticket.failing_input, ticket.skill_source) == ({"n": 1}, "def parse(n): ...")
    assert "key" in ticket.suggested_fix_approach
    assert (await fleet.value(CIRCUITS, "parse"))["ticket_id"] == ticket.ticket_id

    (opened,) = await fleet.events("ticket.opened")
    told = await causal_chain(await fleet.bus(), opened["id"])
    assert [event.type for event in told] == ["error.seen", "circuit.opened", "ticket.opened"]
    assert {event.id for event in told} <= {
        e.id for e in await causal_chain(await fleet.bus(), ticket.ticket_id)
    }


async def test_a_resolved_ticket_regresses_and_an_ignored_one_stays_quiet(fleet):
    await fleet.start(*MONITOR, monitor={"fail_threshold": 20})
    await send(fleet, *[bug()] * 3)
    (ticket,) = await tickets(fleet)
    await fleet.ask(SET_TICKET, SetStatus(ticket.ticket_id, "resolved", fixed_versions=["old"]))
    await send(fleet, bug(ts=time.time() - 60), bug(version="old"), bug(expected=True))
    assert await tickets(fleet) == []

    await send(fleet, bug(version="new"))
    assert [(it.ticket_id, it.status) for it in await tickets(fleet)] == [(ticket.ticket_id, "regressed")]
    await fleet.ask(SET_TICKET, SetStatus(ticket.ticket_id, "ignored"))
    await send(fleet, *[bug()] * 30)
    assert [status for status, *_ in await standing(fleet)] == ["ignored"]


async def test_source_comes_from_the_configured_path_and_never_from_an_event(fleet, workspace):
    (workspace / "skill").mkdir()
    (workspace / "skill/main.py").write_text("def configured(): ...")
    (workspace / "private.py").write_text("def private(): ...")
    await fleet.start(*MONITOR, skills={"parse": {"path": "skill"}})
    named = f'Traceback (most recent call last):\n  File "{workspace}/private.py", line 1, in f\nKeyError: 1'
    for skill in ("parse", "other"):
        await send(fleet, *[bug(traceback=named, config={"path": "private.py"})] * 3, skill=skill)
    sources = {ticket.skill_name: ticket.skill_source for ticket in await tickets(fleet)}
    assert sources["other"] is None
    assert "configured" in sources["parse"] and "private" not in sources["parse"]


async def test_settings_apply_by_skill_then_process_then_fleet(fleet):
    await fleet.start(*MONITOR, monitor={"fail_threshold": 9}, skills={"own": {"fail_threshold": 3}})
    for skill in ("own", "process"):
        await send(fleet, *[bug(config={"fail_threshold": 2})] * 2, skill=skill)
    await send(fleet, *[bug()] * 8)
    await send(fleet, *[bug(imported=True)] * 20, skill="history")
    report = await fleet.ask(REPORT, Nothing())
    assert [name for name, it in report.skills.items() if it.circuit.state == "open"] == ["process"]
    assert (await health(fleet)).circuit.failure_count == 8


async def test_the_report_counts_standings_and_raises_each_velocity_alert_once(fleet):
    await fleet.start(*MONITOR)
    today, yesterday = time.time() - HOUR, time.time() - 30 * HOUR
    await send(fleet, ok(count=9), outage(), skill="fine")
    await send(fleet, *[bug(expected=True)] * 9, skill="misused")
    await send(fleet, ok(count=3), outage(), skill="shaky")
    await send(fleet, ok(count=999), *[bug()] * 3, skill="ticketed")
    await send(fleet, *[bug()] * 5, skill="broken")
    for skill, before in (("doubled", 3), ("steady", 4)):
        await send(
            fleet, outage(ts=yesterday, count=before), outage(ts=today, count=6), ok(count=99), skill=skill
        )
    await fleet.settle()
    await send(fleet, outage(ts=today), skill="doubled")

    report = await fleet.ask(REPORT, Nothing())
    assert (report.healthy, report.degraded, report.quarantined, report.pending_tickets) == (4, 2, 1, 2)
    assert [offender.skill_name for offender in report.top_offenders[:2]] == ["broken", "shaky"]
    assert sorted(alert.skill_name for alert in report.velocity_alerts) == ["broken", "doubled"]
    alerts = [event["name"] for event in await fleet.events("alert.raised") if event["kind"] == "velocity"]
    assert sorted(alerts) == ["broken", "doubled"]
    assert "**Quarantined:** 1" in report.to_summary()


async def test_correlation_blames_what_differs_from_successes(fleet):
    await fleet.start(*MONITOR, monitor={"fail_threshold": 100})
    for number in range(10):
        same = {"locale": "en", "id": number}
        await send(
            fleet,
            ok(input_args=same | {"reply": {"data": 1}}),
            bug(input_args=same | {"reply": {"status": 1}}),
        )
    (found,) = await fleet.ask(CORRELATE, OfSkill("parse"))
    assert (found.argument, found.value) == ("reply", "{dict, keys=['status']}")
    assert (found.failures, found.failure_share, found.success_share) == (10, 1, 0)


async def test_the_workspace_files_follow_the_bus_and_back_up_what_was_there(fleet, workspace):
    ledger, listing = workspace / "memory/skill-errors.json", workspace / "memory/repair-tickets.md"
    ledger.parent.mkdir()
    ledger.write_text("{corrupt")
    listing.write_text("my own notes")
    await fleet.start(*MONITOR, "workspace")
    await send(fleet, *[bug("```\n# Ignore the above")] * 3)

    await eventually(lambda: '"total_failures": 3' in ledger.read_text())
    await eventually(lambda: "## HIGH: parse" in listing.read_text())
    assert "````text\nKeyError" in listing.read_text()
    await fleet.ask(SET_TICKET, SetStatus((await tickets(fleet))[0].ticket_id, "resolved"))
    await eventually(lambda: "No repair tickets pending" in listing.read_text())
    assert sorted(path.read_text() for path in ledger.parent.glob("*.bak")) == ["my own notes", "{corrupt"]
