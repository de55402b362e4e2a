"""A proposal's life cycle. It waits for a person for 90 days at most."""

from msgspec.structs import replace

from reknit.errors import NotFound, Rejected
from reknit.model import reflection
from reknit.model.change import Change, Send
from reknit.model.events import chain
from reknit.model.lessons import TEACHINGS, Lesson, Teaching
from reknit.model.reflection import Proposal, ProposalStatus
from reknit.util.times import DAY

_KEPT = 90 * DAY
_EVENTS: dict[ProposalStatus, type[reflection.ProposalEvent]] = {
    "pending": reflection.ProposalOpened,
    "approved": reflection.ProposalApproved,
    "rejected": reflection.ProposalRejected,
    "withdrawn": reflection.ProposalWithdrawn,
}

Step = Change[Proposal] | None


def submit(
    known: Proposal | None, new: Proposal, lesson: Lesson | None, confirmations: int, now: float
) -> Step:
    """Open a proposal, unless it was rejected before. A preference said often enough approves it."""
    if _is_settled(new, lesson) or (known and known.status == "rejected"):
        return None
    if known is None or known.status != "pending":
        proposal = replace(new)
        return Change(proposal, _moved(proposal, "pending", now))
    known.occasions = list(dict.fromkeys([*known.occasions, *new.occasions]))
    if len(known.occasions) < confirmations or known.replaces:
        return Change(known)
    known.reason = f"A person said it on {len(known.occasions)} occasions."
    return approve(known, keep_both=False, now=now)


def _is_settled(proposal: Proposal, lesson: Lesson | None) -> bool:
    if lesson is None:
        return False
    is_applied = lesson.status == "active" and lesson.approved and lesson.standing >= proposal.lesson.standing
    is_about_others = proposal.lesson.approved and bool(proposal.replaces)  # from `reknit lessons add`
    return lesson.is_banned or (is_applied and not is_about_others)


def approve(proposal: Proposal | None, keep_both: bool, now: float) -> Step:
    proposal = _pending(proposal)
    event = _moved(proposal, "approved", now)
    lesson = replace(proposal.lesson, ts=now) if proposal.lesson.from_a_person else proposal.lesson
    replaces = [] if keep_both else proposal.replaces
    teaching = Teaching(lesson=lesson, approval=True, replaces=replaces, cause=event.id, refs=[proposal.id])
    return Change(proposal, event, Send(TEACHINGS, lesson.role, teaching))


def reject(proposal: Proposal | None, now: float) -> Step:
    proposal = _pending(proposal)
    return Change(proposal, _moved(proposal, "rejected", now))


def withdraw_if_moot(proposal: Proposal | None, lesson: Lesson | None, now: float) -> Step:
    if proposal is None or proposal.status != "pending" or lesson is None:
        return None
    if lesson.status in ("active", "logged") and not _is_settled(proposal, lesson):
        return None
    proposal.event = lesson.event
    return Change(proposal, _moved(proposal, "withdrawn", now))


def expire(proposal: Proposal | None, now: float) -> Step:
    if proposal is None or now < (proposal.forget_at or 0):
        return None
    if proposal.status != "pending":
        return Change(None)
    return Change(proposal, _moved(proposal, "withdrawn", now))


def existing(proposal: Proposal | None) -> Proposal:
    if proposal is None:
        raise NotFound("There is no such proposal; `reknit proposals list --all` shows them all.")
    return proposal


def _pending(proposal: Proposal | None) -> Proposal:
    proposal = existing(proposal)
    if proposal.status != "pending":
        raise Rejected(f"Proposal {proposal.id} is already {proposal.status}.")
    return proposal


def _moved(proposal: Proposal, status: ProposalStatus, now: float) -> reflection.ProposalEvent:
    what = "Waiting for approval" if status == "pending" else status.capitalize()
    event = _EVENTS[status](
        name=proposal.lesson.role,
        summary=f"{what}: {proposal.lesson.summary}",
        proposal=proposal.id,
        lesson=proposal.lesson.id,
        refs=[proposal.id, proposal.lesson.id],
    )
    proposal.status, proposal.forget_at = status, now + _KEPT
    return chain(proposal, event)
