"""What broke, since when and where, in Chromium."""

import asyncio
import re
from contextlib import suppress

import pytest
from playwright.async_api import expect

from reknit import SkillMonitor, SkillQuarantined
from reknit.model.circuits import QUARANTINE, QuarantineRequest
from reknit.model.jobs import JOBS, Job
from reknit.model.lessons import Rate, UsageEffect
from reknit.model.usage_notes import USAGE_NOTES, SkillNotes, UsageNote
from reknit.util import tasks, times
from reknit.util.times import DAY, HOUR
from support.browser import button, cells, console_page, fact, needs_chromium, photograph, store
from support.calls import MONITOR, bug, health, ok, outage, send
from support.nodes import Mesh
from support.waiting import eventually

pytestmark = needs_chromium

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"
TRACEBACK = (
    "Traceback (most recent call last):\n  File \"invoices.py\", line 7, in total\nKeyError: 'currency'"
)


@pytest.fixture
async def page(fleet):
    async with console_page(fleet) as page:
        await fleet.start(*MONITOR, diagnosis={"trace_url": "https://traces.example/{trace_id}"})
        yield page


async def test_the_one_skill_in_510_that_began_to_fail_on_one_node(fleet, page, processes):
    now = times.now()

    async def usual(number):
        """One in seven has long failed more often than the culprit ever will."""
        calls = [ok(ts=now - 3 * DAY, count=1000), ok(ts=now - 60, count=1000, duration_ms=20 + number % 90)]
        failures = [
            outage(ts=now - 3 * DAY, count=9, imported=True),
            outage(ts=now - 90, count=9, imported=True),
        ]
        await send(fleet, *calls, *failures * (number % 7 == 0), skill=f"tool-{number:03}")

    await tasks.each(map(usual, range(509)))
    calls = [
        ok(ts=now - hours * HOUR, count=9000, version="1.4", duration_ms=30) for hours in range(30, 1, -1)
    ]
    for minutes in range(58, 0, -2):
        calls += [ok(ts=now - 60 * minutes, count=300, version="1.4", node=it, duration_ms=30) for it in "ab"]
        if minutes <= 40:
            there = {"ts": now - 60 * minutes, "node": "pod-7", "version": "1.5", "duration_ms": 35}
            failed = bug(
                "currency", traceback=TRACEBACK, caller=f"tenant-{minutes % 3}", trace_id=TRACE, **there
            )
            calls += [ok(count=300, **there), failed | {"input_args": {"invoice": minutes}}]
    await send(fleet, *calls, ok(version="1.4"), skill="total-invoice")
    await fleet.settle()

    await page.goto("/")
    began = page.locator("section", has_text="New or rising in the last hour")
    await expect(began.get_by_role("listitem")).to_have_count(1)
    await photograph(page, "triage-first")
    await began.get_by_role("link", name="total-invoice").click()  # the only click
    await expect(page.locator(".notice")).to_have_text(
        "It has occurred only on version 1.5 and on node pod-7."
    )
    await expect(fact(page, "First seen")).to_have_text(re.compile(r"\d\d:\d\d:\d\d UTC \(4\dm ago\)"))
    await expect(page.locator(".split", has_text="Caller")).to_contain_text("tenant-1")
    await expect(page.get_by_text('"invoices.py", line 7')).to_be_visible()
    await expect(page.get_by_text('"invoice":').first).to_be_visible()
    await expect(page.get_by_role("link", name=TRACE)).to_have_attribute(
        "href", f"https://traces.example/{TRACE}"
    )
    await photograph(page, "triage-error")

    await page.goto("/skills")
    await expect(cells(page, "Skill").first).to_contain_text("total-invoice")
    await expect(cells(page, "Rate").first).to_have_text("<0.1%")
    await expect(page.locator("tbody .spark")).to_have_count(50)
    await photograph(page, "triage-skills")
    await page.get_by_role("link", name="total-invoice").click()
    await expect(cells(page, "Version")).to_have_text(["1.5", "1.4"])
    await expect(cells(page, "Node").first).to_have_text("pod-7")
    await photograph(page, "triage-skill")

    said = (await processes.run("health", "total-invoice")).out
    for text in (
        "is new",
        "only on version 1.5 and on node pod-7",
        "20 in the last hour",
        "tenant-1 (7)",
        TRACE,
    ):
        assert text in said


async def test_lists_take_a_range_sort_by_every_column_and_filter(fleet, page):
    now = times.now()
    await send(fleet, *[bug(ts=now - 3 * DAY, node="old")] * 3, ok(count=7), skill="b")
    await send(fleet, *[outage(ts=now - 3 * HOUR, project="shop", env="staging")] * 2, skill="a")
    await send(fleet, bug(expected=True, node="new"), ok(count=90), skill="c")
    await fleet.settle()

    for path, query, names in (
        ("errors", "range=hour", "c"),
        ("errors", "range=day&sort=skill", "ac"),
        ("errors", "range=week&sort=-count", "bac"),
        ("errors", "range=week&fault=dependency", "a"),
        ("errors", "range=week&node=old", "b"),
        ("skills", "project=shop", "a"),
        ("skills", "env=staging", "a"),
        ("skills", "fault=caller", "c"),
        ("skills", "node=old", "b"),
        ("tickets", "range=week&node=old", "b"),
        ("tickets", "range=day", ""),
    ):
        await page.goto(f"/{path}?{query}")
        assert "".join(it[0] for it in await cells(page, "Skill").all_inner_texts()) == names, query

    await page.goto("/skills")
    await page.get_by_label("Time").select_option("week")
    await button(page, "Filter").click()
    for calls in (["91", "10", "2"], ["2", "10", "91"]):
        await page.get_by_role("link", name="Calls", exact=True).click()
        await expect(cells(page, "Calls")).to_have_text(calls)
    assert (
        (await page.goto("/skills?sort=colour")).status
        == (await page.goto("/skills?range=year")).status
        == 400
    )


async def test_an_error_without_a_ticket_has_a_page_where_its_fault_is_overruled(fleet, page):
    await send(fleet, outage(env="staging"), outage(env="production"), outage(env="production"))
    await fleet.settle()
    await page.goto("/errors?env=staging")
    await page.get_by_role("link", name="ConnectionResetError").click()
    await expect(fact(page, "Ticket")).to_have_text("none")
    await expect(page.locator(".split", has_text="Environment").locator("div")).to_have_text(
        ["production2", "staging1"]
    )
    await expect(page.locator(".notice")).to_have_count(0)  # no other node is known to work

    await expect(page.get_by_text("It is the dependency's fault")).to_be_visible()
    await page.get_by_label("Put it down to").select_option("skill")
    await button(page, "Overrule").click()
    await expect(page.get_by_text("It is the skill's fault")).to_be_visible()
    await expect(fact(page, "Ticket")).to_have_text("open")


async def test_percentiles_show_the_slow_calls_that_a_mean_hides(fleet, page):
    await send(fleet, *[ok(duration_ms=10)] * 90, *[ok(duration_ms=200)] * 8, *[ok(duration_ms=5000)] * 2)
    await fleet.settle()
    await page.goto("/skills/parse")
    for label, shown in (("Median", "9 ms"), ("p95", "181 ms"), ("p99", "4.6 s"), ("Mean", "125 ms")):
        await expect(fact(page, label)).to_have_text(shown)


async def test_what_reknit_did_and_what_it_cost(fleet, page):
    await page.goto("/impact")
    await expect(page.get_by_text("The costs worker is not running")).to_be_visible()
    await fleet.start("costs", "dispatcher", "recovery", "builder", recovery={"retry_delay_seconds": 0})

    await send(fleet, ok())
    await health(fleet)
    await fleet.ask(QUARANTINE, QuarantineRequest("parse"))
    monitor = await asyncio.to_thread(SkillMonitor)
    await eventually(lambda: monitor.is_quarantined("parse"))
    for _ in range(25):
        with suppress(SkillQuarantined):
            monitor.execute("parse", lambda: 1)
    await asyncio.to_thread(monitor.flush)
    after = await health(fleet)
    assert (after.refused_calls, after.total_calls, after.errors) == (25, 1, [])

    def at_the_second_try(order):
        if order.attempt == 1:
            raise ConnectionResetError("Connection reset by peer")
        return "done"

    async with Mesh(fleet) as mesh:
        await mesh.node("a", at_the_second_try)
        assert (await mesh.run()).status == "completed"
    spent = {"input_tokens": 9000, "output_tokens": 1000, "cost": 5, "lesson_chars": 800}
    await fleet.publish(
        "reknit.report.b", {"orderId": "own", "role": "writer", "status": "completed", **spent}
    )
    await fleet.start("lessons")
    effect = UsageEffect(before=Rate(10, 4), after=Rate(100, 3))
    note = UsageNote(
        id="n", argument="day", text="Use ISO", errors=[], ts=times.now(), versions=[], effect=effect
    )
    await store(fleet, USAGE_NOTES, "parse", SkillNotes(skill="parse", notes=[note]))
    job = Job(
        id="j", workspace="w", task="t", created=times.now(), step="review", status="complete", cost=1.5
    )
    await store(fleet, JOBS, job.id, job)
    await fleet.settle()

    await page.goto("/impact")
    expected = {
        "Calls refused": "25",
        "Orders recovered": "1",
        "Mistakes not repeated": "37",
        "Fixes verified": "0",
        "Coders": "1.50",
        "Tokens of lessons": "200",
        "Cost of lessons": "0.10",
    }
    await expect(page.locator(".tile figcaption")).to_have_text(list(expected))
    await expect(page.locator(".tile strong")).to_have_text(list(expected.values()))
    estimates = page.locator(".tile:has(.badge.estimate) figcaption")
    await expect(estimates).to_have_text(["Mistakes not repeated", "Tokens of lessons", "Cost of lessons"])
    await expect(page.get_by_role("row", name="writer")).to_contain_text("9,000")
    await photograph(page, "impact")
