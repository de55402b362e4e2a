"""Spans as OTLP's JSON encoding has them, and reading their attributes.

`protobuf.py` gives objects with the same fields, so that one reader serves both encodings.
"""

from base64 import b64decode
from collections.abc import Mapping
from contextlib import suppress
from math import isfinite
from typing import Any

import msgspec

from reknit.errors import Rejected
from reknit.util import codec

STATUS_ERROR = 2


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class _Array(_Message):
    values: list["AnyValue"] = []


class _Pairs(_Message):
    values: list["_Pair"] = []


class AnyValue(_Message):
    string_value: str = ""
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    array_value: _Array | None = None
    kvlist_value: _Pairs | None = None

    def WhichOneof(self, _group: str) -> str | None:
        """Return the field that is set, as a protobuf message does."""
        return next((it for it in self.__struct_fields__ if getattr(self, it) not in (None, "")), None)


class _Pair(_Message):
    key: str = ""
    value: AnyValue = msgspec.field(default_factory=AnyValue)


Attributes = Mapping[str, AnyValue]


class Resource(_Message):
    pairs: list[_Pair] = msgspec.field(default_factory=list, name="attributes")

    @property
    def attributes(self) -> Attributes:
        return {pair.key: pair.value for pair in self.pairs}


class SpanEvent(Resource):
    name: str = ""


class _Status(_Message):
    message: str = ""
    given: int | str = msgspec.field(default=0, name="code")

    @property
    def code(self) -> int:
        return STATUS_ERROR if self.given in (STATUS_ERROR, "2", "STATUS_CODE_ERROR") else 0


class Span(SpanEvent):
    trace: str = msgspec.field(default="", name="traceId")
    own: str = msgspec.field(default="", name="spanId")
    parent: str = msgspec.field(default="", name="parentSpanId")
    start_time_unix_nano: int = 0
    end_time_unix_nano: int = 0
    events: list[SpanEvent] = []
    status: _Status = msgspec.field(default_factory=_Status)

    @property
    def trace_id(self) -> bytes:
        return _id(self.trace)

    @property
    def span_id(self) -> bytes:
        return _id(self.own)

    @property
    def parent_span_id(self) -> bytes:
        return _id(self.parent)


class _ScopeSpans(_Message):
    spans: list[Span] = []


class _ResourceSpans(_Message):
    resource: Resource = msgspec.field(default_factory=Resource)
    scope_spans: list[_ScopeSpans] = []


class Export(_Message):
    """The body of a request, or one line of a file."""

    resource_spans: list[_ResourceSpans] = []


_decode = msgspec.json.Decoder(Export, strict=False).decode


def from_json(data: bytes) -> Export:
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        if (export := _decode(data)).resource_spans:
            return export
    return from_parsed(codec.loads(data))


def from_parsed(value: Any) -> Export:
    if isinstance(value, dict) and "resource_spans" in value:
        raise Rejected("OTLP's JSON spells its fields as `resourceSpans`, not `resource_spans`")
    try:
        return codec.convert(_without_nulls(value), Export, strict=False)
    except RecursionError:
        raise Rejected("the JSON is nested too deep") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(it) for key, it in value.items() if it is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _id(written: str) -> bytes:
    """Read an id in hex, as OTLP says, or in base64, as protobuf's own JSON printer writes it."""
    try:
        return b64decode(written) if written.endswith("=") else bytes.fromhex(written)
    except ValueError:
        return b""


def text(attributes: Attributes, *keys: str) -> str:
    """Return the first of these attributes that has text or a whole number, or ""."""
    for key in keys:
        if key in attributes and (found := (value := attributes[key]).string_value or value.int_value):
            return str(found)
    return ""


def amount(attributes: Attributes, *keys: str) -> float:
    """Return the first of these attributes that is a number above 0, or 0."""
    for key in keys:
        if key in attributes:
            value = attributes[key]
            try:
                number = float(value.int_value or value.double_value or value.string_value or 0)
            except (ValueError, OverflowError):
                continue
            if 0 < number < 1e12:
                return number
    return 0


def content(attributes: Attributes, *keys: str) -> Any:
    """Return the first of these attributes as text, or as JSON if it is structured. None if there is none."""
    for key in keys:
        if key in attributes:
            return (value := attributes[key]).string_value or _plain(value)
    return None


def _plain(value: AnyValue) -> Any:
    field = value.WhichOneof("value")
    if field == "array_value" and value.array_value:
        return list(map(_plain, value.array_value.values))
    if field == "kvlist_value" and value.kvlist_value:
        return {pair.key: _plain(pair.value) for pair in value.kvlist_value.values}
    found = getattr(value, field) if field else None
    return str(found) if isinstance(found, float) and not isfinite(found) else found
