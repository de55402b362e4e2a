"""The learning signals in an experience, each as the lesson that it would make."""

from collections.abc import Container, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from reknit.diagnosis import fingerprint
from reknit.model.lessons import Category, Confidence, Lesson, identity, quoted
from reknit.model.reflection import Bug, Experience, GateFailure
from reknit.util.text import one_line
from reknit_services.common.feedback import detection
from reknit_services.common.feedback.detection import Signal
from reknit_services.common.lessons import instructions
from reknit_services.common.lessons.known_bugs import Error, known_bug
from reknit_services.reflection.rules import findings

_REPEATED_FAILURES = 3
_MOST = 30


class LearningSignal(NamedTuple):
    lesson: Lesson
    evidence: str
    was_said: bool = False  # by a person, if the node that passed it on is to be believed
    verified: bool = True
    is_preference: bool = False  # saying it often enough approves it


def find(experience: Experience, now: float, stored: Container[str] = ()) -> list[LearningSignal]:
    """Return the most confident signal for each lesson, in order of confidence."""
    found: dict[str, LearningSignal] = {}
    signals = _all_signals(experience, now, stored)
    for signal in sorted(signals, key=lambda it: ("HIGH", "MEDIUM", "LOW").index(it.lesson.confidence)):
        found.setdefault(signal.lesson.id, signal)
    return list(found.values())[:_MOST]


def _all_signals(experience: Experience, now: float, stored: Container[str]) -> Iterator[LearningSignal]:
    draft = _Drafts(experience, now)
    for message in experience.said:
        is_preference = detection.is_preference(message) and not experience.unsure
        for signal in _signals(message, experience):
            is_doubted = experience.unsure and signal.confidence == "HIGH"
            heard = signal._replace(confidence="MEDIUM") if is_doubted else signal
            yield draft.from_signal(heard)._replace(is_preference=is_preference)
    yield from (draft.from_gate(failure, stored) for failure in experience.gate_failures)
    if experience.bug:
        yield draft.from_bug(experience.bug)
    for gap in experience.gaps:
        lesson = draft.observed("MEDIUM", "domain", "An assumption proved wrong:", gap)
        yield LearningSignal(replace(lesson, skill=draft.skill), gap)
    for pattern in experience.patterns:
        yield LearningSignal(draft.observed("LOW", "pattern", "This may deserve a skill:", pattern), pattern)
    for worked in experience.worked:
        yield LearningSignal(
            draft.observed("LOW", "technical", "This seemed to work:", worked), worked, verified=False
        )


def _signals(message: str, experience: Experience) -> list[Signal]:
    """Return the signals in a message. A publisher's word on its kind wins over detection."""
    corrections = [signal for signal in detection.detect(message) if signal.kind == "correction"]
    if experience.said_as == "correction":
        parts = list(detection.sentences(message))
        return [
            Signal("correction", "HIGH", it)
            for it in (parts if len(parts) == len(corrections) else [message])
        ]
    if experience.said_as == "approval":
        return [Signal("approval", "MEDIUM", message)]
    if corrections:
        return corrections
    kind = experience.said_as or detection.kind_of(message)
    return [Signal(kind, "MEDIUM", message)] if kind else []


class _Drafts(NamedTuple):
    experience: Experience
    now: float

    @property
    def skill(self) -> str | None:
        """The skill under repair. What its repair teaches stays in its project and environment."""
        return self.experience.bug.skill if self.experience.bug else None

    def from_signal(self, signal: Signal) -> LearningSignal:
        if signal.kind != "correction":
            verb = "approved" if signal.kind == "approval" else "rejected"
            lesson = self.observed("MEDIUM", "technical", f"A person {verb} the work:", signal.text)
        elif signal.confidence == "LOW":
            lesson = self.observed("LOW", "behavior", "A person said, of one task:", signal.text)
        else:
            text = one_line(signal.text, instructions.TEXT_BYTES)
            id = instructions.id_for(self.experience.role, text)
            lesson = self._lesson(id, signal.confidence, findings.category_of(text), text)
            lesson.source, lesson.standing = "correction", True
            lesson.skill = self.experience.skill
        return LearningSignal(lesson, signal.text, was_said=True)

    def from_gate(self, failure: GateFailure, stored: Container[str]) -> LearningSignal:
        error = Error.read(failure.output)
        hashes = fingerprint("", *error, algorithm=1), fingerprint(self.skill or "", *error)
        former, newest = (identity("gate", self.experience.role, failure.gate, it) for it in hashes)
        id = former if former in stored else newest  # a stored lesson keeps its id, and any revocation
        text = f"The gate {quoted(failure.gate, 60)} failed with {quoted(error.headline)}."
        lesson = self._lesson(id, "HIGH" if failure.count >= _REPEATED_FAILURES else "LOW", "tool", text)
        lesson.skill = self.skill
        return LearningSignal(lesson, f"{failure.count} failures of {failure.gate}: {error.headline}")

    def from_bug(self, bug: Bug) -> LearningSignal:
        error = Error.read(bug.error)
        if bug.fix is None:
            return LearningSignal(known_bug(bug.ticket, bug.skill, error, self.now), error.headline)
        failed = f"The skill {quoted(bug.skill)} failed with {quoted(error.headline)}."
        text = f"{failed} The fix was {quoted(bug.fix, 300)}."
        lesson = self._lesson(identity("fix", bug.ticket), "HIGH", "skill", text)
        lesson.skill = bug.skill
        return LearningSignal(lesson, error.headline)

    def observed(self, confidence: Confidence, category: Category, lead: str, what: str) -> Lesson:
        id = identity(lead, self.experience.role, *what.casefold().split())
        return self._lesson(id, confidence, category, f"{lead} {quoted(what, 400)}.")

    def _lesson(self, id: str, confidence: Confidence, category: Category, text: str) -> Lesson:
        experience = self.experience
        return Lesson(
            id=id,
            role=experience.role,
            source="reflection",
            confidence=confidence,
            category=category,
            text=text,
            ts=self.now,
            nodes=[experience.node] if experience.node else [],
            nodeId=experience.node,
            orderId=experience.occasion,
            tasks=[one_line(experience.task, 300)] if experience.task else [],
        )
