"""Removing history: when it is old, or sooner if new work would otherwise find no room."""

from collections.abc import Callable
from dataclasses import replace

from reknit import limits
from reknit.bus import Reader, streams
from reknit.model.places import R, Table
from reknit.model.streams import BLOBS, EVENTS, STREAMS
from reknit.runtime.checkpoints import purge_handled
from reknit.runtime.context import Context
from reknit.settings.operations import StorageSettings
from reknit.util import tasks
from reknit.util.times import DAY

CHECK_SECONDS = 2

_NEARLY_FULL, _ROOMY = 0.8, 0.7
_GRACE_SECONDS = limits.DEDUP_SECONDS  # for whoever is waiting for an order to fetch its result
_RECORDS_AT_ONCE = 5000
_REST_SECONDS = 60


async def purge_old(ctx: Context) -> None:
    history = ctx.settings.storage.history_days * DAY
    for stream in STREAMS:
        keep = stream.keep or history + DAY * (stream is BLOBS)  # a result outlasts the order that names it
        await purge_handled(ctx.bus, replace(stream, keep=keep), ctx.redactor)


async def make_room(ctx: Context) -> None:
    """Purge the oldest handled events, and the oldest results, from a stream that is nearly full."""
    storage = ctx.settings.storage
    held, surplus = await _surplus(ctx, EVENTS.name, storage.max_events)
    if surplus:
        await purge_handled(ctx.bus, EVENTS, before=held.first + surplus)
    held, surplus = await _surplus(ctx, BLOBS.name, storage.max_result_chunks)
    # A result's description follows its chunks, so purging up to one leaves no result half there.
    last = surplus and await streams.following(
        ctx.bus, BLOBS.name, held.first + surplus - 2, BLOBS.subjects[1]
    )
    if last and last.ts < ctx.now() - _GRACE_SECONDS:
        await streams.purge(ctx.bus, BLOBS.name, last.seq + 1)


async def trim_table(
    ctx: Context,
    table: Table[R],
    is_over: Callable[[R], bool],
    limit: Callable[[StorageSettings], int | None],
) -> float:
    """Delete a table's oldest finished records. Return how long to rest, if there was nothing to delete."""
    held, surplus = await _surplus(ctx, table.stream, limit(ctx.settings.storage))
    old, settled = ctx.now() - ctx.settings.storage.history_days * DAY, ctx.now() - _GRACE_SECONDS
    if not held.messages or held.first_at > (max(old, settled) if surplus else old):
        return 0
    doomed: list[int] = []
    async with Reader(ctx.bus, table.stream, f"{table.prefix}>", batch=200) as reader:
        async for entry in (entry async for batch in reader.backlog() for entry in batch):
            is_in_the_way = len(doomed) < surplus and entry.ts < settled
            if len(doomed) == _RECORDS_AT_ONCE or not (entry.ts < old or is_in_the_way):
                break
            if (record := ctx.store(table).open(entry)) is None or is_over(record):
                doomed.append(entry.seq)
    # By its sequence number, so that a record which has changed meanwhile stays.
    await tasks.each((streams.delete(ctx.bus, table.stream, seq) for seq in doomed), at_once=16)
    return 0 if doomed or surplus else _REST_SECONDS


async def _surplus(ctx: Context, stream: str, limit: int | None) -> tuple[streams.Extent, int]:
    """Give a stream the limit that is set, once it fits. Return how many messages should go to make room."""
    held = await streams.extent(ctx.bus, stream)
    if limit and limit != held.limit and held.messages <= _NEARLY_FULL * limit:
        await streams.set_limit(ctx.bus, stream, limit)  # the server would evict whatever exceeds it
    limit = streams.capacity(held.messages, held.size, limit or held.limit, held.byte_limit)
    return held, held.messages - int(_ROOMY * limit) if held.messages > _NEARLY_FULL * limit > 0 else 0
