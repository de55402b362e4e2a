"""Each button is found on its page by its label, and its form is sent as a browser would send it."""

import html
import re

import httpx2 as httpx
import pytest

from reknit.model import evolution as evolving
from reknit.model.jobs import BUILD, Build
from reknit.model.lessons import ADD_LESSON, NewLesson
from reknit.model.orders import ORDERS
from reknit.util import paths
from support.bugs import WEATHER
from support.evolutions import SKILL, Driver, agent, price_cases, put
from support.nodes import Mesh
from support.projects import UNITTEST, WORKERS, Coder, Project, writes
from support.waiting import eventually
from support.web import Web, pages_about

SCRIPT = "<script>alert(1)</script>"


class Person:
    def __init__(self, client):
        self.client = client

    async def read(self, path):
        reply = await self.client.get(path)
        assert reply.status_code == 200, reply.text
        assert SCRIPT not in reply.text
        return reply.text

    async def sees(self, path, text):
        async def shown():
            page = await self.read(path)
            assert text in html.unescape(page), page
            return page

        return await eventually(shown, 90)

    async def press(self, path, label, **typed):
        page = await self.sees(path, f">{label}</button>")
        forms = re.findall(r'<form [^>]*action="([^"]+)"(.*?)</form>', page, re.DOTALL)
        action, form = next(form for form in forms if f">{label}</button>" in form[1])
        fields = dict(re.findall(r'<input [^>]*name="(\w+)" value="([^"]*)"', form)) | typed
        origin = str(self.client.base_url).rstrip("/")
        headers = {"Origin": origin, "Referer": origin + path}
        reply = await self.client.post(action, data=fields, headers=headers)
        assert (reply.status_code, reply.url.path) == (200, path), reply.text
        return reply.text

    async def follows_the_links_of(self, path):
        main = (await self.read(path)).partition("<main")[2]
        for link in set(re.findall(r'href="(/[^"]*)"', main)):
            await self.read(html.unescape(link))


def badge(status):
    return f'class="badge {status}"'


@pytest.fixture
async def person(fleet):
    await fleet.start("console", console={"port": 0})
    address, _, token = paths.console_file().read_text().partition("/?")
    async with httpx.AsyncClient(base_url=address, trust_env=False, timeout=60, follow_redirects=True) as web:
        await web.get(f"/?{token}")
        yield Person(web)


async def test_incidents_and_orders(fleet, person):
    def picky(order):
        if "the other door" not in order.prompt:
            raise ValueError(SCRIPT)
        return "in"

    await fleet.start("dispatcher", "recovery", recovery={"retry_delay_seconds": 0})
    async with Mesh(fleet) as mesh:
        await mesh.node("a", picky)
        retried, closed = [await mesh.run(f"{SCRIPT} {number}") for number in (1, 2)]

        await person.follows_the_links_of(f"/incidents/{closed.incident}")
        await person.press(f"/incidents/{closed.incident}", "Close without a result")
        await person.sees(f"/orders/{closed.orderId}", badge("failed"))
        before = len((await fleet.record(ORDERS, retried.orderId)).view().attempts)
        await person.press("/", "Retry")
        await person.sees(f"/orders/{retried.orderId}", f"Attempt {before + 1}<")
        await person.press(f"/incidents/{retried.incident}", "Retry", note="Use the other door")
        await person.sees(f"/orders/{retried.orderId}", ">in</pre>")

        await mesh.plain_node("idle", roles=["slow"])
        waiting = await mesh.orders.submit("wait", role="slow")
        await person.press(f"/orders/{waiting.orderId}", "Cancel")
        await person.sees(f"/orders/{waiting.orderId}", badge("cancelled"))


async def test_orders_beyond_the_list_are_found_by_status_role_and_id(fleet, person, monkeypatch):
    async def listed(query):
        return re.findall(r'href="/orders/(\w+)"', await person.read(f"/orders?{query}"))

    monkeypatch.setattr("reknit_services.console.pages.orders._LISTED", 3)
    await fleet.start("dispatcher")
    async with Mesh(fleet) as mesh:
        await mesh.node("a", lambda order: "done", roles=["coding", "review"])
        await mesh.orders.submit("Wait", role="absent", order_id="waiting")
        await mesh.run(role="review", order_id="reviewed")
        for number in range(30):
            await mesh.run(order_id=f"o{number}")
        assert await listed("") == await listed("status=completed") == ["o29", "o28", "o27"]
        assert await listed("role=review") == await listed("q=reviewed") == ["reviewed"]
        assert (await listed("status=pending"), await listed("status=cancelled")) == (["waiting"], [])
        await mesh.orders.cancel("waiting")
        assert (await listed("status=pending"), await listed("status=cancelled")) == ([], ["waiting"])
    assert 'reknit_orders{status="completed"} 31' in await person.sees("/metrics", "reknit_orders{")


async def test_builds(fleet, person, workspace, tmp_path):
    project = Project(workspace, {"src/readme": "A project"})
    coder = Coder(tmp_path / "coder", "echo BAD > src/a", f"echo good > src/a; echo '{SCRIPT}'")
    await fleet.start("builder", gates={"test": "! grep -r BAD src"}, coder=coder.settings)
    built, cancelled = [await fleet.ask(BUILD.at(project.id), Build(task=f"{SCRIPT} {n}")) for n in (1, 2)]

    await person.sees("/", "Specifications to approve")
    await person.press(f"/builds/{cancelled.id}", "Cancel")
    await person.sees(f"/builds/{cancelled.id}", badge("cancelled"))
    await person.press(f"/builds/{built.id}", "Approve")
    page = await person.sees(f"/builds/{built.id}", badge("complete"))
    for text in ("the gate test failed", "grep -r BAD src", html.escape(SCRIPT), f"reknit/build-{built.id}"):
        assert text in page
    await person.follows_the_links_of("/builds")


async def test_a_change_to_the_tests_is_shown_before_it_is_approved(fleet, person, workspace, tmp_path):
    project = Project(workspace, {"tests/expected.txt": "strict\n"})
    coder = Coder(tmp_path / "coder", f"echo '{SCRIPT}' > tests/expected.txt")
    await fleet.start("builder", gates={"test": "true"}, coder=coder.settings)
    job = await fleet.ask(BUILD.at(project.id), Build(task="Loosen it", approved=True))

    assert "tests/expected.txt changes" in await person.sees("/", "Changes to tests to approve")
    assert html.escape(f"+{SCRIPT}") in await person.sees(f"/builds/{job.id}", "-strict")
    await person.press(f"/builds/{job.id}", "Approve")
    await person.sees(f"/builds/{job.id}", badge("complete"))


async def test_tickets_and_repairs(fleet, person, workspace, tmp_path):
    project = Project(workspace, bugs=[WEATHER])
    coder = Coder(tmp_path / "coder", writes({WEATHER.file: WEATHER.fixed}))
    await fleet.start(*WORKERS, skills=project.skills, coder=coder.settings, gates=UNITTEST)
    ticket = (await project.tickets(fleet))["weather"]
    page = f"/tickets/{ticket}"

    for label, status in (("Ignore", "ignored"), ("Reopen", "open")):
        assert badge(status) in await person.press(page, label)
    await person.press(page, "Repair")
    await person.press(page, "Apply the fix")
    await project.settled(fleet, ticket, lambda it: it.status == "applied")
    assert project.read(WEATHER.file) == WEATHER.fixed
    await person.press(page, "Undo")
    await project.settled(fleet, ticket, lambda it: it.status == "reverted")
    assert project.read(WEATHER.file) == WEATHER.broken
    assert badge("resolved") in await person.press(page, "Resolve")


async def test_evolutions(fleet, person, workspace):
    with Web(pages_about("ledger invoices")) as web:
        await fleet.start("evolve", "research", research=web.settings, evolve={"allow_unsandboxed": True})
        evolve = Driver(fleet)
        hook = await evolve.through(web, "hook")
        await person.sees("/", "Evolutions that are waiting")
        await person.press(f"/evolutions/{hook.id}", "Approve")
        assert (await evolve.settled(hook.id)).approvedBy == "the console"
        assert (workspace / hook.request.place.path).exists()
        await person.sees("/evolutions", "untried")

        other = await evolve.start(need=f"Paint walls {SCRIPT}")
        await person.press(f"/evolutions/{other.id}", "Abort")
        assert (await evolve.ask(evolving.SHOW_EVOLUTION, id=other.id)).state == "aborted"
        await person.follows_the_links_of("/evolutions")


async def test_a_revision_shows_its_diff_and_its_trial(fleet, person, workspace):
    skill = put(workspace, ".claude/skills/prices/SKILL.md", SKILL)
    put(workspace, ".claude/skills/prices/trial-cases.yaml", price_cases(2, unit=""))
    await fleet.start("evolve", "lessons", evolve={"trial_command": agent()})
    await fleet.ask(ADD_LESSON, NewLesson(text="Be brief", skill="prices"))
    evolve = Driver(fleet)
    await evolve.revise()
    held = await evolve.act(evolving.SUBMIT_PHASE, content=f"{SKILL}{SCRIPT}\n")
    await person.sees(f"/evolutions/{held.id}", f"+{SCRIPT}")
    await person.sees(f"/evolutions/{held.id}", str(held.trial))
    await person.press(f"/evolutions/{held.id}", "Approve")
    await eventually(lambda: SCRIPT in skill.read_text())


async def test_dead_letters(fleet, person, monkeypatch, processes):
    await fleet.start("ledger")
    await fleet.publish("reknit.call.parse", SCRIPT.encode())
    await person.sees("/dead", SCRIPT)
    (first,) = await fleet.dead_letters()
    await person.press("/dead", "Retry")
    await fleet.settle()
    (second,) = await fleet.dead_letters()
    assert second["id"] != first["id"] and second["body"] == SCRIPT

    monkeypatch.setattr("reknit_services.console.pages.dead_letters._DEAD_SEARCHED", 2)
    for body in (b"one", b"two"):
        await fleet.publish("reknit.call.parse", body)
    page = await person.sees("/dead", "Not shown: 1 older letter.")
    assert re.findall(r'<pre tabindex="0">(.*?)</pre>', page) == ["two", "one"]

    assert (await processes.run("dead", "dismiss", second["id"])).code == 0
    assert [it["body"] for it in await fleet.dead_letters()] == ["one", "two"]
    assert "Dismissed 2" in (await processes.run("dead", "dismiss", "--all")).out
