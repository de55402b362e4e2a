"""Creating, inspecting and trimming streams."""

import time
from base64 import b64decode
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from reknit.bus.connection import Bus, Missing, NoResponders
from reknit.bus.reader import NANOSECONDS, Reader, StreamEntry
from reknit.errors import BusUnavailable
from reknit.limits import DEDUP_SECONDS, MIB
from reknit.model.places import Bucket, Stream
from reknit.util import times
from reknit.util.text import plural

OURS = ("REKNIT_", "KV_reknit-", "OBJ_reknit-")

_EPOCH = "reknit epoch "
_FEW = 4
_SCAN_MESSAGES = 250  # replies to other requests wait behind a pull, on the same connection
_STREAM_SHARE, _BUCKET_SHARE = 0.06, 0.01
_ASSUMED_STORAGE = 4096 * MIB
_FIRST_STRETCH, _LONGEST_STRETCH = 64, 10_000


@dataclass(frozen=True)
class Extent:
    epoch: int
    first: int
    last: int
    messages: int
    limit: int
    size: int  # bytes
    first_at: float
    byte_limit: int


def capacity(messages: int, size: int, limit: int, byte_limit: int) -> int:
    """Return how many messages would fill a stream, if they are like those that it holds."""
    return min(limit, messages * byte_limit // size) if byte_limit > 0 and size else limit


async def extent(bus: Bus, stream: str) -> Extent:
    info = await bus.jetstream(f"STREAM.INFO.{stream}")
    label = info["config"].get("description", "").removeprefix(_EPOCH)
    epoch = int(label) if label.isdigit() else int(times.parse(info["created"]) * 1e6)
    state, limit, byte_limit = info["state"], info["config"]["max_msgs"], info["config"]["max_bytes"]
    first_at = times.parse(state["first_ts"]) if state["messages"] else 0
    first, last = state["first_seq"], state["last_seq"]
    return Extent(epoch, first, last, state["messages"], limit, state["bytes"], first_at, byte_limit)


async def ensure(bus: Bus, place: Stream | Bucket, replicas: int = 1) -> None:
    """Create a stream or bucket unless it exists, and give it at least this many replicas.

    Both are bounded by count alone, unless the account insists on more: `max_age` deletes unprocessed
    messages, and on NATS 2.9 `max_bytes` evicts even when told to refuse.
    """
    config = _config(place) | {"num_replicas": replicas}
    name = str(config["name"])
    try:
        stored = (await bus.jetstream(f"STREAM.INFO.{name}"))["config"]
    except NoResponders:
        raise BusUnavailable("the NATS server has no JetStream; start it with --jetstream") from None
    except Missing:
        stored = None
    try:
        if stored is None:
            await _create(bus, config | await _required_limit(bus, place, replicas))
        elif stored["num_replicas"] < replicas:
            await bus.jetstream(f"STREAM.UPDATE.{name}", **stored | {"num_replicas": replicas})
    except BusUnavailable as refusal:
        with suppress(Missing):
            if stored is None:
                await extent(bus, name)  # another process got there first
                return
        raise BusUnavailable(f"cannot create {name} with {plural(replicas, 'replica')}: {refusal}") from None


async def _create(bus: Bus, config: dict[str, Any]) -> None:
    try:
        await bus.jetstream(f"STREAM.CREATE.{config['name']}", **config)
    except BusUnavailable as refusal:
        if "duplicates window" not in str(refusal):
            raise
        # The server's limit is not published. Left to choose, it takes that limit, or else two minutes.
        await bus.jetstream(f"STREAM.CREATE.{config['name']}", **config | {"duplicate_window": 0})


async def _required_limit(bus: Bus, place: Stream | Bucket, replicas: int) -> dict[str, int]:
    """Return a share of the account's storage as `max_bytes`, if the account requires that."""
    account = await bus.jetstream("INFO")
    tier = account.get("tiers", {}).get(f"R{replicas}")
    limits = (tier or account)["limits"]
    if not limits.get("max_bytes_required"):
        return {}
    storage = limits["max_storage"] if limits["max_storage"] > 0 else _ASSUMED_STORAGE
    share = int(storage * (_STREAM_SHARE if isinstance(place, Stream) else _BUCKET_SHARE)) // replicas
    most = limits["storage_max_stream_bytes"]
    return {"max_bytes": min(share, most) if most > 0 else share}


async def set_limit(bus: Bus, stream: str, messages: int) -> None:
    config = (await bus.jetstream(f"STREAM.INFO.{stream}"))["config"]
    await bus.jetstream(f"STREAM.UPDATE.{stream}", **config | {"max_msgs": messages})


def _config(place: Stream | Bucket) -> dict[str, Any]:
    config = {
        "description": f"{_EPOCH}{time.time_ns() // 1000}",
        "storage": "file",
        "max_msgs": place.limit,
        "duplicate_window": DEDUP_SECONDS * NANOSECONDS,
    }
    if isinstance(place, Stream):
        discard = "old" if place.evicts else "new"
        own = {"subjects": place.subjects, "discard": discard, "allow_rollup_hdrs": place.rolls_up}
        return config | own | {"name": place.name}
    own = {"subjects": (f"{place.prefix}>",), "discard": "new", "allow_rollup_hdrs": True}
    return config | own | {"name": place.stream, "max_msgs_per_subject": place.history}


async def ours(bus: Bus) -> list[dict[str, Any]]:
    """Return the config and state of each stream and bucket that reknit created."""
    found: list[dict[str, Any]] = []
    while page := (await bus.jetstream("STREAM.LIST", offset=len(found)))["streams"]:
        found += page
    return [info for info in found if info["config"]["name"].startswith(OURS)]


async def last(bus: Bus, stream: str, subject: str) -> StreamEntry | None:
    """Return the newest message on a subject, from the stream's leader: a replica's answer can be stale."""
    return await _get(bus, stream, last_by_subj=subject)


async def following(bus: Bus, stream: str, after: int, subject: str = ">") -> StreamEntry | None:
    return await _get(bus, stream, seq=after + 1, next_by_subj=subject)


async def since(bus: Bus, stream: str, after: int, subject: str) -> list[StreamEntry]:
    """Return all that is stored past a sequence number.

    A few messages are asked for one by one, since making a consumer takes a vote in a cluster.
    """
    entries: list[StreamEntry] = []
    while len(entries) <= _FEW:
        entry = await following(bus, stream, entries[-1].seq if entries else after, subject)
        if entry is None:
            return entries
        entries.append(entry)
    async with Reader(bus, stream, subject, after=entries[-1].seq, batch=_SCAN_MESSAGES) as reader:
        return entries + await reader.stored()


async def between(
    bus: Bus, stream: str, after: int, last: int, *, headers_only: bool = False
) -> list[StreamEntry]:
    """Return the messages past one sequence number, up to another."""
    entries: list[StreamEntry] = []
    async with Reader(bus, stream, "", after=after, headers_only=headers_only, batch=last - after) as reader:
        async for batch in reader.backlog():
            entries += [entry for entry in batch if entry.seq <= last]
            if batch and batch[-1].seq >= last:
                break
    return entries


async def headers_backwards(bus: Bus, stream: str) -> AsyncGenerator[list[StreamEntry], None]:
    """Yield a bucket's entries, without their values, in growing stretches from its end back.

    A key that is written meanwhile moves to the end, so what is new there comes with each stretch.
    """
    held = await extent(bus, stream)
    end, newest, size = held.last, held.last, _FIRST_STRETCH
    while end >= max(held.first, 1):
        after = max(end - size, 0)
        entries = await between(bus, stream, after, end, headers_only=True)
        if (last := (await extent(bus, stream)).last) > newest:
            entries += await between(bus, stream, newest, last, headers_only=True)
        if entries:
            yield entries
        end, newest, size = after, last, min(4 * size, _LONGEST_STRETCH)


async def _get(bus: Bus, stream: str, **query: object) -> StreamEntry | None:
    try:
        found = (await bus.jetstream(f"STREAM.MSG.GET.{stream}", **query))["message"]
    except Missing:
        return None
    lines = b64decode(found.get("hdrs", "")).decode(errors="replace").splitlines()[1:]
    headers = {key: value.strip() for key, _, value in (line.partition(":") for line in lines if line)}
    return StreamEntry(
        found["subject"], b64decode(found.get("data", "")), headers, found["seq"], times.parse(found["time"])
    )


async def subjects(bus: Bus, stream: str, pattern: str) -> list[str]:
    info = await bus.jetstream(f"STREAM.INFO.{stream}", subjects_filter=pattern)
    return list(info["state"].get("subjects", ()))


async def first_since(bus: Bus, stream: str, instant: float) -> int:
    """Return the sequence number that divides older messages from those stored at or after `instant`."""
    held = await extent(bus, stream)
    low, high = max(held.first, 1), held.last + 1
    while low < high:
        middle = (low + high) // 2
        entry = await following(bus, stream, middle - 1)
        if entry and entry.ts < instant:
            low = entry.seq + 1
        else:
            high = middle
    return low


async def purge(bus: Bus, stream: str, before: int) -> None:
    if before > 1:  # to the server, 0 and 1 mean everything
        await bus.jetstream(f"STREAM.PURGE.{stream}", seq=before)


async def delete(bus: Bus, stream: str, seq: int) -> None:
    with suppress(Missing):
        await bus.jetstream(f"STREAM.MSG.DELETE.{stream}", seq=seq, no_erase=True)
