"""A repair's states. Each rule changes the repair that it is given."""

from collections.abc import Collection

from msgspec.structs import replace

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

MERGED: tuple[Status, ...] = ("applying", "applied", "reverting", "reverted")  # now, or at one time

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
    is_its_latest = repair.ticket_id == ticket.id and not repair.is_earlier
    return bool(repair.step or is_on_trial or (is_its_latest and not came_back))


def announce(repair: Repair, kind: type[model.RepairEvent], what: str) -> model.RepairEvent:
    event = kind(
        name=repair.skill,
        summary=f"repair of {repair.ticket_id} in {repair.skill} {what}",
        refs=[repair.id, repair.ticket_id, repair.fingerprint],
        repair=repair.id,
        ticket_id=repair.ticket_id,
        skill=repair.skill,
        workspace=repair.workspace,
        evidence=repair.evidence,
    )
    return chain(repair, event)


def move(repair: Repair, status: Status, step: Step | None, now: float, reason: str | None = None) -> None:
    repair.status, repair.step, repair.changed_at = status, step, now
    repair.reason, repair.forget_at = reason and one_line(reason, 1500), now + _KEPT


def worth_keeping(known: Repair | None) -> Repair | None:
    """Return a copy to keep of a repair that is about to be replaced, if its fix is still merged."""
    is_merged = known and known.status in ("applied", "reverting") and not (known.step or known.watch)
    return replace(known, is_earlier=True) if known and is_merged else None


def started(known: Repair | None, new: Repair, *, may_replace: bool = False) -> Change[Repair] | None:
    if known and known.step:
        return None
    if known and known.watch:
        raise Rejected(
            f"a fix for {new.ticket_id} is applied and being watched; `reknit repair undo` it first"
        )
    if known and known.status in ("proposed", "needs_review") and not may_replace:
        raise Rejected(
            f"a fix for {new.ticket_id} is waiting for review; `reknit repair show {new.ticket_id}` "
            f"prints it, and `reknit repair {new.ticket_id} --replace` discards it and makes a new one"
        )
    return Change(new, announce(new, model.RepairStarted, "has begun"))


def refused(
    repair: Repair, why: str, feedback: str, now: float, *, attempts: int, final: bool = False
) -> Change[Repair]:
    is_stuck = why == "the coder changed nothing" and any(it.refusal == why for it in repair.attempts)
    repair.attempts.append(PatchAttempt(job=repair.job, refusal=why))
    repair.feedback, repair.step = feedback, "code"
    event = announce(repair, model.PatchRefused, f"refused a patch: {why}")
    if final or is_stuck or len(repair.attempts) >= attempts:
        return blocked(repair, why, now, event)
    return Change(repair, event)


def blocked(repair: Repair, why: str, now: float, *told: Effect) -> Change[Repair]:
    move(repair, "blocked", None, now, why)
    event = announce(repair, model.RepairBlocked, f"is blocked: {why}")
    experience = _experience(repair, fix=None)
    experience.outcome = "blocked"
    experience.gate_failures = [GateFailure(gate="repair", output=why, count=max(len(repair.attempts), 1))]
    return Change(repair, *told, Send(EXPERIENCES, repair.id, experience), event)


def accepted(repair: Repair, settings: RepairSettings, now: float) -> Change[Repair]:
    if settings.mode == "pull-request":
        move(repair, "working", "publish", now)
        return Change(repair)
    return offered(repair, now, merge=settings.mode == "apply" and not repair.holds)


def offered(repair: Repair, now: float, *, merge: bool = False) -> Change[Repair]:
    held = "; ".join(repair.holds) or None
    if merge:
        move(repair, "applying", "merge", now)
    else:
        move(repair, _waiting(repair), None, now, held and f"never applied unasked: {held}")
    where = repair.pull_request or f"the branch {repair.branch}"
    kind = model.RepairNeedsReview if repair.evidence == "none" else model.RepairProposed
    event = announce(repair, kind, f"has a fix on {where}. {repair.verdict}")
    return Change(repair, *([_lesson(repair)] if repair.evidence == "checked" else []), event)


def _waiting(repair: Repair) -> Status:
    return "needs_review" if repair.evidence == "none" else "proposed"


def apply_asked(repair: Repair, settings: RepairSettings, now: float) -> Change[Repair] | None:
    if repair.status in ("applying", "applied"):
        return None
    if repair.step or not repair.commit or repair.status == "reverting":
        raise Rejected(f"the repair of {repair.ticket_id} is {repair.status}, so there is no fix to apply")
    if settings.mode == "pull-request":
        if repair.status == "reverted":
            raise Rejected(f"that fix was rolled back; `reknit repair {repair.ticket_id}` makes a new one")
        if repair.pull_request:
            raise Rejected(f"fixes go through pull requests here, so merge {repair.pull_request}")
        return accepted(repair, settings, now)
    repair.approved = True
    move(repair, "applying", "merge", now)
    return Change(repair)


def not_merged(repair: Repair, why: str, now: float) -> Change[Repair]:
    what = f"{'got no pull request' if repair.step == 'publish' else 'was not applied'}: {why}"
    move(repair, _waiting(repair), None, now, f"it {what}")
    return Change(repair, announce(repair, model.RepairNeedsReview, f"{what}. {repair.verdict}"))


def is_awaited(repair: Repair) -> bool:
    """Return whether somebody else may merge the fix, or its revert, at any time."""
    return not repair.step and repair.status in ("proposed", "needs_review", "reverting")


def open_request(repair: Repair) -> str | None:
    """Return the address of the pull request that the repair waits for."""
    if not is_awaited(repair):
        return None
    return repair.revert_request if repair.status == "reverting" else repair.pull_request


def closed(repair: Repair, address: str, now: float) -> Change[Repair] | None:
    """Record that a pull request was closed without merging, so that a person may ask for another."""
    if open_request(repair) != address:
        return None
    what, id = f"{address} was closed without merging", repair.ticket_id
    if repair.status == "reverting":
        repair.revert_request = None
        return stranded(repair, f"{what}, so the fix is still in; `reknit repair undo {id}` asks again", now)
    repair.pull_request = None
    why = f"{what}; `reknit repair {id}` makes a new fix, and `reknit repair apply {id}` offers this again"
    move(repair, repair.status, None, now, why)
    return Change(repair, announce(repair, model.RepairNeedsReview, f"needs a person: {why}"))


def noticed(repair: Repair, seen: Repair, settings: RepairSettings, now: float) -> Change[Repair] | None:
    """Record that somebody has merged a fix, whose watch `seen` holds, or its revert."""
    if (repair.id, repair.status, repair.step) != (seen.id, seen.status, None):
        return None
    if seen.watch is None:
        return reverted(repair, now)
    repair.version, repair.watch, repair.merged_by_others = seen.version, seen.watch, True
    repair.watch.probe_at = now
    return applied(repair, settings, now)


def applied(repair: Repair, settings: RepairSettings, now: float) -> Change[Repair]:
    assert repair.watch
    repair.watch.unversioned_from = now + settings.grace_seconds
    move(repair, "applied", None, now)
    return Change(
        repair,
        announce(
            repair, model.RepairApplied, f"is applied; real calls will tell if it works. {repair.verdict}"
        ),
    )


def verified(repair: Repair, settings: RepairSettings, now: float) -> Change[Repair]:
    assert repair.watch
    move(repair, "applied", None, now)
    repair.verified, repair.watch.until, repair.watch.probe_at = True, now + settings.watch_seconds, None
    event = announce(
        repair, model.RepairVerified, f"is verified by {plural(repair.watch.successes, 'real call')}"
    )
    is_taught = repair.evidence == "checked"
    return Change(repair, *([] if is_taught else [_lesson(repair)]), event)


def reverting(repair: Repair, why: str, now: float) -> Change[Repair]:
    move(repair, "reverting", "revert", now, why)
    repair.revert_request = None
    repair.verified, repair.watch = False, None
    return Change(repair)


def undo_asked(repair: Repair, now: float) -> Change[Repair] | None:
    if repair.status in ("reverting", "reverted"):
        return None
    if repair.status != "applied":
        raise Rejected(f"the repair of {repair.ticket_id} is {repair.status}, so there is nothing to undo")
    repair.merged_by_others = False
    return reverting(repair, "a person undid it", now)


def stranded(repair: Repair, why: str, now: float) -> Change[Repair]:
    """Hand over to a person a fix that is in their branch, when the worker can do no more."""
    move(repair, "applied", None, now, why)
    repair.watch = None
    return Change(repair, announce(repair, model.RepairNeedsReview, f"needs a person: {why}"))


def failed(repair: Repair, why: str, now: float) -> Change[Repair]:
    """End the step that raised an error, in the state that tells a person where the fix is."""
    if repair.status == "working" and repair.step != "publish":
        return blocked(repair, why, now)
    return (not_merged if repair.step in ("merge", "publish") else stranded)(repair, why, now)


def reverted(repair: Repair, now: float) -> Change[Repair]:
    if repair.status == "applied":  # git refused
        return stranded(repair, repair.reason or "", now)
    if repair.revert_request and repair.step:
        repair.step = None
        what = f"failed, as {repair.reason}. To roll it back, merge {repair.revert_request}"
        return Change(repair, announce(repair, model.RepairNeedsReview, what))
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
