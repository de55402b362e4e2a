"""Reading a stream or a bucket in order, with nothing missed."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, suppress
from typing import Any, NamedTuple, Self

from nats.aio.msg import Msg

from reknit.bus.connection import Bus
from reknit.errors import BusUnavailable
from reknit.limits import MIB
from reknit.model.places import PULL_MESSAGES
from reknit.util import codec, times

NANOSECONDS = 1_000_000_000

_PULL_BYTES = 4 * MIB
_PULL_SECONDS = 5
_BACKLOG_PULL_SECONDS = 1
_SLACK_SECONDS = 0.05
_EARLY_PULLS = 5
_GATHER_ABOVE = 10


class StreamEntry(NamedTuple):
    subject: str
    data: bytes
    headers: dict[str, str]
    seq: int
    ts: float

    @property
    def deleted(self) -> bool:
        """Whether this is a bucket's marker for a deleted key."""
        return "KV-Operation" in self.headers


class Reader:
    """A private consumer with no acknowledgements, which yields whatever has arrived as one batch.

    A gap or a silence raises `BusUnavailable`; the caller opens a new reader from its own position.
    Pulls are sent by hand because nats-py's `fetch` is several times slower.
    """

    def __init__(
        self,
        bus: Bus,
        stream: str,
        subject: str,
        *,
        after: int = 0,
        headers_only: bool = False,
        batch: int = PULL_MESSAGES,
    ) -> None:
        self.caught_up = False  # once true, all that was stored when the reader opened has been returned
        self.opened_at = 0.0  # by the server's clock
        self._bus = bus
        self._stream = stream
        self._batch = batch  # the most messages in one pull
        self._config = {
            "filter_subject": subject,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": after + 1,
            "headers_only": headers_only,
            "ack_policy": "none",
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": 60 * NANOSECONDS,
        }
        self._exit = AsyncExitStack()
        self._inbox = bus.client.new_inbox()
        self._consumer = ""
        self._arrived: list[StreamEntry] = []
        self._received = asyncio.Event()
        self._fault: str | None = None
        self._at_end = self._is_early = False
        self._is_next_huge = False  # larger than a pull may be, so it is asked for by itself
        self._delivered = 0
        self._pending = 0  # how many more the server had, when it sent the latest
        self._pulls = 0
        self._pulled_at = 0.0
        self._asked = self._remaining = 0  # how many messages the current pull may bring, in all and still

    async def __aenter__(self) -> Self:
        created = await self._create()
        self._consumer = f"{self._stream}.{created['name']}"
        self.opened_at = times.parse(created["created"])
        self._batch = min(self._batch, created["config"].get("max_batch") or self._batch)  # a server's limit
        self.caught_up = self._at_end = created["num_pending"] == 0
        await self._exit.enter_async_context(self._bus.subscription(f"{self._inbox}.*", self._receive))
        return self

    async def _create(self) -> dict[str, Any]:
        """Create the consumer, with retries: a cluster may silently place it on a server that just died."""
        for timeout in (1, 1, 1, 2, 2):
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    return await self._request_consumer()
        return await self._request_consumer()

    async def _request_consumer(self) -> dict[str, Any]:
        return await self._bus.jetstream(
            f"CONSUMER.CREATE.{self._stream}", stream_name=self._stream, config=self._config
        )

    async def __aexit__(self, *_: object) -> None:
        await self._exit.aclose()
        with suppress(BusUnavailable):
            await self._bus.publish(f"$JS.API.CONSUMER.DELETE.{self._consumer}", reply=f"{self._inbox}.end")

    async def backlog(self) -> AsyncIterator[list[StreamEntry]]:
        """Yield the batches that were already stored."""
        while not self.caught_up:
            yield await self.next()

    async def stored(self) -> list[StreamEntry]:
        """Return the whole backlog at once."""
        return [entry async for batch in self.backlog() for entry in batch]

    async def __aiter__(self) -> AsyncIterator[list[StreamEntry]]:
        while True:
            if batch := await self.next():
                yield batch

    async def next(self, pulls: int = 0) -> list[StreamEntry]:
        """Wait for messages. The batch is empty if the server answered that it has none.

        While the server has many more, go on gathering until this many pulls are spent.
        """
        last_pull = self._pulls + pulls
        if not self._remaining:
            await self._pull()
        if not self._arrived and not self._fault:
            await self._wait()
        while pulls and self._pending > _GATHER_ABOVE and not self._fault:
            if not self._remaining and self._pulls < last_pull:
                await self._pull()
            self._received.clear()
            if not self._remaining or not await self._receives_within(_SLACK_SECONDS):
                break
        if self._fault:
            raise BusUnavailable(f"reading {self._stream}: {self._fault}")
        batch, self._arrived = self._arrived, []
        self.caught_up = self._at_end
        return batch

    async def _pull(self) -> None:
        if self._is_early:
            self._is_early = False
            await asyncio.sleep(_SLACK_SECONDS * self._pulls)
        # NATS 2.9 miscounts what is pending when keys are overwritten meanwhile, so until the end
        # has been seen, pulls also ask to be told as soon as there is nothing more.
        self._asked, max_bytes = (1, 0) if self._is_next_huge else (self._batch, _PULL_BYTES)
        self._is_next_huge = False
        request = {
            "batch": self._asked,
            "max_bytes": max_bytes,
            "expires": int((_PULL_SECONDS if self._at_end else _BACKLOG_PULL_SECONDS) * NANOSECONDS),
            "no_wait": not self._at_end,
        }
        self._pulls += 1
        self._pulled_at = time.monotonic()
        self._remaining = self._asked
        await self._bus.publish(
            f"$JS.API.CONSUMER.MSG.NEXT.{self._consumer}",
            codec.encode(request),
            reply=f"{self._inbox}.{self._pulls}",
        )

    async def _wait(self) -> None:
        self._received.clear()
        if await self._receives_within(self._pulled_at + _PULL_SECONDS + _SLACK_SECONDS - time.monotonic()):
            return
        await self._pull()  # NATS 2.9 drops a pull without a word if it expires just as a message comes
        if not await self._receives_within(_PULL_SECONDS + 3):
            self._fault = "the server fell silent"

    async def _receives_within(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._received.wait()
        return self._received.is_set()

    async def _receive(self, message: Msg) -> None:
        if message.reply:
            self._take(message)
        elif message.subject == f"{self._inbox}.{self._pulls}":
            self._end_pull(message.headers or {})
        self._received.set()

    def _take(self, message: Msg) -> None:
        # $JS.ACK.[domain.account.]stream.consumer.tries.seq.delivered.time.pending[.more]
        tokens = message.reply.split(".")
        seq, delivered, stored_at, pending = tokens[5:9] if len(tokens) == 9 else tokens[7:11]
        self._delivered += 1
        if int(delivered) != self._delivered:
            self._fault = "a message was lost on the way"
        self._remaining = max(self._remaining - 1, 0)
        self._pending = int(pending)
        self._at_end = self._at_end or not self._pending
        self._arrived.append(
            StreamEntry(
                message.subject, message.data, message.headers or {}, int(seq), int(stored_at) / NANOSECONDS
            )
        )

    def _end_pull(self, headers: dict[str, str]) -> None:
        status, description = headers.get("Status"), headers.get("Description", "")
        if status in ("404", "408"):
            was_cut_short = time.monotonic() - self._pulled_at >= _BACKLOG_PULL_SECONDS
            self._at_end = self._at_end or self._remaining == self._asked or not was_cut_short
        elif status and status.startswith("503") and not self._delivered and self._pulls <= _EARLY_PULLS:
            self._is_early = True  # a cluster has confirmed the consumer before this server knows of it
        elif "MaxBytes" in description:
            self._is_next_huge = self._remaining == self._asked
        elif "Batch Completed" not in description:
            self._fault = f"{status} {description}".splitlines()[0]  # nats-py may attach a further header
        self._remaining = 0
