"""Holding every worker still, for a backup or a restore. Agents go on publishing meanwhile.

A pause lasts only while it is being asked for, so the fleet resumes by itself if the asker dies.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any, TypeVar

import structlog
from nats.aio.msg import Msg

from reknit.bus import Bus, NoResponders
from reknit.errors import BusUnavailable, ReknitError
from reknit.runtime import replicas
from reknit.util import tasks

T = TypeVar("T")

_SUBJECT = "reknit.pause"
_PAUSE, _RESUME = b"pause", b"resume"
_BEAT_SECONDS = 0.1
_LAPSES_AFTER = 10
_TIMEOUT = 30


class Pause:
    def __init__(self) -> None:
        self._until = 0.0
        self._asked = asyncio.Event()

    async def hear(self, message: Msg) -> None:
        if message.data == _PAUSE:
            self._until = time.monotonic() + _LAPSES_AFTER
            self._asked.set()
        elif message.data == _RESUME:
            self._until = 0

    async def begins(self) -> None:
        await self._asked.wait()
        structlog.get_logger().info("paused for a backup or a restore")

    async def ends(self) -> None:
        while time.monotonic() < self._until:
            await asyncio.sleep(_BEAT_SECONDS)
        self._asked.clear()


@asynccontextmanager
async def listening(bus: Bus) -> AsyncIterator[Pause]:
    pause = Pause()
    async with bus.subscription(_SUBJECT, pause.hear):
        yield pause


async def while_paused(bus: Bus, work: Coroutine[Any, Any, T]) -> T:
    async def ask() -> None:
        while True:
            await bus.publish(_SUBJECT, _PAUSE)
            await asyncio.sleep(_BEAT_SECONDS)

    asking = asyncio.create_task(ask())
    try:
        await _until_no_host_listens(bus)
        return await work
    finally:
        work.close()
        await tasks.cancel([asking])
        with suppress(BusUnavailable):
            await bus.publish(_SUBJECT, _RESUME)
            await bus.jetstream("INFO")  # a round trip, so that it has left before we do


async def _until_no_host_listens(bus: Bus) -> None:
    for _ in range(int(_TIMEOUT / _BEAT_SECONDS)):
        try:
            await bus.request(replicas.SUBJECT, timeout=_BEAT_SECONDS)
        except NoResponders:
            return
        except BusUnavailable:
            continue
    raise ReknitError(
        f"a worker did not pause within {_TIMEOUT} s, or something else listens on {replicas.SUBJECT}"
    )
