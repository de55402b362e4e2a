"""Saving what nats-server prints, and noticing there that it has run out of room.

After a write fails for lack of space, NATS 2.9 turns JetStream off, and later releases stop that one stream.
It also fixes its storage limit by the room that it finds at its start. Only a restart mends any of these.
"""

import asyncio
import shutil
from collections import deque
from contextlib import suppress
from pathlib import Path

from reknit.limits import MIB

_DISK_FULL = (b"no space left", b"disk quota exceeded", b"out of file resources", b"out of resources")
_AT_ITS_LIMIT = b"resource limits exceeded for server"
_ROOM = 16 * MIB
_CHECK_SECONDS = 1


class ServerLog:
    def __init__(self, folder: Path, output: asyncio.StreamReader) -> None:
        self._folder = folder
        self._free_at_start = self._free()
        self._needed: int | None = None  # the free bytes at which a restart would help
        self._latest: deque[bytes] = deque(maxlen=5)
        self._reading = asyncio.create_task(self._read(output))

    @property
    def ending(self) -> str:
        return b"".join(self._latest).decode(errors="replace").strip()[-500:]

    async def closed(self) -> None:
        await asyncio.wait([self._reading], timeout=5)

    async def room_again(self) -> int:
        """Wait until the server has run out of room and the disk has some again. Return how much."""
        while self._needed is None or (free := self._free()) < self._needed:
            await asyncio.sleep(_CHECK_SECONDS)
        return free

    def _free(self) -> int:
        return shutil.disk_usage(self._folder).free

    async def _read(self, output: asyncio.StreamReader) -> None:
        mode = "wb"
        while line := await output.readline():
            self._latest.append(line)
            if any(sign in line.lower() for sign in _DISK_FULL):
                self._needed = _ROOM
            elif _AT_ITS_LIMIT in line:
                self._needed = self._needed or max(_ROOM, 2 * self._free_at_start)
            with suppress(OSError), (self._folder / "nats.log").open(mode) as file:
                mode = "ab"
                file.write(line)
