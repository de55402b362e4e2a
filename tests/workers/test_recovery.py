import asyncio
import socket

import pytest
import yaml

from reknit import Failed, Refused
from reknit.errors import NotFound
from reknit.model.incidents import RESOLVE_INCIDENT, SHOW_INCIDENT, IncidentRef, Resolution
from reknit.model.places import Nothing
from reknit.model.recovery import EDIT_PATTERN, LIST_PATTERNS, PatternEdit
from support.calls import bug, ok, send
from support.nodes import Mesh, path
from support.waiting import eventually


@pytest.fixture
async def mesh(fleet):
    await fleet.start("dispatcher", "recovery", recovery={"retry_delay_seconds": 0})
    async with Mesh(fleet) as mesh:
        yield mesh


def broken(order):
    raise ValueError("the widget is upside down")


def echo(order):
    return order.prompt


async def test_every_step_is_an_event_in_one_chain(fleet, mesh):
    await mesh.node("a", broken)
    await mesh.node("b", echo)
    order = await mesh.run(node="a")
    assert order.result.count("ValueError: the widget is upside down") == 3
    assert "Advice: " in order.result
    await fleet.settle()

    events = {it["id"]: it for it in await fleet.events() if order.orderId in it["refs"]}
    chain = [next(it for it in events.values() if it["type"] == "order.completed")]
    while chain[0]["cause"]:
        chain.insert(0, events[chain[0]["cause"]])
    attempt = ["order.dispatched", "attempt.ended"]
    assert [it["type"] for it in chain] == [
        "order.submitted",
        *attempt,
        "incident.opened",
        *["recovery.planned", *attempt] * 3,
        "order.recovered",
        "order.completed",
    ]
    assert chain[-5]["summary"] == (
        "a failed (ValueError: the widget is upside down); "
        "b is next, at level 2: another agent, which has no history yet"
    )


async def test_what_is_learned_and_edited_changes_later_recoveries(fleet, mesh):
    async def fails_on_a():
        await mesh.run("easy", node="a")  # or it would be ejected, and get no second try
        return await mesh.run(node="a")

    await mesh.node("a", lambda order: echo(order) if order.payload == "easy" else broken(order))
    await mesh.node("b", echo)
    assert [len((await fails_on_a()).attempts) for _ in range(4)] == [4, 4, 4, 2]
    learned = (await fleet.ask(LIST_PATTERNS, Nothing()))[0]
    assert (learned.frequency, learned.recovery_strategy.level) == (4, 2)

    await fleet.ask(EDIT_PATTERN, PatternEdit(pattern_id=learned.pattern_id, action="Turn it over."))
    assert "Advice: Turn it over." in (await fails_on_a()).result
    await fleet.ask(EDIT_PATTERN, PatternEdit(pattern_id=learned.pattern_id, reset=True))
    assert len((await fails_on_a()).attempts) == 4
    with pytest.raises(NotFound):
        await fleet.ask(EDIT_PATTERN, PatternEdit(pattern_id="nonesuch", level=2))


async def test_a_late_report_from_a_superseded_attempt_changes_nothing(fleet, mesh):
    slow, other = await mesh.plain_node("slow"), await mesh.plain_node("other")
    await mesh.orders.submit("task", role="coding", node="slow", order_id="o")
    await slow.get()
    await fleet.publish("reknit.report.slow", {"orderId": "o", "status": "refused", "reason": "busy"})
    assert (await other.get())["previous"][0]["error"] == "busy"
    for late in ({"attempt": 1}, {}):
        await fleet.publish("reknit.report.slow", {"orderId": "o", "status": "completed", **late})
    await fleet.publish("reknit.report.other", {"orderId": "o", "status": "completed", "result": "new"})
    order = await mesh.wait("o")
    assert (order.result, path(order)) == ("new", [("slow", 0, "refused"), ("other", 2, "completed")])


async def test_a_node_with_a_needed_skill_in_quarantine_is_passed_over(fleet, mesh):
    def refuse(order):
        raise Refused("no")

    await fleet.start("ledger", "breaker")
    await send(fleet, *[bug(node="b"), ok(node="c", count=100)] * 5, skill="pdf")
    await fleet.settle()
    for name, handler in [("b", echo), ("a", refuse), ("c", echo)]:
        await mesh.node(name, handler, roles=["coding"] if name != "c" else ["coding", "other"])
    by_way_of_a = [("a", 0, "refused"), ("c", 2, "completed")]
    assert path(await mesh.run(skills=["pdf"])) in (by_way_of_a, [("c", 0, "completed")])  # both are free
    assert path(await mesh.run(skills=["pdf"], node="a")) == by_way_of_a
    assert path(await mesh.run(skills=["pdf"], node="b")) == [("b", 0, "failed"), ("c", 2, "completed")]
    assert path(await mesh.run(node="b")) == [("b", 0, "completed")]


async def test_a_role_that_nobody_offers_reaches_a_person(fleet, mesh):
    order = await mesh.run(role="astrology", deadline_seconds=0.2)
    incident = await fleet.ask(SHOW_INCIDENT, IncidentRef(order.incident))
    assert (order.status, incident.failure_point) == ("needs_human", "selection")
    assert "no node has ever offered astrology" in incident.root_cause.primary


async def test_a_person_ends_an_incident_with_a_result_without_one_or_by_cancelling(fleet, mesh):
    await mesh.node("a", broken)
    orders = await asyncio.gather(*(mesh.run(retry=False) for _ in range(3)))
    await fleet.ask(RESOLVE_INCIDENT, Resolution(orders[0].incident, result="by hand"))
    await fleet.ask(RESOLVE_INCIDENT, Resolution(orders[1].orderId))
    await mesh.orders.cancel(orders[2].orderId)
    await fleet.settle()
    after = [await mesh.orders.get(it.orderId) for it in orders]
    assert [(it.status, it.result) for it in after] == [
        ("completed", "by hand"),
        ("failed", None),
        ("cancelled", None),
    ]
    incidents = [await fleet.ask(SHOW_INCIDENT, IncidentRef(it.incident)) for it in orders]
    assert [it.status for it in incidents] == ["resolved", "resolved", "cancelled"]
    assert len(await fleet.events("incident.recurred")) == 1


async def test_the_workspace_gets_its_memory_files(fleet, mesh, workspace):
    await fleet.start("workspace")
    await mesh.node("a", broken, agent="../odd agent")
    await mesh.node("b", lambda order: "the deliverable")
    order = await mesh.run(node="a")
    memory = workspace / ".claude/memory"

    def load(name):
        return yaml.safe_load((memory / name).read_text())

    await eventually(lambda: load("recovery-stats.yaml")["by_level"]["level_2"]["successes"] == 1)
    await eventually(lambda: load("error-patterns.yaml")["patterns"][0]["by_level"]["level_2"]["successes"])
    await eventually(lambda: load("agents/b-stats.yaml")["success_rate"] == 1)
    await eventually(lambda: load("agents/=2E=2E=2Fodd=20agent-stats.yaml")["success_rate"] == 0)
    await eventually(lambda: load(f"failures/{order.incident}.yaml")["status"] == "recovered")
    report = (memory / f"failures/{order.incident}.md").read_text()
    assert all(text in report for text in ("Auto-Recovered", "the deliverable", "Pattern added"))


@pytest.mark.parametrize(
    ("error", "kind"),
    [
        ("API Error: 401 OAuth token has expired", "credentials"),
        ("Your credit balance is too low to access the API", "credit"),
    ],
)
async def test_a_dead_key_or_account_is_not_retried_and_raises_one_alert(fleet, mesh, error, kind):
    def unable(order):
        raise Failed(error)

    await mesh.node("a", unable)
    for _ in range(2):
        order = await mesh.run()
        assert (order.status, path(order)) == ("needs_human", [("a", 0, "failed")])
    await fleet.settle()
    [alert] = await fleet.events("alert.raised")
    assert (alert["kind"], alert["name"]) == (kind, "a") and error in alert["summary"]


async def test_nodes_with_no_id_get_one_each_and_only_their_own_orders(mesh):
    first = await mesh.node(None, lambda order: "from a", roles="a")
    second = await mesh.node(None, lambda order: "from b", roles="b")
    assert (first.id, second.id) == (socket.gethostname(), f"{socket.gethostname()}-2")
    assert [(await mesh.run(role=role)).result for role in "abab"] == ["from a", "from b"] * 2
