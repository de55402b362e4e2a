"""Counting each span once, however often and in whatever batch it is exported.

A record lists the spans that ended in one second. Their ids are added to it in the same write that puts
their calls and usage in its outbox, so an intake that is killed loses nothing and repeats nothing.
"""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from weakref import WeakValueDictionary

import msgspec

from reknit import limits
from reknit.model.calls import SKILL_CALLS
from reknit.model.change import Change, Send
from reknit.model.costs import USAGE, Usage, summed
from reknit.model.places import Record, Table
from reknit.runtime import Context
from reknit.util import codec
from reknit.util.times import DAY
from reknit_services.common.otlp.reader import Reading

# Together these keep a record, with its outbox, within one message.
_ID_BYTES_KEPT = 8 * 25_000
_PORTION_BYTES = 256 * limits.KIB
_BYTES_OF_A_MESSAGE = 512  # its id and subject
_BYTES_OF_A_USAGE = 400

Portion = list[tuple[Reading, msgspec.Raw | Usage]]


class Receipts(Record):
    ids: bytes  # 8 bytes each, the latest last
    expires_at: float

    def due(self) -> float:
        return self.expires_at


RECEIPTS = Table("span-receipts", Receipts)  # by Unix second

# Two requests at one record would conflict, and each would publish the other's outbox again.
_writing = WeakValueDictionary[str, asyncio.Lock]()


async def pass_on_new(ctx: Context, readings: Sequence[Reading]) -> None:
    """Send the ledger and the costs worker what they have not had, in order."""
    for portion in _portions(readings):
        second = str(int(portion[0][0].ended))
        async with _writing.setdefault(second, asyncio.Lock()):
            await ctx.update(RECEIPTS, second, partial(_receive, portion=portion, now=ctx.now()))


def _portions(readings: Sequence[Reading]) -> Iterator[Portion]:
    portion: Portion = []
    names: set[str] = set()
    size = second = 0
    for reading in readings:
        if portion and (size > _PORTION_BYTES or int(reading.ended) != second):
            yield portion
            portion, names, size = [], set(), 0
        second = int(reading.ended)
        if reading.name not in names:
            names.add(reading.name)
            size += _BYTES_OF_A_MESSAGE
        if isinstance(reading.body, Usage):
            portion.append((reading, reading.body))
            size += _BYTES_OF_A_USAGE
        else:
            portion.append((reading, msgspec.Raw(encoded := codec.encode(reading.body))))
            size += len(encoded)
    if portion:
        yield portion


def _receive(known: Receipts | None, portion: Portion, now: float) -> Change[Receipts] | None:
    ids = known.ids if known else b""
    offered = memoryview(b"".join(reading.id for reading, _ in portion)).cast("Q")
    seen = set(offered).intersection(memoryview(ids).cast("Q"))
    new = [entry for entry, id in zip(portion, offered, strict=True) if id not in seen]
    if not new:
        return None
    calls: dict[str, list[msgspec.Raw]] = defaultdict(list)
    usages: dict[str, list[Usage]] = defaultdict(list)
    for reading, body in new:
        if isinstance(body, Usage):
            usages[reading.name].append(body)
        else:
            calls[reading.name].append(body)
    return Change(
        Receipts((ids + b"".join(reading.id for reading, _ in new))[-_ID_BYTES_KEPT:], now + DAY),
        *(Send(SKILL_CALLS, skill, own) for skill, own in calls.items()),
        *(Send(USAGE, agent, summed(own)) for agent, own in usages.items()),
    )
