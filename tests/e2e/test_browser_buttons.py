"""No button does harm, and no page is a dead end, in Chromium."""

import pytest
from msgspec.structs import replace
from playwright.async_api import expect

from reknit.model import evolution as evolving
from reknit.model.change import Change
from reknit.model.evolution import ArtifactRefused, Wanted
from reknit.model.jobs import JOBS, Job
from reknit.model.orders import ORDERS
from reknit.model.reflection import PROPOSALS
from reknit.model.repairs import REPAIRS
from reknit.store.table import Store
from reknit.util import paths, times
from support.browser import button, console_page, needs_chromium, photograph, store
from support.bugs import WEATHER
from support.calls import bug, send
from support.evolutions import NAMES, Driver, draft, put, request
from support.nodes import Mesh
from support.projects import UNITTEST, WORKERS, Coder, Project, writes
from support.waiting import eventually

pytestmark = needs_chromium


@pytest.fixture
async def page(fleet):
    async with console_page(fleet) as page:
        yield page


def answer(page, accept):
    page.once("dialog", lambda dialog: dialog.accept() if accept else dialog.dismiss())


async def propose(fleet, text):
    await fleet.publish("reknit.feedback.guest", {"text": text})
    await fleet.settle()


async def statuses(fleet):
    return [
        it.status for it in sorted(await Store(await fleet.bus(), PROPOSALS).scan(), key=lambda it: it.ts)
    ]


async def test_a_new_proposal_is_announced_and_does_not_come_under_the_pointer(fleet, page):
    await fleet.start("reflection", "lessons")
    await propose(fleet, "Never use tabs.")
    await page.goto("/proposals")
    await button(page, "Approve").hover()
    await propose(fleet, "Never push to main.")
    await expect(page.get_by_role("status")).to_contain_text("1 new item.")
    await expect(page.get_by_text("push to main")).to_have_count(0)
    await photograph(page, "announced")
    await button(page, "Approve").click()
    await expect(page.locator(".badge.approved")).to_be_visible()
    assert await statuses(fleet) == ["approved", "pending"]


async def test_a_double_click_approves_one_proposal_and_reports_no_failure(fleet, page):
    await fleet.start("reflection", "lessons")
    await propose(fleet, "Never use tabs.")
    await propose(fleet, "Never push to main.")
    await page.goto("/")
    await button(page, "Approve").first.dblclick(delay=30)
    await expect(button(page, "Approve")).to_have_count(1)
    await page.mouse.down(click_count=2)  # a slow second click, which lands on the next page
    await page.mouse.up(click_count=2)
    await expect(page.get_by_role("heading", level=1)).to_have_text("Needs you")
    await fleet.settle()
    assert await statuses(fleet) == ["approved", "pending"]


async def test_a_specification_keeps_its_place_and_only_what_was_read_is_approved(fleet, page, workspace):
    await fleet.start("builder")
    fields = {
        "workspace": paths.workspace_id(workspace),
        "created": times.now(),
        "status": "awaiting_approval",
    }
    job = Job(id="j", task="Add export", step="plan", specification="A line\n" * 300, event="first", **fields)
    await store(fleet, JOBS, job.id, job)
    await page.goto("/builds/j")
    await page.locator("pre").evaluate("it => it.scrollTop = 900")
    await store(fleet, JOBS, job.id, replace(job, event="second", weakened=["It deletes a test"]))
    await expect(page.get_by_role("status")).to_contain_text("This page has changed.")
    assert await page.locator("pre").evaluate("it => it.scrollTop") == 900

    await button(page, "Approve").click()
    await expect(page.get_by_text("so nothing was approved")).to_be_visible()
    assert (await fleet.record(JOBS, job.id)).status == "awaiting_approval"
    await page.get_by_role("link", name="Go back").click()
    await expect(page.get_by_text("It deletes a test")).to_be_visible()


async def test_figures_stay_current_with_no_announcement(fleet, page):
    await fleet.start("ledger")
    await send(fleet, bug())
    await fleet.settle()
    await page.goto("/errors")
    await send(fleet, bug())
    await expect(page.locator("td[data-label=Count]")).to_have_text("2")
    await expect(page.locator("#news")).to_be_hidden()


async def test_an_open_dead_letter_stays_and_dismissing_clears_the_first_page(fleet, page):
    async def arrives(body):
        await fleet.publish("reknit.call.parse", body)
        await fleet.settle()

    await fleet.start("ledger")
    await arrives(b"first")
    await page.goto("/dead")
    await page.get_by_text("Body").click()
    await arrives(b"second")
    await expect(page.get_by_role("status")).to_contain_text("1 new item.")
    await expect(page.locator("details[open] pre")).to_have_text("first")

    answer(page, accept=True)
    await button(page, "Dismiss all").click()  # all that were shown
    await expect(page.locator("details pre")).to_have_text("second")
    answer(page, accept=True)
    await button(page, "Dismiss").click()
    await expect(page.get_by_text("Every message has been handled")).to_be_visible()
    await page.goto("/")
    await expect(page.get_by_text("Nothing needs you")).to_be_visible()


async def test_repair_asks_before_it_replaces_a_fix_and_keeps_a_merged_one(fleet, page, workspace, tmp_path):
    project = Project(workspace, bugs=[WEATHER])
    coder = Coder(tmp_path / "coder", *[writes({WEATHER.file: WEATHER.fixed})] * 4)
    await fleet.start(*WORKERS, skills=project.skills, coder=coder.settings, gates=UNITTEST)
    ticket = (await project.tickets(fleet))["weather"]
    await page.goto(f"/tickets/{ticket}")
    first = await project.repair(fleet, ticket)
    await button(page, "Repair").click()  # on the page as it was before that fix came
    await expect(page.get_by_text("A fix is now waiting")).to_be_visible()
    await page.get_by_role("link", name="Go back").click()
    answer(page, accept=False)
    await button(page, "Repair again").click()
    assert (await project.settled(fleet, ticket)).id == first.id

    await button(page, "Apply the fix").click()
    await project.settled(fleet, ticket, lambda it: it.status == "applied")
    await page.reload()
    await expect(button(page, "Undo")).to_be_visible()
    await expect(page.get_by_role("button", name="Repair")).to_have_count(0)

    repairs = Store(await fleet.bus(), REPAIRS)
    await repairs.update(first.key, lambda it, _: Change(replace(it, watch=None)))  # its watch has ended
    await page.reload()
    await button(page, "Repair").click()
    await project.settled(fleet, ticket, lambda it: it.id != first.id)
    await page.reload()
    await expect(page.get_by_role("heading", name="Earlier fix")).to_be_visible()

    project.commit({WEATHER.file: "rewritten = True\n"})
    answer(page, accept=True)
    await button(page, "Undo").click()
    await project.settled(fleet, first.id, lambda it: it.reason)
    await page.goto("/")
    refused = page.locator("section", has_text="Merged fixes that need a person")
    await expect(refused).to_contain_text("weather")

    project.commit({WEATHER.file: WEATHER.fixed})
    await refused.get_by_role("link", name="weather").click()
    answer(page, accept=True)
    await button(page, "Undo").click()
    await project.settled(fleet, first.id, lambda it: it.status == "reverted")
    assert project.read(WEATHER.file) == WEATHER.broken


async def test_an_incident_is_retried_on_a_node_completed_or_closed_after_a_question(fleet, page):
    def fails(order):
        raise ValueError("no such table")

    await fleet.start("dispatcher", "recovery", recovery={"retry_delay_seconds": 0})
    async with Mesh(fleet) as mesh:
        await mesh.node("a", fails)
        retried, completed, closed = [await mesh.run(f"Task {n}", retry=n < 2) for n in range(3)]
        await mesh.node("expert", lambda order: "mended", roles="review")

        await page.goto(f"/incidents/{retried.incident}")
        await photograph(page, "incident")
        await page.get_by_label("Node").select_option("expert")
        await button(page, "Retry").dblclick()
        await expect(button(page, "Retry")).to_have_count(0)
        await expect(page.get_by_role("heading", level=1)).to_have_text(retried.incident)
        assert (await mesh.wait(retried.orderId)).attempts[-1].nodeId == "expert"

        await page.goto(f"/incidents/{completed.incident}")
        await page.get_by_label("Result").fill("42\nrows")
        await button(page, "Complete with this result").click()
        await expect(page.locator(".badge.resolved")).to_be_visible()
        assert (await mesh.wait(completed.orderId)).result == "42\nrows"

        await page.goto("/")
        answer(page, accept=False)  # it must not run twice
        await button(page, "Retry").click()
        await page.goto(f"/incidents/{closed.incident}")
        assert len((await fleet.record(ORDERS, closed.orderId)).attempts) == 1
        for accept, status in ((False, "needs_human"), (True, "failed")):
            answer(page, accept)
            await button(page, "Close without a result").click()
            await expect(page.locator(".badge.resolved")).to_have_count(int(accept))
            assert (await fleet.record(ORDERS, closed.orderId)).status == status


async def test_a_suggestion_is_started_and_resumed_under_another_name(fleet, page, workspace):
    await fleet.start("evolve")
    evolve, name = Driver(fleet), NAMES["skill"]
    event = ArtifactRefused(
        name=name, summary="", workspace=evolve.id, artifact=Wanted(type="skill", name=name)
    )
    await fleet.publish(f"{event.prefix()}{name}", event)
    await eventually(lambda: evolve.ask(evolving.LIST_SUGGESTIONS))
    put(workspace, request("template", name=name).place.path, draft("template", name=name))

    await page.goto("/evolutions")
    await photograph(page, "suggestions")
    await button(page, "Start").click()
    await expect(button(page, "Start")).to_have_count(0)
    blocked = await evolve.settled(name)
    assert "Naming conflict" in (blocked.blockedReason or ""), blocked

    await page.get_by_role("link", name=name).click()
    await page.get_by_label("Name").fill("another-name")
    await button(page, "Resume").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("another-name")
    assert any(it.phase == "validating" and it.passed for it in (await evolve.settled(blocked.id)).gates)


async def test_an_error_page_names_the_missing_worker_and_leads_back(fleet, page):
    await fleet.start("ledger", "tickets")
    await send(fleet, *[bug()] * 3)
    await fleet.settle()
    await page.goto("/tickets")
    await page.get_by_role("link", name="KeyError").click()
    ticket = page.url
    await button(page, "Repair").click()
    await expect(page.locator(".empty")).to_contain_text("The repair worker is not running in this workspace")
    await photograph(page, "problem")
    await page.get_by_role("link", name="Go back").click()
    await expect(page).to_have_url(ticket)
