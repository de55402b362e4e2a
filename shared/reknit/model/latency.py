"""Histograms of durations, with three buckets to each doubling. A percentile is within 13% of the truth."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

_STEP = 2 ** (1 / 3)

BOUNDS_MS = [2 ** (number / 3) for number in range(-30, 73)]
"""Each bucket's upper bound, from a microsecond to over four hours. They are part of the stored format."""

_bucket = partial(bisect_left, BOUNDS_MS[:-1])


class Percentiles(msgspec.Struct):
    """Percentiles of latency, in milliseconds."""

    p50: float
    p95: float
    p99: float


def add(sample: Sequence[float], count: int, *histograms: dict[int, int]) -> None:
    """Count `count` calls, whose durations are spread as those of the sample are."""
    seen, size = 0, len(sample)
    for bucket, share in sorted(Counter(map(_bucket, sample)).items()):
        if calls := (seen + share) * count // size - seen * count // size:
            for histogram in histograms:
                histogram[bucket] = histogram.get(bucket, 0) + calls
        seen += share


def percentiles(histogram: Mapping[int, int]) -> Percentiles | None:
    if not (calls := sum(histogram.values())):
        return None
    found: list[float] = []
    seen, wanted = 0, [50, 95, 99]
    for bucket, count in sorted(histogram.items()):
        seen += count
        while wanted and 100 * seen >= wanted[0] * calls:
            del wanted[0]
            found.append(float(f"{BOUNDS_MS[bucket] / _STEP**0.5:.3g}"))
    return Percentiles(*found)
