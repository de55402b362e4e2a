"""Counts over time, in periods that get longer as they get older, so that two weeks stay small.

A timeline is a dict from the start of each period, in Unix seconds, to its counts.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self, TypeVar

import msgspec

from reknit.util.times import DAY, HOUR

FINEST = 300  # seconds
MOST_PERIODS = 120  # more than a coarsened timeline has

# How long periods of each length are kept. The lengths are part of the stored format.
_GRAINS = ((FINEST, HOUR), (HOUR, 2 * DAY), (6 * HOUR, 7 * DAY), (DAY, 14 * DAY))


class Period(msgspec.Struct, array_like=True, gc=False):
    """A skill's calls in one period."""

    calls: int = 0
    faults: int = 0  # failures that were not expected
    timed: int = 0
    total_ms: float = 0
    latency: dict[int, int] = {}  # a histogram of `reknit.model.latency`
    refused: int = 0  # by a quarantine, and so not among the calls

    def __add__(self, other: Self) -> "Period":
        return total((self, other))


def total(periods: Iterable[Period]) -> Period:
    summed = Period()
    for each in periods:
        summed.calls += each.calls
        summed.faults += each.faults
        summed.timed += each.timed
        summed.total_ms += each.total_ms
        summed.refused += each.refused
        for bucket, count in each.latency.items():
            summed.latency[bucket] = summed.latency.get(bucket, 0) + count
    return summed


C = TypeVar("C", int, Period)


def start_of(ts: float, length: int = FINEST) -> int:
    return int(ts) // length * length


def coarsened(timeline: Mapping[int, C], now: float) -> dict[int, C]:
    """Join the periods that have grown too old for their length, and drop the oldest."""
    longer = [length for length, _ in _GRAINS[1:]] + [DAY]
    edges = [(start_of(now - kept, up), length) for (length, kept), up in zip(_GRAINS, longer, strict=True)]
    joined: dict[int, C] = {}
    for start, counts in timeline.items():
        for edge, length in edges:
            if start >= edge:
                key = start - start % length
                joined[key] = joined[key] + counts if key in joined else counts
                break
    return joined


@dataclass(frozen=True)
class Range:
    """The last hour, day or week, in whole steps. It reaches back to the start of its first step."""

    name: str
    seconds: int
    step: int

    def start(self, now: float) -> int:
        return start_of(now - self.seconds, self.step)

    def within(self, timeline: Mapping[int, C], now: float) -> list[C]:
        first = self.start(now)
        return [counts for start, counts in timeline.items() if start >= first]

    def steps(self, timeline: Mapping[int, C], now: float) -> dict[int, list[C]]:
        """Return the periods of each step, by its start."""
        steps: dict[int, list[C]] = {start: [] for start in range(self.start(now), int(now) + 1, self.step)}
        for start, counts in timeline.items():
            steps.get(start_of(start, self.step), []).append(counts)
        return steps


LAST_HOUR, LAST_DAY = Range("hour", HOUR, FINEST), Range("day", DAY, HOUR)
LAST_WEEK = Range("week", 7 * DAY, 6 * HOUR)
RANGES = {it.name: it for it in (LAST_HOUR, LAST_DAY, LAST_WEEK)}
