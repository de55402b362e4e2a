"""Acting on the view of the fleet: placing orders, and noticing silent nodes and lost work.

One replica acts, since only one can know how much room a node has. The others keep their views, ready to
take over. Each write is a compare-and-set, so two that both act cannot hand out one attempt twice.
"""

import asyncio
import time
from collections.abc import Coroutine, Iterable, Iterator
from functools import partial
from typing import Any

from reknit.bus import streams
from reknit.model.change import Change
from reknit.model.nodes import NODES, NodeState
from reknit.model.orders import ORDERS, OrderState
from reknit.runtime import Context
from reknit.runtime.context import Started
from reknit.util import tasks
from reknit_services.dispatcher.fleet_view import FleetView
from reknit_services.dispatcher.order_updates import give_up
from reknit_services.dispatcher.rules import nodes, orders
from reknit_services.dispatcher.rules.placement import Reservation, Runner

_TICK_SECONDS = 0.5
_STALE_AFTER = 2.0  # without a tick, so that another replica may have acted meanwhile
_BOOKMARK_SECONDS = 10
_AT_ONCE = 64


class Scheduler:
    name = "scheduler"

    async def run(self, ctx: Context, started: Started) -> None:
        view = FleetView.of(ctx)
        await tasks.race(view.follow(), _SchedulerLoop(ctx, view).run(started))


class _SchedulerLoop:
    def __init__(self, ctx: Context, view: FleetView) -> None:
        self._ctx, self._view = ctx, view
        self._reservations: asyncio.Queue[Reservation] = asyncio.Queue()
        self._acts_until = 0.0  # by the monotonic clock
        self._ticked = asyncio.Event()

    async def run(self, started: Started) -> None:
        await self._view.loaded.wait()
        started()
        writers = (self._store_reservations() for _ in range(_AT_ONCE))
        await tasks.race(self._tick(), self._place(), self._check_nodes(), *writers)

    @property
    def _is_my_turn(self) -> bool:
        return self._ctx.session.replicas.is_mine(self._ctx.group, Scheduler.name)

    @property
    def _may_act(self) -> bool:
        return time.monotonic() < self._acts_until and self._is_my_turn

    @property
    def _period(self) -> float:
        return min(_TICK_SECONDS, self._ctx.settings.orders.offline_seconds / 10)

    async def _tick(self) -> None:
        """Move the clock of silence on. The round trip shows that earlier heartbeats have been read."""
        last = time.monotonic()
        while True:
            held = await streams.extent(self._ctx.bus, ORDERS.stream)
            if self._is_my_turn and not self._may_act:
                await self._catch_up(held.last)
            now = time.monotonic()
            self._acts_until = now + _STALE_AFTER if self._is_my_turn else 0
            self._view.liveness.tick(now - last, self._period)
            self._view.pass_time()
            self._ticked.set()
            last = now
            await asyncio.sleep(self._period)

    async def _catch_up(self, last: int) -> None:
        """Wait until the view has every change to an order up to that sequence number."""
        while (
            it := await streams.following(self._ctx.bus, ORDERS.stream, self._view.read_to)
        ) and it.seq <= last:
            await asyncio.sleep(0.01)

    async def _place(self) -> None:
        while await self._view.changed.wait():
            self._view.changed.clear()
            if self._may_act:
                for reservation in self._view.placement.reservations(self._ctx.now()):
                    self._reservations.put_nowait(reservation)

    async def _store_reservations(self) -> None:
        while True:
            reservation = await self._reservations.get()
            async with self._ctx.session.working():
                await self._ctx.amend(ORDERS, reservation.order.orderId, partial(self._assign, reservation))

    def _assign(self, chosen: Reservation, order: OrderState) -> Change[OrderState] | None:
        if (order.phase, order.number) != ("queued", chosen.order.number):
            return None
        return orders.assign(order, chosen.node, self._ctx.now(), chosen.rival)

    async def _check_nodes(self) -> None:
        saved_at = time.monotonic()
        while await self._ticked.wait():
            self._ticked.clear()
            if self._may_act:
                await tasks.each(self._corrections())
                if time.monotonic() - saved_at > _BOOKMARK_SECONDS:
                    await self._view.save_bookmark()
                    saved_at = time.monotonic()

    def _corrections(self) -> Iterator[Coroutine[Any, Any, object]]:
        """Yield a write for each node or order whose record no longer says what is so."""
        ctx, view = self._ctx, self._view
        online = {name: it for name, it in view.placement.pool.members.items() if it.node.online}
        for name in self._silent(online):
            yield ctx.amend(NODES, name, self._expire)
        for name in [name for name, it in online.items() if it.node.ejected != it.health.is_ejected]:
            yield ctx.amend(NODES, name, partial(nodes.set_ejected, ejected=online[name].health.is_ejected))
        for order, runners in list(view.placement.runners.items()):
            for name, runner in list(runners.items()):
                if nodes.how_lost(view.node(name), runner.instance):
                    yield self._fail_lost(order, name, runner)

    def _silent(self, names: Iterable[str]) -> list[str]:
        return self._view.liveness.silent(names, self._ctx.settings.orders.offline_seconds + self._period)

    def _expire(self, node: NodeState) -> Change[NodeState] | None:
        name, view = node.nodeId, self._view
        if not self._silent([name]):
            return None
        return nodes.expire(
            node, view.liveness.heard_at.get(name, node.seen), view.holding(name), self._ctx.now()
        )

    async def _fail_lost(self, order: str, node: str, runner: Runner) -> None:
        if error := nodes.how_lost(await self._ctx.get(NODES, node), runner.instance):
            rule = partial(orders.fail, detection="node_lost", error=error, now=self._ctx.now())
            await give_up(self._ctx, order, node, runner.attempt, rule)
