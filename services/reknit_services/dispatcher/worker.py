"""The dispatcher worker: heartbeats, reports, rulings and requests about orders."""

from functools import partial
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from reknit.bus import blobs
from reknit.errors import NotFound, Rejected
from reknit.limits import KIB
from reknit.model import orders as api
from reknit.model.change import Change, Message
from reknit.model.events import Event, events
from reknit.model.nodes import HEARTBEATS, LIST_NODES, NODES, Heartbeat, NodeOffline, NodeQuery, NodeState
from reknit.model.orders import ORDERS, RECALLS, RULINGS, NewOrder, OrderRef, OrderState, OrderView, as_text
from reknit.model.outcomes import FEEDBACK, NODE_REPORTS, AttemptEnded, Feedback, Report, spelled_out
from reknit.runtime import Context, Worker
from reknit.runtime.context import Session
from reknit.util import codec, names
from reknit.util.times import HOUR
from reknit_services.common.feedback.detection import kind_of
from reknit_services.dispatcher import placement, timeouts
from reknit_services.dispatcher.order_updates import redacted
from reknit_services.dispatcher.rules import nodes, orders, verdicts
from reknit_services.dispatcher.rules.nodes import ROLES

_RESULT_BYTES_IN_RECORD = 16 * KIB

worker = Worker("dispatcher", "Registers nodes and sees orders through.", owns=[ORDERS, NODES, ROLES])
worker.forgets(ROLES)
worker.buckets.add(orders.QUEUE)
worker.every(HOUR)(placement.sweep)

_listening_since: WeakKeyDictionary[Session, float] = WeakKeyDictionary()


def _listened_for(ctx: Context) -> float:
    """Return how long this connection has listened. Heartbeats are not stored, so only that counts."""
    return ctx.now() - _listening_since.setdefault(ctx.session, ctx.now())


@worker.hear(HEARTBEATS)
async def register(ctx: Context, name: str, beat: Heartbeat) -> None:
    if beat.nodeId not in (None, name):
        raise Rejected(f"the subject names the node {name!r}, and the body {beat.nodeId!r}")
    _listened_for(ctx)
    known = await ctx.get(NODES, name)
    for role in set(beat.roles).difference(known.roles if known else ()):
        await ctx.update(ROLES, role, partial(nodes.mark_offered, name=role))
    timeout = ctx.settings.orders.offline_seconds
    if node := await ctx.update(
        NODES, name, lambda state: nodes.apply_heartbeat(state, name, beat, ctx.now(), timeout)
    ):
        await placement.audit(ctx, node)
        await placement.fill(ctx, node)


@worker.on_due(NODES)
async def expire_node(ctx: Context, node: NodeState) -> None:
    if _listened_for(ctx) >= ctx.settings.orders.offline_seconds:
        await ctx.update(NODES, node.nodeId, partial(nodes.expire, now=ctx.now()))


@worker.on_due(ORDERS)
async def run_timer(ctx: Context, order: OrderState) -> None:
    await timeouts.BY_PHASE[order.phase](ctx, order)


@worker.on(events(api.OrderSubmitted), name="schedule")
async def schedule(ctx: Context, message: Message[api.OrderSubmitted]) -> None:
    event = message.body
    await ctx.update(ROLES, event.role, partial(nodes.announce_if_missing, order=event, now=ctx.now()))
    await placement.place(ctx, await ctx.get(ORDERS, event.orderId))


@worker.on(events(AttemptEnded, api.OrderCancelled, NodeOffline), name="free_nodes")
async def free_nodes(ctx: Context, message: Message[Event]) -> None:
    """Release the capacity of ended attempts. A burst of orders in `schedule` cannot delay this."""
    match event := message.body:
        case AttemptEnded(nodeId=str(node)) | api.OrderCancelled(nodeId=str(node)):
            if not (isinstance(event, AttemptEnded) and event.as_reported):
                await ctx.bus.publish(
                    RECALLS.subject(node), codec.encode(api.Recall(event.orderId, event.attempt))
                )
            await placement.fill(ctx, await placement.release(ctx, node, event.orderId, event.attempt))
        case NodeOffline():
            for order_id, attempt in event.holding.items():
                await placement.fail_lost(ctx, order_id, event.name, attempt, "the node went offline")


@worker.on(NODE_REPORTS, name="take_report")
async def take_report(ctx: Context, message: Message[Report]) -> None:
    report = message.body
    if len(report.orderId.encode()) > 128:
        return  # not an id that could have been issued here
    if len(result := codec.encode(report.result)) > _RESULT_BYTES_IN_RECORD:
        if not await ctx.get(ORDERS, report.orderId):
            return
        report = replace(report, result=None, resultRef=await blobs.put(ctx.bus, result))
    error = redacted(ctx, _error_text(report))

    def if_owed(order: OrderState | None) -> Change[OrderState] | None:
        if order is None or not order.is_with(message.name, report.attempt):
            return None
        return verdicts.take_report(order, report, error, ctx.settings.recovery, ctx.now())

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
    await placement.follow_ruling(ctx, message.name, message.body, message.position)


@worker.serve(api.SUBMIT_ORDER)
async def submit(ctx: Context, request: NewOrder) -> OrderView:
    order_id = request.orderId or f"ord-{names.new_id()}"
    task = redacted(ctx, as_text(ctx.redactor.value(request.payload)))
    seconds = ctx.settings.orders.deadline_seconds

    def if_new(order: OrderState | None) -> Change[OrderState] | None:
        return None if order else orders.submit(order_id, request, task, seconds, ctx.now())

    return _found(await ctx.update(ORDERS, order_id, if_new), order_id).view()


@worker.serve(api.SHOW_ORDER)
async def show(ctx: Context, request: OrderRef) -> OrderView:
    return _found(await ctx.get(ORDERS, request.orderId), request.orderId).view()


@worker.serve(api.LIST_ORDERS)
async def list_orders(ctx: Context, query: api.OrderQuery) -> list[OrderView]:
    newest_first = sorted(await ctx.scan(ORDERS), key=lambda order: -order.submitted)
    chosen = [
        it for it in newest_first if query.status in (None, it.status) and query.role in (None, it.role)
    ]
    return [order.view() for order in chosen[: query.limit]]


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
    if query.nodeId:
        return [node] if (node := await ctx.get(NODES, query.nodeId)) else []
    return sorted(await ctx.scan(NODES), key=lambda node: node.nodeId)


def _found(order: OrderState | None, order_id: str) -> OrderState:
    if order is None:
        raise NotFound(f"there is no order {order_id!r}")
    return order
