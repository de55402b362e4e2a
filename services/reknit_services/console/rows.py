"""Skills, errors and tickets over a range of time, as the pages and the metrics show them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from reknit.model import latency, timeline, triage
from reknit.model.circuits import BREAKERS
from reknit.model.health import Summary
from reknit.model.ledger import EVIDENCE, SKILL_RECORDS, ErrorCount, SkillRecord, Spread
from reknit.model.tickets import PRIORITIES, TICKETS, Priority, Ticket
from reknit.model.timeline import LAST_HOUR, Range
from reknit.runtime import Context
from reknit.util import tasks
from reknit_services.common import skill_queries


@dataclass(frozen=True)
class Bar:
    """One step of a chart."""

    start: float
    calls: int
    failures: int
    p50: float = 0
    p95: float = 0


def _bars(record: SkillRecord, span: Range, now: float, failures: Mapping[int, int] | None) -> list[Bar]:
    own = span.steps(failures or {}, now)
    bars = []
    for start, periods in span.steps(record.periods, now).items():
        step = timeline.total(periods)
        ms = latency.percentiles(step.latency)
        failed = step.faults if failures is None else sum(own[start])
        bars.append(Bar(start, step.calls, failed, *((ms.p50, ms.p95) if ms else ())))
    return bars


@dataclass
class ErrorRow:
    record: SkillRecord
    fingerprint: str
    span: Range
    now: float

    def __post_init__(self) -> None:
        self.error: ErrorCount = self.record.errors[self.fingerprint]
        self.spread = self.error.spread or Spread()
        self.title = self.spread.title  # `add_titles` supplies one that is missing

    @cached_property
    def count(self) -> int:
        return triage.occurrences(self.error, self.span, self.now)

    @cached_property
    def trend(self) -> triage.Trend | None:
        return triage.trend(self.record, self.error, self.span, self.now)

    @cached_property
    def urgency(self) -> tuple[bool, bool, bool, int]:
        """Sorting by this puts first what is new or rising, above all in the last hour."""
        is_fresh = self.trend and triage.trend(self.record, self.error, LAST_HOUR, self.now)
        return self.error.fault == "caller", not is_fresh, not self.trend, -self.count

    @property
    def confined_to(self) -> dict[str, str]:
        return triage.confined_to(self.record, self.error)

    @property
    def bars(self) -> list[Bar]:
        return _bars(self.record, self.span, self.now, self.spread.periods)


def errors_of(records: Iterable[SkillRecord], span: Range, now: float) -> list[ErrorRow]:
    """Return the errors that have occurred in a range, the most urgent first."""
    since = span.start(now)
    rows = (
        ErrorRow(it, key, span, now)
        for it in records
        for key, error in it.errors.items()
        if error.last_seen >= since
    )
    return sorted(rows, key=lambda it: it.urgency)


async def add_titles(ctx: Context, rows: Iterable[ErrorRow]) -> None:
    async def add(row: ErrorRow) -> None:
        evidence = await ctx.get(EVIDENCE, (row.record.skill, row.fingerprint))
        row.title = f"{evidence.error_type}: {evidence.error_message}" if evidence else row.fingerprint

    await tasks.each(add(it) for it in rows if not it.title)


@dataclass
class SkillRow:
    record: SkillRecord
    summary: Summary
    span: Range
    now: float

    def __post_init__(self) -> None:
        self._periods = self.span.within(self.record.periods, self.now)
        self.calls = sum(it.calls for it in self._periods)
        self.failures = sum(it.faults for it in self._periods)
        self.errors = errors_of([self.record], self.span, self.now)

    @property
    def worst(self) -> ErrorRow | None:
        """The skill's most urgent error, leaving out callers' mistakes."""
        return next((it for it in self.errors if it.error.fault != "caller"), None)

    @property
    def urgency(self) -> tuple[bool, bool, int, int]:
        _, is_stale, is_steady, _ = self.worst.urgency if self.worst else (True,) * 4
        return is_stale, is_steady, self.summary.urgency[0], -self.failures

    @property
    def failure_rate(self) -> float:
        return self.failures / max(self.calls, 1)

    @cached_property
    def total(self) -> timeline.Period:
        return timeline.total(self._periods)

    @property
    def latency(self) -> latency.Percentiles | None:
        return latency.percentiles(self.total.latency)

    @property
    def bars(self) -> list[Bar]:
        return _bars(self.record, self.span, self.now, None)


async def skills(ctx: Context, span: Range) -> list[SkillRow]:
    """Return every skill, the most urgent first."""
    summaries, now = await skill_queries.summaries(ctx), ctx.now()
    return sorted((SkillRow(*it, span, now) for it in summaries), key=lambda it: it.urgency)


@dataclass(frozen=True)
class TicketRow:
    ticket: Ticket
    record: SkillRecord
    priority: Priority
    occurrences: int
    error: ErrorRow | None  # None once the ledger has pruned it

    @property
    def last_seen(self) -> float:
        return self.error.error.last_seen if self.error else self.ticket.opened_at

    @property
    def is_settled(self) -> bool:
        """Whether it is ignored, or was resolved after its error was last seen."""
        ticket = self.ticket
        is_a_bug = not self.error or self.error.error.fault == "skill"
        is_fixed = ticket.status == "resolved" and is_a_bug and self.last_seen <= ticket.changed_at
        return is_fixed or ticket.status == "ignored"

    @property
    def urgency(self) -> tuple[bool, bool, int, int]:
        is_steady = not (self.error and self.error.trend)
        return not self.ticket.pending, is_steady, PRIORITIES.index(self.priority), -self.occurrences


async def tickets(ctx: Context, span: Range) -> list[TicketRow]:
    """Return every ticket, with the priority and the count that its own page gives, the most urgent first."""
    records = {it.skill: it for it in (await ctx.mirrored(SKILL_RECORDS)).values()}
    breakers = (await ctx.mirrored(BREAKERS)).values()
    quarantined = {it.skill for it in breakers if it.quarantines and it.view().quarantined}
    rows, now = [], ctx.now()
    for it in (await ctx.mirrored(TICKETS)).values():
        record = records.get(it.skill) or SkillRecord(it.skill)
        error = ErrorRow(record, it.fingerprint, span, now) if it.fingerprint in record.errors else None
        priority = it.priority_in(record, it.skill in quarantined)
        rows.append(TicketRow(it, record, priority, it.occurrences_in(record), error))
    return sorted(rows, key=lambda it: it.urgency)


def pressing(errors: Iterable[ErrorRow], known: Iterable[TicketRow]) -> list[ErrorRow]:
    """Return the errors that are new or rising, leaving out callers' mistakes and what is dealt with."""
    settled = {it.ticket.fingerprint for it in known if it.is_settled}
    return [it for it in errors if it.trend and it.error.fault != "caller" and it.fingerprint not in settled]
