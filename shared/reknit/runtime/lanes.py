"""Handling each name's messages in order, without making any other name wait for them."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Generic, NoReturn, TypeVar

from reknit.limits import MIB
from reknit.model.change import Message
from reknit.util import tasks

T = TypeVar("T")

_MESSAGES_IN_HAND = 10_000
_BYTES_IN_HAND = 4 * MIB
_REST_FACTOR, _LONGEST_REST_SECONDS = 4, 1.0


class Lanes(Generic[T]):
    """A queue of messages for each name. The names take turns, a few at once, each with all that it has.

    If they `gather`, a name rests after its turn, for longer than that took, so a burst comes in few batches.
    """

    def __init__(
        self, handle: Callable[[list[Message[T]]], Awaitable[None]], at_once: int, gather: bool = False
    ) -> None:
        self._handle, self._at_once, self._gather = handle, at_once, gather
        self._waiting: dict[str, list[Message[T]]] = {}
        self._sizes: dict[int, int] = {}  # of each unfinished message, by sequence number, oldest first
        self._bytes = 0
        self._busy: set[str] = set()  # names that have a turn, or are queued for one
        self._turns: asyncio.Queue[str] = asyncio.Queue()
        self._finished = asyncio.Event()

    @property
    def oldest(self) -> int | None:
        """The sequence number of the first message that is not handled yet."""
        return next(iter(self._sizes), None)

    def add(self, message: Message[T], size: int) -> None:
        self._waiting.setdefault(message.name, []).append(message)
        self._sizes[message.position.seq] = size
        self._bytes += size
        if message.name not in self._busy:
            self._busy.add(message.name)
            self._turns.put_nowait(message.name)

    async def room(self) -> None:
        """Wait until there is room for more."""
        while len(self._sizes) >= _MESSAGES_IN_HAND or self._bytes >= _BYTES_IN_HAND:
            self._finished.clear()
            await self._finished.wait()

    async def run(self, on_progress: Callable[[], object]) -> None:
        await tasks.race(*(self._work(on_progress) for _ in range(self._at_once)))

    async def _work(self, on_progress: Callable[[], object]) -> NoReturn:
        while True:
            name, began = await self._turns.get(), time.monotonic()
            await self._handle(messages := self._waiting.pop(name))
            self._bytes -= sum(self._sizes.pop(message.position.seq) for message in messages)
            if self._gather:
                rest = min(_REST_FACTOR * (time.monotonic() - began), _LONGEST_REST_SECONDS)
                asyncio.get_running_loop().call_later(rest, self._end_turn, name)
            else:
                self._end_turn(name)
            del messages
            self._finished.set()
            on_progress()

    def _end_turn(self, name: str) -> None:
        if name in self._waiting:
            self._turns.put_nowait(name)
        else:
            self._busy.remove(name)
