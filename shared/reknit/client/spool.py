"""Calls on their way to the bus, and the folder in which they wait while it is down.

The spool is shared by all of a user's processes. Calls are appended to one file, which is sealed
when it is large or about to be sent. Each has a `producer` and `seq`, so sending it twice is harmless.
"""

import json
import logging
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from reknit import limits
from reknit.bus import Bus
from reknit.errors import Rejected, Stalled
from reknit.model.calls import Call
from reknit.util import codec, files, names, tasks

Line = bytes
"""A skill's escaped name, a space, and one call as JSON."""

_BATCH_BYTES = 256 * limits.KIB
_SEGMENT_BYTES = limits.MIB
_ACK_SECONDS = 2
_SUCCESS = b' {"ok":true'

_log = logging.getLogger("reknit")


def line(skill: str, call: Call) -> Line:
    return b"%s %s" % (names.escape(skill).encode(), codec.encode(call))


async def publish(bus: Bus, lines: Sequence[Line]) -> list[Line]:
    """Send calls, each skill's in order, and return those that the bus did not confirm."""
    by_skill: dict[bytes, list[bytes]] = defaultdict(list)
    for each in lines:
        skill, _, call = each.partition(b" ")
        by_skill[skill].append(call)

    async def send(skill: bytes, calls: list[bytes]) -> None:
        for batch in list(_batches(calls, min(_BATCH_BYTES, bus.max_payload))):
            try:
                await bus.store(
                    f"reknit.call.{skill.decode()}", b"[%s]" % b",".join(batch), timeout=_ACK_SECONDS
                )
            except Rejected as refusal:
                _log.warning("The bus refused %d calls of %s: %s", len(batch), skill.decode(), refusal)
            del calls[: len(batch)]

    with suppress(Stalled):
        await tasks.each(send(skill, calls) for skill, calls in by_skill.items())
    return [b"%s %s" % (skill, call) for skill, calls in by_skill.items() for call in calls]


def _batches(calls: list[bytes], limit: int) -> Iterator[list[bytes]]:
    start, size = 0, 2
    for end, call in enumerate(calls):
        if end > start and size + len(call) > limit:
            yield calls[start:end]
            start, size = end, 2
        size += len(call) + 1
    yield calls[start:]


class Spool:
    def __init__(self, home: Path, limit: int = limits.SPOOL_BYTES) -> None:
        self.folder = home / "spool"
        self._open = self.folder / "open"
        self._dropped = self.folder / "dropped.json"
        self._limit = limit

    def append(self, lines: Sequence[Line], *, sync: bool = True) -> None:
        with self._locked():
            with os.fdopen(os.open(self._open, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
                file.write(b"\n%s\n" % b"\n".join(lines))  # the first newline ends a line left torn
                file.flush()
                if sync:
                    os.fsync(file.fileno())
            if self._open.stat().st_size >= min(_SEGMENT_BYTES, self._limit // 8):
                self._seal()
                self._make_room()

    def size(self) -> int:
        total = 0
        for path in (*self._segments(), self._open):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
        return total

    async def send_some(self, bus: Bus) -> bool:
        """Send the oldest file, and return whether there was one and the bus took it."""
        if not self._segments() and self._open.exists():
            with self._locked():
                self._seal()
        for segment in self._segments()[:1]:
            with suppress(FileNotFoundError):  # another process has sent it
                if await publish(bus, _read(segment)):
                    return False
                segment.unlink()
            return True
        return False

    def take_dropped(self) -> Counter[str]:
        """Return how many successes and failures were dropped for lack of room, since this was last asked."""
        if not self._dropped.exists():
            return Counter()
        with self._locked():
            dropped = self.dropped()
            self._dropped.unlink(missing_ok=True)
        return dropped

    def dropped(self) -> Counter[str]:
        with suppress(OSError, ValueError):
            return Counter(json.loads(self._dropped.read_bytes()))
        return Counter()

    def _segments(self) -> list[Path]:
        return sorted(self.folder.glob("*.calls"))

    def _seal(self) -> None:
        with suppress(FileNotFoundError):
            self._open.rename(self.folder / f"{time.time_ns():020}.calls")

    def _make_room(self) -> None:
        """Drop the oldest successes; only when none are left, the oldest failures."""
        excess = self.size() - (self._limit - self._limit // 8)
        dropped: Counter[str] = Counter()
        mixed = [path for path in self._segments() if ".failures" not in path.name]
        while excess > 0 and (segment := mixed.pop(0) if mixed else next(iter(self._segments()), None)):
            with suppress(FileNotFoundError):
                lines, excess = _read(segment), excess - segment.stat().st_size
                kept = [] if ".failures" in segment.name else [it for it in lines if not _is_success(it)]
                if kept:
                    data = b"\n".join(kept)
                    files.write_atomically(segment.with_suffix(".failures.calls"), data, private=True)
                    excess += len(data)
                segment.unlink()
                dropped += _count_outcomes(lines) - _count_outcomes(kept)
        if dropped:
            files.write_atomically(self._dropped, codec.encode(dict(self.dropped() + dropped)), private=True)
            _log.warning("The spool is full, so calls were dropped: %s", dict(dropped))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        from filelock import FileLock  # not at the top: it is slow to import, and most processes never spool

        with FileLock(self.folder / "lock", mode=0o600).acquire(poll_interval=0.001):
            yield


def _read(segment: Path) -> list[Line]:
    """Return the whole lines. A torn one belongs to a write that never returned."""
    whole = []
    for each in segment.read_bytes().split(b"\n"):
        skill, _, call = each.partition(b" ")
        with suppress(Rejected, UnicodeDecodeError):
            if names.escape(names.unescape(skill.decode())) == skill.decode() and codec.loads(call):
                whole.append(each)
    return whole


def _is_success(each: Line) -> bool:
    return each.startswith(_SUCCESS, each.index(b" "))


def _count_outcomes(lines: Sequence[Line]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for each in lines:
        call = codec.loads(each.partition(b" ")[2])
        counts["successes" if call["ok"] else "failures"] += call.get("count", 1)
    return counts
