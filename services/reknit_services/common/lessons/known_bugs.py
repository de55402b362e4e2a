"""Parsed error text, and the lesson that warns of a known bug."""

from typing import NamedTuple

from reknit.diagnosis import fingerprint, parse_error
from reknit.lessons.terms import terms
from reknit.model.lessons import GENERAL, Lesson, identity, quoted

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
