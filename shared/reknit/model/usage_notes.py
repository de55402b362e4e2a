"""Usage notes: how to pass a skill's arguments, learned from calls that were rejected and then put right."""

import re
from collections.abc import Iterable

import msgspec

from reknit.diagnosis import fingerprint
from reknit.diagnosis.fault import without_values
from reknit.model.calls import Call
from reknit.model.lessons import GENERAL, Lesson, Rate, Status, UsageEffect, identity
from reknit.model.places import Record, Table
from reknit.settings.labels import plain_name

NOTES_KEY = "usage_notes"
"""A skill's notes are the value of `usage_notes.<skill>` in `reknit-memory`."""

Scalar = str | int | float | bool | None


def error_key(call: Call) -> str:
    """Return what identifies a rejection, whichever value it repeats. It is stored, so it never changes."""
    error_type, message, _ = call.error
    return fingerprint("", error_type, without_values(message, call.input_args), algorithm=2)


def names_argument(message: str, argument: str) -> bool:
    """Return whether an error names an argument, or the last part of its path, in any spelling."""
    words = re.findall(r"[A-Z]?[a-z0-9]+|[A-Z]+", argument.rpartition(".")[2])
    name = "[ _-]?".join(words)
    return bool(words and re.search(rf"(?<![a-z]){name}(?![a-z])", message, re.IGNORECASE))


class RejectedCall(msgspec.Struct, kw_only=True):
    """A caller's mistake, kept until that caller's next success shows what was wrong."""

    caller: str
    error: str  # its `error_key`
    message: str
    arguments: dict[str, Scalar]  # redacted, by path
    containers: dict[str, str] = {}  # "a list" or "an object", for each argument that is one
    is_malformed: bool  # and not, for instance, a well-formed id that was not found
    fingerprint: str
    ts: float


class Correction(msgspec.Struct, kw_only=True):
    """What one corrected call teaches about one argument."""

    argument: str
    text: str
    error: str  # its `error_key`
    fingerprint: str
    version: str | None
    before: Rate


class PublicNote(msgspec.Struct, kw_only=True):
    id: str
    argument: str
    text: str
    errors: list[str]  # the keys of the errors that it is about

    def is_about(self, error: str, message: str) -> bool:
        return error in self.errors or names_argument(message, self.argument)


class PublicNotes(msgspec.Struct, kw_only=True):
    """A skill's notes as agents read them. `text` is all of them, for the end of the tool's description."""

    text: str = ""
    notes: list[PublicNote] = []
    project: str | None = None


class UsageNote(PublicNote, kw_only=True):
    ts: float
    versions: list[str]  # of the skill, on which it is known to hold
    effect: UsageEffect
    status: Status = "active"
    ended: str | None = None
    event: str | None = None  # its latest


class SkillNotes(Record, kw_only=True):
    """One skill's notes, in force or not."""

    skill: str  # its key, which may hold its labels
    project: str | None = None
    env: str | None = None
    notes: list[UsageNote] = []

    def lesson(self, note: UsageNote) -> Lesson:
        """Return a note in the form in which lessons are listed and shown."""
        skill = plain_name(self.skill)
        return Lesson(
            id=note.id,
            role=GENERAL,
            source="usage",
            confidence="HIGH",
            category="tool",
            text=f"{skill}: {note.text}",
            ts=note.ts,
            status=note.status,
            ended=note.ended,
            event=note.event,
            skill=skill,
            project=self.project,
            env=self.env,
            usage=note.effect,
        )


USAGE_NOTES = Table("usage-notes", SkillNotes)  # by skill


def note_id(skill: str, argument: str) -> str:
    return identity("usage", skill, argument)


def as_lessons(records: Iterable[SkillNotes]) -> list[Lesson]:
    return [record.lesson(note) for record in records for note in record.notes]
