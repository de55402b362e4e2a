"""OTLP requests, built with the official schema."""

import json
import os
import time
from base64 import b64decode

from google.protobuf.json_format import MessageToDict
from opentelemetry.exporter.otlp.proto.common._internal import _encode_attributes as pairs
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

TRACE = bytes.fromhex("4bf92f3577b34da6a3ce929d0e0e4736")


def span(attributes, name="span", *, raised=None, error=None, parent=None, ended=None, **fields):
    """`raised` is an exception's type, message and trace. `error` is the message of an error status."""
    end = int((ended or time.time()) * 1e9)
    common = {"trace_id": TRACE, "span_id": os.urandom(8), "end_time_unix_nano": end}
    made = Span(
        name=name, start_time_unix_nano=end - 25_000_000, attributes=pairs(attributes), **common | fields
    )
    made.parent_span_id = parent.span_id if parent else b""
    if raised:
        keys = ("exception.type", "exception.message", "exception.stacktrace")
        made.events.add(name="exception", attributes=pairs(dict(zip(keys, raised, strict=False))))
    if raised or error is not None:
        made.status.code, made.status.message = 2, error or ""
    return made


def tool(name="parse", arguments=None, more=(), **options):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name, **dict(more)}
    if arguments is not None:
        attributes["gen_ai.tool.call.arguments"] = json.dumps(arguments)
    return span(attributes, f"execute_tool {name}", **options)


def chat(more=(), **options):
    usage = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
    return span({"gen_ai.operation.name": "chat", **usage, **dict(more)}, "chat", **options)


def export(*spans, resource=()):
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add(
        resource={"attributes": pairs({"service.name": "shop", **dict(resource)})}
    )
    group.scope_spans.add(spans=spans)
    return request


def as_json(request):
    """OTLP's JSON, which differs from protobuf's in having ids in hex and enums as numbers."""
    plain = MessageToDict(request, use_integers_for_enums=True)
    for group in plain.get("resourceSpans", ()):
        for each in (it for scope in group["scopeSpans"] for it in scope.get("spans", ())):
            each |= {key: b64decode(value).hex() for key, value in each.items() if key.endswith("Id")}
    return json.dumps(plain).encode()
