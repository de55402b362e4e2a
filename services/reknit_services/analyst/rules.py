"""Velocity alerts, input correlations and the reliability report."""

from collections import Counter
from collections.abc import Sequence

from reknit.model import input_traits
from reknit.model.alerts import AlertRaised
from reknit.model.change import Change, Message
from reknit.model.health import Summary
from reknit.model.ledger import CallBatch, SkillRecord, Traits
from reknit.model.places import Record, Table
from reknit.model.reliability import Correlation, Offender, ReliabilityReport, VelocityAlert
from reknit.settings.labels import short_names
from reknit.util.times import DAY, iso

_VELOCITY_FLOOR = 5
_OFFENDERS = 10

_MIN_FAILURES = 3
_MIN_SHARE = 0.5
_MIN_EXCESS = 0.3


class Analysis(Record):
    failing: Traits
    passing: Traits
    alerted_at: float = 0


ANALYSES = Table("analyses", Analysis)


def add_batches(
    analysis: Analysis | None, batches: Sequence[Message[CallBatch]], record: SkillRecord, now: float
) -> Change[Analysis]:
    analysis = analysis or Analysis(Traits(), Traits())
    for batch in batches:
        input_traits.add(analysis.failing, batch.body.failing)
        input_traits.add(analysis.passing, batch.body.passing)
    failures = [failure for batch in batches for failure in batch.body.failures if not failure.expected]
    alert = velocity(record, now)
    if not failures or not alert or now - analysis.alerted_at < DAY:
        return Change(analysis)
    analysis.alerted_at = now
    cause = max(failures, key=lambda failure: failure.faults).event
    raised = AlertRaised(name=record.skill, summary=alert.summary, kind="velocity", cause=cause)
    return Change(analysis, raised)


def velocity(record: SkillRecord, now: float) -> VelocityAlert | None:
    if not record.failures:
        return None
    recent, previous = record.day(now).faults, record.day(now, ago=1).faults
    if recent < _VELOCITY_FLOOR or recent < 2 * previous:
        return None
    before = f"up from {previous:,}" if previous else "and none"
    summary = f"{record.skill} had {recent:,} errors in the last 24 hours, {before} the day before"
    return VelocityAlert(record.skill, recent, previous, summary)


def correlations(analysis: Analysis | None) -> list[Correlation]:
    """Return, for each argument, the value or shape that best separates failures from successes."""
    if analysis is None or not analysis.passing.calls:
        return []
    best: dict[str, Correlation] = {}
    for trait, failures in analysis.failing.counts.items():
        found = Correlation(
            *input_traits.read(trait),
            failures=failures,
            failure_share=failures / analysis.failing.calls,
            success_share=analysis.passing.counts.get(trait, 0) / analysis.passing.calls,
        )
        is_significant = found.failure_share >= _MIN_SHARE and _excess(found) >= _MIN_EXCESS
        is_best = found.argument not in best or _excess(found) > _excess(best[found.argument])
        if failures >= _MIN_FAILURES and is_significant and is_best:
            best[found.argument] = found
    return sorted(best.values(), key=_excess, reverse=True)


def _excess(correlation: Correlation) -> float:
    return correlation.failure_share - correlation.success_share


def report(summaries: Sequence[tuple[SkillRecord, Summary]], now: float) -> ReliabilityReport:
    names = short_names(record.skill for record, _ in summaries)
    skills = {names[record.skill]: summary for record, summary in summaries}
    statuses = Counter(summary.status for summary in skills.values())
    faulty = [record for record, _ in summaries if record.failures > record.expected]
    faulty.sort(key=lambda record: (record.failure_rate, record.failures), reverse=True)
    return ReliabilityReport(
        generated_at=iso(now),
        total_skills=len(skills),
        healthy=statuses["healthy"],
        degraded=statuses["degraded"],
        quarantined=statuses["quarantined"],
        pending_tickets=sum(summary.open_tickets for summary in skills.values()),
        velocity_alerts=[alert for record in faulty if (alert := velocity(record, now))],
        top_offenders=[
            Offender(names[record.skill], record.failure_rate, record.failures, record.deterministic)
            for record in faulty[:_OFFENDERS]
        ],
        skills=skills,
    )
