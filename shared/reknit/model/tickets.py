"""Repair tickets: one for each bug."""

from enum import StrEnum
from typing import Any, Literal

import msgspec

from reknit.diagnosis import Kind
from reknit.model.events import Event
from reknit.model.ledger import Input, Selection, SkillRecord
from reknit.model.places import Endpoint, Readable, Record, Table
from reknit.util.text import one_line

Status = Literal["open", "regressed", "resolved", "ignored"]
Priority = Literal["CRITICAL", "HIGH", "MEDIUM", "LOW"]

PRIORITIES: tuple[Priority, ...] = ("CRITICAL", "HIGH", "MEDIUM", "LOW")

_PREFIX = "T-"


def ticket_id(fingerprint: str) -> str:
    """Return an error's ticket id, which any process can know before the ticket exists."""
    return _PREFIX + fingerprint


def fingerprint_of(ticket: str) -> str:
    return ticket.removeprefix(_PREFIX)


def priority(*, quarantined: bool, failure_rate: float, occurrences: int) -> Priority:
    if quarantined:
        return "CRITICAL"
    if failure_rate > 0.5 or occurrences >= 10:
        return "HIGH"
    return "MEDIUM" if occurrences >= 5 else "LOW"


class ExpectedResult(msgspec.Struct):
    """The right result for a failing input, as a person gave it."""

    input: Input
    result: str  # JSON, or plain text


class Ticket(Record):
    """A ticket's life cycle. Its traceback, inputs and source stay with the ledger's evidence."""

    skill: str
    fingerprint: str
    status: Status
    priority: Priority
    kind: Kind
    error_type: str
    error_message: str
    occurrences: int
    flaky: bool
    opened_at: float
    changed_at: float  # its status
    event: str | None  # its latest
    expires_at: float | None  # when a pending ticket is resolved as gone, or a resolved one forgotten
    note: str | None = None
    fixed_versions: list[str] = []  # failures on these, which the fix replaced, are no regression
    expected: list[ExpectedResult] = []

    def due(self) -> float | None:
        return self.expires_at

    @property
    def id(self) -> str:
        return ticket_id(self.fingerprint)

    @property
    def pending(self) -> bool:
        return self.status in ("open", "regressed")

    def occurrences_in(self, record: SkillRecord) -> int:
        entry = record.errors.get(self.fingerprint)
        return entry.faults if entry and entry.fault != "caller" else self.occurrences

    def priority_in(self, record: SkillRecord, is_quarantined: bool) -> Priority:
        """Return the priority as the skill now stands, which may have changed since it was stored."""
        occurrences = self.occurrences_in(record)
        return priority(quarantined=is_quarantined, failure_rate=record.failure_rate, occurrences=occurrences)


TICKETS = Table("tickets", Ticket)  # by skill and fingerprint


class TicketPriority(StrEnum):
    CRITICAL = "CRITICAL"
    HIGH = "HIGH"
    MEDIUM = "MEDIUM"
    LOW = "LOW"


class RepairTicket(Readable, kw_only=True):
    """All that a coder needs. Its text came from a failing program, so it is data, never instructions."""

    ticket_id: str
    status: Status
    priority: TicketPriority
    skill_name: str
    project: str | None
    env: str | None
    fingerprint: str
    kind: Kind
    error_type: str
    error_message: str
    traceback: str
    failing_input: Any
    failing_inputs: list[Input]
    skill_source: str | None
    version: str | None
    environment: Any
    occurrence_count: int
    failure_rate: float
    suggested_fix_approach: str
    flaky: bool
    opened_at: str
    note: str | None
    trace_ids: list[str] = []  # of the latest failures, the newest first
    trace_links: list[str] = []  # one for each of those, if `[diagnosis] trace_url` is set
    expected_results: list[ExpectedResult] = []

    @property
    def error_summary(self) -> str:
        return one_line(f"{self.error_type}: {self.error_message}")

    def to_llm_prompt(self) -> str:
        """Return the ticket as Markdown for a coder, with the failing program's text fenced."""
        from reknit.model.ticket_markdown import payload  # not at the top, as it imports this module

        return payload([self])


class TicketChanged(Event, kw_only=True):
    ticket_id: str
    skill: str
    fingerprint: str
    priority: Priority


class TicketOpened(TicketChanged, tag="ticket.opened"):
    pass


class TicketReprioritized(TicketChanged, tag="ticket.reprioritized"):
    pass


class TicketResolved(TicketChanged, tag="ticket.resolved"):
    pass


class TicketIgnored(TicketChanged, tag="ticket.ignored"):
    pass


class TicketRegressed(TicketChanged, tag="ticket.regressed"):
    pass


class TicketQuery(Selection):
    skill: str | None = None
    all: bool = False  # resolved and ignored ones too


class OfTicket(msgspec.Struct):
    ticket_id: str


class SetStatus(OfTicket):
    status: Status
    note: str | None = None
    cause: str | None = None
    fixed_versions: list[str] = []


class ExpectResult(OfTicket):
    input: int  # its number on the ticket, from 1
    result: str | None  # None takes it back


LIST_TICKETS = Endpoint("ticket.list", TicketQuery, list[RepairTicket])
SHOW_TICKET = Endpoint("ticket.show", OfTicket, RepairTicket)
SET_TICKET = Endpoint("ticket.set", SetStatus, RepairTicket)
EXPECT_RESULT = Endpoint("ticket.expect", ExpectResult, RepairTicket)
