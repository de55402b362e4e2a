"""Counting each outcome once, however often it is reported."""

from reknit.model.change import Change, Send
from reknit.model.lessons import COUNTED_OUTCOMES, TEACHINGS, CountedOutcome, Lesson, Teaching, identity
from reknit.model.places import Record, Table
from reknit.util.times import DAY
from reknit_services.lessons.rules.extract import AttemptOutcome

_REMEMBERED = 7 * DAY


class Receipt(Record):
    key: tuple[str, str]
    lesson: str | None  # the one drawn from a failure or refusal
    forget_at: float
    node: str | None = None

    def due(self) -> float:
        return self.forget_at


RECEIPTS = Table("receipts", Receipt)


def of_order(order: str) -> str:
    return identity(order)


def key(event: AttemptOutcome, lesson: Lesson) -> tuple[str, str]:
    return of_order(event.order), identity(event.node, event.attempt, lesson.id)


def admit(
    known: Receipt | None, event: AttemptOutcome, lesson: Lesson, cause: str | None, now: float
) -> Change[Receipt] | None:
    if known:
        return None
    counted = CountedOutcome(
        ts=event.ts, outcome=event.outcome, lesson=None if lesson.is_plain_success else lesson.id
    )
    return Change(
        Receipt(
            key(event, lesson),
            None if event.outcome == "completed" else lesson.id,
            now + _REMEMBERED,
            event.node,
        ),
        Send(TEACHINGS, lesson.role, Teaching(lesson=lesson, cause=cause, refs=[event.order])),
        Send(COUNTED_OUTCOMES, lesson.role, counted),
    )
