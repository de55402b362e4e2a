"""How often each agent succeeds, overall and when it is called in for some pattern.

Only recent orders count, so an agent that was passed over gets another chance in time.
"""

from collections.abc import Iterable
from operator import attrgetter
from statistics import fmean

from msgspec.structs import replace

from reknit.model.alerts import AlertRaised
from reknit.model.change import Change
from reknit.model.incidents import Incident, RecognisedFailure
from reknit.model.outcomes import AttemptEnded
from reknit.model.recovery import AgentRecord, AgentView, SuccessCount, TakenOrder
from reknit.util.times import DAY
from reknit_services.recovery.rules.failures import headline

_JOBS_KEPT = 100
RECENT = 7 * DAY
_RESCUES_NEEDED = 3
_BLAMELESS = ("outage", "unclear_requirement", "design_flaw", "security", "policy")  # any agent would fail


def mean(values: Iterable[float]) -> float | None:
    measured = list(values)
    return round(fmean(measured), 3) if measured else None


def count_successes(outcomes: Iterable[bool]) -> SuccessCount:
    seen = list(outcomes)
    return SuccessCount(len(seen), sum(seen), mean(seen))


def record(
    known: AgentRecord | None,
    ended: AttemptEnded,
    failure: RecognisedFailure | None,
    incident: Incident | None,
) -> Change[AgentRecord] | None:
    """Count an attempt for its agent. An order counts once, so retries do not multiply a failure."""
    if ended.agent is None or (failure and failure.kind in _BLAMELESS):
        return None
    if failure and failure.kind in ("credentials", "credit"):
        return _alert(known or AgentRecord(ended.agent), ended, failure)
    rescuing = incident.troubles[0].pattern if incident and ended.level > 1 else None
    job = TakenOrder(ended.orderId, ended.ts, failure is None, round(ended.ts - ended.started, 3), rescuing)
    jobs = _recent(known, ended.ts)
    if job in jobs or any(it.orderId == job.orderId and it.ended > job.ended for it in jobs):
        return None
    jobs = sorted([*(it for it in jobs if it.orderId != job.orderId), job], key=attrgetter("ended"))
    return Change(AgentRecord(ended.agent, jobs[-_JOBS_KEPT:], jobs[-1].ended))


def _alert(agent: AgentRecord, ended: AttemptEnded, failure: RecognisedFailure) -> Change[AgentRecord] | None:
    """Raise an alert about an agent's key or credit, at most once a day. Its success rate stays."""
    if ended.ts < agent.alerted.get(failure.kind, -DAY) + DAY:
        return None
    alert = AlertRaised(
        name=agent.agent,
        summary=f"{failure.description} ({agent.agent}, on {ended.nodeId}): {headline(ended.error)}",
        kind="credit" if failure.kind == "credit" else "credentials",
        cause=ended.id,
        refs=[ended.orderId],
    )
    return Change(replace(agent, updated=ended.ts, alerted=agent.alerted | {failure.kind: ended.ts}), alert)


def overall(agent: AgentRecord | None, now: float) -> SuccessCount:
    return count_successes(job.succeeded for job in _recent(agent, now))


def on_pattern(agent: AgentRecord | None, pattern: str, now: float) -> SuccessCount | None:
    """Return an agent's results as a rescuer from this pattern, once there are enough to go by."""
    rescues = _rescues(agent, pattern, now)
    return rescues if rescues.attempts >= _RESCUES_NEEDED else None


def view(agent: AgentRecord, now: float) -> AgentView:
    jobs, total = _recent(agent, now), overall(agent, now)
    patterns = sorted({job.rescuing for job in jobs if job.rescuing})
    return AgentView(
        agent=agent.agent,
        orders=total.attempts,
        successes=total.successes,
        success_rate=total.success_rate,
        avg_seconds=mean(job.seconds for job in jobs if job.succeeded),
        rescues={pattern: _rescues(agent, pattern, now) for pattern in patterns},
    )


def _rescues(agent: AgentRecord | None, pattern: str, now: float) -> SuccessCount:
    return count_successes(job.succeeded for job in _recent(agent, now) if job.rescuing == pattern)


def _recent(agent: AgentRecord | None, now: float) -> list[TakenOrder]:
    return [job for job in agent.jobs if job.ended > now - RECENT] if agent else []
