"""The rule by which failures open a circuit. The breaker and each process apply the same one."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import TYPE_CHECKING

import msgspec

from reknit.util.text import plural
from reknit.util.times import DAY

if TYPE_CHECKING:  # pydantic would double the time that a command takes to start
    from reknit.settings import MonitorConfig

_SLICES = 20
_CALLERS_KEPT = 100
_FIRST_WAIT = 15

Failures = tuple[float, int]
"""A time, and how many calls failed then."""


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
        """Return the commonest bug, unless most of the failures were transient."""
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


class CallerFailures(msgspec.Struct):
    """Failures of dependencies that may be one caller's own trouble, such as its key or its quota.

    They count against that caller at once, and against everyone only when enough callers have had them
    with no success in between.
    """

    streaks: dict[str, Streak] = {}
    held: dict[str, list[Failures]] = {}  # since the skill's last success, and not yet counted for everyone

    def succeed(self, *callers: str) -> None:
        self.held = {}
        for caller in callers:
            self.streaks.pop(caller, None)

    def fail(
        self,
        caller: str,
        failures: list[Failures],
        fingerprint: str,
        config: "MonitorConfig",
        *,
        denied: bool,
    ) -> tuple[Trip | None, list[Failures]]:
        """Return the trip of this caller's own circuit if any, and the failures that now count for all."""
        streak = self.streaks.pop(caller, None) or Streak()
        for ts, count in failures:
            streak.add(ts, count, fingerprint, config)
        if not (trip := streak.trip(config)):
            self.streaks = dict([*self.streaks.items(), (caller, streak)][-_CALLERS_KEPT:])
        self.held[caller] = [*self.held.get(caller, []), *failures][-config.fail_threshold :]
        enough = 5 if denied else 2  # keys expire one by one, and outages are shared
        if len(self.held) < enough:
            return trip, []
        oldest = failures[-1][0] - config.window_seconds
        shared = sorted(each for held in self.held.values() for each in held if each[0] >= oldest)
        self.held = {who: [] for who in list(self.held)[-enough:]}
        return trip, shared


def outage_wait(retry_after: float | None, failed_probes: int, config: "MonitorConfig") -> float:
    """Return how long to wait before probing a skill whose trouble may pass by itself."""
    if retry_after is not None:
        return min(retry_after, DAY)
    return float(min(_FIRST_WAIT * 2 ** min(failed_probes, 30), config.cooldown_seconds))
