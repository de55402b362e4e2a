"""Declaring a worker.

    worker = Worker("greeter", "Counts each node's hellos.", owns=[TALLIES])

    @worker.on(HELLOS, name="count")
    async def count(ctx: Context, hello: Message[Hello]) -> None:
        await ctx.update(TALLIES, hello.name, rules.count, once=hello.position)

Any handler may be killed at any line and run again. A subscription's checkpoint is stored under its
`name`, so that name is part of the stored format: under a new one, every message is handled again. It
defaults to the handler's name.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from reknit.model.change import Change, Message
from reknit.model.places import Bucket, Endpoint, Key, R, Reply, Request, Table, Topic
from reknit.runtime import retention
from reknit.runtime.context import Context, Service
from reknit.runtime.endpoints import Api
from reknit.runtime.steps import OnFailure, Step, StepDriver
from reknit.runtime.subscription import Subscription
from reknit.runtime.timers import Timers
from reknit.runtime.triggers import Action, Interval, Listener, Watcher
from reknit.settings.operations import StorageSettings

if TYPE_CHECKING:
    from reknit.runtime.host import Host

T = TypeVar("T")

Handler = Callable[[Context, T], Awaitable[None]]
Register = Callable[[T], T]
"""A decorator that adds a handler to a worker, and returns it."""

Companion = Callable[["Host"], AbstractAsyncContextManager[None]]


class Worker:
    """A named set of handlers. It alone writes the tables that it `owns`.

    A `local` worker belongs to its workspace: each workspace's copy sees every message, and serves
    its endpoints on `<subject>.<workspace id>`.
    """

    def __init__(
        self, name: str, description: str, *, owns: Iterable[Table[Any]] = (), local: bool = False
    ) -> None:
        self.name = name
        self.local = local
        self.tables = tuple(owns)
        self.buckets: set[Bucket] = set(self.tables)
        self.companions: list[Companion] = []
        self._api = Api(description)
        self._jobs: dict[str, Service] = {}
        self._add(self._api)
        for table in self.tables:
            self._add(Timers(table))

    @property
    def jobs(self) -> list[Service]:
        return list(self._jobs.values())

    @property
    def subscriptions(self) -> set[tuple[str, str]]:
        """The stream and name of each of its subscriptions."""
        return {(job.stream.name, job.name) for job in self.jobs if isinstance(job, Subscription)}

    def on(self, topic: Topic[T], *, name: str | None = None) -> Register[Handler[Message[T]]]:
        """Handle a topic's messages one at a time, in order, on one replica."""

        def register(handler: Handler[Message[T]]) -> None:
            self._subscribe(
                name or handler.__name__, topic, lambda ctx, batch: handler(ctx, batch[0]), by_name=False
            )

        return _decorator(register)

    def on_batches(
        self, topic: Topic[T], *, name: str | None = None, at_once: int = 64, gather: bool = False
    ) -> Register[Handler[Sequence[Message[T]]]]:
        """Handle each name's messages in order, a batch at a time, `at_once` names side by side.

        Replicas share the names. Work that can wait should take few at once, so that it delays nothing else.
        If a large batch costs little more than a small one, it should also `gather` them.
        """
        return _decorator(
            lambda handler: self._subscribe(
                name or handler.__name__, topic, handler, by_name=True, at_once=at_once, gather=gather
            )
        )

    def on_due(self, table: Table[R]) -> Register[Handler[R]]:
        """Handle a record when its `due()` has come, and again each second until that moves on."""
        return _decorator(
            lambda handler: self._time(Timers(table, lambda ctx, _key, record: handler(ctx, record)))
        )

    def forgets(self, *tables: Table[Any]) -> None:
        """Delete each of these tables' records when its `due()` has come, unless it changes first."""
        for table in tables:
            self._time(Timers(table, partial(_forget, table)))

    def keeps_history(
        self,
        table: Table[R],
        is_over: Callable[[R], bool],
        *,
        limit: Callable[[StorageSettings], int | None] = lambda _: None,
    ) -> None:
        """Delete the records that are over: after `history_days`, or sooner if the table is nearly full."""
        trim = partial(retention.trim_table, table=table, is_over=is_over, limit=limit)
        self._add(Interval(f"history of {table.name}", retention.CHECK_SECONDS, trim))

    def drives(
        self,
        table: Table[R],
        when: Callable[[Context, R], bool],
        *,
        at: Callable[[R], object] = lambda _: None,
        failed: OnFailure[R] | None = None,
    ) -> Register[Step[R]]:
        """Run one long step after another on each record while `when` holds, and cut it off once not.

        What a step returns is stored only if `when` still holds and `at` gives what it gave before the
        step. A step that raises `Stalled` is run again. After any other error it is not: `failed` gets the
        record as the step left it, with the reason, and returns what to store.
        """
        return _decorator(lambda step: self._add(StepDriver(table, step, when, at, failed)))

    def serve(
        self, endpoint: Endpoint[Request, Reply]
    ) -> Register[Callable[[Context, Request], Awaitable[Reply]]]:
        """Answer requests. A `ReknitError` reaches the requester."""
        return _decorator(lambda answer: self._api.answers.update({endpoint: answer}))

    def hear(self, topic: Topic[T]) -> Register[Callable[[Context, str, T], Awaitable[None]]]:
        """Handle messages that no stream holds, such as heartbeats: on every replica, at most once."""
        return _decorator(lambda handler: self._add(Listener(handler.__name__, topic, handler)))

    def every(self, seconds: float) -> Register[Action]:
        """Run at the start and then at intervals, on one replica."""
        return _decorator(lambda action: self._add(Interval(action.__name__, seconds, action)))

    def when_changed(self, *buckets: Bucket, pause: float = 0.5) -> Register[Action]:
        """Run at the start and after changes to these buckets or tables, with a pause between runs."""
        self.buckets.update(buckets)
        return _decorator(lambda action: self._add(Watcher(action.__name__, buckets, pause, action)))

    def runs(self, job: Service, *, reads: Iterable[Bucket] = ()) -> None:
        """Run a service of the worker's own making, such as a server, on every replica."""
        self.buckets.update(reads)
        self._add(job)

    def beside(
        self, companion: Callable[["Host"], AsyncIterator[None]]
    ) -> Callable[["Host"], AsyncIterator[None]]:
        """Keep something up for as long as the host runs, bus or no bus. It yields once, when it is up."""
        self.companions.append(asynccontextmanager(companion))
        return companion

    def _subscribe(
        self,
        name: str,
        topic: Topic[T],
        handler: Handler[Sequence[Message[T]]],
        *,
        by_name: bool,
        at_once: int = 1,
        gather: bool = False,
    ) -> None:
        if topic.stream is None:
            raise TypeError(f"no stream holds {topic.filter}; use `hear`")
        self._add(Subscription(name, topic.stream, topic, handler, by_name, at_once, gather))

    def _time(self, timers: Timers[Any]) -> None:
        self._jobs[timers.name] = timers

    def _add(self, job: Service) -> None:
        if self._jobs.setdefault(job.name, job) is not job:
            raise TypeError(f"{self.name} has two handlers named {job.name}")


def _decorator(add: Callable[[T], object]) -> Register[T]:
    def register(handler: T) -> T:
        add(handler)
        return handler

    return register


async def _forget(table: Table[R], ctx: Context, key: Key, seen: R) -> None:
    await ctx.amend(table, key, lambda record: Change(None) if record == seen else None)
