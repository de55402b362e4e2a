"""A process's connection to the fleet: calls go out, and circuits and settings come in, in the background."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from weakref import WeakSet

from reknit.bus import Bus, api, buckets
from reknit.bus.connection import START_HINT, NoResponders
from reknit.client import background, spool
from reknit.client.eager_flush import EagerFlush
from reknit.client.skill_names import Definition
from reknit.errors import BusUnavailable, Rejected, ReknitError, Stalled
from reknit.model.calls import Call
from reknit.model.circuits import PROBE, RELEASE, CircuitView, ProbeAnswer, ProbeRequest
from reknit.model.places import Endpoint, Reply, Request
from reknit.model.streams import CIRCUITS, MEMORY, SETTINGS
from reknit.model.usage_notes import NOTES_KEY, PublicNotes
from reknit.settings import FLEET_KEY, FleetSettings
from reknit.settings.labels import Labels
from reknit.util import codec, names, paths, tasks, times
from reknit.util.backoff import Backoff

BUS_TIMEOUT = 0.45
"""How long an agent ever waits for the bus, unless it asks to."""

LOCK = background.new_lock()
"""Guards the client's shared state. A successful call on a closed circuit does not take it."""

_BATCH_SECONDS = 0.25
_SPOOL_SECONDS = 2  # how long a flush goes on sending what others left in the spool
_HELD_IN_MEMORY = 10_000  # lines, if neither the bus nor the disk will take them

_log = logging.getLogger("reknit")


class FleetListener(Protocol):
    def circuit_changed(self, key: str) -> None: ...
    def settings_changed(self, fleet: FleetSettings) -> None: ...
    def forked(self) -> None: ...
    def reset(self) -> None: ...


class Connection:
    wants_every_call = False  # to be announced by `before_call`, which rules out the fast path

    def __init__(self, url: str | None, home: Path, on_start: Callable[[], None] = lambda: None) -> None:
        self.circuits: dict[str, CircuitView] = {}
        self.usage_notes: dict[str, PublicNotes] = {}  # by the skill's key
        self.default_names: dict[tuple[Labels, str], Definition] = {}
        self._url, self._home, self._on_start = url, home, on_start
        self._inherited: list[object] = []
        self._fleet: FleetSettings | None = None
        self._listeners: WeakSet[FleetListener] = WeakSet()
        self._init_process_state()

    def _init_process_state(self) -> None:
        """Create the state that a forked child must not share with its parent."""
        self._spool = spool.Spool(self._home)
        self._eager_flush = EagerFlush()
        self._producer = names.new_id()
        self._sent: Counter[str] = Counter()
        self._calls: list[tuple[str, Call]] = []
        self._collectors: list[Callable[[], None]] = []
        self._unsent: list[spool.Line] = []
        self._unspooled: list[spool.Line] = []  # taken for the disk, which refused them
        self._is_running = self._is_due = self._is_taking = False
        self._bus: Bus | None = None
        self._synced = threading.Event()  # the circuits are known, or known to be out of reach
        self._wake, self._retry, self._sending = asyncio.Event(), asyncio.Event(), asyncio.Lock()
        self._attempt: asyncio.Future[None] | None = None  # at connecting
        self._fault = ""

    def forked(self) -> None:
        self._inherited.append(dict(vars(self)))  # collecting the parent's connection would close it
        self._init_process_state()
        for listener in self._listeners:
            listener.forked()

    # Any thread.

    @property
    def has_work(self) -> bool:
        waiting = self._calls or self._collectors or self._unsent or self._unspooled
        return bool(waiting or self._sending.locked() or self._bus)

    def before_call(self) -> None:
        """Do what must come before a circuit is consulted."""

    def add_listener(self, listener: FleetListener) -> None:
        with LOCK:
            self._listeners.add(listener)
            if self._fleet:
                listener.settings_changed(self._fleet)
            self._start()
        background.wait(self._synced, BUS_TIMEOUT)

    def send(self, skill: str, call: Call, *, at_once: bool) -> None:
        with LOCK:
            self._calls.append((skill, call))
            if at_once and not self._is_due:
                self._is_due = True
                self._schedule(0)
            elif len(self._calls) == 1 and not self._is_due:
                self._schedule(_BATCH_SECONDS)
            if not self._is_taking and self._eager_flush.is_due():
                self._spool_now()

    def collect_soon(self, collector: Callable[[], None]) -> None:
        """Have `collector` called once, just before the next batch leaves."""
        with LOCK:
            self._collectors.append(collector)
            if len(self._collectors) == 1:
                self._schedule(_BATCH_SECONDS)
            if self._eager_flush.is_due():
                self._spool_now()

    def _spool_now(self) -> None:
        """Write the pending calls to the spool, from which the next batch sends them."""
        if lines := self._take():
            try:
                self._spool.append(lines, sync=False)
            except OSError:
                self._unspooled += lines

    def claim(self, claim: ProbeRequest) -> Future[ProbeAnswer | None]:
        """Ask for the probe. None means that there is nobody to ask."""
        self._start()
        return background.submit(self._claim(claim))

    def release(self, claim: ProbeRequest) -> None:
        background.submit(self._release(claim))

    def flush(self) -> None:
        if self._is_running:
            background.run(self.flush_async())

    def ask(self, endpoint: Endpoint[Request, Reply], request: Request) -> Reply:
        self._start()
        return background.run(self._ask(endpoint, request))

    def update(self, skill: str, view: CircuitView, *, force: bool = False) -> None:
        """Store a skill's circuits. An older view is ignored unless `force`, which follows a restore."""
        with LOCK:
            known = self.circuits.get(skill)
            if known is None or known.changed_at < view.changed_at or (force and known != view):
                self.circuits[skill] = view
                for listener in self._listeners:
                    listener.circuit_changed(skill)

    def _schedule(self, delay: float) -> None:
        self._start()
        loop = background.loop()
        loop.call_soon_threadsafe(loop.call_later, delay, self._wake.set)

    def _start(self) -> None:
        with LOCK:
            if not self._is_running:
                self._is_running = True
                self._running = background.submit(tasks.race(self._stay_connected(), self._deliver()))
                self._on_start()

    # The background thread.

    async def flush_async(self) -> None:
        await self._flush(_SPOOL_SECONDS)

    async def _stay_connected(self) -> None:
        backoff = Backoff(longest=2)
        while True:
            attempt = self._next_attempt()
            try:
                address = self._url or paths.saved_url(self._home)
                if not address:
                    raise BusUnavailable(f"There is no bus to talk to. {START_HINT}")
                async with await Bus.connect(address, name="reknit agent") as bus:
                    self._bus = bus
                    attempt.set_result(None)
                    self._wake.set()
                    await tasks.race(bus.dropped(), self._watch(bus))
            except Exception as fault:
                self._fault = str(fault)
                _log.debug("Without the bus: %s", fault)
            self._bus = self._attempt = None
            self._synced.set()
            self._retry.clear()
            if not attempt.done():
                attempt.set_result(None)
            await tasks.race(asyncio.sleep(backoff.delay() if self._listeners else 3600), self._retry.wait())

    def _next_attempt(self) -> asyncio.Future[None]:
        self._attempt = self._attempt or asyncio.get_running_loop().create_future()
        return self._attempt

    async def _connected(self, timeout: float) -> Bus | None:
        """Return the connection, after one more try if there is none."""
        if self._bus is None:
            self._retry.set()
            await asyncio.wait([self._next_attempt()], timeout=timeout)
        return self._bus

    async def _watch(self, bus: Bus) -> None:
        while True:
            with suppress(Stalled):  # no worker has created the buckets yet
                has_settings, has_notes = asyncio.Event(), asyncio.Event()
                await tasks.race(
                    self._watch_settings(bus, has_settings),
                    self._watch_notes(bus, has_notes),
                    self._watch_circuits(bus, has_settings, has_notes),
                )
            self._synced.set()
            await asyncio.sleep(0.5)
            self._wake.set()

    async def _watch_settings(self, bus: Bus, has_settings: asyncio.Event) -> None:
        async for values in buckets.watch(bus, SETTINGS):
            if data := values.get(FLEET_KEY):
                with LOCK, suppress(Rejected):
                    self._fleet = codec.decode(data, FleetSettings)
                    for listener in self._listeners:
                        listener.settings_changed(self._fleet)
            has_settings.set()

    async def _watch_notes(self, bus: Bus, has_notes: asyncio.Event) -> None:
        notes: dict[str, PublicNotes] = {}
        async for values in buckets.watch(bus, MEMORY, NOTES_KEY):
            for key, data in values.items():
                with suppress(Rejected):
                    skill = names.unescape(key.partition(".")[2])
                    notes[skill] = codec.decode(data, PublicNotes) if data else PublicNotes()
            self.usage_notes = notes
            has_notes.set()

    async def _watch_circuits(self, bus: Bus, *others_are_known: asyncio.Event) -> None:
        stale = set(self.circuits)  # whichever the bus no longer has
        async for values in buckets.watch(bus, CIRCUITS):
            for key, data in ({names.escape(skill): None for skill in stale} | values).items():
                with suppress(Rejected):
                    view = codec.decode(data, CircuitView) if data else CircuitView(changed_at=times.now())
                    self.update(names.unescape(key), view, force=bool(stale))
            stale.clear()
            for is_known in others_are_known:
                await is_known.wait()
            self._synced.set()
            self._wake.set()  # a success that is still waiting here may spare other nodes the quarantine

    async def _deliver(self) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            try:
                await self._send()
                if self._bus and await self._spool.send_some(self._bus):
                    self._wake.set()
            except Exception as error:
                _log.warning("Cannot send or spool calls: %s", error)
                asyncio.get_running_loop().call_later(5, self._wake.set)

    async def _send(self) -> None:
        async with self._sending:
            lines, self._unsent = self._unsent + self._take(), []
            if lines and (bus := self._bus if self._synced.is_set() else await self._connected(BUS_TIMEOUT)):
                lines = await spool.publish(bus, lines)
            if lines:
                self._unsent = lines[-_HELD_IN_MEMORY:]
                self._spool.append(lines)
                self._unsent = []
                if self._bus:  # it is connected but refused them, so no reconnection will prompt another try
                    asyncio.get_running_loop().call_later(2, self._wake.set)

    def _take(self) -> list[spool.Line]:
        with LOCK:
            self._is_due = self._is_taking = True  # so that what the collectors add sets nothing off
            collectors, self._collectors = self._collectors, []
            for collect in collectors:
                collect()
            calls, self._calls, self._is_due, self._is_taking = self._calls, [], False, False
            earlier, self._unspooled = self._unspooled, []
            for skill, call in calls:
                self._sent[skill] += 1
                call.producer, call.seq = self._producer, self._sent[skill]
        return earlier + [spool.line(skill, call) for skill, call in calls]

    async def _flush(self, spool_seconds: float) -> None:
        await self._connected(BUS_TIMEOUT)
        await self._send()
        deadline = time.monotonic() + spool_seconds
        while self._bus and time.monotonic() < deadline and await self._spool.send_some(self._bus):
            pass

    async def _ask(self, endpoint: Endpoint[Request, Reply], request: Request) -> Reply:
        await self._connected(6)
        await self._flush(60)
        if self._bus is None:
            raise BusUnavailable(self._fault)
        return await api.call(self._bus, endpoint, request, timeout=60)

    async def _claim(self, claim: ProbeRequest) -> ProbeAnswer | None:
        """Ask for the probe. A slow breaker is waited for, since it may grant it; a silent server is not."""
        with suppress(ReknitError, TimeoutError):
            async with asyncio.timeout(0.8 * BUS_TIMEOUT):
                if not (bus := await self._connected(BUS_TIMEOUT)):
                    return None
                with suppress(NoResponders):
                    await bus.request("reknit.ping")
            verdict = await api.call(bus, PROBE, claim, timeout=5)
            self.update(claim.skill, verdict.circuit)
            return verdict
        return None

    async def _release(self, claim: ProbeRequest) -> None:
        if self._bus:
            with suppress(ReknitError):  # the lease will run out instead
                await api.call(self._bus, RELEASE, claim, timeout=5)
