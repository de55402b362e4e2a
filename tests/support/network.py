"""Links on loopback that a test can cut. A cut link goes silent and stays open, as in a real partition."""

import asyncio
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from reknit.util import tasks


class Network:
    def __init__(self):
        self.held = 0  # how often something was held up
        self._servers, self._relays = [], set()
        self._isolated, self._healed = None, asyncio.Event()

    async def link(self, to_port, to_pid=lambda: None):
        """Return a port that leads to another. `to_pid` gives the process that listens there."""

        async def accept(reader, writer):
            self._relays.add(asyncio.current_task())
            with suppress(OSError, asyncio.CancelledError):
                ends = _Ends(writer.get_extra_info("peername")[1], to_pid)
                far_reader, far_writer = await asyncio.open_connection("127.0.0.1", to_port)
                try:
                    await tasks.race(
                        self._pipe(reader, far_writer, ends), self._pipe(far_reader, writer, ends)
                    )
                finally:
                    far_writer.close()
            writer.close()

        self._servers.append(server := await asyncio.start_server(accept, "127.0.0.1", 0))
        return server.sockets[0].getsockname()[1]

    @asynccontextmanager
    async def isolated(self, pid):
        """Let nothing pass to or from a process, on any link."""
        self._isolated, self._healed = pid, asyncio.Event()
        try:
            yield
        finally:
            self._isolated = None
            self._healed.set()

    async def close(self):
        for server in self._servers:
            server.close()
        await tasks.cancel(self._relays)

    async def _pipe(self, reader, writer, ends):
        while data := await reader.read(1 << 16):
            if self._isolated and ends.include(self._isolated):
                self.held += 1
                await self._healed.wait()
            writer.write(data)
            await writer.drain()


class _Ends:
    """The processes at the two ends of a connection."""

    def __init__(self, from_port, to_pid):
        self._from_port, self._to_pid, self._known = from_port, to_pid, {}

    def include(self, pid):
        if pid not in self._known:
            self._known[pid] = pid == self._to_pid() or self._from_port in _ports_of(pid)
        return self._known[pid]


def _ports_of(pid):
    held = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            held.add(str(descriptor.readlink()))
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    return {int(row[1][-4:], 16) for row in rows if f"socket:[{row[9]}]" in held}
