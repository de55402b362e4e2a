"""A ticket's life: opened, reprioritized, resolved or ignored, and regressed."""

from collections.abc import Sequence
from dataclasses import dataclass

from reknit.model import tickets
from reknit.model.change import Change
from reknit.model.events import chain
from reknit.model.ledger import Evidence, Failure, Input, SkillRecord
from reknit.model.tickets import SetStatus, Status, Ticket, priority
from reknit.settings import MonitorConfig
from reknit.util.text import plural, trim
from reknit.util.times import DAY

_REMEMBERED = 90 * DAY  # for how long a resolved ticket can regress

_EVENTS: dict[Status, type[tickets.TicketChanged]] = {
    "open": tickets.TicketOpened,
    "regressed": tickets.TicketRegressed,
    "resolved": tickets.TicketResolved,
    "ignored": tickets.TicketIgnored,
}


@dataclass(frozen=True)
class Facts:
    """The current state of one error. Reviewing a ticket against the same facts twice changes nothing."""

    record: SkillRecord
    evidence: Evidence
    config: MonitorConfig
    now: float
    quarantined: bool
    blamed: bool = False  # for a quarantine or by an operator, which opens its ticket at once
    failures: Sequence[Failure] = ()  # its newest occurrences
    cause: str | None = None


def review(ticket: Ticket | None, facts: Facts) -> Change[Ticket] | None:
    entry = facts.record.errors[facts.evidence.fingerprint]
    if entry.fault != "skill":
        because = f": {entry.blame.reason}" if entry.blame else ""
        return retire(ticket, f"its error is the {entry.fault}'s fault{because}", facts.now, facts.cause)
    current = Ticket(
        skill=facts.record.skill,
        fingerprint=facts.evidence.fingerprint,
        status=ticket.status if ticket else "open",
        priority=priority(
            quarantined=facts.quarantined, failure_rate=facts.record.failure_rate, occurrences=entry.faults
        ),
        kind=facts.evidence.kind,
        error_type=facts.evidence.error_type,
        error_message=trim(facts.evidence.error_message, 500),
        occurrences=entry.faults,
        flaky=entry.flaky,
        opened_at=ticket.opened_at if ticket else facts.now,
        changed_at=ticket.changed_at if ticket else facts.now,
        event=ticket.event if ticket else entry.event,
        expires_at=entry.arrived + facts.config.retention_days * DAY,
        note=ticket.note if ticket and ticket.pending else None,
        expected=ticket.expected if ticket else [],
    )
    detail = f"{plural(entry.faults, 'occurrence')} of {current.error_type}: {current.error_message}"
    if ticket is None:
        is_due = facts.blamed or entry.faults >= facts.config.auto_ticket_threshold
        return _announce(current, tickets.TicketOpened, f"opened: {detail}", facts.cause) if is_due else None
    if ticket.status == "resolved" and (facts.blamed or any(_is_back(ticket, f) for f in facts.failures)):
        current.status, current.changed_at = "regressed", facts.now
        return _announce(current, tickets.TicketRegressed, f"regressed: {detail}", facts.cause)
    if not ticket.pending or current == ticket:
        return None
    if current.priority == ticket.priority:
        return Change(current)
    return _announce(current, tickets.TicketReprioritized, f"was {ticket.priority}: {detail}", facts.cause)


def _is_back(ticket: Ticket, failure: Failure) -> bool:
    is_new = failure.ts > ticket.changed_at and failure.version not in ticket.fixed_versions
    return is_new and not failure.expected


def retire(ticket: Ticket | None, why: str, now: float, cause: str | None) -> Change[Ticket] | None:
    if ticket is None or not ticket.pending:
        return None
    return set_status(ticket, SetStatus(ticket.id, "resolved", why, cause), now, retention=0)


def expire(ticket: Ticket | None, now: float, reprieve: float | None) -> Change[Ticket] | None:
    """Resolve or forget a ticket whose time is up. One whose skill is quarantined gets a `reprieve`."""
    if ticket is None or ticket.expires_at is None or now < ticket.expires_at:
        return None
    if ticket.pending and reprieve:
        ticket.expires_at = now + reprieve
        return Change(ticket)
    return retire(ticket, "its error has not come back", now, None) or Change(None)


def set_status(ticket: Ticket, request: SetStatus, now: float, retention: float) -> Change[Ticket] | None:
    if ticket.status == request.status:
        return None
    ticket.status, ticket.note, ticket.changed_at = request.status, request.note, now
    ticket.fixed_versions = request.fixed_versions
    lifetime = retention if ticket.pending else _REMEMBERED
    ticket.expires_at = None if request.status == "ignored" else now + lifetime
    what = f"is {request.status}: {request.note}" if request.note else f"is {request.status}"
    return _announce(ticket, _EVENTS[request.status], what, request.cause)


def _announce(
    ticket: Ticket, kind: type[tickets.TicketChanged], what: str, cause: str | None
) -> Change[Ticket]:
    event = kind(
        name=ticket.skill,
        summary=f"{ticket.priority} ticket {ticket.id} for {ticket.skill} {what}",
        cause=cause,
        refs=[ticket.id, ticket.fingerprint],
        ticket_id=ticket.id,
        skill=ticket.skill,
        fingerprint=ticket.fingerprint,
        priority=ticket.priority,
    )
    return Change(ticket, chain(ticket, event))


def expect(ticket: Ticket, given: Input, result: str | None) -> Change[Ticket]:
    """Note the right result for an input, in place of an earlier one. The latest ten are kept."""
    ticket.expected = [it for it in ticket.expected if it.input != given][-9:]
    ticket.expected += [] if result is None else [tickets.ExpectedResult(given, result)]
    return Change(ticket)
