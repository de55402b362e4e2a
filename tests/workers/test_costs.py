"""Tokens and cost, from reports and spans."""

import json
import sys
import time

from reknit.model.costs import LIST_COSTS, USAGE, CostQuery, Usage
from reknit.model.lessons import ADD_LESSON
from reknit.model.orders import REJECT_ORDER, Rejection
from reknit.util import codec
from reknit.util.times import DAY

# Prints what `claude -p --output-format json` does. The first attempt fails.
AGENT = """
import json, os, sys
sys.stdin.read()
usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
result = {"result": os.environ["OTEL_RESOURCE_ATTRIBUTES"], "is_error": os.environ["REKNIT_ATTEMPT"] == "1"}
print(json.dumps({"type": "result", "total_cost_usd": 0.25, "usage": usage, **result}))
"""


async def rows(fleet, *fields, **query):
    found = await fleet.ask(LIST_COSTS, CostQuery(**query))
    return [(it.name, *(getattr(it, field) for field in fields)) for it in found]


async def test_an_orders_attempts_are_totalled_with_their_lessons(fleet, processes):
    await fleet.start("dispatcher", "recovery", "lessons", "costs", recovery={"retry_delay_seconds": 0})
    lesson = {"text": "Always sign the invoices.", "role": "billing", "rule": True}
    await fleet.ask(ADD_LESSON, codec.convert(lesson, ADD_LESSON.request))
    node = ("node", "--role", "billing", "--id", "n1", "--agent", "claude", "--", sys.executable, "-c", AGENT)
    await processes.start(*node, OTEL_RESOURCE_ATTRIBUTES="team=a")
    order = await processes.json("order", "submit", "Send the invoices", "--role", "billing", "--wait")
    id, chars = order["orderId"], sum(it["lesson_chars"] for it in order["attempts"])
    assert (
        json.loads(order["result"])["result"]
        == f"team=a,reknit.node=n1,reknit.role=billing,reknit.order={id}"
    )
    assert chars > 2 * len(lesson["text"])

    await fleet.publish(
        "reknit.report.n1", {"orderId": id, "attempt": 2, "status": "completed", "cost": 0.25}
    )
    fields = "attempts", "completed", "input_tokens", "output_tokens", "cost", "failed_cost", "lesson_chars"
    for by, name in (("agent", "claude"), ("role", "billing"), ("order", id), ("lessons", "given")):
        assert await rows(fleet, *fields, by=by) == [(name, 2, 1, 200, 10, 0.5, 0.25, chars)]
    shown = (await processes.run("costs", "--by", "role")).out
    assert "1 of 2" in shown and "0.5000, 210 tokens" in shown

    await fleet.ask(REJECT_ORDER, Rejection(id, "It is unsigned"))
    assert (await rows(fleet, "failed_cost"))[0][1] >= 0.5


async def test_reports_on_other_orders_and_spans_are_kept_apart(fleet):
    await fleet.start("costs")
    report = {"orderId": "x", "role": "search", "status": "failed", "input_tokens": 7, "lesson_chars": 40}
    for each in (report, report, report | {"attempt": 9}, report | {"attempt": 9}):
        await fleet.publish("reknit.report.bo", each)
    usages = [Usage(ts=time.time() - days * DAY, role="search", input_tokens=100) for days in (0, 3, 40, -5)]
    for _ in range(2):
        await fleet.publish(USAGE.subject("bo"), [*usages, Usage(ts=time.time(), order="x", cost=2)])

    fields = "source", "input_tokens", "lesson_chars"
    assert await rows(fleet, *fields) == [("bo", "spans", 600, 0), ("bo", "reports", 21, 120)]
    assert await rows(fleet, "input_tokens", by="role", days=2) == [("", 0), ("search", 400), ("search", 21)]
    assert await rows(fleet, "cost", by="order", order="x", limit=1) == [("x", 4)]
    assert await rows(fleet, agent="nobody") == await fleet.dead_letters() == []
