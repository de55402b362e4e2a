"""The rule by which failures open a circuit. The breaker and each process apply the same one."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from reknit.text import plural

if TYPE_CHECKING:  # pydantic would double the time that a command takes to start
    from reknit.settings import MonitorConfig

_SLICES = 20


class Slice(msgspec.Struct, array_like=True):
    start: float
    successes: int = 0
    failures: int = 0


class Streak(msgspec.Struct, array_like=True):
    """Failures in a row, oldest first: their times, each with its fingerprint."""

    failures: list[tuple[float, str]] = []

    def add(self, ts: float, count: int, fingerprint: str, config: "MonitorConfig") -> None:
        self.failures += [(ts, fingerprint)] * min(count, config.fail_threshold)
        recent = self.failures[-config.fail_threshold :]
        self.failures = [failure for failure in recent if failure[0] >= ts - config.window_seconds]

    def trip(self, config: "MonitorConfig") -> "Trip | None":
        if len(self.failures) < config.fail_threshold:
            return None
        count = len(self.failures)
        return Trip(f"{plural(count, 'failure')} in a row", count, self.failures[0][0], self.culprits())

    def culprits(self) -> tuple[str, ...]:
        return tuple(fingerprint for _, fingerprint in reversed(self.failures))


@dataclass(frozen=True)
class Trip:
    reason: str
    failures: int
    since: float  # the first counted failure
    culprits: tuple[str, ...]  # the fingerprints of the latest ones, newest first

    def culprit(self, deterministic: Container[str]) -> str:
        """The commonest bug, unless most of the failures were transient."""
        bugs = [each for each in self.culprits if each in deterministic]
        others = [each for each in self.culprits if each not in deterministic]
        return Counter(bugs if len(bugs) >= len(others) else others).most_common(1)[0][0]


class Window(msgspec.Struct):
    """The calls of the last `window_seconds`, in a fixed amount of room."""

    slices: list[Slice] = []
    streak: Streak = msgspec.field(default_factory=Streak)
    latest: Streak = msgspec.field(default_factory=Streak)  # whatever succeeded in between

    def succeed(self, ts: float, count: int, config: "MonitorConfig") -> None:
        self._slice(ts, config).successes += count
        self.streak.failures = [failure for failure in self.streak.failures if failure[0] > ts]

    def fail(self, ts: float, count: int, fingerprint: str, config: "MonitorConfig") -> None:
        self._slice(ts, config).failures += count
        self.streak.add(ts, count, fingerprint, config)
        self.latest.add(ts, count, fingerprint, config)

    def failures(self, since: float = 0) -> int:
        return sum(part.failures for part in self.slices if part.start >= since)

    def trip(self, config: "MonitorConfig") -> Trip | None:
        if in_a_row := self.streak.trip(config):
            return in_a_row
        failures = self.failures()
        calls = failures + sum(part.successes for part in self.slices)
        if not self.latest.trip(config) or failures < config.fail_rate * calls:
            return None
        reason = f"{failures:,} of {plural(calls, 'call')} failed within {config.window_seconds:g} s"
        return Trip(reason, failures, self.latest.failures[0][0], self.latest.culprits())

    def _slice(self, ts: float, config: "MonitorConfig") -> Slice:
        if not self.slices or ts - self.slices[-1].start >= config.window_seconds / _SLICES:
            self.slices = [part for part in self.slices if part.start >= ts - config.window_seconds]
            self.slices.append(Slice(ts))
        return self.slices[-1]
