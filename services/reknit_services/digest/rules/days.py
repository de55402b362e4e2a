"""Counting a UTC day's outcomes, and summing them up."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from reknit.model.change import Change, Effect, Put
from reknit.model.digests import DailyDigest, DigestWritten, RoleSummary
from reknit.model.lessons import LISTED, CountedOutcome, Entry, Lesson
from reknit.model.outcomes import Outcome
from reknit.model.places import Record, Table
from reknit.model.streams import MEMORY
from reknit.util import times
from reknit.util.text import one_line, plural
from reknit.util.times import DAY

_LESSONS_COUNTED = 2000  # for a role; the outcomes past these are still counted, but not by lesson
_ROLES_SHOWN = 200
_QUOTED = 3
_LATE_ARRIVALS = 1.0
_KEPT = 365 * DAY


class RoleDay(Record):
    """One role's outcomes on one day."""

    date: str
    role: str
    outcomes: dict[Outcome, int] = {}
    lessons: dict[str, int] = {}


class Day(Record):
    date: str
    write_at: float | None
    opens_next: bool = False  # set from the first day that the worker ran, so that none is skipped
    written_at: float | None = None
    touches: int = 0
    mentions: list[str] = []

    def due(self) -> float:
        return self.write_at or (self.written_at or 0) + _KEPT


ROLE_DAYS = Table("day-sheets", RoleDay)
DAYS = Table("days", Day)


def end_of(date: str) -> float:
    return times.parse(date) + DAY


def count(
    role_day: RoleDay | None, date: str, role: str, outcomes: Iterable[CountedOutcome]
) -> Change[RoleDay]:
    role_day = role_day or RoleDay(date, role)
    for counted in outcomes:
        role_day.outcomes[counted.outcome] = role_day.outcomes.get(counted.outcome, 0) + 1
        has_room = len(role_day.lessons) < _LESSONS_COUNTED
        if counted.lesson and (has_room or counted.lesson in role_day.lessons):
            role_day.lessons[counted.lesson] = role_day.lessons.get(counted.lesson, 0) + 1
    return Change(role_day)


def open_day(day: Day | None, date: str) -> Change[Day] | None:
    if day and day.opens_next:
        return None
    day = day or Day(date, None)
    day.opens_next, day.write_at = True, day.write_at or end_of(date)
    return Change(day)


def touch(day: Day | None, date: str, now: float) -> Change[Day] | None:
    """Schedule a day to be written after outcomes were counted for it, however late they came."""
    if day and day.write_at and now < end_of(date):
        return None
    day = day or Day(date, None)
    day.write_at = day.write_at or max(end_of(date), now + _LATE_ARRIVALS)
    day.touches += 1
    return Change(day)


def write(day: Day | None, daily: DailyDigest, mentions: list[str], touches: int, now: float) -> Change[Day]:
    """Publish a day's digest. If `touches` has moved since the counts were read, schedule it again."""
    day = day or Day(daily.date, None)
    end = end_of(day.date)
    day.write_at = end if now < end else None if day.touches == touches else now + _LATE_ARRIVALS
    day.written_at, day.mentions = now, mentions
    written = DigestWritten(
        name=day.date, summary=f"Summed up {plural(daily.count, 'outcome')} of {day.date}"
    )
    return Change(day, _put(day.date, daily), written)


def forget(day: Day | None) -> Change[Day] | None:
    return Change(None, _put(day.date, None)) if day and not day.write_at else None


def _put(date: str, daily: DailyDigest | None) -> Effect:
    return Put(MEMORY, ("lessons_daily", date), daily)


def summarise(
    date: str, role_days: Iterable[RoleDay], lessons: Mapping[str, Lesson]
) -> tuple[DailyDigest, list[str]]:
    """Return the digest, and the ids of the lessons that it shows or quotes."""
    busiest = sorted(role_days, key=lambda role_day: (-sum(role_day.outcomes.values()), role_day.role))
    shown = busiest[:_ROLES_SHOWN]
    by_role: dict[str, list[Entry]] = defaultdict(list)
    for role_day in shown:
        for id, times_seen in Counter(role_day.lessons).most_common():
            if (lesson := lessons.get(id)) and not lesson.is_banned:
                by_role[role_day.role].append(replace(lesson.entry(), count=times_seen))
    roles = {role_day.role: _summary(role_day, by_role[role_day.role]) for role_day in shown}
    listed = sorted((entry for entries in by_role.values() for entry in entries), key=_rank)[:LISTED]
    daily = DailyDigest(
        date=date,
        summary="\n".join(f"{role}: {of.summary}" for role, of in roles.items())
        or "No orders were reported.",
        count=sum(sum(role_day.outcomes.values()) for role_day in busiest),
        lessons=sorted(listed, key=lambda entry: entry.ts),
        roles=roles,
    )
    quoted = [entry for entries in by_role.values() for entry in _top(entries)]
    return daily, sorted({entry.id for entry in (*listed, *quoted)})


def _summary(role_day: RoleDay, entries: list[Entry]) -> RoleSummary:
    counts = Counter(role_day.outcomes)
    totals = f"{counts['completed']:,} completed, {counts['failed']:,} failed, {counts['refused']:,} refused."
    points = [f"({entry.count:,}x) {one_line(entry.summary, 300)}" for entry in _top(entries)]
    return RoleSummary(
        completed=counts["completed"],
        failed=counts["failed"],
        refused=counts["refused"],
        summary=" ".join([totals, *points]),
    )


def _top(entries: list[Entry]) -> list[Entry]:
    return sorted(entries, key=_rank)[:_QUOTED]


def _rank(entry: Entry) -> tuple[bool, int]:
    return entry.outcome == "completed", -entry.count
