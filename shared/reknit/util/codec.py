"""JSON in and out, with the leniency and the limits that the contract gives to publishers."""

import json
from contextlib import suppress
from math import isfinite
from typing import Any, TypeVar

import msgspec

from reknit import limits
from reknit.errors import Rejected

T = TypeVar("T")

encode = msgspec.json.Encoder().encode
canonical = msgspec.json.Encoder(order="sorted").encode

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")


def pretty(value: object) -> bytes:
    """Encode indented JSON, for files and `--json`."""
    return msgspec.json.format(encode(value), indent=2) + b"\n"


def decode(data: bytes, kind: type[T]) -> T:
    """Decode a message. Unknown fields are ignored, and a null field counts as absent."""
    check_limits(data)
    try:
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return convert(loads(data), kind)


def loads(data: bytes | str) -> Any:
    try:
        return msgspec.json.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        with suppress(ValueError, RecursionError):
            return _loads_leniently(data if isinstance(data, str) else data.decode("utf-8-sig"))
        raise Rejected(f"not JSON: {error}") from None


def _loads_leniently(text: str) -> Any:
    """Parse JSON with Python's NaN, kept as text, or with the half surrogate pairs that JavaScript cuts."""
    value = json.loads(
        text, parse_constant=str, parse_float=lambda it: float(it) if isfinite(float(it)) else it
    )
    return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace").decode())


def convert(value: Any, kind: type[T], *, strict: bool = True) -> T:
    """Convert a value that is already parsed, as `decode` would."""
    if isinstance(value, dict):
        value = {key: field for key, field in value.items() if field is not None}
    try:
        return msgspec.convert(value, kind, strict=strict)
    except msgspec.ValidationError as error:
        raise Rejected(str(error)) from None


def check_limits(data: bytes, siblings: int = 1) -> None:
    """Reject JSON that is too large or too deep. Knowing of `siblings` side by side spares a closer look."""
    if len(data) > limits.MESSAGE_BYTES:
        raise Rejected(f"the message is {len(data):,} bytes; the limit is {limits.MESSAGE_BYTES:,}")
    if data.count(b"[") + data.count(b"{") - max(siblings - 1, 0) > limits.JSON_DEPTH and _too_deep(data):
        raise Rejected(f"the JSON is nested more than {limits.JSON_DEPTH} deep")


def _too_deep(data: bytes) -> bool:
    """Keep the brackets that are outside strings, then peel off one level at a time."""
    structure = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_AS_BRACKETS, _NOT_STRUCTURE)
    brackets = b"".join(structure.split(b'"')[::2])
    for _ in range(limits.JSON_DEPTH):
        if b"[]" not in brackets:
            return brackets.count(b"[") > limits.JSON_DEPTH
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)
