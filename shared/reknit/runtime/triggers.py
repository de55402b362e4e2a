"""Handlers that run on a message that no stream holds, at intervals, or after changes to buckets."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from nats.aio.msg import Msg

from reknit.bus import Reader, streams
from reknit.errors import Rejected, Stalled
from reknit.model.places import Bucket, Topic
from reknit.runtime.context import Context, Started
from reknit.runtime.dead_letters import dead_letter
from reknit.util import names, tasks

T = TypeVar("T")

Action = Callable[[Context], Awaitable[float | None]]
"""Periodic work. It may return how many seconds to rest before the next run."""


@dataclass(frozen=True)
class Listener(Generic[T]):
    name: str
    topic: Topic[T]
    handler: Callable[[Context, str, T], Awaitable[None]]

    async def run(self, ctx: Context, started: Started) -> None:
        async def receive(message: Msg) -> None:
            try:
                if name := self.topic.name_in(message.subject):
                    await self.handler(ctx, name, self.topic.decode(message.data, name, lambda *_: None))
            except Rejected as rejection:
                if ctx.session.replicas.is_mine(ctx.group, self.name):
                    await dead_letter(
                        ctx, self.name, names.new_id(), message.subject, str(rejection), message.data
                    )
            except Exception as error:
                ctx.log.warning("message dropped", error=str(error), exc_info=not isinstance(error, Stalled))

        async with ctx.bus.subscription(self.topic.filter, receive):
            started()
            await asyncio.Future()


@dataclass(frozen=True)
class Interval:
    name: str
    seconds: float
    action: Action

    async def run(self, ctx: Context, started: Started) -> None:
        started()
        while True:
            await asyncio.sleep(max(self.seconds, await _if_my_turn(ctx, self.name, self.action) or 0))


@dataclass(frozen=True)
class Watcher:
    name: str
    buckets: tuple[Bucket, ...]
    pause: float
    action: Action

    async def run(self, ctx: Context, started: Started) -> None:
        stale = asyncio.Event()

        async def watch(bucket: Bucket, after: int) -> None:
            async with Reader(
                ctx.bus, bucket.stream, f"{bucket.prefix}>", after=after, headers_only=True
            ) as reader:
                async for _ in reader:
                    stale.set()

        async def watch_replicas() -> None:
            while True:
                await ctx.session.replicas.changed()
                stale.set()

        async def act() -> None:
            while True:
                stale.clear()
                began = ctx.now()
                rest = await _if_my_turn(ctx, self.name, self.action) or 0
                await asyncio.sleep(max(self.pause, rest, 4 * (ctx.now() - began)))  # a fifth of the time
                await stale.wait()

        ends = [(await streams.extent(ctx.bus, bucket.stream)).last for bucket in self.buckets]
        started()
        await tasks.race(act(), watch_replicas(), *map(watch, self.buckets, ends))


async def _if_my_turn(ctx: Context, name: str, action: Action) -> float | None:
    if not ctx.session.replicas.is_mine(ctx.group, name):
        return None
    async with ctx.session.working():
        return await action(ctx)
