"""The console's guards, intake and metrics, over HTTP."""

import asyncio
import json
from types import SimpleNamespace

import httpx2 as httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from reknit.bus import Bus
from reknit.model.streams import CALLS, REPORTS
from reknit.util import paths
from support.calls import MONITOR, bug, health, ok, send, tickets
from support.console import AGENT, OPERATOR, TOKENS
from support.waiting import eventually


@pytest.fixture
async def web(fleet):
    host = await fleet.start("console", *MONITOR, "lessons", console={"port": 0, **TOKENS})
    address = paths.console_file().read_text().partition("/?")[0]
    async with httpx.AsyncClient(base_url=address, trust_env=False, timeout=60) as client:
        yield SimpleNamespace(get=client.get, post=client.post, address=address, host=host)


async def test_everything_but_health_checks_needs_the_right_token(web):
    assert TOKENS["token"] not in str(web.host.notices)
    assert [(await web.get(path)).status_code for path in ("/healthz", "/readyz")] == [200, 200]
    for path in (
        "/",
        "/skills",
        "/metrics",
        "/pulse",
        "/static/console.css",
        "/v1/lessons",
        "/?token=wrong",
        "/nowhere",
    ):
        assert (await web.get(path)).status_code == 401
    for path in ("/proposals/x/approve", "/skills/x/reset", "/v1/../proposals/x/approve"):
        assert (await web.post(path, headers=AGENT)).status_code == 401
    assert (await web.get(f"/?token={TOKENS['intake_token']}")).status_code == 401
    assert (await web.post("/v1/calls", headers=OPERATOR, json=ok(skill="a"))).status_code == 401
    assert (await web.get("/skills", headers=OPERATOR)).status_code == 200


async def test_other_sites_are_refused_even_with_the_cookie(web, fleet):
    await send(fleet, *[bug()] * 5)
    signed_in = await web.get(f"/skills?q=p&token={TOKENS['token']}")
    assert (signed_in.status_code, signed_in.headers["location"]) == (303, "/skills?q=p")
    assert "HttpOnly" in signed_in.headers["set-cookie"]
    assert (await web.get("/", headers={"Host": "evil.example"})).status_code == 403
    for origin in (
        {},
        {"Origin": "null"},
        {"Origin": "http://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
    ):
        assert (await web.post("/skills/parse/reset", headers=origin)).status_code == 403
    assert (await health(fleet)).circuit.state == "open"
    assert (await web.post("/skills/parse/reset", headers={"Origin": web.address})).status_code == 303
    assert (await health(fleet)).circuit.state == "closed"


async def test_the_intake_answers_once_jetstream_has_the_event(web, fleet):
    calls = [ok(skill="plugin:pdf"), bug(skill="parse", input_args={"password": "hunter2hunter2"})]
    for _ in range(2):
        reply = await web.post("/v1/calls", headers=AGENT | {"Idempotency-Key": "once"}, json=calls)
        assert (reply.status_code, reply.json()) == (202, {"accepted": 2})
    stored = await fleet.stored(CALLS, "reknit.call.>")
    assert len(stored) == 2 and "hunter2" not in json.dumps(stored)

    report = {
        "orderId": "1",
        "nodeId": "a",
        "role": "writer",
        "status": "failed",
        "error": "no such table: users",
    }
    assert (await web.post("/v1/reports", headers=AGENT, json=report)).status_code == 202
    assert (await web.post("/v1/feedback?node=a", headers=AGENT, json={"text": "Thanks"})).status_code == 202
    assert len(await fleet.stored(REPORTS, "reknit.>")) == 2
    await fleet.settle()
    (lesson,) = (await web.get("/v1/lessons?role=writer&task=users", headers=AGENT)).json()
    prompt = await web.get("/v1/lessons?role=writer", headers=AGENT | {"Accept": "text/plain"})
    assert "no such table" in lesson["summary"] and lesson["summary"] in prompt.text


async def test_an_array_does_not_wait_for_one_skill_at_a_time(web, monkeypatch):
    together, store = asyncio.Barrier(3), Bus.store

    async def store_together(bus, subject, *arguments, **options):
        if subject.startswith("reknit.call."):
            await asyncio.wait_for(together.wait(), 30)
        return await store(bus, subject, *arguments, **options)

    monkeypatch.setattr(Bus, "store", store_together)
    reply = await web.post("/v1/calls", headers=AGENT, json=[ok(skill=name) for name in "abc"])
    assert (reply.status_code, reply.json()) == (202, {"accepted": 3})


async def test_bad_requests_get_clear_refusals_and_store_nothing(web, fleet):
    for path, body, status, reason in (
        ("calls", b"{", 400, "not JSON"),
        ("calls", b'[{"ok": true, "skill": "a"}, {"ok": true}]', 400, "element 1: a call needs `skill`"),
        ("calls", b"[" * 100 + b"]" * 100, 400, "nested more than 64"),
        ("calls", b" " * 600_000, 413, "524,288 bytes"),
        ("reports", b'{"orderId": "1", "status": "failed"}', 400, "name the node"),
        ("reports?node=a", b'{"orderId": "1"}', 400, "needs `status`"),
        ("feedback?node=a", b"[]", 400, "one JSON object"),
        ("lessons", b"", 405, "Method Not Allowed"),
    ):
        reply = await web.post(f"/v1/{path}", headers=AGENT, content=body)
        assert reply.status_code == status and reason in reply.json()["error"]
    assert await fleet.stored(CALLS, "reknit.>") == await fleet.stored(REPORTS, "reknit.>") == []


async def test_with_the_bus_down_it_is_alive_but_not_ready_and_accepts_nothing(web, server):
    await server.stop()
    await eventually(lambda: not web.host.ready.is_set())
    assert [(await web.get(path, headers=OPERATOR)).status_code for path in ("/healthz", "/readyz", "/")] == [
        200,
        503,
        503,
    ]
    assert (await web.post("/v1/calls", headers=AGENT, json=ok(skill="a"))).status_code == 503


async def test_lists_page_and_filter_and_metrics_stay_bounded(web, fleet):
    for number in range(120):
        await send(fleet, ok(), skill=f"skill/{number:03}")
    await send(fleet, *[bug()] * 5)
    await tickets(fleet)

    async def listed(query):
        return (await web.get(f"/skills?{query}", headers=OPERATOR)).text.count('href="/skills/')

    queries = ("", "page=3", "page=99", "page=x", "status=quarantined", "q=skill/11", "q=none")
    assert [await listed(query) for query in queries] == [50, 21, 21, 50, 1, 10, 0]
    assert (await web.get("/skills/skill=2F007", headers=OPERATOR)).status_code == 200
    assert (await web.get("/skills/absent", headers=OPERATOR)).status_code == 404

    scraped = text_string_to_metric_families((await web.get("/metrics", headers=AGENT)).text)
    samples = {(it.name, *it.labels.values()): it.value for family in scraped for it in family.samples}
    assert samples["reknit_calls_total", "success"] == 120
    assert samples["reknit_skills", "quarantined"] == samples["reknit_worker_replicas", "ledger"] == 1
    assert sum(name == "reknit_skill_calls_total" for name, *_ in samples) == 150


async def test_empty_pages_say_what_to_do_next(web):
    sections = "skills tickets orders incidents lessons proposals builds evolutions fleet dead events"
    for section in ("", *sections.split()):
        page = (await web.get(f"/{section}", headers=OPERATOR)).text
        assert "<code>" in page.partition('class="empty"')[2].partition("</p>")[0]
