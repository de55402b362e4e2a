"""A role's lessons as a versioned Agent Skill, and the recurring ones as proposed rules."""

from collections.abc import Iterable

from msgspec.structs import replace

from reknit.errors import NotFound, Rejected
from reknit.model.change import Change, Effect, Put, Send
from reknit.model.digests import DocumentPublished, Point, RoleDocument, Version
from reknit.model.lessons import TEACHINGS, Lesson, Teaching, identity
from reknit.model.reflection import SUBMISSIONS
from reknit.model.streams import SKILLS
from reknit.settings.lessons import LessonSettings
from reknit_services.common.lessons import proposals, target_files
from reknit_services.common.markdown import role_skill

_VERSIONS = 10
_DOCUMENT_BYTES = 24_000
_PROMOTIONS_AT_ONCE = 10

Step = Change[RoleDocument] | None


def key(role: str) -> tuple[str, str]:
    return "lessons-learned", role


def belongs(lesson: Lesson) -> bool:
    """Return whether a lesson may be in a document, which every workspace reads for days."""
    is_labelled = lesson.project or lesson.env
    return lesson.status == "active" and lesson.shared and not (lesson.transient or is_labelled)


def revise(
    document: RoleDocument | None, role: str, lessons: Iterable[Lesson], settings: LessonSettings, now: float
) -> Step:
    """Publish a version if the role's lessons have changed, and propose recurring ones as rules."""
    mine = [lesson for lesson in lessons if lesson.role == role and belongs(lesson)]
    mine.sort(key=lambda lesson: (lesson.standing, lesson.outcome != "completed", lesson.count, lesson.ts))
    mine.reverse()
    document = document or RoleDocument(role=role, name=role_skill.name_for(role))
    effects = _promotions(document, mine, settings, now)
    points = _points([lesson for lesson in mine if lesson.is_for_everyone])
    drawn_from = identity(*sorted(point.line for point in points))
    if drawn_from != document.drawn_from:
        document.drawn_from = drawn_from
        effects += _publish(document, points, "digest", now)
    return Change(document, *effects) if effects else None


def _points(lessons: list[Lesson]) -> list[Point]:
    points, room = [], _DOCUMENT_BYTES
    for lesson in lessons:
        line = f"- {target_files.wording(lesson)}"
        if (room := room - len(line.encode())) < 0:
            break
        points.append(Point(lesson.id, role_skill.heading_for(lesson), line))
    return points


def _promotions(
    document: RoleDocument, lessons: list[Lesson], settings: LessonSettings, now: float
) -> list[Effect]:
    recurring = [
        lesson
        for lesson in lessons
        if lesson.count >= settings.promote_after
        and lesson.has_something_to_say
        and not lesson.standing
        and (lesson.outcome in ("failed", "refused") or lesson.source == "calls")
    ]
    asked = set() if settings.auto_promote else set(document.proposed)
    fresh = [lesson for lesson in recurring if lesson.id not in asked][:_PROMOTIONS_AT_ONCE]
    document.proposed = sorted({lesson.id for lesson in recurring if lesson.id in asked or lesson in fresh})
    return [_promotion(replace(lesson, standing=True), settings.auto_promote, now) for lesson in fresh]


def _promotion(rule: Lesson, automatic: bool, now: float) -> Effect:
    if automatic:
        return Send(TEACHINGS, rule.role, Teaching(lesson=rule, approval=True, cause=rule.event))
    proposal = proposals.proposal("promotion", rule, f"It has come up {rule.count:,} times.", now)
    return Send(SUBMISSIONS, rule.role, replace(proposal, event=rule.event))


def withdraw(document: RoleDocument | None, lesson: Lesson, now: float) -> Step:
    """Take a retired lesson out of the current version, and a banned one out of the history too."""
    if document is None or not document.versions:
        return None
    current = document.versions[-1].points
    affected = [
        version
        for version in (document.versions if lesson.is_banned else document.versions[-1:])
        if _without(version.points, lesson.id) != version.points
    ]
    if not affected:
        return None
    if lesson.is_banned:
        for version in affected:
            version.points = _without(version.points, lesson.id)
    if _without(current, lesson.id) == current:
        return Change(document)
    document.drawn_from = identity(*sorted(point.line for point in _without(current, lesson.id)))
    why = f"lesson {lesson.id} is {lesson.status}"
    return Change(document, *_publish(document, _without(current, lesson.id), why, now, lesson.event))


def _without(points: list[Point], lesson: str) -> list[Point]:
    return [point for point in points if point.lesson != lesson]


def roll_back(document: RoleDocument | None, role: str, number: int | None, now: float) -> Step:
    """Publish an earlier version again. It holds until the role's lessons change."""
    document = existing(document, role)
    if number is None and len(document.versions) < 2:
        raise Rejected(f"The document of {role} has no earlier version.")
    old = document.versions[-2] if number is None else version(document, number)
    return Change(document, *_publish(document, old.points, f"rollback to version {old.number}", now))


def existing(document: RoleDocument | None, role: str) -> RoleDocument:
    if document is None or not document.versions:
        raise NotFound(f"The role {role} has no document yet; `reknit digest` writes one.")
    return document


def version(document: RoleDocument, number: int | None) -> Version:
    for kept in reversed(document.versions):
        if number in (None, kept.number):
            return kept
    first, last = document.versions[0].number, document.versions[-1].number
    raise NotFound(f"There is no version {number}; versions {first} to {last} are kept.")


def _publish(
    document: RoleDocument, points: list[Point], why: str, now: float, cause: str | None = None
) -> list[Effect]:
    number = document.versions[-1].number + 1 if document.versions else 1
    new = Version(number=number, ts=now, why=why, points=points)
    document.versions = [*document.versions, new][-_VERSIONS:]
    summary = f"Published version {number} of {document.name} ({why})"
    return [
        Put(SKILLS, key(document.role), role_skill.render(document, new)),
        DocumentPublished(name=document.role, summary=summary, version=number, cause=cause),
    ]
