"""A replica's copy of the nodes, the open orders and the circuits, which follows the bus."""

import asyncio
import math
from collections.abc import AsyncIterable, Callable
from contextlib import AsyncExitStack

from msgspec.structs import replace

from reknit.bus import Reader, StreamEntry, streams
from reknit.model.change import Change
from reknit.model.circuits import CircuitView
from reknit.model.nodes import NODES, NodeState
from reknit.model.orders import ORDERS
from reknit.model.places import Bucket, Record, Table
from reknit.model.streams import CIRCUITS
from reknit.runtime import Context
from reknit.util import codec, tasks
from reknit_services.common.skill_queries import is_blocked
from reknit_services.dispatcher.rules.liveness import Liveness
from reknit_services.dispatcher.rules.placement import Placement


class Bookmark(Record):
    """Where in the orders' stream the open orders begin, so that a restart need not read finished ones."""

    epoch: int
    after: int


BOOKMARKS = Table("open-orders", Bookmark)


class FleetView:
    def __init__(self, ctx: Context) -> None:
        self.liveness = Liveness()
        self.placement = Placement(self._can_use)
        self.loaded, self.changed = asyncio.Event(), asyncio.Event()
        self.read_to = 0  # in the orders' stream
        self._ctx = ctx
        self._epoch = 0
        self._open: dict[str, int] = {}  # each open order's sequence number, in that order
        self._circuits: dict[str, CircuitView] = {}
        self._next_probe_at = math.inf

    @classmethod
    def of(cls, ctx: Context) -> "FleetView":
        """Return the view that the dispatcher's handlers share."""
        return ctx.session.shared(cls, lambda: cls(ctx))

    def node(self, name: str) -> NodeState | None:
        """Return a node as it is stored."""
        member = self.placement.pool.members.get(name)
        return member.node if member else None

    def holding(self, name: str) -> dict[str, int]:
        member = self.placement.pool.members.get(name)
        return {order: hold.attempt for order, hold in member.holding.items()} if member else {}

    def current(self, name: str) -> NodeState:
        """Return a node with its latest heartbeat and the orders that it holds."""
        member = self.placement.pool.members[name]
        seen = self.liveness.heard_at.get(name, member.node.seen)
        return replace(
            member.node,
            seen=seen,
            offline_at=seen + self._ctx.settings.orders.offline_seconds,
            last_order_at=member.health.last_order_at,
            holding=member.holding,
        )

    async def follow(self) -> None:
        """Rebuild the copy from the store, and keep it up to date."""
        ctx = self._ctx
        self.placement, self._open, self._circuits = Placement(self._can_use), {}, {}
        self._epoch = (await streams.extent(ctx.bus, ORDERS.stream)).epoch
        bookmark = await ctx.get(BOOKMARKS, "orders")
        self.read_to = bookmark.after if bookmark and bookmark.epoch == self._epoch else 0
        sources: list[tuple[Bucket, int, Callable[[str, StreamEntry], None]]] = [
            (NODES, 0, self._see_node),
            (CIRCUITS, 0, self._see_circuit),
            (ORDERS, self.read_to, self._see_order),
        ]
        async with AsyncExitStack() as stack:
            stack.callback(self.loaded.clear)
            readers = []
            for bucket, after, see in sources:
                reader = Reader(ctx.bus, bucket.stream, f"{bucket.prefix}>", after=after)
                await self._take((await stack.enter_async_context(reader)).backlog(), bucket, see)
                readers.append((reader, bucket, see))
            self.loaded.set()
            await tasks.race(*(self._take(*it) for it in readers))

    async def save_bookmark(self) -> None:
        bookmark = Bookmark(self._epoch, next(iter(self._open.values()), self.read_to + 1) - 1)
        await self._ctx.update(BOOKMARKS, "orders", lambda it: None if it == bookmark else Change(bookmark))

    def pass_time(self) -> None:
        """Let placement see what has changed by time alone, such as a quarantine that may now be probed."""
        is_due = self._ctx.now() >= self._next_probe_at
        self.placement.look_again(at_skills=is_due)
        if is_due:
            self._next_probe_at = min(map(self._probe_at, self._circuits.values()), default=math.inf)
        self.changed.set()

    async def _take(
        self,
        batches: AsyncIterable[list[StreamEntry]],
        bucket: Bucket,
        see: Callable[[str, StreamEntry], None],
    ) -> None:
        async for batch in batches:
            for entry in batch:
                see(bucket.key_in(entry.subject)[0], entry)
            self.changed.set()

    def _see_node(self, name: str, entry: StreamEntry) -> None:
        node = self._ctx.store(NODES).open(entry)
        if node is None or not node.online:
            self.liveness.forget(name)
        self.placement.see_node(name, node, self._ctx.now())

    def _see_order(self, id: str, entry: StreamEntry) -> None:
        order = self._ctx.store(ORDERS).open(entry)
        self._open.pop(id, None)
        if order and (order.phase == "queued" or order.runners):
            self._open[id] = entry.seq
        self.read_to = entry.seq
        self.placement.see_order(id, order, self._ctx.now())

    def _see_circuit(self, skill: str, entry: StreamEntry) -> None:
        if entry.deleted:
            self._circuits.pop(skill, None)
        else:
            self._circuits[skill] = circuit = codec.decode(entry.data, CircuitView)
            self._next_probe_at = min(self._next_probe_at, self._probe_at(circuit))
        self.placement.look_again(at_skills=True)

    def _probe_at(self, view: CircuitView) -> float:
        instants = (it.retry_at or 0 for it in (view, *view.nodes.values()))
        return min((it for it in instants if it > self._ctx.now()), default=math.inf)

    def _can_use(self, node: NodeState, skills: tuple[str, ...]) -> bool:
        return not any(is_blocked(self._ctx, skill, node, self._circuits) for skill in skills)
