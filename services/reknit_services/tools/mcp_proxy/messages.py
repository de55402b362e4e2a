"""Reading and writing the JSON-RPC messages that MCP sends one to a line."""

from collections.abc import Mapping
from typing import Any

import msgspec

from reknit.errors import Rejected
from reknit.util import codec

Json = dict[str, Any]
RequestId = str | int | float

INTERNAL_ERROR = -32603


def parse(line: bytes) -> list[Json]:
    """Return a line's message, or those of its batch. Whatever is no message is given as an empty one."""
    try:
        value = codec.loads(line.decode(errors="replace"))
    except Rejected:
        return [{}]
    return [as_object(each) for each in (value if isinstance(value, list) else [value])]


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_id(value: Any) -> RequestId | None:
    return value if type(value) in (str, int, float) else None


def request_id(message: Json) -> RequestId | None:
    """Return a request's id, or None for any other message."""
    return as_id(message.get("id")) if "method" in message else None


def answered_id(message: Json) -> RequestId | None:
    """Return the id of the request that a response answers, or None for any other message."""
    return None if "method" in message else as_id(message.get("id"))


def cancelled_id(message: Json) -> RequestId | None:
    """Return the id of the request that a notification cancels, or None for any other message."""
    is_a_cancellation = message.get("method") == "notifications/cancelled"
    return as_id(params(message).get("requestId")) if is_a_cancellation else None


def params(message: Json) -> Json:
    return as_object(message.get("params"))


def error_response(id: RequestId, message: str) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": INTERNAL_ERROR, "message": message}}


def to_line(value: object) -> bytes:
    return codec.encode(value) + b"\n"


def is_batch(line: bytes) -> bool:
    return line.lstrip().startswith(b"[")


def edited(line: bytes, changes: Mapping[int, Json | None]) -> bytes:
    """Return a line with some messages replaced, or dropped for None. The rest keep their bytes."""
    batch = msgspec.json.decode(line, type=list[msgspec.Raw]) if is_batch(line) else [msgspec.Raw(line)]
    kept = [new for place, old in enumerate(batch) if (new := changes.get(place, old)) is not None]
    return to_line(kept if is_batch(line) else kept[0]) if kept else b""
