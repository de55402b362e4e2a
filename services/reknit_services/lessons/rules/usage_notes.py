"""A usage note's life: learned from a correction, measured, and withdrawn if it is useless or out of date."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from reknit.model.change import Change, Effect, Put
from reknit.model.events import chain
from reknit.model.ledger import CallBatch
from reknit.model.lessons import (
    GENERAL,
    LessonEvent,
    LessonLearned,
    LessonRetired,
    LessonRevoked,
    Status,
    UsageEffect,
)
from reknit.model.streams import MEMORY
from reknit.model.usage_notes import (
    NOTES_KEY,
    Correction,
    PublicNote,
    PublicNotes,
    SkillNotes,
    UsageNote,
    note_id,
)

_IN_FORCE = 3  # for one skill
_KEPT = 12
_ERRORS = 5
_VERSIONS = 8
_FAILURES_TO_JUDGE = 8
_HELPFUL = 0.8  # a note must bring its error's rate below this share of what it was

_USELESS = "it did not lower the error's rate"


def take_calls(record: SkillNotes, batches: Iterable[CallBatch], now: float) -> Change[SkillNotes] | None:
    """Measure a skill's notes by some calls, and add those that the calls' corrections teach."""
    update = _Update(record)
    was_measuring = bool(update.active)
    for batch in batches:
        for note in update.active:
            update.measure(note, batch)
        for correction in batch.corrections:
            update.learn(correction, now)
    return update.change() if was_measuring or update.events else None


def revoke(record: SkillNotes, id: str, reason: str | None) -> Change[SkillNotes]:
    update = _Update(record)
    for note in record.notes:
        if note.id == id and note.status != "revoked":
            update.end(note, "revoked", reason or "revoked by a person")
    return update.change()


@dataclass
class _Update:
    record: SkillNotes
    events: list[Effect] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._published = self._public()

    @property
    def active(self) -> list[UsageNote]:
        return [note for note in self.record.notes if note.status == "active"]

    def measure(self, note: UsageNote, batch: CallBatch) -> None:
        runs = [run for run in batch.runs if run.ts >= note.ts]
        if note.versions and any(run.version and run.version not in note.versions for run in runs):
            self.end(note, "expired", "its skill has changed")
            return
        own = {
            it.fingerprint
            for it in batch.failures
            if it.error_key and note.is_about(it.error_key, it.error_message)
        }
        before, after = note.effect.before, note.effect.after
        after.calls += sum(run.count for run in runs)
        after.failures += sum(run.count for run in runs if run.fingerprint in own)
        if after.failures >= _FAILURES_TO_JUDGE and after.share > _HELPFUL * before.share:
            self.end(note, "expired", _USELESS)

    def learn(self, correction: Correction, now: float) -> None:
        """Add a note. One that is in force keeps its words, so that prompts stay the same."""
        id, notes = note_id(self.record.skill, correction.argument), self.record.notes
        known = next((note for note in notes if note.id == id), None)
        if known and known.status == "active":
            known.errors = list(dict.fromkeys([*known.errors, correction.error]))[:_ERRORS]
            return
        versions = known.versions if known and known.text == correction.text else []
        is_a_repeat = known and known.text == correction.text and correction.version in (None, *versions)
        if known and (known.status == "revoked" or (known.ended == _USELESS and is_a_repeat)):
            return
        if len(self.active) >= _IN_FORCE:
            return
        note = UsageNote(
            id=id,
            argument=correction.argument,
            text=correction.text,
            errors=[correction.error],
            ts=now,
            versions=list(filter(None, dict.fromkeys([*versions, correction.version])))[-_VERSIONS:],
            effect=UsageEffect(correction.before),
        )
        self.record.notes = notes = [*(it for it in notes if it is not known), note]
        if len(notes) > _KEPT:
            notes.remove(min(notes, key=lambda it: ("expired", "revoked", "active").index(it.status)))
        self._announce(note, LessonLearned, "Learned from a corrected call")

    def end(self, note: UsageNote, status: Status, why: str) -> None:
        note.status, note.ended = status, why
        self._announce(note, LessonRevoked if status == "revoked" else LessonRetired, f"Withdrawn ({why})")

    def change(self) -> Change[SkillNotes]:
        public = self._public()
        put = Put(MEMORY, (NOTES_KEY, self.record.skill), public if public.notes else None)
        return Change(self.record, *[put] * (public != self._published), *self.events)

    def _public(self) -> PublicNotes:
        notes = [
            PublicNote(id=it.id, argument=it.argument, text=it.text, errors=it.errors) for it in self.active
        ]
        return PublicNotes(text=" ".join(it.text for it in notes), notes=notes, project=self.record.project)

    def _announce(self, note: UsageNote, kind: type[LessonEvent], what: str) -> None:
        summary = f"{what}: {self.record.lesson(note).text}"
        self.events.append(chain(note, kind(name=GENERAL, summary=summary, lesson=note.id, refs=[note.id])))
