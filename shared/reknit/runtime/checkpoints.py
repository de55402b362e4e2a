"""How far each subscription has read, and what follows from that: waiting for it, and purging."""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial
from itertools import cycle, islice

from msgspec.structs import replace

from reknit.bus import Bus, StreamEntry, secure_purge, streams
from reknit.diagnosis import Redactor, with_stand_ins
from reknit.errors import Rejected
from reknit.model.change import Change
from reknit.model.places import Record, Stream, Table
from reknit.store.table import Store
from reknit.util import codec, times


class Checkpoint(Record):
    stream: str
    subject: str
    epoch: int
    done: list[int]  # for each shard, the sequence number up to which all is handled
    holds: bool  # whether the stream keeps messages for it, however old
    retired: bool = False  # its worker now runs without this subscription, so nothing waits for it


CHECKPOINTS = Table("checkpoints", Checkpoint)


def advance(stored: Checkpoint | None, mine: Checkpoint) -> Change[Checkpoint] | None:
    """Merge one replica's progress into the shared record."""
    if stored is None or stored.epoch < mine.epoch:
        return Change(mine)
    if stored.epoch > mine.epoch:
        return None
    shards = max(len(stored.done), len(mine.done))  # they differ once a handler moves to or from batches
    done = list(islice(map(max, cycle(stored.done), cycle(mine.done)), shards))
    if (done, mine.subject, False) == (stored.done, stored.subject, stored.retired):
        return None
    stored.done, stored.subject, stored.retired = done, mine.subject, False
    return Change(stored)


async def retire_others(bus: Bus, subscriptions: Mapping[str, Collection[tuple[str, str]]]) -> None:
    """Retire the checkpoints of handlers that these groups no longer have. Each is a stream and a name."""

    def retire(stored: Checkpoint | None, _: int) -> Change[Checkpoint] | None:
        return Change(replace(stored, retired=True)) if stored and not stored.retired else None

    for stream, group, name in await keys(bus):
        if group in subscriptions and (stream, name) not in subscriptions[group]:
            await Store(bus, CHECKPOINTS).update((stream, group, name), retire)


async def retired(bus: Bus) -> list[str]:
    """Return the retired subscriptions, each as `worker.name`."""
    found = {key: await Store(bus, CHECKPOINTS).get(key) for key in await keys(bus)}
    return sorted(".".join(key[1:]) for key, checkpoint in found.items() if checkpoint and checkpoint.retired)


async def keys(bus: Bus, stream: Stream | None = None) -> list[tuple[str, ...]]:
    """Return the checkpoints' keys. Each is a stream's name, a group and a subscription."""
    under = f"{CHECKPOINTS.subject(stream.name)}." if stream else CHECKPOINTS.prefix
    return list(map(CHECKPOINTS.key_in, await streams.subjects(bus, CHECKPOINTS.stream, f"{under}>")))


async def first_unhandled(bus: Bus, checkpoint: Checkpoint, epoch: int) -> StreamEntry | None:
    if checkpoint.retired:
        return None
    done = min(checkpoint.done) if checkpoint.epoch == epoch else 0
    return await streams.following(bus, checkpoint.stream, done, checkpoint.subject)


async def caught_up(bus: Bus, stream: Stream, groups: Collection[str], every: float = 0.005) -> None:
    """Wait until these workers have handled all that the stream holds now."""
    held = await streams.extent(bus, stream.name)
    store = Store(bus, CHECKPOINTS)
    for key in await keys(bus, stream):
        while key[1] in groups and (checkpoint := await store.get(key)):
            waiting = await first_unhandled(bus, checkpoint, held.epoch)
            if waiting is None or waiting.seq > held.last:
                break
            await asyncio.sleep(every)


async def purge_handled(
    bus: Bus, stream: Stream, redactor: Redactor | None = None, *, before: int = 0
) -> None:
    """Remove what no subscription still needs: before a sequence number, or else past the stream's `keep`."""
    held = await streams.extent(bus, stream.name)
    if stream.keep is not None and not before:
        before = await streams.first_since(bus, stream.name, times.now() - stream.keep)
    if before <= held.first:
        return
    readers = [
        found
        for found in await Store(bus, CHECKPOINTS).scan(stream.name)
        if found.holds and not found.retired
    ]
    for subject in stream.subjects if stream.awaits_reader else ():
        if not any(reader.subject == subject for reader in readers):
            readers.append(Checkpoint(stream.name, subject, held.epoch, [0], holds=True))
    for reader in readers:
        if waiting := await first_unhandled(bus, reader, held.epoch):
            before = min(before, waiting.seq)
    if stream.awaits_reader:  # only these hold what outside programs sent, unredacted
        await secure_purge.purge(bus, stream.name, before, partial(_has_secret, redactor or Redactor()))
    else:
        await streams.purge(bus, stream.name, before)


def _has_secret(redactor: Redactor, data: bytes) -> bool:
    try:
        value = codec.loads(data)
    except Rejected:
        return True
    return bool(with_stand_ins(redactor.value(value)) != value)
