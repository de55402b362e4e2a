"""The costs worker: keeps tokens and cost from reports and spans."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from reknit import limits
from reknit.bus import Missing
from reknit.model.change import Message
from reknit.model.costs import LIST_COSTS, USAGE, CostQuery, CostRow, Usage, summed
from reknit.model.events import events
from reknit.model.nodes import NODES
from reknit.model.orders import ORDERS
from reknit.model.outcomes import NODE_REPORTS, AttemptEnded, Report
from reknit.model.streams import EVENTS, INTERNAL, REPORTS
from reknit.runtime import Context, Worker
from reknit.util import tasks
from reknit.util.text import trim
from reknit_services.costs import rules
from reknit_services.costs.rules import ATTEMPT_COSTS, MODEL_USAGE

worker = Worker("costs", "Keeps tokens and cost by agent, role and order.", owns=[ATTEMPT_COSTS, MODEL_USAGE])
worker.forgets(MODEL_USAGE)
worker.keeps_history(ATTEMPT_COSTS, lambda _: True)


@worker.on_batches(NODE_REPORTS, name="take_report", at_once=4)
async def take_reports(ctx: Context, messages: Sequence[Message[Report]]) -> None:
    for message in messages:
        await _take_report(ctx, message)


async def _take_report(ctx: Context, message: Message[Report]) -> None:
    report, order_id = message.body, trim(message.body.orderId, limits.NAME_BYTES)
    order = node = None
    with suppress(Missing):  # no dispatcher has ever run
        if not rules.has_figures(report) and await ctx.peek(ORDERS, order_id):
            return  # the dispatcher's verdict says all that there is to say
        order = await ctx.get(ORDERS, order_id)
        node = await ctx.get(NODES, message.name)
    attempt = rules.attempt_reported(message, order.attempts if order else [])
    agent = (attempt and attempt.agent) or (node.agent if node else message.name)
    role = order.role if order else trim(report.role or "", limits.NAME_BYTES)
    if order and order.terms.trial:
        agent = role = "(trials)"
    number = attempt.attempt if attempt else report.attempt or message.position.id
    rule = partial(rules.take_report, message=message, agent=agent, role=role)
    await ctx.update(ATTEMPT_COSTS, (order_id, message.name, str(number)[:40]), rule, expect_new=True)


@worker.on_batches(events(AttemptEnded), name="take_verdict", at_once=16)
async def take_verdicts(ctx: Context, messages: Sequence[Message[AttemptEnded]]) -> None:
    for ended in (it.body for it in messages):
        if ended.detection != "undelivered" and ended.agent:
            key = ended.orderId, ended.nodeId, str(ended.attempt)
            await ctx.update(ATTEMPT_COSTS, key, partial(rules.take_verdict, ended=ended), expect_new=True)


@worker.on_batches(USAGE, name="add_usage")
async def add_usage(ctx: Context, messages: Sequence[Message[list[Usage]]]) -> None:
    by_key: dict[tuple[str, ...], list[Message[Usage]]] = defaultdict(list)
    for message in messages:
        for usage in message.body:
            usage.ts = min(usage.ts, message.arrived)
        for usage in summed(message.body):
            day, role, order = usage.key
            key = message.name, str(day), role or " ", order or " "  # a part of a key cannot be empty
            by_key[key].append(Message(message.name, usage, message.arrived, message.position))
    await tasks.each(ctx.fold(MODEL_USAGE, key, own, rules.add_usage) for key, own in by_key.items())


@worker.serve(LIST_COSTS)
async def list_costs(ctx: Context, query: CostQuery) -> list[CostRow]:
    await ctx.caught_up(REPORTS, "dispatcher")
    await ctx.caught_up((REPORTS, EVENTS, INTERNAL), ctx.worker)
    return rules.totals(await ctx.scan(ATTEMPT_COSTS), await ctx.scan(MODEL_USAGE), query, ctx.now())
