"""Keeping workers on the bus's clock, since they compare their own time with the times that it stamps."""

import asyncio
import time

import structlog

from reknit.bus import Bus, Reader
from reknit.runtime.checkpoints import CHECKPOINTS
from reknit.runtime.context import Context, Started
from reknit.util import times

_TOLERANCE = 2.0  # seconds
_CHECK_SECONDS = 30


class BusClock:
    name = "follow_clock"

    def __init__(self) -> None:
        self._correction = 0.0

    async def run(self, ctx: Context, started: Started) -> None:
        started()
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await self.adjust(ctx.bus)

    async def adjust(self, bus: Bus) -> None:
        """Correct this process's clock if it is surely off. Opening a reader tells the bus's time."""
        asked_at = time.time()
        async with Reader(bus, CHECKPOINTS.stream, f"{CHECKPOINTS.prefix}>") as reader:
            least, most = reader.opened_at - time.time(), reader.opened_at - asked_at
        if not least - _TOLERANCE <= self._correction <= most + _TOLERANCE:
            self._correction = 0 if least - _TOLERANCE <= 0 <= most + _TOLERANCE else (least + most) / 2
            times.correct(self._correction)
            structlog.get_logger().warning("following the bus's clock", seconds_ahead=round(self._correction))
