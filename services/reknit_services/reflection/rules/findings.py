"""Judging each signal: its category, its five checks, and whether it is applied, proposed or only logged."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from reknit.lessons.terms import terms
from reknit.model import reflection as model
from reknit.model.change import Change, Effect, Send
from reknit.model.lessons import TEACHINGS, Category, Lesson, Teaching
from reknit.model.reflection import SUBMISSIONS, Action, Checks, Experience, Finding, Reflection
from reknit.util import times
from reknit.util.text import one_line, plural
from reknit.util.times import DAY
from reknit_services.common.lessons import instructions, proposals, target_files
from reknit_services.reflection.rules import signals
from reknit_services.reflection.rules.signals import LearningSignal

_CUES: dict[Category, str] = {
    "skill": r"\b(?:skills?|SKILL\.md)\b",
    "tool": r"`[^`]+`|(?<!\S)--[a-z]|\b(?:tools?|commands?|cli|flags?|git|npm|pnpm|yarn|pip|uv|poetry|docker|"
    r"kubectl|curl|grep|rg|ripgrep|sed|pytest|ruff|mypy|eslint|terraform|ssh|sudo|web_\w+|mcp)\b",
    "domain": r"\b(?:rate.?limit\w*|quotas?|fiscal|customers? (?:is|are)|sla|regulation\w*|policy|vat)\b",
    "technical": r"\b(?:null|none|exceptions?|timeouts?|retr(?:y|ies)|sql|quer(?:y|ies)|index(?:es)?|cach\w+|"
    r"encod\w+|transactions?|migrations?|threads?|async|json|schemas?|api)\b",
}

_ONE_OCCASION = re.compile(
    r"\b(?:for now|this time|this once|right now|just this|for this (?:one|task)|on line \d+)\b|"
    r"\b[0-9a-f]{8}-[0-9a-f]{4}-",
    re.IGNORECASE,
)
_FRAME = frozenset(
    terms(
        "always never don stop doing avoid use make sure ever must need want prefer instead like way thing "
        "things something anything stuff next time future going forward told one right wrong"
    )
)
_PLATITUDES = frozenset(
    terms(
        "good better best careful carefully well properly correctly harder try work code write mistakes bugs"
    )
)
_KEPT = 30 * DAY


def category_of(text: str) -> Category:
    cued = (category for category, cue in _CUES.items() if re.search(cue, text, re.IGNORECASE))
    return next(cued, "behavior")


def run_checks(signal: LearningSignal, unclear_clashes: Sequence[Lesson]) -> Checks:
    subject = set(terms(signal.evidence)) - _FRAME
    return Checks(
        reusable=not (signal.was_said and _ONE_OCCASION.search(signal.evidence)),
        non_trivial=not subject or bool(subject - _PLATITUDES),
        specific=bool(subject),
        verified=signal.verified,
        no_conflict=not unclear_clashes,
    )


def reflect(
    id: str, experience: Experience, lessons: Mapping[str, Lesson], *, trusted: bool, now: float
) -> Change[Reflection]:
    found = signals.find(experience, now, lessons)
    finished = model.Reflected(
        name=experience.role,
        summary=f"Reflected ({experience.trigger}) and found {plural(len(found), 'lesson')}",
        reflection=id,
        trigger=experience.trigger,
        cause=experience.cause,
        refs=[id, *experience.refs],
    )
    reflector = _Reflector(experience, lessons, trusted, finished.id, now)
    reflection = Reflection(
        id=id,
        ts=now,
        trigger=experience.trigger,
        task=one_line(experience.task, 500),
        outcome=experience.outcome,
        iterations=experience.iterations,
        occasion=experience.occasion,
        corrections=sum(each.lesson.source == "correction" for each in found),
        role=experience.role,
        node=experience.node,
        findings=[reflector.judge(signal) for signal in found],
        forget_at=now + _KEPT,
    )
    return Change(reflection, finished, *reflector.effects)


@dataclass
class _Reflector:
    experience: Experience
    lessons: Mapping[str, Lesson]
    trusted: bool
    cause: str
    now: float
    effects: list[Effect] = field(default_factory=list)

    def judge(self, signal: LearningSignal) -> Finding:
        lesson = signal.lesson
        rivals = list(self.lessons.values()) if lesson.from_a_person else []
        unclear = instructions.clashes(lesson, rivals, "unclear")
        unclear = [old for old in unclear if old.shared]  # an unapproved node cannot hold up its role
        passed = run_checks(signal, unclear)
        action, doubt = self._act(signal, passed)
        diff = target_files.diff(lesson, [*instructions.superseded_by(lesson, rivals), *unclear])
        return Finding(
            lesson=lesson.id,
            summary=lesson.summary,
            confidence=lesson.confidence,
            evidence=one_line(signal.evidence, 400),
            category=lesson.category,
            targets=[target_files.LOG] if lesson.confidence == "LOW" else target_files.targets(lesson),
            diff=diff,
            checks=passed,
            action=action,
            proposal=self._propose(signal, doubt, unclear, passed, diff) if doubt else None,
        )

    def _act(self, signal: LearningSignal, passed: Checks) -> tuple[Action, str | None]:
        """Do what needs no approval. Return the action, and the reason to ask a person for more, if any."""
        lesson, known = signal.lesson, self.lessons.get(signal.lesson.id)
        failed = passed.objection
        if known and known.is_banned:
            return "ignored", None
        if lesson.source == "ticket":
            return "recorded", None  # by the lessons worker, which follows the ticket
        if lesson.confidence == "LOW":
            self._teach(replace(lesson, status="logged", shared=self.trusted or not signal.was_said))
            return self._suggest(signal) if lesson.category == "pattern" else "logged", None
        if lesson.confidence == "MEDIUM":
            return "proposed", failed or "Its confidence is MEDIUM."
        if not lesson.from_a_person:
            self._teach(replace(lesson, status="logged" if failed else "active"))
            return "recorded", failed or f"It would change {target_files.targets(lesson)[0]}."
        if self.trusted and not failed:
            self._teach(replace(lesson, approved=True))
            return "applied", None
        if lesson.nodes:
            self._teach(replace(lesson, shared=False))
        return "applied_to_node" if lesson.nodes else "proposed", failed or "Its node is not trusted."

    def _teach(self, lesson: Lesson) -> None:
        teaching = Teaching(lesson=lesson, cause=self.cause, refs=self.experience.refs)
        self.effects.append(Send(TEACHINGS, lesson.role, teaching))

    def _suggest(self, signal: LearningSignal) -> Action:
        found = model.PatternFound(
            name=self.experience.role,
            summary=signal.lesson.summary,
            pattern=signal.evidence,
            task=one_line(self.experience.task, 500),
            key=signal.lesson.id,
            cause=self.cause,
            refs=[signal.lesson.id, *self.experience.refs],
        )
        self.effects.append(found)
        return "suggested"

    def _propose(
        self, signal: LearningSignal, why: str, rivals: list[Lesson], passed: Checks, diff: str
    ) -> str:
        lesson = signal.lesson
        proposal = proposals.proposal("conflict" if rivals else "lesson", lesson, why, self.now, rivals)
        proposal.checks, proposal.diff, proposal.event = passed, diff, self.cause
        if self.trusted and signal.is_preference and not passed.failed:
            proposal.occasions = [self.experience.occasion or times.date(self.now)]
        self.effects.append(Send(SUBMISSIONS, lesson.role, proposal))
        return proposal.id
