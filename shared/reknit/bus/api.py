"""The wire format of `reknit.api.*`: NATS micro's, plus replies that come in several parts."""

import asyncio

import msgspec
from nats.aio.msg import Msg

from reknit import limits
from reknit.bus.connection import Bus, NoResponders
from reknit.errors import BusUnavailable, NotFound, Rejected, ReknitError, Stalled
from reknit.model.places import Endpoint, Reply, Request
from reknit.util import codec
from reknit.util.text import one_line

_MORE = "Reknit-More"
_ERROR = "Nats-Service-Error"
_ERROR_CODE = "Nats-Service-Error-Code"
_CODES = {str(kind.status): kind for kind in (NotFound, Rejected, Stalled)}


def is_inbox(subject: str) -> bool:
    """Return whether a subject is an inbox. A reply elsewhere could write KV with a worker's rights."""
    return subject.startswith(("_INBOX", "_R_."))


async def call(bus: Bus, endpoint: Endpoint[Request, Reply], request: Request, timeout: float = 15) -> Reply:
    """Ask a worker. What it refused with is raised here."""
    inbox = bus.client.new_inbox()
    parts: asyncio.Queue[Msg] = asyncio.Queue()
    async with bus.subscription(inbox, parts.put):
        await bus.publish(endpoint.subject, codec.encode(request), reply=inbox)
        try:
            async with asyncio.timeout(timeout):
                data = await _collect(endpoint.subject, parts)
        except TimeoutError:
            raise BusUnavailable(f"No answer on {endpoint.subject}; is `reknit up` running?") from None
    try:
        return msgspec.json.decode(data, type=endpoint.reply)
    except msgspec.DecodeError as error:
        raise ReknitError(
            f"{endpoint.subject} answered in a form this release cannot read: {error}"
        ) from None


async def _collect(subject: str, parts: asyncio.Queue[Msg]) -> bytes:
    received = []
    while True:
        part = await parts.get()
        headers = part.headers or {}
        if headers.get("Status") == "503":
            raise NoResponders(f"No worker answers {subject}. Start the workers with `reknit up`.")
        if _ERROR_CODE in headers:
            reason = codec.loads(part.data)["error"] if part.data else headers.get(_ERROR)
            raise _CODES.get(headers[_ERROR_CODE], ReknitError)(reason)
        received.append(part.data)
        if _MORE not in headers:
            return b"".join(received)


def reply_parts(reply: object) -> list[tuple[bytes, dict[str, str] | None]]:
    data, size = codec.encode(reply), limits.MESSAGE_BYTES
    return [
        (data[start : start + size], {_MORE: "true"} if start + size < len(data) else None)
        for start in range(0, len(data), size)
    ]


def error_reply(error: ReknitError) -> tuple[str, str, bytes]:
    """Return the code, header text and body that carry an error to the requester."""
    return str(error.status), ascii(one_line(str(error)))[1:-1], codec.encode({"error": str(error)})
