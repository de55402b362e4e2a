"""A lesson's life: learned, repeated, revised, retired."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from reknit.model import lessons as model
from reknit.model.change import Change, Send
from reknit.model.events import chain
from reknit.model.ledger import SkillRecord
from reknit.model.lessons import HoldoutTrial, Lesson, Status, Teaching, quoted
from reknit.model.outcomes import AttemptEnded
from reknit.model.reflection import SUBMISSIONS
from reknit.settings.lessons import LessonSettings
from reknit.util.text import one_line
from reknit.util.times import DAY
from reknit_services.common.lessons import holdout, instructions, proposals
from reknit_services.lessons.rules.extract import without_task

_NODES = 1000
_TASKS = 5
_WORKING = 10  # successes in a row
_REFS = 100
_DETAILS = ("ts", "orderId", "nodeId", "outcome", "error", "reason", "project", "env", "warns_against")

Step = Change[Lesson] | None


def learn(known: Lesson | None, teachings: Sequence[Teaching], settings: LessonSettings, now: float) -> Step:
    """Apply occurrences and approvals of one lesson."""
    if known and known.is_banned and not any(map(_lifts_a_ban, teachings)):
        return None
    was_active = known is not None and known.status == "active"
    was_approved = known is not None and known.approved
    first, *rest = teachings
    lesson = _merged(known, first)
    for teaching in rest:
        lesson = _merged(lesson, teaching)
    if lesson.source == "calls" and lesson.count >= settings.caller_errors:
        lesson.status = "active"
    _renew(lesson, settings, now)

    last = teachings[-1]
    refs = [ref for teaching in teachings for ref in teaching.refs][-_REFS:]
    if lesson.status != "active":
        return Change(lesson)
    if not was_active:
        source = f" from order {one_line(lesson.orderId)}" if lesson.outcome and lesson.orderId else ""
        return _announced(lesson, model.LessonLearned, f"Learned{source}", last.cause, refs)
    if lesson.approved and (last.approval or not was_approved):
        return _announced(lesson, model.LessonRevised, "Approved", last.cause, refs)
    return _announced(lesson, model.LessonRepeated, f"Seen {lesson.count:,} times", last.cause, refs)


def add(
    known: Lesson | None, new: Lesson, others: Iterable[Lesson], settings: LessonSettings, now: float
) -> Step:
    """Apply an operator's lesson at once. If it may contradict another, ask whether it replaces that."""
    change = learn(known, [Teaching(lesson=new)], settings, now)
    rivals = [old for old in instructions.clashes(new, others, "unclear") if old.shared and new.shared]
    if not (change and change.state and rivals):
        return change
    why = "It may contradict an instruction in force. Both apply until you decide."
    proposal = proposals.proposal("conflict", new, why, now, rivals)
    proposal.event = change.state.event
    return Change(change.state, *change.effects, Send(SUBMISSIONS, new.role, proposal))


def _lifts_a_ban(teaching: Teaching) -> bool:
    return teaching.lesson.source == "operator" and not teaching.approval


def _merged(known: Lesson | None, teaching: Teaching) -> Lesson:
    new = replace(teaching.lesson)
    if teaching.approval:
        new.shared, new.approved, new.status = True, True, "active"
    if known is None:
        return new
    count = known.count + (0 if teaching.approval else new.count)
    if known.status not in ("active", "logged"):  # it starts afresh, with no reach but that of this teaching
        nodes = _latest([*known.nodes, *new.nodes], _NODES) if new.outcome else new.nodes
        return replace(new, count=count, nodes=nodes, trial=known.trial, remedy=known.remedy)

    is_echo = known.from_a_person and known.approved and not new.approved  # which must not become its source
    is_latest = new.ts >= known.ts and not is_echo
    if is_latest:
        known = replace(known, **{field: getattr(new, field) for field in _DETAILS})
    if new.approved:
        known.text, known.note, known.advice = new.text, new.note, new.advice
    elif is_latest and not known.approved:  # a later error must not write itself into what was approved
        noted = known if known.note and not new.note else new  # a note stays beside its own task
        known.text, known.note = noted.text, noted.note
    known.count = count
    known.nodes = _latest([*known.nodes, *new.nodes], _NODES)
    known.tasks = _latest([*known.tasks, *new.tasks], _TASKS)
    if new.approved or not known.approved:
        known.standing |= new.standing
    known.shared |= new.shared
    known.approved |= new.approved
    known.status = "active" if "active" in (known.status, new.status) else "logged"
    return known


def _latest(items: list[str], most: int) -> list[str]:
    return list(dict.fromkeys(reversed(items)))[:most][::-1]


def _renew(lesson: Lesson, settings: LessonSettings, now: float) -> None:
    if lesson.from_a_person or lesson.approved or lesson.source == "ticket":
        lesson.expires_at = None
    else:
        lifetime = settings.transient_seconds if lesson.transient else settings.stale_days * DAY
        lesson.expires_at = now + lifetime


def retire(lesson: Lesson | None, status: Status, why: str, cause: str | None = None) -> Step:
    if lesson is None or lesson.status not in ("active", "logged"):
        return None
    lesson.status, lesson.ended = status, why
    return _announced(lesson, model.LessonRetired, f"Retired ({why})", cause)


def supersede(lesson: Lesson | None, new: Lesson, cause: str | None) -> Step:
    """Supersede an instruction. A new one that holds only for some nodes ends it only on those."""
    if lesson is None or (lesson.shared and not new.shared):
        return None
    others = [node for node in lesson.nodes if node not in new.nodes]
    if new.shared or not others:
        return retire(lesson, "superseded", f"superseded by {new.id}", cause)
    if others == lesson.nodes:
        return None
    lesson.nodes = others
    return _announced(lesson, model.LessonRevised, f"Superseded on {one_line(', '.join(new.nodes))}", cause)


def expire(lesson: Lesson | None, now: float) -> Step:
    if lesson is None or lesson.expires_at is None or now < lesson.expires_at:
        return None
    return retire(lesson, "expired", "a passing fault" if lesson.transient else "not seen for a long time")


def revoke(lesson: Lesson | None, reason: str | None) -> Step:
    if lesson is None or lesson.status == "revoked":
        return None
    lesson.status, lesson.ended = "revoked", reason or "revoked by a person"
    return _announced(lesson, model.LessonRevoked, "Revoked")


def mark_fixed(lesson: Lesson | None, ticket: str, cause: str) -> Step:
    if lesson:
        lesson.ticket = ticket
    return retire(lesson, "fixed", f"ticket {ticket} is resolved", cause)


def regress(lesson: Lesson | None, cause: str, settings: LessonSettings, now: float) -> Step:
    if lesson is None or lesson.status != "fixed":
        return None
    lesson.status, lesson.ended = "active", None
    _renew(lesson, settings, now)
    return _announced(lesson, model.LessonLearned, "Its bug is back", cause)


def absorb(lesson: Lesson | None, evolution: str, skill: str, cause: str) -> Step:
    if lesson:
        lesson.absorbed_by = evolution
    return retire(lesson, "superseded", f"{one_line(skill)} now says this, since {evolution}", cause)


def release(lesson: Lesson | None, evolution: str, cause: str, settings: LessonSettings, now: float) -> Step:
    """Bring back a lesson that a revision had absorbed, now that the revision is undone."""
    if lesson is None or (lesson.status, lesson.absorbed_by) != ("superseded", evolution):
        return None
    lesson.status, lesson.ended, lesson.absorbed_by = "active", None, None
    _renew(lesson, settings, now)
    return _announced(lesson, model.LessonLearned, "Its skill no longer says it", cause)


def reclassify(lesson: Lesson | None, *, transient: bool, settings: LessonSettings, now: float) -> Step:
    if lesson is None or lesson.transient == transient:
        return None
    lesson.transient = transient
    _renew(lesson, settings, now)
    return Change(lesson)


def add_remedy(lesson: Lesson | None, remedy: str, cause: str, order: str) -> Step:
    if lesson is None or lesson.status != "active" or lesson.remedy == remedy:
        return None
    lesson.remedy = remedy
    return _announced(lesson, model.LessonRevised, "Recovered", cause, [order])


def add_users(lesson: Lesson, skill: SkillRecord) -> Step:
    """Have a lesson on a skill told to the nodes that have called it."""
    if lesson.status != "active" or set(skill.nodes) <= set(lesson.nodes):
        return None
    lesson.nodes = _latest([*lesson.nodes, *skill.nodes], _NODES)
    return Change(lesson)


def end_warning(lesson: Lesson, skill: SkillRecord) -> Step:
    """Retire an agent's warning against a skill, once that has been working since."""
    warning = lesson.warns_against
    if not warning or lesson.approved or min(skill.streak, skill.successes - warning.successes) < _WORKING:
        return None
    return retire(lesson, "expired", f"{one_line(warning.skill)} has been working")


def unquote_task(lesson: Lesson) -> Step:
    """Take out of a lesson that the first release stored its caller's task, and its stock advice."""
    if lesson.from_a_person or (text := without_task(lesson.text)) == lesson.text:
        return None
    lesson.text, lesson.advice = text, lesson.advice if lesson.reworded_at or lesson.approved else None
    if lesson.status != "active":
        return Change(lesson)
    return _announced(lesson, model.LessonRevised, "Reworded")


def needs_rewording(lesson: Lesson) -> bool:
    is_mistake = (
        lesson.outcome in ("failed", "refused") and not lesson.transient and lesson.has_something_to_say
    )
    return is_mistake and lesson.status == "active" and not lesson.approved and not lesson.reworded_at


def reword(lesson: Lesson | None, suggestion: str, now: float) -> Step:
    """Replace the advice with a model's, in quotes, since the model read untrusted error text."""
    if lesson is None or not needs_rewording(lesson):
        return None
    lesson.reworded_at = now
    if not suggestion.strip():
        return Change(lesson)
    lesson.advice = f"A model suggested {quoted(suggestion, 300)}."
    return _announced(lesson, model.LessonRevised, "Reworded")


def is_fair_test(ended: AttemptEnded, settings: LessonSettings) -> bool:
    """Return whether an attempt counts in a holdout trial: a first one that the node got to work on."""
    is_drawn = settings.holdout > 0 or bool(ended.withheld)
    was_worked_on = ended.detection not in ("undelivered", "node_lost", "rejection")
    return is_drawn and ended.attempt == 1 and was_worked_on


def score(lesson: Lesson | None, *, shown: bool, completed: bool, cause: str | None = None) -> Step:
    """Count one order of a lesson's trial, and retire the lesson if it is now shown to harm."""
    if lesson is None or lesson.status != "active" or not holdout.is_on_trial(lesson):
        return None
    lesson.trial = lesson.trial or HoldoutTrial()
    arm = lesson.trial.shown if shown else lesson.trial.withheld
    arm.orders += 1
    arm.completed += completed
    found = holdout.measure(lesson.trial)
    if found and found.high < 0:
        return retire(lesson, "harmful", f"it changes completions by {found}", cause)
    return Change(lesson)


def surplus(lessons: Collection[Lesson], settings: LessonSettings, now: float) -> list[Lesson]:
    """Return the lessons to discard. Bans, open bugs and what people approved always stay."""
    spare = sorted(filter(_is_evictable, lessons), key=_worth)
    over = max(len(lessons) - settings.max_lessons, 0)
    long_ago = now - 2 * settings.stale_days * DAY
    return spare[:over] + [old for old in spare[over:] if old.status != "active" and old.ts < long_ago]


def _worth(lesson: Lesson) -> tuple[float, ...]:
    return (
        lesson.status == "active",
        lesson.from_a_person,
        lesson.outcome != "completed",
        lesson.count,
        lesson.ts,
    )


def _is_evictable(lesson: Lesson) -> bool:
    is_valued = lesson.approved or lesson.source in ("operator", "ticket")
    return not (lesson.is_banned or lesson.absorbed_by) and not (is_valued and lesson.status == "active")


def discard(lesson: Lesson | None) -> Step:
    """Retire a lesson the first time, so that it leaves every list, and delete it the second."""
    if lesson is None or not _is_evictable(lesson):
        return None
    return retire(lesson, "expired", "no room") or Change(None)


def _announced(
    lesson: Lesson,
    kind: type[model.LessonEvent],
    what: str,
    cause: str | None = None,
    refs: Iterable[str] = (),
) -> Change[Lesson]:
    event = kind(
        name=lesson.role,
        summary=f"{what}: {lesson.summary}",
        lesson=lesson.id,
        cause=cause,
        refs=list(dict.fromkeys([lesson.id, *filter(None, [lesson.ticket]), *refs])),
    )
    return Change(lesson, chain(lesson, event))
