"""Telling success from failure: by a report, by a score, or because nobody can take the order."""

import math
import re
from collections.abc import Sequence

from msgspec.structs import replace

from reknit.model.change import Change
from reknit.model.nodes import NodeState
from reknit.model.orders import OrderState
from reknit.model.outcomes import Detection, Report
from reknit.settings.orders import OrderSettings, RecoverySettings
from reknit_services.dispatcher.rules import orders

_INVALID = re.compile(
    r"\b(unknown|no such) (sub)?agent\b|\bagent( type)?( \S+)? not found"
    r"|\b(invalid|bad|missing( required)?) param(eter)?s?\b",
    re.IGNORECASE,
)


def take_report(
    order: OrderState, node: str, report: Report, error: str, settings: RecoverySettings, now: float
) -> Change[OrderState]:
    """Apply a node's report to its order. `error` is what the report says went wrong, redacted."""
    if order.rival and order.phase == "judging":
        order.rival.report = replace(report, payload=None, error=None, reason=None, note=None)
        order.rival.error = error
        return Change(order)
    attempt = orders.turn_to(order, node).attempts[-1]
    attempt.ended, attempt.quality, attempt.cost = now, report.quality, report.cost or 0
    attempt.input_tokens, attempt.output_tokens = report.input_tokens or 0, report.output_tokens or 0
    if report.status == "refused":
        return orders.fail(order, "refusal", error or "no reason was given", now, as_reported=True)
    if report.status == "failed":
        detection: Detection = "invalid" if _INVALID.search(error) else "crash"
        return orders.fail(order, detection, error or "no error was given", now, as_reported=True)
    order.result, order.resultRef = report.result, report.resultRef
    if order.terms.trial:  # its case has its own check
        return orders.complete(order, now)
    if settings.judge:
        order.phase = "judging"
        return orders.wake_at(order, now)
    return apply_score(order, report.quality, error, settings, now)


def apply_score(
    order: OrderState, quality: float | None, remarks: str, settings: RecoverySettings, now: float
) -> Change[OrderState]:
    """Accept a result unless it was scored, and too low."""
    order.attempts[-1].quality = quality
    needed = settings.min_recovered_quality if order.incident else settings.min_quality
    if quality is None or quality >= needed:
        return orders.complete(order, now)
    error = f"the result scored {quality:g}, below the {needed:g} needed"
    rival = order.rival
    failed = orders.fail(order, "quality", f"{error}: {remarks}" if remarks else error, now)
    if rival is None or rival.report is None:
        return failed
    second = take_report(order, rival.attempt.nodeId, rival.report, rival.error, settings, now)
    return Change(order, *failed.effects, *second.effects)


def reject(order: OrderState | None, reason: str, now: float) -> Change[OrderState] | None:
    if order is None or order.status != "completed" or order.attempts[-1].outcome != "completed":
        return None
    return orders.fail(order, "rejection", f"a person rejected the result: {reason}", now)


def time_out(order: OrderState, now: float) -> Change[OrderState]:
    if order.phase == "offered":
        return orders.fail(order, "undelivered", "the node never acknowledged the order", now)
    return orders.fail(order, "timeout", f"timed out after {order.turn.seconds:g} s", now)


def review_wait_for_role(
    order: OrderState, was_offered: bool, settings: OrderSettings, now: float
) -> Change[OrderState]:
    if not was_offered:
        return orders.fail(order, "invalid", f"unknown agent: no node has ever offered {order.role}", now)
    return _wait_on(order, settings.wait_seconds, settings, now)


def review_wait_for_nodes(
    order: OrderState,
    known: Sequence[NodeState],
    able: Sequence[NodeState],
    settings: OrderSettings,
    now: float,
) -> Change[OrderState]:
    """Keep waiting for named nodes, or fail. `known` have registered; `able` are not quarantined."""
    if not known:
        return orders.fail(order, "invalid", f"unknown agent: no node is named {order.turn.nodes[0]}", now)
    if not able:
        return orders.fail(order, "invalid", "a skill that the order needs is quarantined on the node", now)
    if any(node.online for node in able):
        return _wait_on(order, settings.offline_seconds, settings, now)
    back_by = order.turn.start_at + settings.offline_seconds
    if now < back_by:
        return orders.wake_at(order, back_by)
    return orders.fail(order, "undelivered", "the node is offline", now)


def _wait_on(order: OrderState, seconds: float, settings: OrderSettings, now: float) -> Change[OrderState]:
    turn = order.turn
    limit = min(turn.start_at + settings.wait_seconds, turn.start_by or math.inf)
    if now < limit:
        return orders.wake_at(order, min(now + seconds, limit))
    return orders.fail(order, "undelivered", f"no node was free for {now - turn.start_at:.0f} s", now)
