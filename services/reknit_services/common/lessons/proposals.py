"""Building the proposal that asks a person to approve a lesson."""

from collections.abc import Sequence
from typing import Literal

from reknit.model.lessons import Lesson, identity
from reknit.model.reflection import Proposal
from reknit_services.common.lessons import target_files


def ids_for(lesson: str) -> tuple[str, str]:
    """Return the ids of the proposals to apply a lesson and to promote it to a rule."""
    return identity("proposal", lesson), identity("promotion", lesson)


def proposal(
    kind: Literal["lesson", "promotion", "conflict"],
    lesson: Lesson,
    reason: str,
    now: float,
    replaces: Sequence[Lesson] = (),
) -> Proposal:
    """Build a proposal. Its id follows from the lesson's, so each question is asked once."""
    return Proposal(
        id=ids_for(lesson.id)[kind == "promotion"],
        kind=kind,
        lesson=lesson,
        reason=reason,
        diff=target_files.diff(lesson, replaces),
        ts=now,
        replaces=[old.id for old in replaces],
    )
