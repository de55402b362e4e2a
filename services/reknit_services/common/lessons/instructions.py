"""Lessons in a person's own words: their ids, and which of them contradict or supersede others."""

import re
from collections.abc import Iterable

from reknit.lessons.conflicts import Clash, clash
from reknit.model.lessons import GENERAL, Lesson, identity

TEXT_BYTES = 800

_COURTESY = re.compile(r"^(?:(?:no|nope|actually|again)[,.:!]|please\b|\s)+|\W+$")


def id_for(role: str, text: str) -> str:
    """Return an instruction's id, which ignores case, courtesies and the speaker."""
    return identity("instruction", role, *_COURTESY.sub("", text.casefold()).split())


def clashes(new: Lesson, lessons: Iterable[Lesson], how: Clash) -> list[Lesson]:
    """Return the active instructions that contradict `new` and that some agent would be given with it."""
    return [
        old
        for old in lessons
        if old.from_a_person
        and old.status == "active"
        and old.id != new.id
        and old.shares_a_role_with(new)
        and (new.shared or old.shared or set(old.nodes) & set(new.nodes))
        and clash(new.text, old.text) == how
    ]


def superseded_by(new: Lesson, lessons: Iterable[Lesson]) -> list[Lesson]:
    """Return the older instructions that `new` clearly contradicts, and ends wherever it applies."""
    return [
        old
        for old in clashes(new, lessons, "clear")
        if old.ts < new.ts and new.role in (old.role, GENERAL) and (new.shared or not old.shared)
    ]
