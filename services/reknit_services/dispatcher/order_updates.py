"""Updating an order only if it has not moved on since it was read."""

from collections.abc import Callable

from reknit import limits
from reknit.model.change import Change
from reknit.model.orders import ORDERS, OrderState
from reknit.model.streams import REPORTS
from reknit.runtime import Context
from reknit.util.text import trim
from reknit_services.dispatcher.rules import orders

Rule = Callable[[OrderState], Change[OrderState] | None]


async def advance(ctx: Context, seen: OrderState, rule: Rule) -> OrderState | None:
    """Apply a rule unless the order has moved on since it was seen."""

    def if_unmoved(order: OrderState) -> Change[OrderState] | None:
        return rule(order) if (order.number, order.phase) == (seen.number, seen.phase) else None

    return await ctx.amend(ORDERS, seen.orderId, if_unmoved)


async def give_up(ctx: Context, order_id: str, node: str, attempt: int, rule: Rule) -> None:
    """End an attempt that sent no report, unless one is still waiting to be read."""
    await ctx.caught_up(REPORTS, ctx.worker)

    def if_owed(order: OrderState) -> Change[OrderState] | None:
        is_owed = order.is_with(node, attempt) and order.phase != "judging"
        return rule(orders.turn_to(order, node)) if is_owed else None

    await ctx.amend(ORDERS, order_id, if_owed)


def redacted(ctx: Context, text: str) -> str:
    """Return an agent's or a person's text, redacted and trimmed for storage."""
    return trim(ctx.redactor.text(text.strip()), limits.ERROR_MESSAGE_BYTES)
