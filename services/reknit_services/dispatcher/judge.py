"""Scoring a result with the operator's command."""

import asyncio
from typing import Annotated

import msgspec

from reknit.bus import blobs
from reknit.errors import Rejected
from reknit.model.orders import OrderState
from reknit.runtime import Context
from reknit.util import codec
from reknit_services.common import run_command
from reknit_services.dispatcher.order_updates import redacted

_AT_ONCE = 64


class Score(msgspec.Struct):
    quality: Annotated[float, msgspec.Meta(ge=0, le=100)] | None
    reason: str = ""


async def score(ctx: Context, order: OrderState) -> Score:
    """Return the judge's score. If the judge fails, the report's own score stands."""
    try:
        if command := ctx.settings.recovery.judge:
            async with ctx.session.shared(Score, lambda: asyncio.Semaphore(_AT_ONCE)):
                return await _ask(ctx, command, order)
    except (OSError, Rejected) as error:
        ctx.log.warning(
            "the judge gave no score", order=order.orderId, why=redacted(ctx, str(error) or "timed out")
        )
    return Score(order.attempts[-1].quality)


async def _ask(ctx: Context, command: list[str], order: OrderState) -> Score:
    result = codec.loads(await blobs.get(ctx.bus, order.resultRef)) if order.resultRef else order.result
    case = {"orderId": order.orderId, "role": order.role, "payload": order.payload, "result": result}
    async with asyncio.timeout(ctx.settings.recovery.judge_seconds):
        finished = await run_command.run(command, codec.encode(case), cwd=ctx.workspace)
    if finished.code:
        raise Rejected(finished.error_text)
    output = codec.loads(finished.stdout)
    found = codec.convert(output if isinstance(output, dict) else {"quality": output}, Score)
    return Score(found.quality, redacted(ctx, found.reason))
