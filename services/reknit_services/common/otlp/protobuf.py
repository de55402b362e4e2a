"""OTLP's protobuf encoding. It is imported on first use, since protobuf takes several megabytes."""

from typing import Any, cast

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from reknit.errors import Rejected
from reknit_services.common.otlp.spans import Export


def _with_attribute_maps() -> Any:
    """Return the official schema's `TracesData`, with each list of attributes declared as a map.

    The two are the same on the wire. A map is searched in C, so attributes that nobody reads cost no Python.
    """
    pool, key_value = descriptor_pool.DescriptorPool(), descriptor_pb2.DescriptorProto()
    common_pb2.KeyValue.DESCRIPTOR.CopyToProto(key_value)
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        messages = {f".{file.package}.{it.name}": it for it in file.message_type}
        messages |= {f"{name}.{it.name}": it for name, outer in messages.items() for it in outer.nested_type}
        for name, message in messages.items():
            for field in (it for it in message.field if it.name == "attributes"):
                field.type_name = f"{name}.AttributesEntry"
                entry = message.nested_type.add(name="AttributesEntry", field=key_value.field[:2])
                entry.options.map_entry = True
        pool.Add(file)
    return message_factory.GetMessageClass(
        pool.FindMessageTypeByName(trace_pb2.TracesData.DESCRIPTOR.full_name)
    )


_TRACES = _with_attribute_maps()


def decode(data: bytes) -> Export:
    try:
        return cast(Export, _TRACES.FromString(data))
    except DecodeError as error:
        raise Rejected(f"not an OTLP trace request: {error}") from None


def partial_success(rejected: int, message: str) -> bytes:
    partial = trace_service_pb2.ExportTracePartialSuccess(rejected_spans=rejected, error_message=message)
    return bytes(trace_service_pb2.ExportTraceServiceResponse(partial_success=partial).SerializeToString())


def refusal(message: str) -> bytes:
    """Encode a `google.rpc.Status`. A span's status has its message in the same field."""
    return bytes(trace_pb2.Status(message=message).SerializeToString())
