"""Measured figures, which are absent rather than zero when there is nothing to measure."""

from collections.abc import Iterable
from statistics import fmean

from reknit.model.recovery import Tally


def mean(values: Iterable[float]) -> float | None:
    measured = list(values)
    return round(fmean(measured), 3) if measured else None


def tally(outcomes: Iterable[bool]) -> Tally:
    seen = list(outcomes)
    return Tally(len(seen), sum(seen), mean(seen))
