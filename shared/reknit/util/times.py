"""The clock, and reading and writing instants. Inside reknit an instant is Unix seconds."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

HOUR = 3600
DAY = 24 * HOUR

now: Callable[[], float] = time.time
"""The one wall clock. Call it as `times.now()`, so that a test can move it."""

_MILLISECONDS_FROM = 1e11  # as seconds this is the year 5138; as milliseconds, 1973


def correct(seconds: float) -> None:
    """Set `now` that far ahead of this machine's clock."""
    global now
    now = (lambda: time.time() + seconds) if seconds else time.time


def parse(value: float | str) -> float:
    """Read Unix seconds, Unix milliseconds or ISO 8601 (UTC unless it names a zone)."""
    try:
        number = _number(value)
    except (ValueError, OverflowError):
        number = -1
    seconds = number / 1000 if number >= _MILLISECONDS_FROM else number
    if not 0 <= seconds < _MILLISECONDS_FROM:
        raise ValueError(f"{str(value)[:40]!r} is not Unix seconds, Unix milliseconds or ISO 8601")
    return seconds


def _number(value: float | str) -> float:
    try:
        return float(value)
    except ValueError:
        moment = datetime.fromisoformat(str(value).strip())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def iso(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def date(seconds: float) -> str:
    return iso(seconds)[:10]


def ago(instant: float) -> str:
    seconds = now() - instant
    size, unit = next(
        pair for pair in ((86400, "d"), (3600, "h"), (60, "m"), (1, "s")) if max(abs(seconds), 1) >= pair[0]
    )
    return f"{int(seconds / size)}{unit} ago" if seconds >= 0 else f"in {int(-seconds / size)}{unit}"
