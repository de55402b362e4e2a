import asyncio
import json
import sys
from collections import Counter

import pytest

from reknit import Failed, Refused, Result
from reknit.bus import streams
from reknit.errors import NotFound, Rejected
from reknit.model.nodes import LIST_NODES, NODES, NodeQuery
from reknit.model.orders import LIST_ORDERS, OrderQuery
from reknit.model.outcomes import BRIEF, Briefing
from reknit.runtime import Worker
from reknit_services.dispatcher import scheduler
from reknit_services.dispatcher.fleet_view import BOOKMARKS
from reknit_services.dispatcher.rules import node_health
from support.nodes import Mesh, path
from support.waiting import eventually


@pytest.fixture
async def mesh(fleet):
    async with Mesh(fleet) as mesh:
        yield mesh


async def ended(fleet, count=1):
    async def enough():
        events = await fleet.events("attempt.ended")
        return len(events) >= count and events

    return await eventually(enough)


async def test_sync_and_async_handlers_return_results_of_any_size(fleet, mesh):
    async def large(order):
        return "x" * order.payload["size"]

    await fleet.start("dispatcher")
    await mesh.node("a", lambda order: {"echo": order.prompt})
    await mesh.node("b", large, roles="large")
    done = await mesh.run("hello")
    assert (done.status, done.result, done.incident) == ("completed", {"echo": "hello"}, None)
    assert path(done) == [("a", 0, "completed")]
    for size in (100_000, 2_000_000):
        assert (await mesh.run({"size": size}, role="large")).result == "x" * size


async def test_an_order_waits_for_a_node_and_its_role_is_a_gap(fleet, mesh):
    host = await fleet.start("dispatcher")
    first, _ = [await mesh.orders.submit("translate", role="french") for _ in range(2)]
    await fleet.settle()
    assert [(gap["role"], gap["orderId"]) for gap in await fleet.events("gap.found")] == [
        ("french", first.orderId)
    ]
    await fleet.kill(host)
    await fleet.start("dispatcher")
    await mesh.node("a", lambda order: "bonjour", roles="french")
    assert (await mesh.wait(first.orderId)).result == "bonjour"


async def test_two_dispatchers_respect_capacity_and_run_each_id_once(fleet, mesh):
    running, counts, ran = set(), [], []
    gate = asyncio.Event()

    async def work(order):
        running.add(order.orderId)
        counts.append(len(running))
        ran.append(order.orderId)
        if len(running) == 2:
            gate.set()
        await gate.wait()
        await asyncio.sleep(0.01)
        running.remove(order.orderId)

    for _ in range(2):
        await fleet.start("dispatcher")
    await mesh.node("a", work, capacity=2)
    ids = [f"o{number}" for number in range(8)]
    await asyncio.gather(*(mesh.run(order_id=each) for each in ids * 2))
    assert (sorted(ran), max(counts)) == (ids, 2)
    assert len(await fleet.ask(LIST_ORDERS, OrderQuery(status="completed"))) == 8


async def test_a_plain_node_is_offered_an_order_until_it_replies_and_only_its_report_counts(fleet, mesh):
    await fleet.start("dispatcher")
    received = await mesh.plain_node("raw", reply=False)
    request = json.dumps({"orderId": "o", "role": "coding", "payload": "task"}).encode()
    await (await fleet.bus()).request("reknit.api.order.submit", request)
    offers = [await received.get(), await received.get()]
    assert [(it["orderId"], it["attempt"], it["lessons"], it["previous"]) for it in offers] == [
        ("o", 1, [], [])
    ] * 2

    await fleet.publish("reknit.report.other", {"orderId": "o", "status": "completed", "result": "forged"})
    await fleet.publish("reknit.report.raw", {"orderId": "o", "status": "failed", "attempt": 2})
    await fleet.publish("reknit.report.raw", {"orderId": "not ours", "status": "failed"})
    for result in ("first", "repeat"):
        await fleet.publish("reknit.report.raw", {"orderId": "o", "outcome": "completed", "result": result})
    await fleet.settle()
    assert (await mesh.orders.get("o")).result == "first"
    assert len(await fleet.events("attempt.ended")) == 1


async def test_each_kind_of_failure_is_told_apart_and_redacted(fleet, mesh):
    async def work(order):
        match order.task:
            case "crash":
                raise KeyError("sk-abcdefghijklmnopqrstuvwx")
            case "refusal":
                raise Refused("out of scope")
            case "invalid":
                raise Failed("invalid parameters: depth", cost=0.5)
            case "quality":
                return Result("meh", quality=59)
        return await asyncio.Future()

    await fleet.start("dispatcher")
    await mesh.node("a", work, capacity=5)
    kinds = ["crash", "refusal", "invalid", "quality"]
    for kind in kinds:
        await mesh.orders.submit(kind, role="coding")
    await mesh.orders.submit("timeout", role="coding", deadline_seconds=2)
    events = await ended(fleet, 5)
    assert {it["task"]: it["detection"] for it in events} == {kind: kind for kind in [*kinds, "timeout"]}
    assert "abcdefghijklmnop" not in json.dumps(events)


async def test_a_judge_overrules_the_report_unless_it_breaks(fleet, mesh):
    judge = """if True:
        import json, sys
        score = {"good": 90, "bad": 10}[json.load(sys.stdin)["result"]]
        print(json.dumps({"quality": score, "reason": "thin"}))
    """
    await fleet.start("dispatcher", recovery={"judge": [sys.executable, "-c", judge]})
    await mesh.node("a", lambda order: Result(order.task, quality=70))
    assert [(await mesh.run(task)).attempts[0].quality for task in ("good", "unjudgeable")] == [90, 70]
    await mesh.orders.submit("bad", role="coding")
    assert (await ended(fleet, 3))[-1]["error"] == "the result scored 10, below the 60 needed: thin"


async def test_cancelling_stops_the_node_and_frees_it(fleet, mesh):
    started, stopped = asyncio.Event(), asyncio.Event()

    async def work(order):
        if order.task == "long":
            started.set()
            try:
                await asyncio.Future()
            finally:
                stopped.set()

    await fleet.start("dispatcher")
    await mesh.node("a", work)
    order = await mesh.orders.submit("long", role="coding")
    await started.wait()
    assert (await mesh.orders.cancel(order.orderId)).status == "cancelled"
    await stopped.wait()
    done = await mesh.run("short")
    with pytest.raises(Rejected, match="already completed"):
        await mesh.orders.cancel(done.orderId)
    with pytest.raises(NotFound):
        await mesh.orders.cancel("nonesuch")
    with pytest.raises(Rejected, match="needs a task"):
        await mesh.orders.submit(" ", role="coding")


async def test_an_answer_that_cannot_be_reported_is_a_failure_that_says_why(fleet, mesh):
    def work(order):
        if order.task == "cost":
            raise Failed("no", cost=-1)
        return {"object": object(), "size": "x" * (33 << 20)}[order.task]

    await fleet.start("dispatcher")
    await mesh.node("a", work)
    for task in ("cost", "object", "size"):
        await mesh.orders.submit(task, role="coding")
    errors = {it["task"]: it["error"] for it in await ended(fleet, 3)}
    assert "$.cost" in errors["cost"]
    assert "type object is unsupported" in errors["object"]
    assert "the limit is 33,554,432" in errors["size"]


async def test_a_node_that_stops_hands_back_what_it_cannot_finish(fleet, mesh, monkeypatch):
    started = asyncio.Event()

    async def work(order):
        started.set()
        await asyncio.Future()

    monkeypatch.setattr("reknit.client.node._STOP_TIMEOUT", 0.01)
    await fleet.start("dispatcher", orders={"offline_seconds": 600})
    node = await mesh.node("a", work)
    await mesh.orders.submit("task", role="coding")
    await started.wait()
    node.stop()
    assert (await ended(fleet))[0]["detection"] == "node_lost"


async def test_a_silent_node_goes_offline(fleet, mesh):
    await fleet.start("dispatcher", orders={"offline_seconds": 0.5})
    await mesh.plain_node("raw", agent="coder", pod="qa")
    await eventually(lambda: fleet.events("node.offline"))
    node = await fleet.record(NODES, "raw")
    assert (node.online, node.agent, node.pod) == (False, "coder", "qa")


@pytest.mark.parametrize("hangs", [False, True])
async def test_lessons_reach_the_prompt_but_never_hold_an_order_up(fleet, mesh, hangs):
    teacher = Worker("teacher", "Stands in for the lessons worker.")

    @teacher.serve(BRIEF)
    async def brief(ctx, request):
        if hangs:
            await asyncio.Future()
        return Briefing(text=f"Lesson for {request.role}", lessons=[{"id": "l1"}])

    await fleet.start("dispatcher", teacher)
    await mesh.node("a", lambda order: order.prompt)
    done = await mesh.run("task")
    assert done.result == ("task" if hangs else "Lesson for coding\n\n## Task\n\ntask")
    assert (await ended(fleet))[0]["lessons"] == ([] if hangs else ["l1"])


async def test_an_unchanged_heartbeat_costs_no_write(fleet, mesh):
    async def heard():
        return (await fleet.ask(LIST_NODES, NodeQuery()))[0].seen

    await fleet.start("dispatcher")
    await mesh.plain_node("raw")
    await eventually(lambda: fleet.events("node.online"))
    bus, first = await fleet.bus(), await eventually(heard)
    written = (await streams.extent(bus, NODES.stream)).last
    for _ in range(20):
        await bus.publish("reknit.heartbeat.raw", b'{"roles": ["coding"]}')
    assert await heard() > first
    assert (await streams.extent(bus, NODES.stream)).last <= written + 1  # the first write's outbox


async def test_a_plain_subscriber_sees_each_event_once(fleet, mesh):
    heard = Counter()

    async def hear(message):
        heard[message.subject] += 1

    for _ in range(2):
        await fleet.start("dispatcher")
    await mesh.node("a", lambda order: "done", capacity=4)
    async with (await fleet.bus()).subscription("reknit.event.order.>", hear):
        await asyncio.gather(*(mesh.run() for _ in range(10)))
        await eventually(lambda: len(heard) == 30)
    assert set(heard.values()) == {1}


@pytest.mark.parametrize("judged", [False, True])
@pytest.mark.parametrize("quality", [90, 10])
async def test_the_first_good_result_wins_a_race(fleet, mesh, quality, judged):
    began, answered, recalled = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def quick(order):
        await began.wait()
        answered.set()
        return Result(quality, quality=quality)

    async def slow(order):
        began.set()
        try:
            await (asyncio.Future() if quality == 90 else answered.wait())
        except asyncio.CancelledError:
            recalled.set()
            raise
        await eventually(lambda: len(reports) == 1)
        return Result(80, quality=80)

    async def note(message):
        reports.append(message)

    reports, judge = [], [sys.executable, "-c", "import json, sys; print(json.load(sys.stdin)['result'])"]
    await fleet.start("dispatcher", "recovery", recovery={"judge": judge} if judged else {})
    await mesh.node("quick", quick)
    await mesh.node("slow", slow)
    async with (await fleet.bus()).subscription("reknit.report.>", note):
        done = await mesh.run(race=True)
    if quality == 90:
        assert (done.result, path(done)) == (90, [("slow", 0, "cancelled"), ("quick", 0, "completed")])
        await recalled.wait()
    else:
        assert (done.result, path(done)) == (80, [("quick", 0, "failed"), ("slow", 0, "completed")])
    assert done.incident is None


async def test_a_race_that_both_lose_is_recovered_once(fleet, mesh):
    def work(order):
        if order.attempt == 1:
            raise ValueError("not yet")

    await fleet.start("dispatcher", "recovery", recovery={"retry_delay_seconds": 0})
    for name in "ab":
        await mesh.node(name, work)
    done = await mesh.run(race=True)
    assert [it.outcome for it in done.attempts] == ["failed", "failed", "completed"]
    with pytest.raises(Rejected, match="cannot be raced"):
        await mesh.run(race=True, retry=False)


async def test_a_node_with_a_broken_connection_is_ejected_and_restored(fleet, mesh, monkeypatch):
    def sick(order):
        if not cured:
            raise ConnectionRefusedError("[Errno 111] Connection refused")

    async def run_until(kind):
        while not await fleet.events(kind):
            assert (await mesh.run()).status == "completed"

    cured = False
    monkeypatch.setattr(node_health, "_LONGEST_REST_SECONDS", 0)
    monkeypatch.setattr(node_health, "_LONGEST_REST_ORDERS", 3)
    await fleet.start("dispatcher", "recovery", recovery={"retry_delay_seconds": 0})
    await mesh.node("sick", sick)
    await mesh.node("well", lambda order: "done")
    await run_until("node.ejected")
    assert [it.status for it in await fleet.ask(LIST_NODES, NodeQuery())] == ["ejected", "online"]
    cured = True
    await run_until("node.restored")


async def test_a_restarted_dispatcher_knows_what_each_node_holds(fleet, mesh, monkeypatch):
    monkeypatch.setattr(scheduler, "_BOOKMARK_SECONDS", 0)
    host = await fleet.start("dispatcher", orders={"offline_seconds": 600})
    received = await mesh.plain_node("raw")
    for id in ("finished", "running", "waiting"):
        await mesh.orders.submit("task", role="coding", order_id=id)
    await received.get()
    await fleet.publish("reknit.report.raw", {"orderId": "finished", "status": "completed"})
    await received.get()

    async def has_moved_on():
        return getattr(await fleet.record(BOOKMARKS, "orders"), "after", 0)

    await eventually(has_moved_on)
    await fleet.kill(host)
    await fleet.start("dispatcher", orders={"offline_seconds": 600})
    assert [list(it.holding) for it in await fleet.ask(LIST_NODES, NodeQuery(busy=True))] == [["running"]]
    await fleet.publish("reknit.report.raw", {"orderId": "running", "status": "completed"})
    while (await received.get())["orderId"] != "waiting":
        pass
