"""Running workers in this process, through crashes and outages, until told to stop."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from pathlib import Path

import structlog
from structlog.contextvars import bind_contextvars

from reknit.bus import Bus, run_with_reconnect, streams
from reknit.errors import BusUnavailable, Stalled
from reknit.model.places import Bucket, Stream
from reknit.model.streams import BUCKETS, STREAMS
from reknit.runtime import fleet_settings, retention
from reknit.runtime.bus_clock import BusClock
from reknit.runtime.checkpoints import CHECKPOINTS, retire_others
from reknit.runtime.context import Context, Service, Session
from reknit.runtime.pause import listening
from reknit.runtime.replicas import Replicas
from reknit.runtime.triggers import Interval
from reknit.runtime.worker import Worker
from reknit.runtime.worker_status import STARTS, note_start
from reknit.settings import Settings
from reknit.store import event_index
from reknit.util import paths, tasks
from reknit.util.backoff import Backoff

_HOUSEKEEPING = "runtime"
_PURGE_SECONDS = 60
_STOP_TIMEOUT = 5

_log = structlog.get_logger()


@dataclass
class Host:
    workers: Sequence[Worker]
    workspace: Path
    settings: Settings
    url: str | None = None
    owns_bus: bool = False  # its settings are the fleet's, whatever the bus holds
    ready: asyncio.Event = field(default_factory=asyncio.Event)  # set while every job is consuming
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    notices: list[str] = field(default_factory=list)  # what companions want said once it is ready
    _contexts: dict[str, Context] = field(default_factory=dict)
    _has_joined: bool = False
    _clock: BusClock = field(default_factory=BusClock)

    async def run(self) -> None:
        """Return once `stop` is set and the work in hand is done."""
        async with AsyncExitStack() as companions:
            for worker in self.workers:
                for companion in worker.companions:
                    await companions.enter_async_context(companion(self))
            serving = run_with_reconnect(
                self.url, "reknit workers", self._serve_unless_paused, self._note_fault
            )
            await tasks.race(serving, self._stopped_while_waiting())

    def context_of(self, worker: str) -> Context:
        """Return a worker's current context, for its companions, which outlast each connection."""
        if not self.ready.is_set():
            raise BusUnavailable("the workers are waiting for the bus")
        return self._contexts[worker]

    def _note_fault(self, fault: Stalled, is_news: bool) -> None:
        if is_news or self.ready.is_set():
            _log.warning("waiting for the bus", reason=str(fault))
        self.ready.clear()

    async def _stopped_while_waiting(self) -> None:
        await self.stop.wait()
        while self.ready.is_set():  # then it is for the session to finish its work
            await asyncio.sleep(0.05)

    async def _serve_unless_paused(self, bus: Bus) -> None:
        async with listening(bus) as pause:
            while not self.stop.is_set():
                await tasks.race(self._serve(bus), pause.begins())
                self.ready.clear()
                await tasks.race(pause.ends(), self.stop.wait())

    async def _serve(self, bus: Bus) -> None:
        await self._provision(bus)
        await self._clock.adjust(bus)
        workspace_id = paths.workspace_id(self.workspace)
        if self._has_joined and (
            fleet := await fleet_settings.current(bus)
        ):  # it may have been published since
            settings = self.settings.under(fleet)
        else:
            settings = await fleet_settings.offer(bus, self.settings, workspace_id, insist=self.owns_bus)
        self._has_joined = True
        groups = {
            worker: f"{worker.name}@{workspace_id}" if worker.local else worker.name
            for worker in self.workers
        }
        await retire_others(bus, {group: worker.subscriptions for worker, group in groups.items()})
        place = f"{paths.node()}:{self.workspace}"
        await tasks.each(note_start(bus, group, place) for group in groups.values())
        session = Session(bus, Replicas(bus, [_HOUSEKEEPING, *groups.values()]), self.workspace, settings)

        own = Context(session, _HOUSEKEEPING, _HOUSEKEEPING, (), _log)
        jobs: list[tuple[Context, Service]] = [
            (own, self._clock),
            (own, fleet_settings.Follow(self.settings)),
            (own, Interval("purge", _PURGE_SECONDS, retention.purge_old)),
            (own, Interval("make_room", retention.CHECK_SECONDS, retention.make_room)),
            (
                own,
                Interval("index_events", event_index.EVERY_SECONDS, lambda ctx: event_index.update(ctx.bus)),
            ),
        ]
        for worker, group in groups.items():
            ctx = self._contexts[worker.name] = Context(session, worker.name, group, worker.tables, _log)
            jobs += [(ctx, job) for job in worker.jobs]

        begun = [asyncio.Event() for _ in jobs]
        await tasks.race(
            session.replicas.run(),
            self._replace_what_is_deleted(bus),
            self._until_stopped(session, begun),
            *(self._supervise(ctx, job, event.set) for (ctx, job), event in zip(jobs, begun, strict=True)),
        )

    async def _until_stopped(self, session: Session, begun: list[asyncio.Event]) -> None:
        async def announce_ready() -> None:
            for event in begun:
                await event.wait()
            self.ready.set()
            await asyncio.Future()

        await tasks.race(announce_ready(), self.stop.wait())
        await session.finish_work(_STOP_TIMEOUT)

    async def _supervise(self, ctx: Context, job: Service, started: Callable[[], None]) -> None:
        bind_contextvars(worker=ctx.worker, job=job.name)
        backoff = Backoff()
        while True:
            try:
                await job.run(ctx, started)
            except Exception as error:
                if ctx.bus.is_closed:
                    await ctx.bus.dropped()
                _log.warning("restarting", reason=str(error), exc_info=not isinstance(error, Stalled))
            await asyncio.sleep(backoff.delay())
            await self._provision(ctx.bus)  # in case someone deleted what it reads

    async def _replace_what_is_deleted(self, bus: Bus) -> None:
        deleted = asyncio.Event()

        async def note(_advisory: object) -> None:
            deleted.set()

        async with bus.subscription("$JS.EVENT.ADVISORY.STREAM.DELETED.*", note):
            while await deleted.wait():
                await asyncio.sleep(0.5)  # the server may still be removing the files of the same name
                deleted.clear()
                await self._provision(bus)

    async def _provision(self, bus: Bus) -> None:
        places: set[Stream | Bucket] = {*STREAMS, *BUCKETS, CHECKPOINTS, STARTS, event_index.INDEX}
        places.update(*(worker.buckets for worker in self.workers))
        await tasks.each(
            (streams.ensure(bus, place, self.settings.server.replicas) for place in places), at_once=4
        )
