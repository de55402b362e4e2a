"""The trace that the running code belongs to."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from reknit.util import trace_ids

_NAMED: ContextVar[str | None] = ContextVar("reknit_trace_id", default=None)

_log = logging.getLogger("reknit")


@contextmanager
def named(given: object) -> Iterator[None]:
    """Put the calls of a block in a trace. A bad id only warns, since it often comes from a request."""
    trace_id = trace_ids.parse(given)
    if given and not trace_id:
        _log.warning("%.80r is not a W3C trace id, which has 32 hex digits, so it is ignored", given)
    token = _NAMED.set(trace_id or _NAMED.get())
    try:
        yield
    finally:
        _NAMED.reset(token)


def current() -> str | None:
    """Return the trace that was named, or else that of the current OpenTelemetry span."""
    if trace_id := _NAMED.get():
        return trace_id
    with suppress(Exception):  # the library is not loaded, or not yet whole
        return trace_ids.parse(
            sys.modules["opentelemetry.trace"].get_current_span().get_span_context().trace_id
        )
    return None
