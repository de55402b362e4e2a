"""What one process has lately written to tables, so that its next change to a record needs no read."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from reknit.limits import MIB

_BYTES = 8 * MIB
_OVERHEAD = 300  # bytes for each entry


class RecentWrites:
    """The revision and value that this process last stored on each subject. They may be out of date."""

    def __init__(self) -> None:
        self._values: OrderedDict[str, tuple[int, bytes]] = OrderedDict()
        self._size = 0
        self._in_flight: dict[str, asyncio.Event] = {}

    def get(self, subject: str) -> tuple[int, bytes] | None:
        return self._values.get(subject)

    def remember(self, subject: str, revision: int, value: bytes) -> None:
        self._forget(subject)
        self._values[subject] = revision, value
        self._size += len(value) + _OVERHEAD
        while self._size > _BYTES:
            self._forget(next(iter(self._values)))

    def is_writing(self, subject: str) -> bool:
        return subject in self._in_flight

    async def written(self, subject: str) -> None:
        """Wait until no write to a subject is under way here."""
        while ended := self._in_flight.get(subject):
            await ended.wait()

    @contextmanager
    def writing(self, subject: str) -> Iterator[None]:
        self._forget(subject)
        self._in_flight[subject] = asyncio.Event()
        try:
            yield
        finally:
            self._in_flight.pop(subject).set()

    def _forget(self, subject: str) -> None:
        if known := self._values.pop(subject, None):
            self._size -= len(known[1]) + _OVERHEAD
