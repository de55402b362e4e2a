"""An order's phases.

    delayed -> queued -> offered -> running -> (judging) -> settled
       ^                                          |            ^
       +--------------- recovering <--------------+------------+

Each function changes the order it is given and returns the change. Callers check first that the
order is still in the phase that they saw.
"""

from collections.abc import Collection
from hashlib import sha256
from typing import Any

from msgspec.structs import replace

from reknit.model import orders
from reknit.model.change import Change, Effect
from reknit.model.events import Event, chain
from reknit.model.nodes import NodeState
from reknit.model.orders import NO_NODE, Attempt, Delivery, OrderState, Rival, Ruling, Terms
from reknit.model.outcomes import AttemptEnded, Briefing, Detection, OrderRecovered, Outcome
from reknit.util import times
from reknit.util.text import one_line

_ATTEMPTS_KEPT = 50
_FAILURES_SENT = 5
_NAMED_NODES_CHECKED_AFTER = 1.0


def submit(
    order_id: str, request: orders.NewOrder, task: str, seconds: float, now: float
) -> Change[OrderState]:
    terms = Terms(**{name: getattr(request, name) for name in Terms.__struct_fields__})
    terms.deadline_seconds = terms.deadline_seconds or seconds
    turn = orders.Turn(
        seconds=terms.deadline_seconds, nodes=[request.node] if request.node else [], start_at=now
    )
    order = OrderState(
        orderId=order_id,
        role=request.role,
        task=task,
        payload=request.payload,
        terms=terms,
        submitted=now,
        turn=turn,
    )
    summary = f"Order {order_id} for {request.role}: {one_line(task)}"
    enqueue(order, now)
    return Change(order, _event(order, orders.OrderSubmitted, summary, task=task))


def enqueue(order: OrderState, now: float) -> Change[OrderState]:
    turn = order.turn
    order.phase = "queued"
    order.wake_at = now + (_NAMED_NODES_CHECKED_AFTER if turn.nodes else turn.seconds)
    return Change(order)


def wake_at(order: OrderState, instant: float) -> Change[OrderState]:
    order.wake_at = instant
    return Change(order)


def assign(
    order: OrderState, node: NodeState, now: float, rival: NodeState | None = None
) -> Change[OrderState]:
    """Give the next attempt to a node, and in a race to its rival too."""
    attempt = _begin(order, node.nodeId, now)
    attempt.agent, attempt.pod = node.agent, node.pod
    order.status, order.phase, order.wake_at, order.instance = "in_progress", "offered", now, node.instance
    if rival:
        own = replace(attempt, nodeId=rival.nodeId, agent=rival.agent, pod=rival.pod)
        order.rival = Rival(own, rival.instance)
    return Change(order, *(_dispatched(order, it) for it, _ in order.runners))


def _dispatched(order: OrderState, attempt: Attempt) -> Event:
    summary = f"Order {order.orderId} goes to {attempt.nodeId}, attempt {attempt.attempt}"
    fields = {"attempt": attempt.attempt, "nodeId": attempt.nodeId, "level": attempt.level}
    return _event(order, orders.OrderDispatched, summary, **fields)


def turn_to(order: OrderState, node: str) -> OrderState:
    """Make a node's attempt the order's latest, if it is the rival's, so that the other rules apply to it."""
    if (rival := order.rival) and rival.attempt.nodeId == node:
        order.rival = Rival(order.attempts[-1], order.instance)
        order.attempts[-1], order.instance = rival.attempt, rival.instance
    return order


def brief(order: OrderState, briefing: Briefing) -> Change[OrderState] | None:
    if order.briefing is not None:
        return None
    order.briefing = briefing
    for attempt, _ in order.runners:
        attempt.lessons = [str(lesson["id"]) for lesson in briefing.lessons if "id" in lesson]
        attempt.withheld = briefing.withheld
        attempt.lesson_chars = len(briefing.text.strip())
    return Change(order)


def delivery(order: OrderState, instance: str | None, now: float) -> Delivery:
    attempt = order.attempts[-1]
    earlier = [it for it in order.attempts if it.attempt < attempt.attempt and it.outcome != "cancelled"]
    briefing = order.briefing or Briefing()
    return Delivery(
        orderId=order.orderId,
        attempt=attempt.attempt,
        role=order.role,
        payload=order.payload,
        deadline=attempt.deadline,
        seconds=attempt.deadline - now,
        level=attempt.level,
        skills=order.terms.skills,
        lessons=briefing.lessons,
        briefing=briefing.text,
        previous=[
            orders.EarlierFailure(
                attempt=past.attempt,
                nodeId=past.nodeId,
                outcome=past.outcome or "failed",
                detection=past.detection,
                error=past.error or "",
            )
            for past in earlier[-_FAILURES_SENT:]
        ],
        advice=order.turn.advice,
        instance=instance,
        trial=order.terms.trial,
    )


def acknowledge(order: OrderState, by: Collection[str], now: float) -> Change[OrderState] | None:
    """Note which nodes have taken the order. A runner that has not is out of the race."""
    if not (taken := [it.nodeId for it, _ in order.runners if it.nodeId in by]):
        return None
    recalled = _recall_rival(turn_to(order, taken[0]), now) if len(taken) == 1 else []
    order.phase, order.wake_at = "running", order.attempts[-1].deadline
    return Change(order, *recalled)


def complete(order: OrderState, now: float) -> Change[OrderState]:
    attempt = order.attempts[-1]
    effects: list[Effect] = [*_end(order, "completed", now, as_reported=True), *_recall_rival(order, now)]
    if order.incident:
        summary = f"Order {order.orderId} was recovered by {attempt.nodeId} at level {attempt.level}"
        effects.append(_event(order, OrderRecovered, summary, nodeId=attempt.nodeId, level=attempt.level))
    _settle(order, "completed", now)
    return Change(
        order, *effects, _event(order, orders.OrderCompleted, f"Order {order.orderId} is completed")
    )


def fail(
    order: OrderState, detection: Detection, error: str, now: float, *, as_reported: bool = False
) -> Change[OrderState]:
    """End the latest attempt, or the wait for one, and leave the order to recovery or to its rival."""
    if order.phase == "queued":
        _begin(order, next(iter(order.turn.nodes), NO_NODE), now)
    order.attempts[-1].detection, order.attempts[-1].error = detection, error
    order.finished = order.result = order.resultRef = None
    outcome: Outcome = "refused" if detection == "refusal" else "failed"
    if rival := order.rival:
        ended = _end(order, outcome, now, as_reported)
        order.attempts.append(rival.attempt)
        order.rival, order.instance = None, rival.instance
        if order.phase == "judging":
            order.phase, order.wake_at = "running", rival.attempt.deadline
        return Change(order, *ended)
    if order.terms.trial:
        ended = _end(order, outcome, now, as_reported)
        _settle(order, "failed", now)
        return Change(order, *ended, _event(order, orders.OrderFailed, f"Trial order {order.orderId} failed"))
    order.incident = order.incident or _incident_id(order, now)
    order.status, order.phase, order.wake_at, order.briefing = "in_progress", "recovering", None, None
    return Change(order, *_end(order, outcome, now, as_reported))


def _awaits(order: OrderState, ruling: Ruling) -> bool:
    return order.number == ruling.after and (order.phase == "recovering" or order.status == "needs_human")


def apply_ruling(order: OrderState | None, ruling: Ruling, now: float) -> Change[OrderState] | None:
    if order is None or not _awaits(order, ruling):
        return None
    order.event = ruling.cause
    if ruling.turn:
        order.turn, order.status, order.phase = ruling.turn, "in_progress", "delayed"
        return wake_at(order, ruling.turn.start_at) if ruling.turn.start_at > now else enqueue(order, now)
    _settle(order, ruling.status, now)
    order.result = ruling.result
    kind, state = {
        "needs_human": (orders.OrderEscalated, "needs a person"),
        "completed": (orders.OrderCompleted, "was completed by a person"),
        "failed": (orders.OrderFailed, "was closed without a result"),
    }[ruling.status]
    return Change(order, _event(order, kind, f"Order {order.orderId} {state}"))


def cancel(order: OrderState, now: float) -> Change[OrderState]:
    fields: dict[str, Any] = {}
    recalled = _recall_rival(order, now)
    if order.attempts and (attempt := order.attempts[-1]).outcome is None:
        attempt.outcome, attempt.ended = "cancelled", now
        fields = {"attempt": attempt.attempt, "nodeId": attempt.nodeId}
    order.result = order.resultRef = None
    _settle(order, "cancelled", now)
    summary = f"Order {order.orderId} was cancelled"
    return Change(order, *recalled, _event(order, orders.OrderCancelled, summary, **fields))


def _recall_rival(order: OrderState, now: float) -> list[Event]:
    if order.rival is None:
        return []
    lost, order.rival = replace(order.rival.attempt, outcome="cancelled", ended=now), None
    order.attempts.insert(-1, lost)
    summary = f"{lost.nodeId} is out of the race for order {order.orderId}"
    return [_event(order, orders.AttemptRecalled, summary, attempt=lost.attempt, nodeId=lost.nodeId)]


def _begin(order: OrderState, node: str, now: float) -> Attempt:
    turn = order.turn
    attempt = Attempt(
        attempt=order.number + 1, nodeId=node, level=turn.level, started=now, deadline=now + turn.seconds
    )
    order.attempts = [*order.attempts, attempt][-_ATTEMPTS_KEPT:]
    return attempt


def _end(order: OrderState, outcome: Outcome, now: float, as_reported: bool) -> list[Event]:
    """End the latest attempt. A trial's is not announced, so that nobody counts it or learns from it."""
    attempt = order.attempts[-1]
    attempt.outcome, attempt.ended = outcome, attempt.ended or now
    summary = f"{attempt.nodeId} {outcome} attempt {attempt.attempt} of order {order.orderId}"
    if order.terms.trial:
        held = {"attempt": attempt.attempt, "nodeId": attempt.nodeId}
        return [] if as_reported else [_event(order, orders.AttemptRecalled, summary, **held)]
    common = set(Attempt.__struct_fields__).intersection(AttemptEnded.__struct_fields__)
    ended = _event(
        order,
        AttemptEnded,
        f"{summary}: {one_line(attempt.error)}" if attempt.error else summary,
        task=order.task,
        as_reported=as_reported,
        skills=order.terms.skills,
        **{name: getattr(attempt, name) for name in common},
    )
    return [ended]


def _settle(order: OrderState, status: orders.Status, now: float) -> None:
    order.status, order.phase, order.briefing = status, "settled", None
    order.finished, order.wake_at = None if status == "needs_human" else now, None


def _incident_id(order: OrderState, now: float) -> str:
    hashed = sha256(f"{order.orderId}/{order.submitted}".encode()).hexdigest()
    return f"{times.date(now)}-{hashed[:10]}"


def _event(order: OrderState, kind: type[Event], summary: str, **fields: Any) -> Event:
    """Build an event about the order, chained to its last."""
    fields |= {"orderId": order.orderId, "role": order.role, "incident": order.incident}
    refs = [order.orderId, order.incident] if order.incident else [order.orderId]
    return chain(order, kind(name=order.orderId, summary=summary, refs=refs, **fields))
