"""Lessons in a person's own words, and how a new one stands to those before it."""

import re
from collections.abc import Iterable

from reknit.lessons.conflicts import Clash, clash
from reknit.model.lessons import GENERAL, Lesson, identity

TEXT_BYTES = 800

_COURTESY = re.compile(r"^(?:(?:no|nope|actually|again)[,.:!]|please\b|\s)+|\W+$")


def id_for(role: str, text: str) -> str:
    """The same however it is capitalised or led up to, and whoever says it."""
    return identity("instruction", role, *_COURTESY.sub("", text.casefold()).split())


def clashes(new: Lesson, lessons: Iterable[Lesson], how: Clash) -> list[Lesson]:
    """The instructions in force that some agent would be given beside `new`, and that clash with it."""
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
    """The older ones that it clearly contradicts, and that end wherever it applies."""
    return [
        old
        for old in clashes(new, lessons, "clear")
        if old.ts < new.ts and new.role in (old.role, GENERAL) and (new.shared or not old.shared)
    ]
