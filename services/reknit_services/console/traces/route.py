"""OTLP over HTTP: its encodings, its size limit and its answers."""

import asyncio
import zlib
from collections.abc import Mapping
from functools import partial
from gzip import GzipFile
from io import BytesIO

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from reknit import limits
from reknit.errors import Rejected
from reknit.runtime import Context
from reknit_services.common.otlp import reader, spans
from reknit_services.console.traces import receipts
from reknit_services.console.traces.inputs import InputKeeper
from reknit_services.console.web import context

PATH = "/v1/traces"

_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_BYTES_IN_HAND = 4 * limits.TRACES_BYTES  # of all the requests that are being read or waiting
_BYTES_READ_INLINE = 2 * limits.MIB  # a busy thread would hold up each round trip to the bus
_TOO_LARGE = (
    f"The body is over the limit of {limits.TRACES_BYTES:,} bytes, uncompressed. Send smaller batches."
)


class TraceIntake:
    """Takes exports. It decodes one at a time, which bounds its memory."""

    def __init__(self) -> None:
        self._inputs = InputKeeper()
        self._decoding = asyncio.Lock()
        self._in_hand = 0

    async def export(self, request: Request) -> Response:
        media_type, encoding = _media_type(request), request.headers.get("content-encoding", "").lower()
        if media_type not in (_PROTOBUF, _JSON):
            raise HTTPException(415, f"Send `Content-Type: {_PROTOBUF}` or `{_JSON}`.")
        if encoding not in ("", "identity", "gzip"):
            raise HTTPException(415, "Compress with gzip, or not at all.")
        chunks, size = [], 0
        try:
            async for chunk in request.stream():
                chunks.append(chunk)
                size, self._in_hand = size + len(chunk), self._in_hand + len(chunk)
                if size > limits.TRACES_BYTES:
                    raise HTTPException(413, _TOO_LARGE)
                if self._in_hand > _BYTES_IN_HAND:
                    raise HTTPException(429, "Too many spans are waiting.", {"Retry-After": "2"})
            ctx = context(request)
            async with self._decoding:
                data = b"".join(chunks)
                data = await asyncio.to_thread(_gunzip, data) if encoding == "gzip" else data
                read = partial(self._read, ctx, data, media_type)
                readings = read() if len(data) <= _BYTES_READ_INLINE else await asyncio.to_thread(read)
                del data, read
            await receipts.pass_on_new(ctx, readings.found)
        finally:
            self._in_hand -= size
        return _success(
            media_type, [ctx.redactor.text(it) for it in readings.problems[:3]], len(readings.problems)
        )

    def _read(self, ctx: Context, data: bytes, media_type: str) -> reader.Readings:
        if media_type == _JSON:
            readings = reader.read(spans.from_json(data))
        else:
            from reknit_services.common.otlp import protobuf

            readings = reader.read(protobuf.decode(data))
        self._inputs.redact(readings.found, ctx.settings, ctx.redactor)
        return readings


def refusal(request: Request, status: int, message: str, headers: Mapping[str, str] | None) -> Response:
    """Answer with a `Status`, in the encoding of the request."""
    if _media_type(request) != _PROTOBUF:
        return JSONResponse({"message": message}, status, headers)
    from reknit_services.common.otlp import protobuf

    return Response(protobuf.refusal(message), status, headers, _PROTOBUF)


def _success(media_type: str, problems: list[str], rejected: int) -> Response:
    message = "; ".join(problems)
    if media_type == _JSON:
        partial = {"rejectedSpans": str(rejected), "errorMessage": message}
        return JSONResponse({"partialSuccess": partial} if rejected else {})
    from reknit_services.common.otlp import protobuf

    return Response(protobuf.partial_success(rejected, message) if rejected else b"", media_type=_PROTOBUF)


def _media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _gunzip(data: bytes) -> bytes:
    try:
        plain = GzipFile(fileobj=BytesIO(data)).read(limits.TRACES_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise Rejected(f"the body is not gzip: {error}") from None
    if len(plain) > limits.TRACES_BYTES:
        raise HTTPException(413, _TOO_LARGE)
    return plain
