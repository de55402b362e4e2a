"""The `Context` through which a handler reads and changes records, publishes, asks and waits."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from structlog.typing import FilteringBoundLogger

from reknit.bus import Bus, Missing, api
from reknit.diagnosis import Redactor
from reknit.model.change import Change, Message, Position
from reknit.model.events import Event
from reknit.model.places import Endpoint, Key, R, Reply, Request, Stream, Table
from reknit.runtime import checkpoints
from reknit.runtime.replicas import Replicas
from reknit.settings import Settings, labels
from reknit.settings.labels import Labels
from reknit.store.mirror import Mirror
from reknit.store.outbox import publish, to_message
from reknit.store.recent_writes import RecentWrites
from reknit.store.table import Decision, Store
from reknit.util import paths, tasks, times

T = TypeVar("T")

Started = Callable[[], None]


class Session:
    """What the workers of one host share until the connection is lost, or they are paused."""

    def __init__(self, bus: Bus, replicas: Replicas, workspace: Path, settings: Settings) -> None:
        self.bus = bus
        self.replicas = replicas
        self.workspace = workspace
        self.recent_writes = RecentWrites()
        self._shared: dict[object, object] = {}
        self.use(settings)
        self._in_hand = 0
        self._idle = asyncio.Event()
        self._stopping = False

    def shared(self, key: object, make: Callable[[], T]) -> T:
        """Return what handlers keep in memory under a key, made on first use. It ends with the session."""
        if key not in self._shared:
            self._shared[key] = make()
        return cast(T, self._shared[key])

    def use(self, settings: Settings) -> None:
        self.settings = settings
        self.redactor = Redactor(settings.redaction.patterns)

    @asynccontextmanager
    async def working(self) -> AsyncIterator[None]:
        """Mark work that a graceful stop lets finish. Once stopping, no more is let in."""
        if self._stopping:
            await asyncio.Future()
        self._in_hand += 1
        try:
            yield
        finally:
            self._in_hand -= 1
            self._idle.set()

    async def finish_work(self, timeout: float) -> None:
        self._stopping = True
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self._in_hand:
                    self._idle.clear()
                    await self._idle.wait()


@dataclass(frozen=True)
class Context:
    session: Session
    worker: str
    group: str  # the replicas that share this worker's load
    tables: Collection[Table[Any]]
    log: FilteringBoundLogger

    @property
    def bus(self) -> Bus:
        return self.session.bus

    @property
    def settings(self) -> Settings:
        """The fleet's current settings, with this workspace's local ones."""
        return self.session.settings

    @property
    def redactor(self) -> Redactor:
        return self.session.redactor

    @property
    def workspace(self) -> Path:
        return self.session.workspace

    @property
    def workspace_id(self) -> str:
        return paths.workspace_id(self.workspace)

    @property
    def labels(self) -> Labels:
        """The project and environment of this workspace."""
        return labels.here(self.workspace, self.settings.project)

    def now(self) -> float:
        return times.now()

    def store(self, table: Table[R]) -> Store[R]:
        return Store(self.bus, table, self.session.recent_writes)

    async def get(self, table: Table[R], key: Key) -> R | None:
        return await Store(self.bus, table).get(key)

    async def peek(self, table: Table[R], key: Key) -> R | None:
        """Return a record that may be out of date, for what never changes in it. That can save a read."""
        return await self.store(table).peek(key)

    async def scan(self, table: Table[R], under: Key | None = None) -> list[R]:
        """Return every record, or those whose keys start with the names in `under`."""
        return await Store(self.bus, table).scan(under)

    async def mirrored(self, table: Table[R]) -> Mapping[str, R]:
        """Return every record from a copy in memory. They are shared with other readers, so change none."""
        return (await self.mirror(table)).records

    async def mirror(self, table: Table[R]) -> Mirror[R]:
        mirror = self.session.shared((Mirror, table.name), partial(Mirror, table))
        with suppress(Missing):  # its worker has never run
            await mirror.refresh(self.bus)
        return mirror

    async def find(self, table: Table[R], name: str) -> R | None:
        """Return the record whose two-part key ends with a name."""
        return await Store(self.bus, table).find(name)

    async def wait_for(self, table: Table[R], key: Key, until: Callable[[R | None], bool]) -> R | None:
        """Return a record once `until` holds of it. It is asked at once, and again after each change."""
        return await Store(self.bus, table).wait_for(key, until)

    async def is_running(self, worker: str, timeout: float = 0) -> bool:
        """Return whether this workspace's copy of a local worker is running, or starts within `timeout`."""
        group = f"{worker}@{self.workspace_id}"
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not self.session.replicas.is_alive(group):
                    await self.session.replicas.changed()
        return self.session.replicas.is_alive(group)

    async def update(
        self,
        table: Table[R],
        key: Key,
        rule: Callable[[R | None], Change[R] | None],
        *,
        once: Position | None = None,
        expect_new: bool = False,
    ) -> R | None:
        """Change a record, and return it as it then stands.

        The rule gets its own copy of the record, or None, and returns None to leave it alone. It is
        called again if someone else wrote first. Given a message's position as `once`, the record
        takes that message in exactly once, so each message may update each record one time only.
        `expect_new` saves a read where the record seldom exists yet.
        """
        positions = [once] if once else []
        return await self._own(table).update(
            key, lambda state, _: rule(state), positions, expect_new=expect_new
        )

    async def amend(self, table: Table[R], key: Key, rule: Callable[[R], Change[R] | None]) -> R | None:
        """Change a record as `update` does, but only if it exists."""
        return await self.update(table, key, lambda record: None if record is None else rule(record))

    async def delete(self, table: Table[R], key: Key) -> None:
        await self.amend(table, key, lambda _: Change(None))

    async def announce(self, event: Event) -> None:
        """Publish an event that goes with no change to a record."""
        await publish(self.bus, [to_message(event)])

    async def fold(
        self,
        table: Table[R],
        key: Key,
        messages: Sequence[Message[T]],
        rule: Callable[[R | None, Sequence[Message[T]]], Decision[R]],
    ) -> R | None:
        """Change a record by a batch. The rule gets the messages that the record has not yet taken in.

        It may be async, to read other records or to store what must come first, if that is safe to repeat.
        """
        positions = [message.position for message in messages]
        return await self._own(table).update(key, lambda state, seen: rule(state, messages[seen:]), positions)

    async def call(self, endpoint: Endpoint[Request, Reply], request: Request, timeout: float = 15) -> Reply:
        return await api.call(self.bus, endpoint, request, timeout)

    async def caught_up(
        self, streams: Stream | tuple[Stream, ...], *workers: str, timeout: float = 5
    ) -> None:
        """Give those of `workers` that are running time to handle all that each stream holds, in turn."""
        alive = [worker for worker in workers if self.session.replicas.is_alive(worker)]
        for stream in streams if isinstance(streams, tuple) else [streams]:
            try:
                async with asyncio.timeout(timeout):
                    wait = partial(checkpoints.caught_up, self.bus, stream, alive)
                    await self.session.shared((stream.name, *alive), tasks.Rounds).join(wait)
            except TimeoutError:  # a wait of under a second is meant to run out now and then
                log = self.log.warning if timeout >= 1 else self.log.debug
                log("went on without waiting any longer", workers=alive, stream=stream.name, seconds=timeout)

    def _own(self, table: Table[R]) -> Store[R]:
        if table not in self.tables:
            raise TypeError(f"{self.worker} does not own {table.name}, so it may only read it")
        return self.store(table)


class Service(Protocol):
    @property
    def name(self) -> str: ...

    async def run(self, ctx: Context, started: Started) -> None:
        """Call `started` once nothing can be missed. If this raises, the host runs it again."""
