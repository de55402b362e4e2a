"""Storing what heartbeats say, when it is news."""

import asyncio
from collections import defaultdict, deque
from functools import partial

from reknit.errors import Rejected
from reknit.model.nodes import NODES, Heartbeat
from reknit.runtime import Context
from reknit.runtime.context import Started
from reknit.util import tasks
from reknit_services.dispatcher.fleet_view import FleetView
from reknit_services.dispatcher.rules import nodes
from reknit_services.dispatcher.rules.nodes import ROLES

_KEPT_FOR_A_NODE = 4


class _News:
    """The heartbeats that are still to be stored, by node."""

    def __init__(self) -> None:
        self.beats: dict[str, deque[Heartbeat]] = defaultdict(partial(deque, maxlen=_KEPT_FOR_A_NODE))
        self.arrived = asyncio.Event()


async def register(ctx: Context, name: str, beat: Heartbeat) -> None:
    """Note a heartbeat. This never waits, so that no heartbeat queues behind another."""
    if beat.nodeId not in (None, name):
        raise Rejected(f"the subject names the node {name!r}, and the body {beat.nodeId!r}")
    view, news, now = FleetView.of(ctx), ctx.session.shared(_News, _News), ctx.now()
    if nodes.is_heard(known := view.node(name), beat) and not beat.leaving:
        view.liveness.hear(name, now)
    is_news = name in news.beats or beat.leaving or nodes.apply_heartbeat(known, name, beat, {}, now)
    if is_news and ctx.session.replicas.is_mine(ctx.group, name):
        if not news.beats[name] or news.beats[name][-1] != beat:
            news.beats[name].append(beat)
        news.arrived.set()


class Registrar:
    """Stores new and changed nodes, many at a time."""

    name = "store_nodes"

    async def run(self, ctx: Context, started: Started) -> None:
        news = ctx.session.shared(_News, _News)
        started()
        while await news.arrived.wait():
            news.arrived.clear()
            await tasks.each(_store(ctx, name, news.beats.pop(name)) for name in list(news.beats))


async def _store(ctx: Context, name: str, beats: deque[Heartbeat]) -> None:
    view = FleetView.of(ctx)
    for beat in beats:
        for role in beat.roles:
            if not view.placement.pool.online.get(role):
                await ctx.update(ROLES, role, partial(nodes.mark_offered, name=role))
        rule = partial(nodes.apply_heartbeat, name=name, beat=beat, holding=view.holding(name), now=ctx.now())
        await ctx.update(NODES, name, rule)
