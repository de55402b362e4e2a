"""An incident's life.

recovering -> recovered             a person's rejection opens it again
    |  ^
    v  | retry
needs_human -> resolved             either open state can also be cancelled
"""

from typing import Any

from reknit.errors import Rejected
from reknit.model import incidents
from reknit.model.change import Change, Effect, Send
from reknit.model.events import chain
from reknit.model.incidents import PERSON, Incident, IncidentStatus, Moment, RecognisedFailure, Step
from reknit.model.orders import RULINGS, OrderCancelled, OrderView, Ruling, Turn
from reknit.model.outcomes import AttemptEnded
from reknit.util.text import one_line, trim
from reknit_services.recovery.rules import agents, next_attempt, root_cause
from reknit_services.recovery.rules.failures import headline
from reknit_services.recovery.rules.next_attempt import FleetState

_STEPS_KEPT = 60  # more than the largest cap on attempts, so a walk is always whole
_MOMENTS_KEPT = 130
_ERROR_BYTES = 1000


def fail(
    known: Incident | None,
    order: OrderView,
    ended: AttemptEnded,
    failure: RecognisedFailure,
    fleet: FleetState,
) -> Change[Incident]:
    """Add a failed attempt to its incident, and rule on what follows."""
    incident = known or _open(order, ended)
    if incident.status == "recovered":  # the wait for a person's verdict is not time spent recovering
        incident.walk_began, incident.result = fleet.now, None
    incident.status = "recovering"
    step = _add_step(incident, ended, failure, fleet)
    what = f"{step.nodeId} {step.outcome} ({headline(step.error)})"
    _note(incident, ended.ts, f"Attempt {step.attempt}: {what}")
    effects: list[Effect] = []
    if known is None:
        summary = f"Order {incident.orderId} has an incident: {what}"
        effects.append(
            _event(incident, incidents.IncidentOpened, summary, pattern=failure.pattern, kind=failure.kind)
        )

    plan = next_attempt.plan(incident, fleet)
    incident.why = plan.why
    if turn := plan.turn:
        incident.level = turn.level
        decision = f"{turn.nodes[0]} is next, at level {turn.level}: {plan.why}"
        _note(incident, fleet.now, decision)
        fields = {"level": turn.level, "nodes": turn.nodes, "start_at": turn.start_at}
        effects.append(_event(incident, incidents.RecoveryPlanned, f"{what}; {decision}", **fields))
        return _changed(incident, *effects, _ruling(incident, status="in_progress", turn=turn))

    incident.status, incident.level = "needs_human", PERSON
    incident.escalated = incident.escalated or max(fleet.now, ended.ts)
    decision = f"is next, at level {PERSON}: {plan.why}"
    _note(incident, fleet.now, f"A person {decision}")
    severity = root_cause.severity(incident)
    effects.append(
        _event(incident, incidents.IncidentEscalated, f"{what}; a person {decision}", severity=severity)
    )
    return _changed(incident, *effects, _ruling(incident, status="needs_human"))


def recover(
    incident: Incident | None, ended: AttemptEnded, result: str, fleet: FleetState
) -> Change[Incident] | None:
    if incident is None:
        return None
    _add_step(incident, ended, None, fleet)
    incident.result = result
    how = f"{ended.nodeId} completed the order at level {ended.level}"
    return _changed(incident, _close(incident, "recovered", how, ended.ts))


def cancel(incident: Incident | None, cancelled: OrderCancelled) -> Change[Incident] | None:
    if incident is None or not incident.is_open:
        return None
    incident.event = cancelled.id
    return _changed(incident, _close(incident, "cancelled", "The order was cancelled", cancelled.ts))


def retry(incident: Incident, node: str | None, note: str, now: float) -> Change[Incident]:
    """Start recovery again at a person's request. The levels and the caps start afresh."""
    _check_needs_a_person(incident)
    incident.status, incident.level, incident.why = "recovering", 1, "a person asked for another try"
    incident.walk_from, incident.walk_began = incident.steps[-1].attempt + 1, now
    what = _with_note("A person asked for another try", note)
    _note(incident, now, what)
    turn = Turn(
        seconds=incident.terms.deadline_seconds or 0,
        level=1,
        nodes=[node] if node else [],
        avoid=sorted({step.nodeId for step in incident.steps if step.trouble}),
        advice=note or incident.troubles[-1].action,
        start_at=now,
    )
    retried = _event(incident, incidents.IncidentRetried, f"Incident {incident.incident_id}: {what}")
    return _changed(incident, retried, _ruling(incident, status="in_progress", turn=turn))


def resolve(incident: Incident, result: str | None, shown: str, note: str, now: float) -> Change[Incident]:
    """Close an incident. With a result, which `shown` redacts, its order completes; otherwise it fails."""
    _check_needs_a_person(incident)
    incident.result = shown or None
    how = "A person closed the order without a result" if result is None else "A person gave the result"
    closed = _close(incident, "resolved", _with_note(how, note), now)
    status = "failed" if result is None else "completed"
    return _changed(incident, closed, _ruling(incident, status=status, result=result))


def _check_needs_a_person(incident: Incident) -> None:
    if incident.status != "needs_human":
        raise Rejected(f"incident {incident.incident_id} is {incident.status}, so it does not need a person")


def _open(order: OrderView, ended: AttemptEnded) -> Incident:
    timeline = [Moment(order.submitted, f"Order {order.orderId} was submitted for {order.role}")]
    if ended.agent:
        timeline.append(Moment(ended.started, f"{ended.nodeId} was chosen"))
    return Incident(
        incident_id=ended.incident or order.orderId,
        orderId=order.orderId,
        role=order.role,
        task=order.task,
        terms=order.terms,
        opened=ended.ts,
        updated=ended.ts,
        walk_began=ended.ts,
        timeline=timeline,
    )


def _add_step(
    incident: Incident, ended: AttemptEnded, failure: RecognisedFailure | None, fleet: FleetState
) -> Step:
    before = fleet.agents.get(ended.agent or "")
    after = agents.record(before, ended, failure, None)
    step = Step(
        attempt=ended.attempt,
        level=ended.level,
        nodeId=ended.nodeId,
        agent=ended.agent,
        pod=ended.pod,
        started=ended.started,
        ended=ended.ts,
        outcome=ended.outcome,
        detection=ended.detection,
        error=ended.error and trim(ended.error, _ERROR_BYTES),
        cost=ended.cost,
        why=incident.why,
        trouble=failure,
        rate_before=agents.overall(before, ended.ts).success_rate,
        rate_after=agents.overall(after.state if after else before, ended.ts).success_rate,
    )
    first, *later = [*(it for it in incident.steps if it.attempt != step.attempt), step]
    incident.steps, incident.event = [first, *later[-_STEPS_KEPT:]], ended.id
    return step


def _note(incident: Incident, now: float, text: str) -> None:
    first, *later = [*incident.timeline, Moment(now, one_line(text, 400))]
    incident.timeline, incident.updated = [first, *later[-_MOMENTS_KEPT:]], now


def _with_note(text: str, note: str) -> str:
    return f"{text}: {note}" if note else text


def _close(incident: Incident, status: IncidentStatus, how: str, now: float) -> incidents.IncidentEvent:
    incident.status = status
    _note(incident, now, how)
    return _event(
        incident, incidents.IncidentClosed, f"Incident {incident.incident_id} is closed. {how}", status=status
    )


def _event(
    incident: Incident, kind: type[incidents.IncidentEvent], summary: str, /, **fields: Any
) -> incidents.IncidentEvent:
    """Build an event about the incident, in the chain that it shares with its order."""
    event = kind(
        name=incident.incident_id,
        summary=summary,
        refs=[incident.orderId, incident.incident_id],
        incident=incident.incident_id,
        orderId=incident.orderId,
        role=incident.role,
        **fields,
    )
    return chain(incident, event)


def _ruling(incident: Incident, **decision: Any) -> Send:
    ruling = Ruling(after=incident.steps[-1].attempt, cause=incident.event or "", **decision)
    return Send(RULINGS, incident.orderId, ruling)


def _changed(incident: Incident, *effects: Effect) -> Change[Incident]:
    return Change(root_cause.explained(incident), *effects)
