"""Pages say only what is so, in Chromium."""

import re

import pytest
from msgspec.structs import replace
from playwright.async_api import expect

from reknit.model.alerts import AlertRaised
from reknit.model.circuits import RESET
from reknit.model.evolution import EVOLUTIONS
from reknit.model.jobs import JOBS, Criterion, Job
from reknit.model.ledger import WhichSkill
from reknit.model.lessons import LESSONS, Lesson
from reknit.model.tickets import TICKETS
from reknit.util import times
from support.browser import button, cells, console_page, fact, needs_chromium, photograph, store
from support.calls import MONITOR, bug, ok, send, tickets
from support.evolutions import Driver
from support.nodes import Mesh
from support.web import Web, pages_about

pytestmark = needs_chromium


@pytest.fixture
async def page(fleet):
    async with console_page(fleet) as page:
        yield page


def job(id, status, **fields):
    return Job(
        id=id, workspace="w", task=f"Task {id}", created=times.now(), step="review", status=status, **fields
    )


async def test_stopped_workers_a_blocked_build_and_every_alert_are_on_the_first_page(fleet, page, tmp_path):
    names = ["builder", "hooks", "research", "workspace"]
    (tmp_path / "laptop").mkdir()
    await fleet.kill(await fleet.start(*names, workspace=tmp_path / "laptop"))
    await store(fleet, JOBS, "j", job("j", "blocked", reason="the gate test failed"))
    for number in range(35):
        alert = AlertRaised(name="parse", summary=f"Alert {number}", kind="outage", ts=times.now())
        await fleet.publish("reknit.event.alert.raised.parse", alert)

    await page.goto("/fleet")
    stopped = page.get_by_role("row", name="stopped").locator("td:first-child")
    while await stopped.count() < len(names):  # until their host's silence is noticed
        await button(page, "Show").click()
        await page.wait_for_load_state()
    await expect(stopped).to_have_text(names)
    await page.goto("/")
    workers = page.locator("section", has_text="Workers that have stopped")
    await expect(workers.locator("strong")).to_have_text(", ".join(names))
    await expect(workers).to_contain_text(str(tmp_path / "laptop"))
    await expect(page.locator("section", has_text="Blocked builds")).to_contain_text("the gate test failed")
    await expect(page.get_by_role("heading", name="Alerts in the last day")).to_contain_text("35")
    await photograph(page, "first-stopped")

    await button(workers, "Dismiss").click()
    await expect(workers).to_have_count(0)
    await fleet.kill(await fleet.start("builder", workspace=tmp_path / "laptop"))
    await button(page, "Show").click()
    await expect(workers.locator("strong")).to_have_text("builder")


async def test_a_ticket_has_one_priority_and_one_count_and_a_long_name_fits(fleet, page):
    async def is_everywhere(priority, count):
        await page.goto("/tickets")
        await expect(cells(page, "Priority")).to_have_text(priority)
        await expect(cells(page, "Count")).to_have_text(count)
        await page.get_by_role("link", name="KeyError").click()
        await expect(page.locator(".heading .badge").nth(1)).to_have_text(priority)
        await expect(fact(page, "Occurrences")).to_have_text(count)

    skill = "mcp__" + "averylongname" * 9
    await fleet.start(*MONITOR)
    await send(fleet, *[bug()] * 3, skill=skill)
    await tickets(fleet)
    await is_everywhere("HIGH", "3")
    await send(fleet, ok(count=1000), skill=skill)
    await tickets(fleet)
    await is_everywhere("LOW", "3")

    await send(fleet, *[bug(count=1000, input_args={"n": n}) for n in range(5)], skill=skill)
    await tickets(fleet)
    await is_everywhere("CRITICAL", "5,003")
    await button(page, "Ignore").click()
    await expect(button(page, "Reopen")).to_be_visible()
    await fleet.ask(RESET, WhichSkill(skill))
    await send(fleet, bug(), skill=skill)
    await fleet.settle()
    await button(page, "Reopen").click()
    await expect(button(page, "Ignore")).to_be_visible()
    await is_everywhere("HIGH", "5,004")
    assert (await fleet.record(TICKETS, (skill, (await tickets(fleet))[0].fingerprint))).priority == "HIGH"

    await page.goto("/tickets")
    await photograph(page, "tickets-long-name")
    assert await page.locator(".table").evaluate("it => it.scrollWidth <= it.clientWidth")
    assert (await cells(page, "Error").bounding_box())["width"] > 150


async def test_a_quarantine_names_its_ticket_in_a_sentence_of_its_own(fleet, page):
    await fleet.start(*MONITOR)
    await send(fleet, *[bug()] * 5)
    await fleet.settle()
    await page.goto("/")
    await expect(page.locator("section", has_text="Quarantined skills")).to_contain_text(". Ticket T-")


async def test_criteria_that_nothing_checked_have_not_failed(fleet, page):
    await fleet.start("builder")
    criteria = [Criterion("Exports", "test_export names AC1"), Criterion("Imports")]
    for status, words in (
        ("complete", "unverified"),
        ("blocked", "never checked"),
        ("building", "not checked yet"),
    ):
        await store(fleet, JOBS, status, job(status, status, criteria=criteria))
        await page.goto(f"/builds/{status}")
        await expect(page.locator(".checks li")).to_contain_text(["passed", words])
        await expect(page.locator(".checks .failed")).to_have_count(0)


async def test_a_gate_that_waits_or_is_in_progress_says_so(fleet, page):
    with Web(pages_about("ledger invoices")) as web:
        await fleet.start("evolve", "research", research=web.settings, evolve={"allow_unsandboxed": True})
        evolve = Driver(fleet)
        hook = await evolve.through(web, "hook")
    await page.goto(f"/evolutions/{hook.id}")
    await expect(page.locator(".checks li").last).to_contain_text("Enable waits for approval")
    await photograph(page, "evolution-waiting")
    await button(page, "Approve").dblclick()
    await expect(button(page, "Approve")).to_have_count(0)
    await expect(page.get_by_role("heading", level=1)).to_have_text(hook.request.name)
    await evolve.settled(hook.id)
    await page.reload()
    await expect(page.locator(".checks li").last).to_contain_text("Enable passed")
    await expect(page.locator(".checks .failed")).to_have_count(0)

    early = {"state": "obtaining", "phase": "obtaining", "gates": hook.gates[:2], "recommendedAction": None}
    await store(fleet, EVOLUTIONS, ("w", "evo-2"), replace(hook, id="evo-2", workspace="w", **early))
    await page.goto("/evolutions/evo-2")
    await expect(page.locator(".checks li")).to_contain_text(["Obtain in progress", "Lock not reached"])


async def test_an_order_that_was_cancelled_and_one_whose_cause_is_buried(fleet, page, processes):
    await fleet.start("dispatcher", "recovery", recovery={"retry_delay_seconds": 0})
    script = "cat >/dev/null; seq 1 300 | sed 's/^/step /' >&2; {}; echo 'done in 3s' >&2; exit 1"
    async with Mesh(fleet) as mesh:
        await mesh.plain_node("busy", roles=["slow"], capacity=1)
        *_, waiting = [await mesh.orders.submit("Wait", role="slow") for _ in range(2)]
        await mesh.orders.cancel(waiting.orderId)
        await page.goto(f"/orders/{waiting.orderId}")
        await expect(page.locator(".empty")).to_have_text("No node ever took it.")

        for role, says, cause in (
            ("plain", "echo 'the quota for exports is spent' >&2", "the quota for exports is spent"),
            ("stdout", "echo 'error: no such table: users'", "no such table: users"),
        ):
            await processes.start("node", "--role", role, "--id", role, "--", "sh", "-c", script.format(says))
            failed = await mesh.run("Export", role=role, retry=False)
            await page.goto(f"/orders/{failed.orderId}")
            await expect(page.locator(".timeline li > div").first).to_contain_text(cause)
            await expect(fact(page, "Submitted")).to_contain_text("UTC")
            await page.get_by_text("The whole error").click()
            await expect(page.locator("details pre")).to_contain_text("done in 3s")
            await page.get_by_role("link", name=failed.incident).click()
            await expect(page.locator("h2:text('Causes') + ul li").first).to_contain_text(cause)


async def test_lessons_say_who_is_told_and_are_found_by_node_order_and_source(fleet, page):
    await fleet.start("lessons")
    for id, status, source in (
        ("a", "active", "report"),
        ("b", "revoked", "operator"),
        ("c", "logged", "reflection"),
    ):
        fields = {
            "role": "writer",
            "confidence": "HIGH",
            "ts": times.now(),
            "status": status,
            "source": source,
        }
        lesson = Lesson(id=id, text=f"Lesson {id}", nodes=[f"node-{id}"], orderId=f"ord-{id}", **fields)
        await store(fleet, LESSONS, id, lesson)
    await page.goto("/lessons?sort=lesson")
    await expect(cells(page, "Told to")).to_have_text(["writer", "nobody", "nobody"])
    for query, id in (("node=node-a", "a"), ("q=ord-b", "b"), ("source=reflection", "c")):
        await page.goto(f"/lessons?{query}")
        await expect(cells(page, "Lesson")).to_have_text([f"Lesson {id}"])
    await page.get_by_role("link", name="Lesson c").click()
    await expect(fact(page, "Told to")).to_have_text("nobody")


async def test_a_conflict_says_so_and_names_what_it_replaces(fleet, page):
    await fleet.start("reflection", "lessons", reflection={"trusted": ["desk"]})
    for text in ("Never use mocks.", "Always use mocks for payments."):
        await fleet.publish("reknit.feedback.desk", {"text": text})
        await fleet.settle()
        await fleet.settle()
    for path in ("/", "/proposals"):
        await page.goto(path)
        card = page.get_by_role("listitem").filter(has=button(page, "Keep both"))
        await expect(card).to_contain_text("It conflicts with a lesson that is in force.")
        await expect(card).to_contain_text(re.compile("Approving it replaces: .*Never use mocks"))
    await photograph(page, "conflict")
