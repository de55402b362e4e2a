"""Reusing answers that take long to work out, so that asking often cannot keep the workers busy."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from reknit.errors import ReknitError
from reknit.runtime import Context

T = TypeVar("T")

_SLOW_SECONDS = 0.25
_REUSED_FOR = 30  # times as long as it took
_WAIT_SECONDS = 2


@dataclass
class _Answer:
    value: Any = None
    task: asyncio.Task[None] | None = None
    good_until: float = 0

    async def renew(self, ctx: Context, work_out: Callable[[Context], Awaitable[object]]) -> None:
        began = time.monotonic()
        try:
            self.value = await work_out(ctx)
        except ReknitError:
            self.value = None
        took = time.monotonic() - began
        self.good_until = began + _REUSED_FOR * took if took > _SLOW_SECONDS else 0


async def latest(ctx: Context, work_out: Callable[[Context], Awaitable[T]]) -> T | None:
    """Return a fresh answer if that is quick, and otherwise the last one while the next is worked out.

    None means that the first is not ready, or that the last attempt failed.
    """
    answer = ctx.session.shared(work_out, _Answer)
    if answer.task is None or (answer.task.done() and time.monotonic() >= answer.good_until):
        answer.task = asyncio.create_task(answer.renew(ctx, work_out))
        await asyncio.wait([answer.task], timeout=_WAIT_SECONDS)
    value: T | None = answer.value
    return value
