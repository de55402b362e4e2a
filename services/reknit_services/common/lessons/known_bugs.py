"""Parsed error text, and the lesson that warns of a known bug."""

from typing import NamedTuple

from reknit.diagnosis import fingerprint, parse_error
from reknit.diagnosis.parser import lines_of_error
from reknit.lessons.terms import terms
from reknit.model.lessons import GENERAL, Lesson, identity, quoted
from reknit.util.text import one_line

_BARE = frozenset(
    terms("command process task exit returned non zero status code failed failure error exception unknown")
)


class Error(NamedTuple):
    type: str
    message: str
    traceback: str = ""

    @classmethod
    def read(cls, text: str) -> "Error":
        return cls(*parse_error(text))

    @property
    def headline(self) -> str:
        return ": ".join(filter(None, (self.type, self.message)))

    @property
    def is_bare(self) -> bool:
        """Whether it says only that something failed, as "exit status 1" does."""
        return not self.traceback and all(it in _BARE or it.isdigit() for it in terms(self.headline))

    @property
    def signature(self) -> str:
        """A hash of the type and message. A node's report of a bug may lack the traceback of its ticket.

        Stored signatures are compared with new ones, so the algorithm is fixed.
        """
        return fingerprint("", self.type, self.message, algorithm=1)


def cause_of(text: str, limit: int = 300) -> str:
    """Return what an error's text gives as its cause. A program's last line is often just a farewell."""
    error = Error.read(text)
    if error.type or not error.traceback:
        return one_line(error.headline or text, limit)
    if said := list(dict.fromkeys(lines_of_error(text))):
        return one_line(" / ".join(said if len(said) <= 3 else [*said[:2], said[-1]]), limit)
    return one_line(" / ".join([line for line in text.splitlines() if line.strip()][-3:]), limit)


def bug_id(ticket: str) -> str:
    return identity("ticket", ticket)


def known_bug(ticket: str, skill: str, error: Error, now: float) -> Lesson:
    return Lesson(
        id=bug_id(ticket),
        role=GENERAL,
        source="ticket",
        confidence="HIGH",
        text=f"The skill {quoted(skill)} has a known bug: it fails with {quoted(error.headline)}.",
        advice=f"Until ticket {ticket} is resolved, do not retry the same input; work around it.",
        ts=now,
        error=error.headline,
        skill=skill,
        ticket=ticket,
        signature=error.signature,
    )
