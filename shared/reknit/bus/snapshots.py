"""Saving and loading JetStream's own snapshots, which keep every sequence number and time."""

import asyncio
from typing import IO, Any

from nats.aio.msg import Msg

from reknit import limits
from reknit.bus.connection import Bus, checked
from reknit.errors import BusUnavailable

_CHUNK_BYTES = 128 * limits.KIB
_TIMEOUT = 120


async def save(bus: Bus, stream: str, file: IO[bytes]) -> dict[str, Any]:
    """Write a stream to a file, and return what `load` needs to be told about it."""
    inbox = bus.client.new_inbox()
    chunks: asyncio.Queue[Msg] = asyncio.Queue()
    async with bus.subscription(inbox, chunks.put):
        about = await bus.jetstream(
            f"STREAM.SNAPSHOT.{stream}", deliver_subject=inbox, no_consumers=True, chunk_size=_CHUNK_BYTES
        )
        try:
            while (chunk := await asyncio.wait_for(chunks.get(), _TIMEOUT)).data:
                file.write(chunk.data)
                if chunk.reply:
                    await bus.publish(chunk.reply)
        except TimeoutError:
            raise BusUnavailable(f"the server stopped sending {stream}") from None
    if (status := (chunk.headers or {}).get("Status", "204")) != "204":
        raise BusUnavailable(f"the server gave up on sending {stream} (status {status})")
    return {"config": about["config"], "state": about["state"]}


async def load(bus: Bus, about: dict[str, Any], file: IO[bytes]) -> None:
    """Create a stream from what `save` wrote."""
    subject = (await bus.jetstream(f"STREAM.RESTORE.{about['config']['name']}", **about))["deliver_subject"]
    while chunk := file.read(_CHUNK_BYTES):
        if refusal := (await bus.request(subject, chunk, timeout=_TIMEOUT)).data:
            raise BusUnavailable(f"the server refused {about['config']['name']}: {refusal.decode()}")
    checked(await bus.request(subject, timeout=10 * _TIMEOUT))
