"""Assigning queued orders to free nodes.

A node's capacity is taken first and the order assigned second, each by compare-and-set, so replicas
cannot overfill a node or hand one attempt to two. What a crash leaves between the steps is put right
by the node's next heartbeat.
"""

from functools import partial

from reknit.bus import StreamEntry, buckets, streams
from reknit.model.change import Change, Position
from reknit.model.nodes import NODES, NodeState
from reknit.model.orders import ORDERS, OrderState, Ruling
from reknit.runtime import Context
from reknit_services.common.skill_queries import unquarantined
from reknit_services.dispatcher.order_updates import advance, give_up
from reknit_services.dispatcher.rules import nodes, orders
from reknit_services.dispatcher.rules.orders import QUEUE

_LOOK_AHEAD = 200  # how many orders that a node cannot run it looks past
_ASSIGNED_WITHIN = 5.0


async def place(ctx: Context, order: OrderState | None) -> None:
    """Let the nodes that could run this order take from the queue."""
    if order is None or order.phase != "queued":
        return
    for node in await candidates(ctx, order):
        await fill(ctx, node)
        latest = await ctx.get(ORDERS, order.orderId) if node.has_room else order
        if latest is None or latest.phase != "queued":
            return


async def follow_ruling(ctx: Context, order_id: str, ruling: Ruling, position: Position) -> None:
    """Apply recovery's ruling. If the next attempt is due and its node has room, it skips the queue."""
    seen, number = await ctx.get(ORDERS, order_id), ruling.after + 1
    name = orders.immediate_node(seen, ruling, ctx.now())
    node = await _reserve(ctx, name, order_id, number) if name else None

    def apply(order: OrderState | None) -> Change[OrderState] | None:
        change = orders.apply_ruling(order, ruling, ctx.now())
        if change and order and node:
            return orders.assign(order, node, ctx.now())
        return change

    order = await ctx.update(ORDERS, order_id, apply, once=position)
    if node and not (order and order.is_with(node.nodeId, number)):
        await fill(ctx, await release(ctx, node.nodeId, order_id, number))
    await place(ctx, order)


async def candidates(ctx: Context, order: OrderState) -> list[NodeState]:
    if order.turn.nodes:
        return [node for name in order.turn.nodes if (node := await ctx.get(NODES, name))]
    return nodes.idlest_first(node for node in await ctx.scan(NODES) if order.role in node.roles)


async def fill(ctx: Context, node: NodeState | None) -> None:
    """Give a node what it has room for: orders meant for it, then the oldest for its roles."""
    while node and node.has_room and (found := await _next_for(ctx, node)):
        node = await _assign(ctx, node.nodeId, *found)


async def release(ctx: Context, node: str, order_id: str, attempt: int) -> NodeState | None:
    return await ctx.update(NODES, node, lambda state: nodes.release(state, order_id, attempt))


async def audit(ctx: Context, node: NodeState) -> None:
    """Check a node's holds against their orders: release stale ones, and fail those lost in a restart."""
    for order_id, hold in node.holding.items():
        order = await ctx.get(ORDERS, order_id)
        if order and order.is_with(node.nodeId, hold.attempt):
            if order.instance != node.instance:
                await fail_lost(ctx, order_id, node.nodeId, hold.attempt, "the node restarted")
        elif ctx.now() - hold.since > _ASSIGNED_WITHIN:
            await release(ctx, node.nodeId, order_id, hold.attempt)


async def fail_lost(ctx: Context, order_id: str, node: str, attempt: int, how: str) -> None:
    rule = partial(orders.fail, detection="node_lost", error=f"{how} while it held the order", now=ctx.now())
    await give_up(ctx, order_id, node, attempt, rule)


async def sweep(ctx: Context) -> None:
    """Drop the queue entries that no order needs, even in queues that no node reads."""
    for key in await buckets.scan(ctx.bus, QUEUE):
        if entry := await streams.last(ctx.bus, QUEUE.stream, QUEUE.prefix + key):
            await _queued(ctx, entry)


async def _next_for(ctx: Context, node: NodeState) -> tuple[StreamEntry, OrderState] | None:
    if own := await _first_in(ctx, ("node", node.nodeId), node):
        return own
    heads = [head for role in node.roles if (head := await _first_in(ctx, ("role", role), node))]
    return min(heads, key=lambda head: head[0].seq, default=None)


async def _first_in(
    ctx: Context, queue: tuple[str, str], node: NodeState
) -> tuple[StreamEntry, OrderState] | None:
    after, passed = 0, 0
    while passed < _LOOK_AHEAD:
        entry = await streams.following(ctx.bus, QUEUE.stream, after, f"{QUEUE.subject(queue)}.*")
        if entry is None:
            break
        after = entry.seq
        if order := await _queued(ctx, entry):
            if orders.is_waiting_for(order, node) and await unquarantined(ctx, [node], order.terms.skills):
                return entry, order
            passed += 1
    return None


async def _queued(ctx: Context, entry: StreamEntry) -> OrderState | None:
    """Return the order behind a queue entry. If it no longer waits, drop the entry."""
    order = await ctx.get(ORDERS, entry.data.decode())
    if order and order.phase == "queued":
        return order
    await streams.delete(ctx.bus, QUEUE.stream, entry.seq)
    return None


async def _reserve(ctx: Context, name: str, order_id: str, number: int) -> NodeState | None:
    """Reserve room on a node for an attempt. Return the node, or None if it has no room."""
    node = await ctx.update(NODES, name, lambda state: nodes.hold(state, order_id, number, ctx.now()))
    return node if node and nodes.holds(node, order_id, number) else None


async def _assign(ctx: Context, name: str, entry: StreamEntry, order: OrderState) -> NodeState | None:
    number = order.number + 1
    if (node := await _reserve(ctx, name, order.orderId, number)) is None:
        return None
    if not orders.is_waiting_for(order, node):  # it has restarted with other roles since it was chosen
        return await release(ctx, name, order.orderId, number)
    after = await advance(ctx, order, partial(orders.assign, node=node, now=ctx.now()))
    await streams.delete(ctx.bus, QUEUE.stream, entry.seq)
    if after and after.is_with(name, number):
        return node
    return await release(ctx, name, order.orderId, number)
