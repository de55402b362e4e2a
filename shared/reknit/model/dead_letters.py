"""Messages that a worker gave up on."""

import msgspec

RETRY_HEADER = "Reknit-Retry-For"
"""On a retried message, names the one subscription that should take it."""


class DeadLetter(msgspec.Struct, kw_only=True):
    id: str
    ts: float
    worker: str
    subscription: str
    subject: str
    reason: str
    body: str  # redacted
    whole: bool  # False if the body was trimmed, and so cannot be retried
