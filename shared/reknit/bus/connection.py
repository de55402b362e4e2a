"""One connection to NATS.

A `Bus` never reconnects. When it drops, its owner discards it with everything that was built on it
and starts again from stored state, so recovering from a blip and from a crash are the same code.
"""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from itertools import count, repeat
from typing import Any, NoReturn, Self

import nats.errors
from nats.aio.client import Client
from nats.aio.msg import Msg

from reknit.bus import credentials
from reknit.errors import BusUnavailable, Full, Rejected
from reknit.util import codec, paths

HEADER_ROOM = 4096
START_HINT = "Start it with `reknit up`, or give its address in REKNIT_URL."

_DUPLICATE_RETRY_DELAYS = (0.005, 0.02, 0.1, 0.5)

_log = logging.getLogger("reknit")


class Conflict(Exception):
    """Someone else wrote the key since it was read."""


class Missing(BusUnavailable):
    """The stream or message does not exist."""


class NoResponders(BusUnavailable):
    """Nothing listens on the subject."""


class OldCluster(BusUnavailable):
    """The servers are a cluster of NATS 2.9, which reknit refuses to use."""


class _DuplicateInProgress(BusUnavailable):
    """A cluster has not finished storing a message with the same id, so it cannot yet call this a repeat."""


_JETSTREAM_ERRORS: dict[int, type[Exception]] = {
    10002: Full,  # the account
    10023: Full,  # the server
    10037: Missing,  # message
    10043: Missing,  # message to delete
    10054: Rejected,  # too large
    10057: Missing,  # message already deleted
    10059: Missing,  # stream
    10071: Conflict,
    10077: Full,
    10158: _DuplicateInProgress,
    10164: Conflict,  # as a cluster reports it
}


def without_credentials(url: str) -> str:
    return re.sub(r"[^/,]*@", "", url)


class Bus:
    def __init__(self) -> None:
        self.client = Client()
        self._closed = asyncio.Event()
        self.last_error: Exception | None = None
        self._inboxes: Iterator[str] = repeat("")  # until it has connected
        self._replies: dict[str, asyncio.Future[Msg | None]] = {}

    @classmethod
    async def connect(
        cls, url: str | None = None, *, name: str = "reknit", timeout: float = 5, as_agent: bool = False
    ) -> Self:
        """Connect to `url`, or wherever the environment or `reknit up` says. Commas separate servers."""
        address = paths.bus_url(url, as_agent=as_agent)
        if not address:
            raise BusUnavailable(f"There is no bus to talk to. {START_HINT}")
        bus = cls()
        try:
            async with asyncio.timeout(timeout):
                await bus._open(servers_in(address), name)
        except (OSError, ValueError, nats.errors.Error) as error:
            await bus.close()
            cause = str(bus.last_error or error) or "no answer"
            if isinstance(bus.last_error or error, ConnectionResetError):  # it can swallow the reason
                cause = "it hung up, as it does on an Authorization Violation"
            raise BusUnavailable(
                f"Cannot reach the bus at {without_credentials(address)} ({cause}). {START_HINT}"
            ) from None
        info = bus.server_info  # a lone leaf node gives its own name as its cluster's
        if info["version"].startswith("2.9.") and info.get("cluster") not in (None, info["server_name"]):
            await bus.close()
            raise OldCluster(
                f"The bus is a cluster of NATS {info['version']}, which can lose acknowledged messages. "
                "Upgrade its servers to 2.10 or later, or use a single server."
            )
        return bus

    async def _open(self, servers: list[str], name: str) -> None:
        async def on_error(error: Exception) -> None:
            self.last_error = error
            _log.debug("NATS reported %r", error)

        async def on_closed() -> None:
            self._closed.set()

        await self.client.connect(
            servers,
            name=name,
            error_cb=on_error,
            closed_cb=on_closed,
            allow_reconnect=False,
            max_reconnect_attempts=1,
            reconnect_time_wait=0,
            ping_interval=10,
            **credentials.options(servers[0]),
        )
        inbox = self.client.new_inbox()
        self._inboxes = map(f"{inbox}.{{}}".format, count())
        await self.client.subscribe(f"{inbox}.*", cb=self._take_reply)

    async def _take_reply(self, message: Msg) -> None:
        if (reply := self._replies.get(message.subject)) and not reply.done():
            reply.set_result(message)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        with suppress(Exception):  # the socket may be gone, or never have opened
            async with asyncio.timeout(1):
                await self.client.close()
        self._closed.set()

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set() or self.client.is_closed

    async def dropped(self) -> NoReturn:
        """Raise once the connection is lost; race this against whatever needs the connection."""
        while not self.is_closed:  # polled too: nats-py skips the callback if its last write fails
            with suppress(TimeoutError):
                async with asyncio.timeout(2):
                    await self._closed.wait()
        raise BusUnavailable("the connection to the bus was lost")

    @property
    def server_info(self) -> Mapping[str, Any]:
        return self.client._server_info

    @property
    def max_payload(self) -> int:
        """The largest body that fits. One byte more, with its headers, would end the connection."""
        return self.client.max_payload - HEADER_ROOM

    async def publish(
        self, subject: str, data: bytes = b"", *, reply: str = "", headers: dict[str, str] | None = None
    ) -> None:
        """Send to whoever is listening, with no confirmation."""
        with self._sending(subject, data):
            await self.client.publish(subject, data, reply, headers)

    async def request(
        self, subject: str, data: bytes = b"", *, headers: dict[str, str] | None = None, timeout: float = 5
    ) -> Msg:
        """Send, and wait for the first reply. It costs less than nats-py's `request`, with its random ids."""
        inbox, loop = next(self._inboxes), asyncio.get_running_loop()
        reply = self._replies[inbox] = loop.create_future()
        timer = loop.call_later(timeout, _expire, reply)
        try:
            with self._sending(subject, data):
                await self.client.publish(subject, data, inbox, headers)
                message: Msg | None = await reply
                if message is None:
                    raise TimeoutError
                if message.headers and message.headers.get("Status") == "503":
                    raise nats.errors.NoRespondersError
                return message
        finally:
            timer.cancel()
            del self._replies[inbox]

    async def store(
        self, subject: str, data: bytes, *, headers: dict[str, str] | None = None, timeout: float = 5
    ) -> int:
        """Append to the stream that holds `subject`, and return the message's sequence number."""

        async def attempt() -> int:
            ack = checked(await self.request(subject, data, headers=headers, timeout=timeout))
            if not ack["seq"]:  # how a 2.10 cluster says it
                raise _DuplicateInProgress("duplicate message id is in process")
            return int(ack["seq"])

        for pause in _DUPLICATE_RETRY_DELAYS:
            with suppress(_DuplicateInProgress):
                return await attempt()
            await asyncio.sleep(pause)
        return await attempt()

    async def compare_and_set(
        self, subject: str, revision: int, data: bytes, headers: Mapping[str, str]
    ) -> int:
        """Store a message, or raise `Conflict` unless `revision` is still the subject's latest."""
        checks = {**headers, "Nats-Expected-Last-Subject-Sequence": str(revision)}
        return int(checked(await self.request(subject, data, headers=checks))["seq"])

    async def jetstream(self, operation: str, /, **body: object) -> dict[str, Any]:
        return checked(await self.request(f"$JS.API.{operation}", codec.encode(body)))

    @asynccontextmanager
    async def subscription(
        self, subject: str, receive: Callable[[Msg], Awaitable[None]], *, queue: str = ""
    ) -> AsyncIterator[None]:
        with self._sending(subject):
            subscription = await self.client.subscribe(subject, queue, receive)
        try:
            yield
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    @contextmanager
    def _sending(self, subject: str, data: bytes = b"") -> Iterator[None]:
        if len(data) > self.max_payload:
            raise Rejected(f"{len(data):,} bytes do not fit in a message; the limit is {self.max_payload:,}")
        try:
            yield
        except nats.errors.NoRespondersError:
            raise NoResponders(f"nothing listens on {subject}; is `reknit up` running?") from None
        except (OSError, nats.errors.Error) as error:
            raise BusUnavailable(
                f"no answer on {subject} ({str(error) or 'timed out'}); is `reknit up` running?"
            ) from None


def _expire(reply: asyncio.Future[Msg | None]) -> None:
    if not reply.done():
        reply.set_result(None)


def servers_in(address: str) -> list[str]:
    return [it if "://" in it else f"nats://{it}" for it in map(str.strip, address.split(","))]


def checked(reply: Msg) -> dict[str, Any]:
    body: dict[str, Any] = codec.loads(reply.data)
    if error := body.get("error"):
        raise _JETSTREAM_ERRORS.get(error.get("err_code"), BusUnavailable)(error.get("description"))
    return body
