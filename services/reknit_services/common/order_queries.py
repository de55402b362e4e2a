"""Reading orders from the newest back, so that a query costs by how far it must look."""

import asyncio
from collections import Counter
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from reknit.bus import Missing, Reader, StreamEntry, streams
from reknit.model.orders import ORDERS, OrderQuery, OrderState, OrderView
from reknit.runtime import Context
from reknit.store.table import TAGS_HEADER
from reknit.util import names, tasks

_DENSE = 10  # a stretch is read whole if one of this many is wanted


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


async def last_changed(ctx: Context, query: OrderQuery) -> list[OrderState]:
    """Return the orders that changed last, of those that a query selects. It suits a large `limit`."""
    wanted, store = (query.status, query.role and names.escape(query.role)), ctx.store(ORDERS)
    if query.status not in (None, "completed"):
        return await ctx.session.shared(_NotCompleted, _NotCompleted).last_changed(ctx, query)
    found: dict[str, OrderState] = {}
    async with aclosing(streams.headers_backwards(ctx.bus, ORDERS.stream)) as windows:
        async for entries in windows:
            chosen = [it for it in entries if _may_match(it, wanted)][len(found) - query.limit :]
            if _DENSE * len(chosen) > len(entries):
                stored = await streams.between(ctx.bus, ORDERS.stream, chosen[0].seq - 1, chosen[-1].seq)
                orders = [store.open(it) for it in stored if _may_match(it, wanted)]
            else:
                orders = await _get_each(ctx, chosen)
            for it in filter(None, orders):
                if query.status in (None, it.status) and query.role in (None, it.role):
                    found.setdefault(it.orderId, it)
            if len(found) >= query.limit:
                break
    return list(found.values())


class _NotCompleted:
    """The headers of the few orders that are not completed, so that finding them reads only what is new."""

    def __init__(self) -> None:
        self._entries: dict[str, StreamEntry] = {}  # by subject, oldest first
        self._epoch = self._after = 0
        self._lock = asyncio.Lock()

    async def last_changed(self, ctx: Context, query: OrderQuery) -> list[OrderState]:
        async with self._lock:
            await self._read_changes(ctx)
            wanted = query.status, query.role and names.escape(query.role)
            candidates = [it for it in reversed(self._entries.values()) if _may_match(it, wanted)]
        found: list[OrderState] = []
        while candidates and (room := query.limit - len(found)):
            orders, candidates = await _get_each(ctx, candidates[:room]), candidates[room:]
            found += [
                it for it in orders if it and it.status == query.status and query.role in (None, it.role)
            ]
        return found

    async def _read_changes(self, ctx: Context) -> None:
        held = await streams.extent(ctx.bus, ORDERS.stream)
        if held.epoch != self._epoch:
            self._entries, self._epoch, self._after = {}, held.epoch, 0
        self._entries = {key: it for key, it in self._entries.items() if it.seq >= held.first}
        async with Reader(ctx.bus, ORDERS.stream, "", after=self._after, headers_only=True) as reader:
            async for batch in reader.backlog():
                for entry in batch:
                    self._entries.pop(entry.subject, None)
                    if not entry.headers.get(TAGS_HEADER, "").startswith("completed "):
                        self._entries[entry.subject] = entry
                    self._after = entry.seq


async def count_by_status(ctx: Context) -> Counter[str]:
    """Count all orders, from their headers where those tell."""
    counts = Counter[str]()
    async with Reader(ctx.bus, ORDERS.stream, f"{ORDERS.prefix}>", headers_only=True) as reader:
        async for batch in reader.backlog():
            counts.update(it.headers[TAGS_HEADER].split()[0] for it in batch if TAGS_HEADER in it.headers)
            untagged = await _get_each(ctx, [it for it in batch if TAGS_HEADER not in it.headers])
            counts.update(it.status for it in untagged if it)
    return counts


async def _get_each(ctx: Context, entries: list[StreamEntry]) -> list[OrderState | None]:
    orders = []

    async def get(entry: StreamEntry) -> None:
        orders.append(await ctx.get(ORDERS, ORDERS.key_in(entry.subject)))

    await tasks.each(map(get, entries))
    return orders


async def changed_since(ctx: Context, instant: float) -> AsyncGenerator[OrderState, None]:
    try:
        after = await streams.first_since(ctx.bus, ORDERS.stream, instant) - 1
    except Missing:  # no dispatcher has ever run
        return
    async with Reader(ctx.bus, ORDERS.stream, f"{ORDERS.prefix}>", after=after) as reader:
        async for batch in reader.backlog():
            for order in filter(None, map(ctx.store(ORDERS).open, batch)):
                yield order


def _may_match(entry: StreamEntry, wanted: tuple[str | None, str | None]) -> bool:
    tags = entry.headers.get(TAGS_HEADER, "").split()
    return all(want in (None, tag) for want, tag in zip(wanted, tags, strict=False))
