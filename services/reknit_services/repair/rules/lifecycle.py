"""A repair's states. Each rule changes the repair that it is given."""

from collections.abc import Collection

from reknit.errors import Rejected
from reknit.model import repairs as model
from reknit.model.change import Change, Effect, Send
from reknit.model.events import chain
from reknit.model.reflection import EXPERIENCES, Bug, Experience, GateFailure
from reknit.model.repairs import PatchAttempt, Repair, Status, Step
from reknit.model.tickets import Ticket
from reknit.settings.builder import RepairSettings
from reknit.util.text import one_line, plural
from reknit.util.times import DAY

RETRIES = 3

_KEPT = 90 * DAY


def is_due(
    ticket: Ticket, repairs: Collection[Repair], workspace: str, settings: RepairSettings, now: float
) -> bool:
    """Return whether to start on a ticket unasked. `repairs` are the whole fleet's."""
    if any(_stands_in_the_way(it, ticket, settings, now) for it in repairs if it.skill == ticket.skill):
        return False
    if ticket.priority == "CRITICAL":
        return True
    next_batch = (ticket.changed_at // settings.batch_seconds + 1) * settings.batch_seconds
    is_idle = not any(it.status == "working" and it.workspace == workspace for it in repairs)
    return is_idle and (ticket.priority == "HIGH" or (ticket.priority == "MEDIUM" and now >= next_batch))


def _stands_in_the_way(repair: Repair, ticket: Ticket, settings: RepairSettings, now: float) -> bool:
    """Return whether the ticket has had its repair, or a fix on trial may have caused its error."""
    is_on_trial = repair.watch and not repair.verified and now < repair.changed_at + settings.watch_seconds
    came_back = repair.verified and not repair.watch and ticket.changed_at > repair.changed_at
    return bool(repair.step or is_on_trial or (repair.ticket_id == ticket.id and not came_back))


def announce(repair: Repair, kind: type[model.RepairEvent], what: str) -> model.RepairEvent:
    event = kind(
        name=repair.skill,
        summary=f"repair of {repair.ticket_id} in {repair.skill} {what}",
        refs=[repair.id, repair.ticket_id, repair.fingerprint],
        repair=repair.id,
        ticket_id=repair.ticket_id,
        skill=repair.skill,
        workspace=repair.workspace,
    )
    return chain(repair, event)


def move(repair: Repair, status: Status, step: Step | None, now: float, reason: str | None = None) -> None:
    repair.status, repair.step, repair.changed_at = status, step, now
    repair.reason, repair.forget_at = reason and one_line(reason, 1500), now + _KEPT


def started(known: Repair | None, new: Repair) -> Change[Repair] | None:
    if known and known.step:
        return None
    if known and known.watch:
        raise Rejected(
            f"a fix for {new.ticket_id} is applied and being watched; `reknit repair undo` it first"
        )
    return Change(new, announce(new, model.RepairStarted, "has begun"))


def refused(repair: Repair, why: str, feedback: str, now: float, *, final: bool = False) -> Change[Repair]:
    is_stuck = why == "the coder changed nothing" and any(it.refusal == why for it in repair.attempts)
    repair.attempts.append(PatchAttempt(job=repair.job, refusal=why))
    repair.feedback, repair.step = feedback, "code"
    event = announce(repair, model.PatchRefused, f"refused a patch: {why}")
    if final or is_stuck or len(repair.attempts) > RETRIES:
        return blocked(repair, why, now, event)
    return Change(repair, event)


def blocked(repair: Repair, why: str, now: float, *told: Effect) -> Change[Repair]:
    move(repair, "blocked", None, now, why)
    event = announce(repair, model.RepairBlocked, f"is blocked: {why}")
    experience = _experience(repair, fix=None)
    experience.outcome = "blocked"
    experience.gate_failures = [GateFailure(gate="repair", output=why, count=max(len(repair.attempts), 1))]
    return Change(repair, *told, Send(EXPERIENCES, repair.id, experience), event)


def accepted(repair: Repair, settings: RepairSettings, now: float, *, replayed: bool) -> Change[Repair]:
    held = "; ".join(repair.holds) or None
    if not replayed:
        move(repair, "needs_review", None, now, held)
        return Change(repair, announce(repair, model.RepairNeedsReview, f"passed the gates, but {held}"))
    if settings.mode == "apply" and not held:
        move(repair, "applying", "merge", now)
    else:
        move(repair, "proposed", None, now, held and f"never applied unasked: {held}")
    event = announce(repair, model.RepairProposed, f"is proven, on the branch {repair.branch}")
    return Change(repair, _lesson(repair), event)


def apply_asked(repair: Repair, now: float) -> Change[Repair] | None:
    if repair.status in ("applying", "applied"):
        return None
    if repair.step or not repair.commit:
        raise Rejected(f"the repair of {repair.ticket_id} is {repair.status}, so there is no fix to apply")
    repair.approved = True
    move(repair, "applying", "merge", now)
    return Change(repair)


def not_merged(repair: Repair, why: str, now: float) -> Change[Repair]:
    is_proven = any(check.name == "cured" for check in repair.checks)
    move(repair, "proposed" if is_proven else "needs_review", None, now, f"it was not applied: {why}")
    return Change(repair, announce(repair, model.RepairNeedsReview, f"was not applied: {why}"))


def applied(repair: Repair, settings: RepairSettings, now: float) -> Change[Repair]:
    assert repair.watch
    repair.watch.unversioned_from = now + settings.grace_seconds
    move(repair, "applied", None, now)
    return Change(
        repair, announce(repair, model.RepairApplied, "is applied; real calls will tell if it works")
    )


def verified(repair: Repair, settings: RepairSettings, now: float) -> Change[Repair]:
    assert repair.watch
    move(repair, "applied", None, now)
    repair.verified, repair.watch.until, repair.watch.probe_at = True, now + settings.watch_seconds, None
    event = announce(
        repair, model.RepairVerified, f"is verified by {plural(repair.watch.successes, 'real call')}"
    )
    is_taught = any(check.name == "cured" for check in repair.checks)
    return Change(repair, *([] if is_taught else [_lesson(repair)]), event)


def reverting(repair: Repair, why: str, now: float) -> Change[Repair]:
    move(repair, "reverting", "revert", now, why)
    repair.verified, repair.watch = False, None
    return Change(repair)


def undo_asked(repair: Repair, now: float) -> Change[Repair] | None:
    if repair.status in ("reverting", "reverted"):
        return None
    if repair.status != "applied":
        raise Rejected(f"the repair of {repair.ticket_id} is {repair.status}, so there is nothing to undo")
    return reverting(repair, "a person undid it", now)


def stranded(repair: Repair, why: str, now: float) -> Change[Repair]:
    """Hand over to a person a fix that is in their branch, when the worker can do no more."""
    move(repair, "applied", None, now, why)
    repair.watch = None
    return Change(repair, announce(repair, model.RepairNeedsReview, f"needs a person: {why}"))


def failed(repair: Repair, why: str, now: float) -> Change[Repair]:
    """End the step that raised an error, in the state that tells a person where the fix is."""
    if repair.status == "working":
        return blocked(repair, why, now)
    return (not_merged if repair.step == "merge" else stranded)(repair, why, now)


def reverted(repair: Repair, now: float) -> Change[Repair]:
    if repair.status == "applied":  # git refused
        return stranded(repair, repair.reason or "", now)
    move(repair, "reverted", None, now, repair.reason)
    event = announce(repair, model.RepairReverted, f"is rolled back: {repair.reason}")
    experience = _experience(repair, fix=None)
    experience.outcome = "partial"
    experience.gaps = [f"This fix to {repair.skill} was rolled back, as {repair.reason}: {repair.summary}"]
    return Change(repair, Send(EXPERIENCES, repair.id, experience), event)


def _lesson(repair: Repair) -> Send:
    return Send(EXPERIENCES, repair.id, _experience(repair, fix=repair.summary))


def _experience(repair: Repair, fix: str | None) -> Experience:
    return Experience(
        trigger="ticket",
        task=f"Repair {repair.skill}",
        outcome="success",
        iterations=len(repair.attempts) + bool(repair.commit),
        occasion=repair.id,
        bug=Bug(ticket=repair.ticket_id, skill=repair.skill, error=repair.error, fix=fix),
        cause=repair.event,
        refs=[repair.id, repair.ticket_id],
    )
