import asyncio
import sys
from collections import Counter

from reknit.model.lessons import LESSONS
from reknit.model.orders import ORDERS, SUBMIT_ORDER, NewOrder
from reknit.model.tickets import SET_TICKET, SetStatus
from reknit.store.table import Store
from support.lessons import briefing, everything_public, feedback, gone_everywhere, listed, report
from support.waiting import eventually

MISTAKES = (
    "FileNotFoundError: [Errno 2] No such file or directory: '/data/run-{}/input.csv'",
    "PermissionError: user {} may not write to the archive",
    "ValueError: invoice INV-{} has no currency",
    "HTTP 404: customer {} was not found",
    "the schema check failed at row {}",
)


async def test_what_one_node_learns_reaches_another_until_it_is_revoked(fleet, processes, workspace):
    async def prompt_of(node):
        order = await fleet.ask(SUBMIT_ORDER, NewOrder(role="coding", task="total the invoices", node=node))

        async def result():
            return (await fleet.record(ORDERS, order.orderId)).result

        return await eventually(result)

    (workspace / "SOUL.md").write_bytes(soul := b"\xef\xbb\xbf# Me\r\nI am kind.")
    await processes.run("init")
    workers = ("dispatcher", "lessons", "digest", "reflection", "workspace")
    fails = (sys.executable, "-c", "{}['currency']")
    await processes.start("run", *workers, REKNIT_NODE="b")
    await asyncio.gather(
        processes.start("node", "--id", "a", "--role", "coding", "--", *fails),
        processes.start("node", "--id", "b", "--role", "coding", "--", "cat"),
    )
    await fleet.ask(SUBMIT_ORDER, NewOrder(role="coding", task="convert an invoice", node="a", retry=False))
    [mistake] = await listed(fleet, "node.a.lessons")
    assert "KeyError: 'currency'" in await prompt_of("b")

    async def recorded():
        return mistake["id"] in (await fleet.events("attempt.ended"))[-1]["lessons"]

    await eventually(recorded)

    await processes.run("feedback", "No, always round to cents.", "--node", "b")
    await feedback(fleet, "a", "Never print the totals.")
    await listed(fleet, "node.a.lessons", lambda value: len(value) == 2)
    on_a = (await processes.run("lessons", "context", "--role", "coding", "--node", "a")).out
    on_b = await prompt_of("b")
    assert "round to cents" in on_a and "round to cents" in on_b
    assert "Never print" in on_a and "Never print" not in on_b

    [proposal] = await processes.json("proposals", "list")
    await processes.json("proposals", "approve", proposal["id"])
    assert "Never print" in await prompt_of("b")
    assert (await processes.json("digest"))["summary"].count("coding:") == 1
    for file in ("SOUL.md", "skills/lessons-learned-coding/SKILL.md"):
        await eventually(lambda file=file: "Never print" in (workspace / file).read_text())

    assert (await processes.json("lessons", "revoke", proposal["lesson"]["id"]))["status"] == "revoked"
    await gone_everywhere(fleet, "Never print")
    assert "Never print" not in await prompt_of("b")
    assert "round to cents" in await everything_public(fleet)
    assert (workspace / "SOUL.md").read_bytes().startswith(soul + b"\r\n")


async def test_a_thousand_reports_of_five_mistakes_are_five_lessons_though_the_worker_is_killed(
    fleet, processes
):
    async def counts():
        return Counter({each.id: each.count for each in await Store(await fleet.bus(), LESSONS).scan()})

    async def send(numbers):
        for i in numbers:
            await asyncio.gather(
                report(fleet, f"bad-{i}", node=f"n{i % 7}", error=MISTAKES[i % 5].format(1000 + 37 * i)),
                report(fleet, f"good-{i}", "completed", node=f"n{i % 7}"),
            )

    worker = await processes.start("run", "lessons")
    await send(range(100))
    await eventually(counts)
    await send(range(100, 900))
    await worker.kill()
    await send(range(880, 1000))  # some for the second time
    assert 0 < (await counts()).total() < 1000

    await processes.start("run", "lessons")

    def is_complete(entries):
        return [entry["count"] for entry in entries if entry["outcome"] == "failed"] == [200] * 5

    await eventually(lambda: listed(fleet, "lessons_by_role.coding", is_complete), timeout=150)
    await processes.json("lessons", "list")  # which waits for whatever is still on its way
    assert list((await counts()).values()) == [200] * 5


async def test_a_real_bug_is_a_lesson_for_as_long_as_its_ticket_is_open(fleet):
    async def told(text):
        return text in await briefing(fleet, "b", "parse the rates")

    async def fail(times, **fields):
        call = {"ok": False, "node": "a", "error_type": "KeyError", "error_message": "'eur'"} | fields
        await fleet.publish("reknit.call.rates", [call] * times)

    await fleet.start("ledger", "tickets", "lessons")
    await fail(3, version="1")
    await fail(3, expected=True, error_type="ValueError", error_message="no such currency")
    await eventually(lambda: told("known bug"))
    await eventually(lambda: told("no such currency"))
    [opened] = await fleet.events("ticket.opened")
    assert opened["id"] in [event["cause"] for event in await fleet.events("lesson.learned")]

    await fleet.ask(SET_TICKET, SetStatus(opened["ticket_id"], "resolved"))
    assert not await told("known bug")
    await fail(3, version="2")
    await eventually(lambda: told("known bug"))
