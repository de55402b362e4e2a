"""Reading orders from the newest back, so that a query costs by how far it must look."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from reknit.bus import Reader, StreamEntry, streams
from reknit.model.orders import ORDERS, OrderQuery, OrderState, OrderView
from reknit.runtime import Context
from reknit.store.table import TAGS_HEADER
from reknit.util import names, tasks


async def newest(
    ctx: Context, query: OrderQuery, matches: Callable[[OrderState], bool] = bool
) -> list[OrderView]:
    """Return the orders that were submitted last, of those that a query selects."""
    wanted = query.status, query.role and names.escape(query.role)
    found: dict[str, OrderView] = {}

    async def take(entry: StreamEntry) -> None:
        order = await ctx.get(ORDERS, ORDERS.key_in(entry.subject))
        if (
            order
            and query.status in (None, order.status)
            and query.role in (None, order.role)
            and matches(order)
        ):
            found[order.orderId] = order.view()

    async with aclosing(streams.headers_backwards(ctx.bus, ORDERS.stream)) as windows:
        async for entries in windows:
            await tasks.each(take(it) for it in entries if _may_match(it, wanted))
            best = sorted(found.values(), key=lambda order: -order.submitted)[: query.limit]
            found = {order.orderId: order for order in best}
            # No order is written before it is submitted, so none further back can be newer than these.
            if len(best) == query.limit and entries[0].ts < best[-1].submitted:
                break
    return list(found.values())


async def changed_since(ctx: Context, instant: float) -> AsyncGenerator[OrderState, None]:
    after = await streams.first_since(ctx.bus, ORDERS.stream, instant) - 1
    async with Reader(ctx.bus, ORDERS.stream, f"{ORDERS.prefix}>", after=after) as reader:
        async for batch in reader.backlog():
            for order in filter(None, map(ctx.store(ORDERS).open, batch)):
                yield order


def _may_match(entry: StreamEntry, wanted: tuple[str | None, str | None]) -> bool:
    tags = entry.headers.get(TAGS_HEADER, "").split()
    return all(want in (None, tag) for want, tag in zip(wanted, tags, strict=False))
