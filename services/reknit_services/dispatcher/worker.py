"""The dispatcher worker: heartbeats, reports, rulings and requests about orders."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from reknit.bus import blobs
from reknit.errors import NotFound, Rejected, Stalled
from reknit.limits import KIB
from reknit.model import orders as api
from reknit.model.change import Change, Message
from reknit.model.events import Event, events
from reknit.model.nodes import HEARTBEATS, LIST_NODES, NODES, NodeQuery, NodeState
from reknit.model.orders import ORDERS, RECALLS, RULINGS, NewOrder, OrderRef, OrderState, OrderView, as_text
from reknit.model.outcomes import FEEDBACK, NODE_REPORTS, AttemptEnded, Feedback, Report, spelled_out
from reknit.runtime import Context, Worker
from reknit.util import codec, tasks
from reknit_services.common import order_queries
from reknit_services.common.feedback.detection import kind_of
from reknit_services.dispatcher import registry, timeouts
from reknit_services.dispatcher.fleet_view import BOOKMARKS, FleetView
from reknit_services.dispatcher.order_updates import redacted
from reknit_services.dispatcher.rules import nodes, orders, verdicts
from reknit_services.dispatcher.rules.nodes import ROLES
from reknit_services.dispatcher.scheduler import Scheduler

_RESULT_BYTES_IN_RECORD = 16 * KIB
_REPORTS_AT_ONCE = 8  # from all nodes together, so that a flood delays nothing else

worker = Worker(
    "dispatcher", "Registers nodes and sees orders through.", owns=[ORDERS, NODES, ROLES, BOOKMARKS]
)
worker.forgets(NODES, ROLES)
worker.keeps_history(ORDERS, lambda order: order.finished is not None, limit=lambda it: it.max_orders)
worker.keeps_history(NODES, lambda node: not node.online)
worker.hear(HEARTBEATS)(registry.register)
worker.runs(registry.Registrar())
worker.runs(Scheduler())


@worker.on_due(ORDERS)
async def run_timer(ctx: Context, order: OrderState) -> None:
    await timeouts.BY_PHASE[order.phase](ctx, order)


@worker.on(events(api.OrderSubmitted), name="schedule")
async def announce_gaps(ctx: Context, message: Message[api.OrderSubmitted]) -> None:
    event = message.body
    if not FleetView.of(ctx).placement.pool.online.get(event.role):
        await ctx.update(ROLES, event.role, partial(nodes.announce_if_missing, order=event, now=ctx.now()))


@worker.on(events(AttemptEnded, api.AttemptRecalled, api.OrderCancelled), name="free_nodes")
async def recall(ctx: Context, message: Message[Event]) -> None:
    """Tell a node to stop work that nobody is waiting for."""
    match event := message.body:
        case (
            AttemptEnded(nodeId=node, as_reported=False)
            | api.AttemptRecalled(nodeId=node)
            | api.OrderCancelled(nodeId=str(node))
        ):
            await ctx.bus.publish(
                RECALLS.subject(node), codec.encode(api.Recall(event.orderId, event.attempt))
            )


@worker.on_batches(NODE_REPORTS, name="take_report")
async def take_reports(ctx: Context, messages: Sequence[Message[Report]]) -> None:
    async def take_in_turn(same_order: list[Message[Report]]) -> None:
        for message in same_order:
            async with turns:
                await _take_report(ctx, message)

    turns = ctx.session.shared(take_reports, partial(asyncio.Semaphore, _REPORTS_AT_ONCE))
    by_order = defaultdict(list)
    for message in messages:
        if len(message.body.orderId.encode()) <= 128:  # or else it cannot have been issued here
            by_order[message.body.orderId].append(message)
    await tasks.each(map(take_in_turn, by_order.values()), _REPORTS_AT_ONCE)


async def _take_report(ctx: Context, message: Message[Report]) -> None:
    node, report = message.name, message.body
    if len(result := codec.encode(report.result)) > _RESULT_BYTES_IN_RECORD:
        if not (order := await ctx.get(ORDERS, report.orderId)) or not order.is_with(node, report.attempt):
            return
        with suppress(Stalled):  # if the object store is full, the result fits in the record
            report = replace(report, result=None, resultRef=await blobs.put(ctx.bus, result))

    def if_owed(order: OrderState | None) -> Change[OrderState] | None:
        if order is None or not order.is_with(node, report.attempt):
            return None
        error = redacted(ctx, _error_text(report))
        return verdicts.take_report(order, node, report, error, ctx.settings.recovery, ctx.now())

    await ctx.update(ORDERS, report.orderId, if_owed, once=message.position)


def _error_text(report: Report) -> str:
    return as_text(spelled_out(report.error or report.reason or report.note or ""))


@worker.on(FEEDBACK, name="take_feedback")
async def take_feedback(ctx: Context, message: Message[Feedback]) -> None:
    feedback = message.body
    if feedback.orderId and (feedback.kind or kind_of(feedback.text)) == "rejection":
        rule = partial(verdicts.reject, reason=redacted(ctx, feedback.text), now=ctx.now())
        await ctx.update(ORDERS, feedback.orderId, rule, once=message.position)


@worker.on(RULINGS, name="obey")
async def obey(ctx: Context, message: Message[api.Ruling]) -> None:
    rule = partial(orders.apply_ruling, ruling=message.body, now=ctx.now())
    await ctx.update(ORDERS, message.name, rule, once=message.position)


@worker.serve(api.SUBMIT_ORDER)
async def submit(ctx: Context, request: NewOrder) -> OrderView:
    order_id = request.orderId or api.new_order_id()
    task = redacted(ctx, as_text(ctx.redactor.value(request.payload)))
    seconds = ctx.settings.orders.deadline_seconds

    def if_new(order: OrderState | None) -> Change[OrderState] | None:
        return None if order else orders.submit(order_id, request, task, seconds, ctx.now())

    return _found(await ctx.update(ORDERS, order_id, if_new, expect_new=True), order_id).view()


@worker.serve(api.SHOW_ORDER)
async def show(ctx: Context, request: OrderRef) -> OrderView:
    return _found(await ctx.get(ORDERS, request.orderId), request.orderId).view()


@worker.serve(api.LIST_ORDERS)
async def list_orders(ctx: Context, query: api.OrderQuery) -> list[OrderView]:
    return await order_queries.newest(ctx, query)


@worker.serve(api.CANCEL_ORDER)
async def cancel(ctx: Context, request: OrderRef) -> OrderView:
    def if_unfinished(order: OrderState) -> Change[OrderState] | None:
        return None if order.finished else orders.cancel(order, ctx.now())

    order = _found(await ctx.amend(ORDERS, request.orderId, if_unfinished), request.orderId)
    if order.status != "cancelled":
        raise Rejected(f"order {order.orderId} has already {order.status}")
    return order.view()


@worker.serve(api.REJECT_ORDER)
async def reject(ctx: Context, request: api.Rejection) -> OrderView:
    def or_say_why(order: OrderState | None) -> Change[OrderState]:
        if change := verdicts.reject(order, redacted(ctx, request.reason), ctx.now()):
            return change
        id, status = request.orderId, _found(order, request.orderId).status
        raise Rejected(f"only a node's result can be rejected, and order {id} ({status}) has none")

    return _found(await ctx.update(ORDERS, request.orderId, or_say_why), request.orderId).view()


@worker.serve(LIST_NODES)
async def list_nodes(ctx: Context, query: NodeQuery) -> list[NodeState]:
    view = FleetView.of(ctx)
    await view.loaded.wait()
    members = view.placement.pool.members
    chosen = members.keys() & {query.nodeId} if query.nodeId else members.keys()
    return [view.current(name) for name in sorted(chosen) if members[name].holding or not query.busy]


def _found(order: OrderState | None, order_id: str) -> OrderState:
    if order is None:
        raise NotFound(f"there is no order {order_id!r}")
    return order
