"""Recording when and where an error occurs, and where a skill succeeds, within fixed bounds."""

from collections.abc import Iterable

from reknit import limits
from reknit.model import timeline
from reknit.model.calls import Call
from reknit.model.ledger import ErrorCount, Run, SkillRecord, Spread
from reknit.util.text import trim
from reknit.util.times import DAY, HOUR

_VERSIONS, _NODES, _CALLERS = 6, 20, 6  # for each error
_FREQUENT, _NEWEST = 40, 20  # the errors of one skill that have a spread
_WORKING_NODES, _WORKING_VERSIONS = 50, 10


def recent(call: Call, ts: float) -> int:
    """Return how many of a call's count to put at its time. An imported count may go back a long way."""
    return call.count if call.first_ts is None or ts - call.first_ts < DAY else 1


def add(error: ErrorCount, call: Call, ts: float, caller: str, title: str) -> None:
    """Count a failure. `caller` and `title` are redacted."""
    spread = error.spread = error.spread or Spread(title)
    spread.count += call.count
    _tally(spread.periods, [(timeline.start_of(ts), recent(call, ts))])
    _name(spread.versions, call.version, call.count, _VERSIONS)
    _name(spread.nodes, call.node, call.count, _NODES)
    _name(spread.callers, caller, call.count, _CALLERS)


def merge(kept: ErrorCount, gone: ErrorCount) -> None:
    if not (other := gone.spread):
        return
    spread = kept.spread = kept.spread or Spread()
    spread.count += other.count
    _tally(spread.periods, other.periods.items())
    for own, added, limit in (
        (spread.versions, other.versions, _VERSIONS),
        (spread.nodes, other.nodes, _NODES),
        (spread.callers, other.callers, _CALLERS),
    ):
        for name, count in added.items():
            _name(own, name, count, limit)


def tidy(record: SkillRecord, now: float) -> None:
    """Coarsen a skill's timelines, all at once so that their periods match, and bound its spreads."""
    if record.coarsened_at // HOUR != now // HOUR or len(record.periods) > timeline.MOST_PERIODS:
        record.periods, record.coarsened_at = timeline.coarsened(record.periods, now), now
        for spread in filter(None, (it.spread for it in record.errors.values())):
            spread.periods = timeline.coarsened(spread.periods, now)
    if sum(bool(it.spread) for it in record.errors.values()) > _FREQUENT + _NEWEST:
        frequent = record.listed(_FREQUENT)
        others = (it for key, it in record.errors.items() if it.spread and key not in frequent)
        for error in sorted(others, key=lambda it: it.arrived)[:-_NEWEST]:
            error.spread = None


def note_successes(record: SkillRecord, runs: Iterable[Run]) -> None:
    nodes, versions = record.node_successes, record.version_successes
    for run in runs:
        if run.fingerprint is None:
            if run.node and run.ts > nodes.get(run.node, 0):
                nodes[run.node] = run.ts
            if run.version and run.ts > versions.get(run.version, 0):
                versions[run.version] = run.ts
    for known, limit in ((nodes, _WORKING_NODES), (versions, _WORKING_VERSIONS)):
        for name in sorted(known, key=known.__getitem__)[:-limit]:
            del known[name]


def _tally(periods: dict[int, int], added: Iterable[tuple[int, int]]) -> None:
    for start, count in added:
        periods[start] = periods.get(start, 0) + count


def _name(counts: dict[str, int], name: str | None, count: int, limit: int) -> None:
    """Count under a name. At the limit, a new name takes the place of the rarest."""
    if not name:
        return
    name = trim(name, limits.NAME_BYTES)
    if name not in counts and len(counts) >= limit:
        del counts[min(counts, key=counts.__getitem__)]
    counts[name] = counts.get(name, 0) + count
