"""Values too large for a message, in the NATS object store `reknit-blobs`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import nats.errors
from nats.js.errors import ObjectNotFoundError
from nats.js.object_store import ObjectStore

from reknit import limits
from reknit.bus.connection import Bus
from reknit.errors import BusUnavailable, NotFound, Rejected
from reknit.util import names

BUCKET = "reknit-blobs"

_TIMEOUT = 60


async def put(bus: Bus, data: bytes) -> str:
    """Store a value, and return the name by which to get it."""
    if len(data) > limits.BLOB_BYTES:
        raise Rejected(f"{len(data):,} bytes are too many to store; the limit is {limits.BLOB_BYTES:,}")
    name = names.new_id()
    async with _store(bus) as store:
        await store.put(name, data)
    return name


async def get(bus: Bus, name: str) -> bytes:
    async with _store(bus) as store:
        try:
            return (await store.get(name)).data or b""
        except ObjectNotFoundError:
            raise NotFound(
                f"the object store has nothing named {name!r}; it may have given way to newer results"
            ) from None


@asynccontextmanager
async def _store(bus: Bus) -> AsyncIterator[ObjectStore]:
    jetstream = bus.client.jetstream()
    try:
        async with asyncio.timeout(_TIMEOUT):
            yield await jetstream.object_store(BUCKET)
    except (OSError, nats.errors.Error) as error:
        raise BusUnavailable(f"the object store did not answer ({str(error) or 'timed out'})") from None
