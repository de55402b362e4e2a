"""What happens in each phase of an order when its timer is due."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Literal

from reknit.bus import NoResponders
from reknit.errors import BusUnavailable, ReknitError
from reknit.model.nodes import NODES
from reknit.model.orders import DELIVERIES, OrderState, Phase
from reknit.model.outcomes import BRIEF, Briefing, BriefingRequest
from reknit.runtime import Context
from reknit.util import codec
from reknit_services.common.skill_queries import unquarantined
from reknit_services.dispatcher import judge
from reknit_services.dispatcher.order_updates import advance, give_up
from reknit_services.dispatcher.rules import orders, verdicts
from reknit_services.dispatcher.rules.nodes import ROLES

_BRIEFING_SECONDS = 1.5
_REPLY_SECONDS = 1.0


async def _start(ctx: Context, order: OrderState) -> None:
    await advance(ctx, order, partial(orders.enqueue, now=ctx.now()))


async def _review_wait(ctx: Context, order: OrderState) -> None:
    if order.turn.nodes:
        known = [node for name in order.turn.nodes if (node := await ctx.get(NODES, name))]
        able = await unquarantined(ctx, known, order.terms.skills)
        review = partial(verdicts.review_wait_for_nodes, known=known, able=able)
    else:
        role = await ctx.get(ROLES, order.role)
        review = partial(verdicts.review_wait_for_role, was_offered=bool(role and role.announced is None))
    await advance(ctx, order, partial(review, settings=ctx.settings.orders, now=ctx.now()))


async def _deliver(ctx: Context, seen: OrderState) -> None:
    """Offer the order to its node. Until the node replies the timer stays due, so this repeats."""
    attempt = seen.attempts[-1]
    if ctx.now() >= attempt.deadline:
        return await _time_out(ctx, seen)
    order = seen if seen.briefing or seen.terms.trial else await _briefed(ctx, seen)
    if order is None or not order.is_with(attempt.nodeId, attempt.attempt):
        return None
    runners = {it.nodeId: instance for it, instance in order.runners}
    answers = await asyncio.gather(*(_offer(ctx, order, *runner) for runner in runners.items()))
    if taken := [node for node, answer in zip(runners, answers, strict=True) if answer == "taken"]:
        await advance(ctx, order, partial(orders.acknowledge, by=taken, now=ctx.now()))
    elif "silent" not in answers and ctx.now() - attempt.started > ctx.settings.orders.offline_seconds:
        await _time_out(ctx, order)
    return None


async def _offer(
    ctx: Context, order: OrderState, node: str, instance: str | None
) -> Literal["taken", "absent", "silent"]:
    message = codec.encode(orders.delivery(order, instance, ctx.now()))
    try:
        await ctx.bus.request(DELIVERIES.subject(node), message, timeout=_REPLY_SECONDS)
    except NoResponders:
        return "absent"
    except BusUnavailable:
        ctx.log.debug("no reply from the node yet", order=order.orderId, node=node)
        return "silent"
    return "taken"


async def _briefed(ctx: Context, order: OrderState) -> OrderState | None:
    node = order.attempts[-1].nodeId
    request = BriefingRequest(
        orderId=order.orderId,
        role=order.role,
        nodeId=node,
        task=order.task,
        skills=list(order.terms.skills),
        attempt=order.number,
    )
    briefing = Briefing()
    with suppress(ReknitError):
        briefing = await ctx.call(BRIEF, request, _BRIEFING_SECONDS)
    if briefing == Briefing():  # there is nothing to store
        return order
    return await advance(ctx, order, partial(orders.brief, briefing=briefing))


async def _time_out(ctx: Context, order: OrderState) -> None:
    rule = partial(verdicts.time_out, now=ctx.now())
    await give_up(ctx, order.orderId, order.attempts[-1].nodeId, order.number, rule)


async def _judge(ctx: Context, order: OrderState) -> None:
    score, settings = await judge.score(ctx, order), ctx.settings.recovery
    now = ctx.now()
    await advance(ctx, order, lambda it: verdicts.apply_score(it, score.quality, score.reason, settings, now))


BY_PHASE: dict[Phase, Callable[[Context, OrderState], Awaitable[None]]] = {
    "delayed": _start,
    "queued": _review_wait,
    "offered": _deliver,
    "running": _time_out,
    "judging": _judge,
}
