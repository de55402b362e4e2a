"""An order's phases.

    delayed -> queued -> offered -> running -> (judging) -> settled
       ^                                          |            ^
       +--------------- recovering <--------------+------------+

Each function changes the order it is given and returns the change. Callers check first that the
order is still in the phase that they saw.
"""

from hashlib import sha256
from typing import Any

from reknit.model import orders
from reknit.model.change import Change, Effect, Put
from reknit.model.events import Event, chain
from reknit.model.nodes import NodeState
from reknit.model.orders import KEEP_SECONDS, NO_NODE, Attempt, Delivery, OrderState, Ruling, Terms
from reknit.model.outcomes import AttemptEnded, Briefing, Detection, OrderRecovered, Outcome
from reknit.model.places import Bucket
from reknit.util import times
from reknit.util.text import one_line

QUEUE = Bucket("queue")
"""Waiting orders under `role.<role>.<order>` or `node.<node>.<order>`. The stream's order is the queue's."""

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
    return Change(
        order, *enqueue(order, now).effects, _event(order, orders.OrderSubmitted, summary, task=task)
    )


def enqueue(order: OrderState, now: float) -> Change[OrderState]:
    turn = order.turn
    order.phase = "queued"
    order.wake_at = now + (_NAMED_NODES_CHECKED_AFTER if turn.nodes else turn.seconds)
    queues = [("node", node) for node in turn.nodes] or [("role", order.role)]
    return Change(order, *(Put(QUEUE, (*queue, order.orderId), order.orderId) for queue in queues))


def wake_at(order: OrderState, instant: float) -> Change[OrderState]:
    order.wake_at = instant
    return Change(order)


def is_waiting_for(order: OrderState, node: NodeState) -> bool:
    wanted = node.nodeId in order.turn.nodes if order.turn.nodes else order.role in node.roles
    return order.phase == "queued" and wanted


def assign(order: OrderState, node: NodeState, now: float) -> Change[OrderState]:
    attempt = _begin(order, node.nodeId, now)
    attempt.agent, attempt.pod = node.agent, node.pod
    order.status, order.phase, order.wake_at, order.instance = "in_progress", "offered", now, node.instance
    summary = f"Order {order.orderId} goes to {node.nodeId}, attempt {attempt.attempt}"
    fields = {"attempt": attempt.attempt, "nodeId": node.nodeId, "level": attempt.level}
    return Change(order, _event(order, orders.OrderDispatched, summary, **fields))


def brief(order: OrderState, briefing: Briefing) -> Change[OrderState] | None:
    if order.briefing is not None:
        return None
    order.briefing = briefing
    order.attempts[-1].lessons = [str(lesson["id"]) for lesson in briefing.lessons if "id" in lesson]
    order.attempts[-1].withheld = briefing.withheld
    order.attempts[-1].lesson_chars = len(briefing.text.strip())
    return Change(order)


def delivery(order: OrderState, now: float) -> Delivery:
    *earlier, attempt = order.attempts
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
        instance=order.instance,
    )


def acknowledge(order: OrderState) -> Change[OrderState]:
    order.phase = "running"
    return wake_at(order, order.attempts[-1].deadline)


def complete(order: OrderState, now: float) -> Change[OrderState]:
    attempt = order.attempts[-1]
    effects: list[Effect] = [_end(order, "completed", now, as_reported=True)]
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
    """End the latest attempt, or the wait for one, and leave the order to recovery."""
    if order.phase == "queued":
        _begin(order, next(iter(order.turn.nodes), NO_NODE), now)
    order.attempts[-1].detection, order.attempts[-1].error = detection, error
    order.incident = order.incident or _incident_id(order, now)
    order.status, order.phase = "in_progress", "recovering"
    order.wake_at = order.finished = order.result = order.resultRef = None
    return Change(order, _end(order, "refused" if detection == "refusal" else "failed", now, as_reported))


def immediate_node(order: OrderState | None, ruling: Ruling, now: float) -> str | None:
    """Return the node that may get the order without the queue, where quarantines are checked."""
    if order is None or not _awaits(order, ruling) or order.terms.skills:
        return None
    return next(iter(ruling.turn.nodes), None) if ruling.turn and ruling.turn.start_at <= now else None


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
    if order.attempts and (attempt := order.attempts[-1]).outcome is None:
        attempt.outcome, attempt.ended = "cancelled", now
        fields = {"attempt": attempt.attempt, "nodeId": attempt.nodeId}
    order.result = order.resultRef = None
    _settle(order, "cancelled", now)
    return Change(
        order, _event(order, orders.OrderCancelled, f"Order {order.orderId} was cancelled", **fields)
    )


def _begin(order: OrderState, node: str, now: float) -> Attempt:
    turn = order.turn
    attempt = Attempt(
        attempt=order.number + 1, nodeId=node, level=turn.level, started=now, deadline=now + turn.seconds
    )
    order.attempts = [*order.attempts, attempt][-_ATTEMPTS_KEPT:]
    return attempt


def _end(order: OrderState, outcome: Outcome, now: float, as_reported: bool) -> Event:
    attempt = order.attempts[-1]
    attempt.outcome, attempt.ended, order.briefing = outcome, attempt.ended or now, None
    summary = f"{attempt.nodeId} {outcome} attempt {attempt.attempt} of order {order.orderId}"
    common = set(Attempt.__struct_fields__).intersection(AttemptEnded.__struct_fields__)
    return _event(
        order,
        AttemptEnded,
        f"{summary}: {one_line(attempt.error)}" if attempt.error else summary,
        task=order.task,
        as_reported=as_reported,
        **{name: getattr(attempt, name) for name in common},
    )


def _settle(order: OrderState, status: orders.Status, now: float) -> None:
    order.status, order.phase, order.briefing = status, "settled", None
    is_over = status != "needs_human"
    order.finished, order.wake_at = (now, now + KEEP_SECONDS) if is_over else (None, None)


def _incident_id(order: OrderState, now: float) -> str:
    hashed = sha256(f"{order.orderId}/{order.submitted}".encode()).hexdigest()
    return f"{times.date(now)}-{hashed[:10]}"


def _event(order: OrderState, kind: type[Event], summary: str, **fields: Any) -> Event:
    """Build an event about the order, chained to its last."""
    fields |= {"orderId": order.orderId, "role": order.role, "incident": order.incident}
    refs = [order.orderId, order.incident] if order.incident else [order.orderId]
    return chain(order, kind(name=order.orderId, summary=summary, refs=refs, **fields))
