"""Extracting a lesson from what happened. What an agent or a tool said appears only in quotes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from reknit.diagnosis import ALGORITHM, advise, diagnose, fingerprint
from reknit.errors import Rejected
from reknit.lessons import masking
from reknit.model.lessons import GENERAL, Lesson, NewLesson, identity, quoted
from reknit.model.outcomes import AttemptEnded, Detection, Outcome
from reknit.util import names
from reknit.util.text import one_line, trim
from reknit_services.common.lessons import instructions
from reknit_services.common.lessons.known_bugs import Error
from reknit_services.lessons.rules import notes

_ERROR_BYTES = 1000
_NOTE_BYTES = 500
_TASK_BYTES = 300

# For failures that no error describes: what happened, and whether it passes by itself.
_DETECTED: dict[Detection | None, tuple[str, bool]] = {
    "timeout": ("An order missed its deadline", True),
    "undelivered": ("An order could not be delivered", True),
    "node_lost": ("A node went offline during an order", True),
    "quality": ("A result scored too low", False),
    "invalid": ("No node could take an order", False),
    "rejection": ("A person rejected a result", False),
}
_NOT_THE_AGENTS_DOING = ("undelivered", "node_lost", "invalid")
_AGENT_CAN_ACT_ON = ("rate_limit", "timeout", "unavailable", "contention")  # other advice is for programmers
_REMEDIES = {
    1: "Trying again recovered it.",
    2: "Handing it to another agent recovered it.",
    3: "Handing it to another pod recovered it.",
}
_QUOTED_TASK = re.compile(r' \(task "[^"]*"\)|(?<=the work) on "[^"]*"')


@dataclass(frozen=True, kw_only=True)
class AttemptOutcome:
    """How one attempt at an order ended. Its text is redacted."""

    order: str
    attempt: int | None
    node: str
    role: str
    outcome: Outcome
    ts: float
    task: str = ""
    error_text: str = ""
    note: str = ""
    detection: Detection | None = None  # if no report said that it failed

    @classmethod
    def of(cls, ended: AttemptEnded) -> "AttemptOutcome":
        return cls(
            order=ended.orderId,
            attempt=ended.attempt,
            node=ended.nodeId,
            role=ended.role,
            outcome=ended.outcome,
            ts=ended.ts,
            task=ended.task,
            error_text=ended.error or "",
            detection=ended.detection,
        )


def from_outcome(event: AttemptOutcome, rules: Sequence[Any] = (), algorithm: int = ALGORITHM) -> Lesson:
    """Build the lesson of an attempt. `rules` are the operator's own for classifying errors."""
    event = replace(
        event,
        error_text=notes.without_echo(event.error_text, event.task),
        note=notes.without_echo(event.note, event.task),
    )
    lesson = Lesson(
        id="",
        role=event.role,
        source="dispatcher" if event.detection else "report",
        confidence="MEDIUM",
        text="",
        ts=event.ts,
        nodes=[event.node],
        orderId=event.order,
        nodeId=event.node,
        outcome=event.outcome,
        note=one_line(event.note, _NOTE_BYTES) if notes.says_something(event.note) else None,
        tasks=[one_line(event.task, _TASK_BYTES)] if event.task.strip() else [],
    )
    if event.outcome == "completed":
        _as_success(lesson, event)
    elif event.detection in _DETECTED:
        _as_detected(lesson, event, algorithm)
    else:
        _as_mistake(lesson, event, rules, algorithm)
    lesson.note = lesson.note and masking.without_task(lesson.note, event.task)
    lesson.error = lesson.error and masking.without_task(lesson.error, event.task)
    lesson.reason = lesson.reason and masking.without_task(lesson.reason, event.task)
    return lesson


def _as_success(lesson: Lesson, event: AttemptOutcome) -> None:
    lesson.text = "An order was completed."
    lesson.note = lesson.note if notes.teaches(event.note) else None
    if lesson.note:
        lesson.id = identity("practice", event.role, *lesson.note.casefold().split())
    else:
        lesson.id, lesson.confidence = identity("success", event.order, event.node), "LOW"


def _as_detected(lesson: Lesson, event: AttemptOutcome, algorithm: int) -> None:
    what, lesson.transient = _DETECTED[event.detection]
    lesson.is_bare = event.detection in _NOT_THE_AGENTS_DOING
    says_more = event.error_text and not lesson.transient
    lesson.text = f"{what}{f': {_quote(event.error_text, event)}' if says_more else ''}."
    lesson.error = trim(event.error_text, _ERROR_BYTES) or None
    detail = fingerprint("", "", event.error_text, algorithm=algorithm) if says_more else ""
    lesson.id = identity("noticed", event.role, event.detection, detail)


def _as_mistake(lesson: Lesson, event: AttemptOutcome, rules: Sequence[Any], algorithm: int) -> None:
    error = Error.read(event.error_text or event.note)
    extra = [Error("", event.note)] if event.error_text and event.note and error.is_bare else []
    hashes = (fingerprint("", *each, algorithm=algorithm) for each in (error, *extra))
    lesson.id = identity("mistake", event.role, event.outcome, *hashes)
    found = diagnose(*error, rules=rules)
    lesson.transient = found.error_class == "transient"
    lesson.is_bare = error.is_bare
    quote = _quote(error.headline or event.error_text, event) if event.error_text else None
    if event.outcome == "refused":
        lesson.text = f"An order was refused{f': {quote}' if quote else ''}."
        lesson.reason = trim(event.error_text, _ERROR_BYTES) or None
    else:
        lesson.text = f"An order failed{f' with {quote}' if quote else ''}."
        lesson.error = trim(event.error_text, _ERROR_BYTES) or None
        lesson.advice = advise(found.kind) if found.kind in _AGENT_CAN_ACT_ON else None
        lesson.signature = error.signature if quote else None


def _quote(error: str, event: AttemptOutcome) -> str:
    return quoted(masking.without_task(error, event.task))


def without_task(text: str) -> str:
    """Return the text of a lesson that the first release stored, without the task that it quotes."""
    return _QUOTED_TASK.sub("", text)


def misuse_id(skill: str, fingerprint: str) -> str:
    return identity("misuse", skill, fingerprint)


def from_misuse(skill: str, bug: str, error: Error, count: int, node: str | None, now: float) -> Lesson:
    """Build the lesson of a caller's mistake. It stays `logged` until it is repeated often enough."""
    return Lesson(
        id=misuse_id(skill, bug),
        role=GENERAL,
        source="calls",
        confidence="MEDIUM",
        status="logged",
        category="tool",
        text=f"Calls to the skill {quoted(skill)} were turned down with {quoted(error.headline)}.",
        advice="The skill is sound: check that condition before you call it.",
        ts=now,
        count=count,
        nodes=[node] if node else [],
        nodeId=node,
        error=trim(error.headline, _ERROR_BYTES),
        skill=skill,
    )


def from_operator(new: NewLesson, now: float) -> Lesson:
    text = one_line(new.text, 4 * instructions.TEXT_BYTES)
    if not 0 < len(text.encode()) <= instructions.TEXT_BYTES:
        raise Rejected(f"a lesson must be 1 to {instructions.TEXT_BYTES} bytes of text")
    return Lesson(
        id=instructions.id_for(names.check(new.role), text),
        role=new.role,
        source="operator",
        confidence="HIGH",
        category=new.category or ("skill" if new.skill else "behavior" if new.rule else "technical"),
        text=text,
        ts=now,
        nodes=[] if new.node is None else [names.check(new.node)],
        nodeId=new.node,
        shared=new.node is None,
        approved=new.node is None,
        standing=new.rule,
        skill=new.skill,
    )


def remedy(level: int, *, is_another_node: bool) -> str:
    """Say what recovered an order. A person may move one to another node at any level."""
    return _REMEDIES[3 if level == 3 else 2] if is_another_node else _REMEDIES[1]
