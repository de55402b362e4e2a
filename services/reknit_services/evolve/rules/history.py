"""A skill's record: how each version did in real orders, what went wrong, and what trials have used up."""

from collections.abc import Iterable

from reknit.diagnosis import diagnose, parse_error
from reknit.model.change import Change
from reknit.model.lessons import Arm, HoldoutTrial
from reknit.model.orders import Attempt
from reknit.model.outcomes import AttemptEnded
from reknit.model.trials import SkillHistory, SkillProblem
from reknit.util.text import one_line, trim
from reknit_services.common.lessons import holdout

_VERSIONS = 50
_EVIDENCE = 60
_HASHES = 2000
_TASK_BYTES = 3000
_NOT_THE_TEXTS_DOING = ("undelivered", "node_lost", "refusal")


def is_outage(error: str) -> bool:
    """Return whether an error is of a key, an account or a service, which no text could have avoided."""
    found = diagnose(*parse_error(error)[:2])
    return found.error_class == "transient" or found.kind in ("auth", "billing")


def tells_of_the_text(ended: AttemptEnded | Attempt) -> bool:
    """Return whether an agent got to work at the task, so that the outcome may be due to its skill."""
    if ended.agent is None or ended.detection in _NOT_THE_TEXTS_DOING:
        return False
    return ended.detection not in ("crash", "invalid") or not is_outage(ended.error or "")


def kept_task(task: str) -> str:
    """Return as much of a task as evidence holds."""
    return trim(task, _TASK_BYTES)


def take_attempt(
    history: SkillHistory | None, ended: AttemptEnded, current: str, since: float
) -> Change[SkillHistory]:
    """Count an attempt for the version that was in force when it began. Only first attempts are counted."""
    history = _observe(history, current, since)
    version = next((it for start, it in reversed(history.timeline) if start <= ended.started), "")
    if version and ended.attempt == 1:
        counts = history.outcomes.setdefault(version, Arm())
        if ended.detection == "rejection":  # it was counted when it was completed
            counts.completed = max(counts.completed - 1, 0)
        else:
            counts.orders += 1
            counts.completed += ended.outcome == "completed"
    if ended.outcome != "completed":
        found = SkillProblem(
            kind="rejection" if ended.detection == "rejection" else "failure",
            ref=ended.orderId,
            text=one_line(ended.error or "", 400),
            task=kept_task(ended.task),
            version=version,
            ts=ended.ts,
        )
        _add(history, found)
    return Change(history)


def take_correction(history: SkillHistory | None, found: SkillProblem, since: float) -> Change[SkillHistory]:
    history = _observe(history, found.version, since)
    _add(history, found)
    return Change(history)


def observe(history: SkillHistory | None, current: str, since: float) -> Change[SkillHistory]:
    return Change(_observe(history, current, since))


def regression(history: SkillHistory, old: str, new: str) -> str | None:
    """Give the figures, if real orders show that the new version does worse than the old."""
    before, after = history.outcomes.get(old, Arm()), history.outcomes.get(new, Arm())
    effect = holdout.measure(HoldoutTrial(shown=after, withheld=before))
    if effect is None or effect.high >= 0:
        return None
    return (
        f"{after.completed:,} of {after.orders:,} real orders were completed, against "
        f"{before.completed:,} of {before.orders:,} before: {effect}"
    )


def note_shown(history: SkillHistory | None, tasks: Iterable[str]) -> Change[SkillHistory]:
    history = history or SkillHistory()
    history.shown = list(dict.fromkeys([*history.shown, *tasks]))[-_HASHES:]
    return Change(history)


def ban(history: SkillHistory | None, version: str) -> Change[SkillHistory]:
    history = history or SkillHistory()
    history.worse = list(dict.fromkeys([*history.worse, version]))[-_HASHES:]
    return Change(history)


def _observe(history: SkillHistory | None, current: str, since: float) -> SkillHistory:
    history = history or SkillHistory()
    if not history.timeline or history.timeline[-1][1] != current:
        history.timeline = [*history.timeline, (since, current)][-_VERSIONS:]
        kept = {version for _, version in history.timeline}
        history.outcomes = {version: it for version, it in history.outcomes.items() if version in kept}
    return history


def _add(history: SkillHistory, found: SkillProblem) -> None:
    """Add a piece of evidence. An order gives one, however often it is tried."""
    if found.kind == "correction" or all(it.ref != found.ref for it in history.evidence):
        history.evidence = [*history.evidence, found][-_EVIDENCE:]
