"""Making a Python function a node of the fleet."""

import asyncio
import itertools
import logging
import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress

from filelock import FileLock, Timeout
from msgspec.structs import replace
from nats.aio.msg import Msg

from reknit.bus import Bus, api, blobs, run_with_reconnect
from reknit.client.order_handler import Handler, Order, perform
from reknit.errors import Rejected, ReknitError, Stalled
from reknit.model.lessons import identity
from reknit.model.nodes import HEARTBEATS, LIST_NODES, Heartbeat, NodeQuery
from reknit.model.orders import DELIVERIES, RECALLS, Recall
from reknit.model.outcomes import NODE_REPORTS, Report
from reknit.settings import labels
from reknit.settings.loader import load_for_agent
from reknit.util import codec, names, paths, tasks, times
from reknit.util.backoff import Backoff

_HEARTBEAT_SECONDS = 5.0
_STOP_TIMEOUT = 5.0
_GRACE_SECONDS = 1.0  # the dispatcher calls a time-out; a node only stops working soon after
_MAX_SEEN_ATTEMPTS = 10_000

_log = logging.getLogger("reknit")


class Node:
    """Runs `handler(order)`, sync or async, on each order that the dispatcher sends.

    The handler returns the result, raises `Refused`, or raises anything else to fail. Work goes on
    while the bus is away, and is reported once it is back.
    """

    def __init__(
        self,
        handler: Handler,
        *,
        roles: str | Iterable[str],
        node: str | None = None,
        agent: str | None = None,
        pod: str | None = None,
        capacity: int = 1,
        url: str | None = None,
        workspace: str | os.PathLike[str] | None = None,
    ) -> None:
        self._name_lock = ExitStack()
        weakref.finalize(self, self._name_lock.close)
        self.id = names.check(node or _unused_name(self._name_lock))
        self.ready = asyncio.Event()  # set once the dispatcher has registered it
        self._handler = handler
        self._url = url
        offer = {"roles": [roles] if isinstance(roles, str) else list(roles), "capacity": capacity}
        folder = paths.workspace(workspace)
        offer |= labels.here(folder, load_for_agent(folder).project)._asdict()
        self._heartbeat = codec.convert(
            offer | {"agent": agent, "pod": pod, "instance": names.new_id()}, Heartbeat
        )
        self._bus: Bus | None = None
        self._is_displaced = False
        self._stopping = asyncio.Event()
        self._seen: dict[tuple[str, int], None] = {}
        self._running: dict[tuple[str, int], asyncio.Task[None]] = {}

    def run(self, on_ready: Callable[[], object] | None = None) -> None:
        """Serve until Ctrl-C or SIGTERM."""
        asyncio.run(self.serve_until_signalled(on_ready))

    async def serve_until_signalled(self, on_ready: Callable[[], object] | None = None) -> None:
        if threading.current_thread() is threading.main_thread():
            for stopper in (signal.SIGINT, signal.SIGTERM):
                with suppress(NotImplementedError):  # Windows
                    asyncio.get_running_loop().add_signal_handler(stopper, self.stop)

        async def announce() -> None:
            await self.ready.wait()
            if on_ready:
                on_ready()
            await asyncio.Future()

        await tasks.race(self.serve(), announce())

    async def serve(self) -> None:
        """Serve in the running event loop, until `stop` is called."""
        if paths.bus_url(self._url) is None:
            await Bus.connect()  # which says how to get one
        try:
            listening = run_with_reconnect(
                self._url, f"reknit node {self.id}", self._listen, self._note_fault, as_agent=True
            )
            await tasks.race(listening, self._drain_on_stop())
        finally:
            await tasks.cancel(self._running.values())
            self._name_lock.close()

    def stop(self) -> None:
        """Take no more orders, give those in hand a few seconds, and hand the rest back."""
        self._stopping.set()

    async def _listen(self, bus: Bus) -> None:
        async with (
            bus.subscription(DELIVERIES.subject(self.id), self._receive),
            bus.subscription(RECALLS.subject(self.id), self._recall),
        ):
            self._bus = bus
            await self._send_heartbeats(bus)

    def _note_fault(self, fault: Stalled, is_news: bool) -> None:
        if is_news:
            _log.warning("node %s is waiting for the bus: %s", self.id, fault)

    async def _send_heartbeats(self, bus: Bus) -> None:
        backoff, interval = Backoff(first=0.02, longest=1), None
        while True:
            await bus.publish(HEARTBEATS.subject(self.id), codec.encode(self._heartbeat))
            interval = interval or await self._registered(bus)
            await asyncio.sleep(interval or backoff.delay())

    async def _registered(self, bus: Bus) -> float | None:
        """Return the heartbeat interval, or None until the dispatcher knows this process."""
        with suppress(ReknitError):
            for known in await api.call(bus, LIST_NODES, NodeQuery(self.id), timeout=1):
                if known.online and known.instance == self._heartbeat.instance:
                    self.ready.set()
                    return min(_HEARTBEAT_SECONDS, (known.offline_at - known.seen) / 3)
        return None

    async def _drain_on_stop(self) -> None:
        await self._stopping.wait()
        await self._announce(replace(self._heartbeat, capacity=0))
        if self._running:
            await asyncio.wait(self._running.values(), timeout=_STOP_TIMEOUT)
        await tasks.cancel(self._running.values())
        await self._announce(replace(self._heartbeat, leaving=True))

    async def _announce(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat
        with suppress(Stalled):
            await self._connection().publish(HEARTBEATS.subject(self.id), codec.encode(heartbeat))

    def _connection(self) -> Bus:
        if self._bus is None or self._bus.is_closed:
            raise Stalled("there is no connection")
        return self._bus

    async def _receive(self, message: Msg) -> None:
        try:
            order = codec.decode(message.data, Order)
        except Rejected as rejection:
            _log.warning("node %s ignored an order: %s", self.id, rejection)
            return
        if order.instance not in (None, self._heartbeat.instance):
            if self.ready.is_set() and not self._is_displaced:
                self._is_displaced = True
                _log.warning("node %s is idle: a newer process has its id, and each needs its own", self.id)
            return  # meant for another process of this name, which may have begun it
        key = order.orderId, order.attempt
        if key not in self._seen:
            self._seen[key] = None
            if len(self._seen) > _MAX_SEEN_ATTEMPTS:
                del self._seen[next(iter(self._seen))]
            self._running[key] = asyncio.create_task(self._run_order(order))
            self._running[key].add_done_callback(lambda _: self._running.pop(key))
        if api.is_inbox(message.reply):
            await message.respond(b"{}")

    async def _recall(self, message: Msg) -> None:
        with suppress(Rejected):
            recall = codec.decode(message.data, Recall)
            if task := self._running.get((recall.orderId, recall.attempt)):
                task.cancel()

    async def _run_order(self, order: Order) -> None:
        seconds = order.deadline - times.now() if order.seconds is None else order.seconds
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds + _GRACE_SECONDS):
                report = await perform(self._handler, order)
            await self._send(report)

    async def _send(self, report: Report) -> None:
        backoff, headers = Backoff(longest=2), {"Nats-Msg-Id": names.new_id()}
        while True:
            try:
                bus = self._connection()
                report = await _within_limits(bus, report)
                await bus.store(NODE_REPORTS.subject(self.id), codec.encode(report), headers=headers)
            except Stalled:
                await asyncio.sleep(backoff.delay())
            else:
                return


def _unused_name(name_lock: ExitStack) -> str:
    """Return the default name, or that with the first number that no other node of this user holds."""
    default = paths.node()
    with suppress(OSError):  # with no home to write in, there is nobody to share one with
        for number in itertools.count(1):
            name = default if number == 1 else f"{default}-{number}"
            lock = FileLock(paths.private("nodes") / f"{identity(name)}.lock", thread_local=False)
            with suppress(Timeout):
                name_lock.enter_context(lock.acquire(blocking=False))
                return name
    return default


async def _within_limits(bus: Bus, report: Report) -> Report:
    """Return a report within the limits of a message, with its result in the object store if need be."""
    with suppress(Rejected):
        codec.check_limits(codec.encode(report))
        return report
    try:
        return replace(report, result=None, resultRef=await blobs.put(bus, codec.encode(report.result)))
    except Rejected as refusal:
        error = f"the result was refused: {refusal}"
        return replace(report, result=None, status="failed", outcome="failed", error=error)
