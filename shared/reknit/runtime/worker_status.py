"""Which workers are running, and how far behind each is."""

from collections.abc import Collection, Mapping
from contextlib import suppress

import msgspec

from reknit.bus import Bus, Missing, streams
from reknit.errors import Full, NotFound, Rejected
from reknit.model.change import Change
from reknit.model.places import Record, Table
from reknit.runtime.checkpoints import CHECKPOINTS, first_unhandled, keys, retire_others
from reknit.runtime.replicas import count_replicas
from reknit.store.table import Store
from reknit.util import times


class WorkerState(msgspec.Struct, kw_only=True):
    name: str
    workspace: str | None  # the id of a local worker's
    replicas: int
    lag_seconds: float  # how long its oldest unhandled message has waited
    place: str = ""  # the node and the folder in which it last started
    started: float = 0


class LastStart(Record):
    group: str
    place: str
    ts: float


STARTS = Table("worker-starts", LastStart)  # by group


async def note_start(bus: Bus, group: str, place: str) -> None:
    """Record that a worker has run, so that it is missed once it stops even if it reads no stream."""
    with suppress(Full):
        await Store(bus, STARTS).update(group, lambda *_: Change(LastStart(group, place, times.now())))


async def retire(bus: Bus, worker: str) -> None:
    """Retire the checkpoints of a worker that has stopped, in every workspace, and forget that it ran."""
    running = await count_replicas(bus, ())
    states = [it for it in await worker_states(bus, running) if it.name == worker]
    if not states:
        raise NotFound(f"no worker named {worker!r} has run on this bus, or it is retired already")
    if any(it.replicas for it in states):
        raise Rejected(f"{worker} is running; stop it first")
    groups = [f"{worker}@{it.workspace}" if it.workspace else worker for it in states]
    await retire_others(bus, dict.fromkeys(groups, ()))
    for group in groups:
        await Store(bus, STARTS).update(group, lambda *_: Change(None))


async def worker_states(
    bus: Bus, replicas: Mapping[str, int], expected: Collection[str] = ()
) -> list[WorkerState]:
    """Return each worker that is running, is `expected`, or has ever run.

    `replicas` comes from `Replicas.counts` in a worker, and from `count_replicas` elsewhere.
    """
    lags: dict[str, float] = {}
    starts: dict[str, LastStart] = {}
    with suppress(Missing):  # no worker has ever run
        lags = await _lags(bus)
        starts = {it.group: it for it in await Store(bus, STARTS).scan()}
    return [
        WorkerState(
            name=group.partition("@")[0],
            workspace=group.partition("@")[2] or None,
            replicas=replicas.get(group, 0),
            lag_seconds=lags.get(group, 0),
            place=starts[group].place if group in starts else "",
            started=starts[group].ts if group in starts else 0,
        )
        for group in sorted({*replicas, *expected, *lags, *starts} - {"runtime"})
    ]


async def _lags(bus: Bus) -> dict[str, float]:
    lags: dict[str, float] = {}
    for key in await keys(bus):
        if (checkpoint := await Store(bus, CHECKPOINTS).get(key)) and not checkpoint.retired:
            waiting = await first_unhandled(
                bus, checkpoint, (await streams.extent(bus, checkpoint.stream)).epoch
            )
            lags[key[1]] = max(lags.get(key[1], 0), round(times.now() - waiting.ts, 3) if waiting else 0)
    return lags
