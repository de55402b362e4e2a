"""The public keys of `reknit-memory`. Each is a view of the lessons, with plain successes in the gaps."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from msgspec.structs import asdict

from reknit.lessons.briefing import without_overridden
from reknit.model.change import Change, Put
from reknit.model.lessons import LISTED, Entry, Lesson, identity
from reknit.model.places import Record, Table
from reknit.model.streams import MEMORY
from reknit.util import codec
from reknit_services.lessons.rules.extract import without_task


class KeyName(NamedTuple):
    kind: Literal["lessons", "node", "lessons_by_role", "best_practices", "constraints"]
    name: str

    @property
    def key(self) -> tuple[str, ...]:
        return (*self, "lessons") if self.kind == "node" else self

    def holds(self, lesson: Lesson) -> bool:
        if not lesson.public or lesson.is_for_coders:
            return False
        if self.kind == "node":
            return self.name in lesson.nodes
        if not lesson.shared or self.kind == "lessons":
            return lesson.shared
        if self.kind == "best_practices":
            return lesson.role == self.name and lesson.outcome == "completed" and bool(lesson.note)
        return lesson.role == self.name and (lesson.standing or self.kind == "lessons_by_role")


class PublicKey(Record):
    place: KeyName
    successes: list[Entry] = []  # the latest plain ones, which are stored nowhere else
    listed: list[str] = []
    digest: str = ""  # a hash of the public value
    as_of: tuple[int, int] = (0, 0)  # the state of the lessons that it shows


PUBLIC_KEYS = Table("shelves", PublicKey)


def keys_of(lesson: Lesson) -> set[KeyName]:
    candidates = (
        KeyName("lessons", "recent"),
        KeyName("lessons_by_role", lesson.role),
        KeyName("best_practices", lesson.role),
        KeyName("constraints", lesson.role),
        *(KeyName("node", node) for node in lesson.nodes),
    )
    return {place for place in candidates if place.holds(lesson)}


def update(
    stored: PublicKey | None,
    place: KeyName,
    lessons: Mapping[str, Lesson],
    as_of: tuple[int, int],
    successes: Iterable[Entry] = (),
) -> Change[PublicKey] | None:
    """Make a key show `lessons`, which must be at least as new as those that it shows."""
    stored = stored or PublicKey(place)
    held = [lesson for lesson in lessons.values() if lesson.status == "active" and place.holds(lesson)]
    held = without_overridden(held) if place.kind == "node" else held
    held.sort(key=lambda lesson: (lesson.outcome != "completed", lesson.ts, lesson.id))
    merged = _oldest_first({entry.id: entry for entry in (*stored.successes, *successes)}.values())
    stored.successes = [entry for entry in merged if entry.id not in lessons][-LISTED:]  # else revoked
    for entry in stored.successes:
        entry.summary = without_task(entry.summary)
    entries = _oldest_first([*stored.successes, *(lesson.entry() for lesson in held[-LISTED:])][-LISTED:])
    hashed = identity(codec.encode(entries))
    if hashed == stored.digest and as_of == stored.as_of:
        return None
    puts = [Put(MEMORY, place.key, entries)] if hashed != stored.digest else []
    stored.listed, stored.digest, stored.as_of = [entry.id for entry in entries], hashed, as_of
    return Change(stored, *puts)


def as_lesson(success: Entry) -> Lesson:
    fields = asdict(success)
    return Lesson(text=fields.pop("summary"), nodes=[success.nodeId] if success.nodeId else [], **fields)


def _oldest_first(entries: Iterable[Entry]) -> list[Entry]:
    return sorted(entries, key=lambda entry: (entry.ts, entry.id))
