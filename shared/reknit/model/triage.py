"""What the ledger's counts say about an error: whether it is new or rising, and where it is confined."""

from math import sqrt
from typing import Literal

from reknit.model.ledger import ErrorCount, SkillRecord
from reknit.model.timeline import LAST_HOUR, Range, start_of
from reknit.util.times import DAY

Trend = Literal["new", "rising"]

_FEWEST = 3  # occurrences from which to conclude anything


def occurrences(error: ErrorCount, span: Range, now: float) -> int:
    """Count an error in a range. For an older error that lacks a timeline, this is a lower bound."""
    start = span.start(now)
    if error.first_seen >= start:
        return error.count
    recorded = sum(span.within(error.spread.periods, now)) if error.spread else 0
    return max(recorded, int(error.last_seen >= start))


def trend(record: SkillRecord, error: ErrorCount, span: Range, now: float) -> Trend | None:
    """Return whether an error began in a range, or has risen in that range or in the last hour."""
    if error.first_seen >= now - span.seconds:
        return "new"
    return "rising" if any(_has_risen(record, error, it, now) for it in {span, LAST_HOUR}) else None


def _has_risen(record: SkillRecord, error: ErrorCount, span: Range, now: float) -> bool:
    """Return whether its share of calls has doubled, by more than three standard deviations."""
    if not error.spread or (recent := occurrences(error, span, now)) < _FEWEST:
        return False
    start = span.start(now)
    earlier = [it for it in error.spread.periods if it < start]
    if not earlier and error.spread.count < error.count:  # its past was not recorded
        return False
    began = min(earlier, default=start_of(error.first_seen, DAY))
    calls_before = sum(it.calls for at, it in record.periods.items() if began <= at < start)
    share = sum(map(error.spread.periods.__getitem__, earlier)) / max(calls_before, 1)
    usual = share * sum(it.calls for it in span.within(record.periods, now))
    return recent >= 2 * usual and recent - usual >= 3 * sqrt(usual)


def confined_to(record: SkillRecord, error: ErrorCount) -> dict[str, str]:
    """Return the one `version` and the one `node` that have every occurrence, if others are known to work.

    Another node must have succeeded since the error began. Another version may have done so at any time.
    """
    if not error.spread or error.count < _FEWEST:
        return {}
    working_nodes = {node for node, ts in record.node_successes.items() if ts >= error.first_seen}
    return {
        what: name
        for what, counts, working in (
            ("version", error.spread.versions, record.version_successes.keys()),
            ("node", error.spread.nodes, working_nodes),
        )
        for name, count in counts.items()
        if count == error.count and working - {name}
    }


def describe(confined: dict[str, str]) -> str:
    """Put what `confined_to` returned into a sentence."""
    places = " and ".join(f"on {what} {name}" for what, name in confined.items())
    return places and f"It has occurred only {places}."
