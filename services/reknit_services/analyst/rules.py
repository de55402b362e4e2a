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

_LEAST_FAILURES = 3
_LEAST_SHARE = 0.5
_LEAST_EXCESS = 0.3


class Analysis(Record):
    failing: Traits
    passing: Traits
    alerted_at: float = 0


ANALYSES = Table("analyses", Analysis)


def absorb(
    analysis: Analysis | None, digests: Sequence[Message[CallBatch]], account: SkillRecord, now: float
) -> Change[Analysis]:
    analysis = analysis or Analysis(Traits(), Traits())
    for digest in digests:
        input_traits.add(analysis.failing, digest.body.failing)
        input_traits.add(analysis.passing, digest.body.passing)
    failures = [failure for digest in digests for failure in digest.body.failures if not failure.expected]
    alert = velocity(account, now)
    if not failures or not alert or now - analysis.alerted_at < DAY:
        return Change(analysis)
    analysis.alerted_at = now
    cause = max(failures, key=lambda failure: failure.faults).event
    return Change(
        analysis, AlertRaised(name=account.skill, summary=alert.summary, kind="velocity", cause=cause)
    )


def velocity(account: SkillRecord, now: float) -> VelocityAlert | None:
    if not account.failures:
        return None
    recent, previous = account.day(now).faults, account.day(now, ago=1).faults
    if recent < _VELOCITY_FLOOR or recent < 2 * previous:
        return None
    before = f"up from {previous:,}" if previous else "and none"
    summary = f"{account.skill} had {recent:,} errors in the last 24 hours, {before} the day before"
    return VelocityAlert(account.skill, recent, previous, summary)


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
        is_telling = found.failure_share >= _LEAST_SHARE and _excess(found) >= _LEAST_EXCESS
        rival = best.get(found.argument)
        if failures >= _LEAST_FAILURES and is_telling and (rival is None or _excess(found) > _excess(rival)):
            best[found.argument] = found
    return sorted(best.values(), key=_excess, reverse=True)


def _excess(correlation: Correlation) -> float:
    return correlation.failure_share - correlation.success_share


def report(summaries: Sequence[tuple[SkillRecord, Summary]], now: float) -> ReliabilityReport:
    names = short_names(account.skill for account, _ in summaries)
    skills = {names[account.skill]: summary for account, summary in summaries}
    standing = Counter(summary.status for summary in skills.values())
    faulty = [account for account, _ in summaries if account.failures > account.expected]
    faulty.sort(key=lambda account: (account.failure_rate, account.failures), reverse=True)
    return ReliabilityReport(
        generated_at=iso(now),
        total_skills=len(skills),
        healthy=standing["healthy"],
        degraded=standing["degraded"],
        quarantined=standing["quarantined"],
        pending_tickets=sum(summary.open_tickets for summary in skills.values()),
        velocity_alerts=[alert for account in faulty if (alert := velocity(account, now))],
        top_offenders=[
            Offender(names[account.skill], account.failure_rate, account.failures, account.deterministic)
            for account in faulty[:_OFFENDERS]
        ],
        skills=skills,
    )
