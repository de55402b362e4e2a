"""Learning, from how incidents end, where the next one of the same pattern should start.

Learning only reorders levels: one that keeps failing is tried last, never dropped. It gathers no
new evidence there, so its old cases leave the window in time, and it gets another chance.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from reknit.model.change import Change
from reknit.model.incidents import PERSON, Incident, IncidentRecurred, RecognisedFailure, Step
from reknit.model.recovery import (
    Pattern,
    PatternCase,
    PatternEdit,
    PatternView,
    Source,
    Strategy,
    SuccessCount,
)
from reknit.settings.orders import RecoverySettings
from reknit.util.times import DAY
from reknit_services.recovery.rules import failures
from reknit_services.recovery.rules.agents import count_successes

RECURRING = 3  # orders brought to a person within `_RECENT`

_RECENT = 7 * DAY
_CASES_KEPT = 50
_CASES_NEEDED = 3
_FUTILE_BELOW = 0.25


def new_pattern(failure: RecognisedFailure) -> Pattern:
    return Pattern(
        pattern_id=failure.pattern,
        kind=failure.kind,
        description=failure.description,
        route=failure.route,
        action=failure.action,
    )


def with_learning(
    failure: RecognisedFailure, pattern: Pattern | None, settings: RecoverySettings, now: float
) -> RecognisedFailure:
    """Return a failure with its pattern's learned route and the operator's edits applied."""
    if pattern is None:
        return replace(failure, is_new=_source(new_pattern(failure), settings) == "learned")
    return replace(
        failure,
        route=_route(_as_defined(pattern, failure), settings),
        action=pattern.edited_action or failure.action,
        escalations=len(_escalated(pattern, since=now - _RECENT)),
    )


def involved(incident: Incident, step: Step) -> list[RecognisedFailure]:
    """Return the patterns that this step teaches something about."""
    taught = [failure for failure in (incident.troubles[0], step.trouble) if failure]
    return list({failure.pattern: failure for failure in taught}.values())


def learn(
    known: Pattern | None, failure: RecognisedFailure, incident: Incident, step: Step
) -> Change[Pattern] | None:
    """Count the incident once for each of its patterns, and its outcome for the first."""
    first_with = next(it for it in incident.steps if it.trouble and it.trouble.pattern == failure.pattern)
    is_first_sight = first_with.attempt == step.attempt
    was_aided = incident.escalated is not None and incident.escalated < step.ended
    is_last = incident.status != "recovering" and step is incident.steps[-1]
    has_ended = is_last and not was_aided and first_with is incident.steps[0]
    if not (is_first_sight or has_ended):
        return None
    pattern = known or new_pattern(failure)
    pattern.kind, pattern.last_seen = failure.kind, step.ended
    pattern.frequency += is_first_sight
    if not has_ended:
        return Change(pattern)
    tried = sorted({it.level for it in incident.unaided})
    case = PatternCase(incident.incident_id, step.ended, tried, None if step.trouble else step.level)
    pattern.cases = [*(it for it in pattern.cases if it.incident != case.incident), case][-_CASES_KEPT:]
    return _announce_if_recurring(pattern, incident, step.ended)


def edit(pattern: Pattern, request: PatternEdit, now: float) -> Change[Pattern]:
    if request.reset:
        pattern.edited_level, pattern.edited_action, pattern.cases = None, None, []
    pattern.edited_level = request.level or pattern.edited_level
    pattern.edited_action = request.action or pattern.edited_action
    pattern.last_seen = now
    return Change(pattern)


def catalogue(stored: Iterable[Pattern], settings: RecoverySettings) -> dict[str, Pattern]:
    """Return every pattern: those that have been seen, and the predefined ones that have not."""
    patterns = {pattern.pattern_id: pattern for pattern in stored}
    for failure in failures.predefined(settings):
        patterns[failure.pattern] = _as_defined(
            patterns.get(failure.pattern) or new_pattern(failure), failure
        )
    return patterns


def view(pattern: Pattern, settings: RecoverySettings) -> PatternView:
    level = next(iter(_route(pattern, settings)), PERSON)
    action = pattern.edited_action or pattern.action
    return PatternView(
        pattern_id=pattern.pattern_id,
        error_type=pattern.description,
        kind=pattern.kind,
        source=_source(pattern, settings),
        frequency=pattern.frequency,
        recovery_strategy=Strategy(level=level, action=action, success_rate=_at(pattern, level).success_rate),
        by_level={f"level_{level}": _at(pattern, level) for level in failures.EVERY_LEVEL},
    )


def _as_defined(pattern: Pattern, failure: RecognisedFailure) -> Pattern:
    """Return a stored pattern with today's route and action."""
    return replace(pattern, route=failure.route, action=failure.action or pattern.action)


def _route(pattern: Pattern, settings: RecoverySettings) -> list[int]:
    if pattern.edited_level:
        return failures.route_from(pattern.edited_level)
    if pattern.pattern_id in settings.patterns or not any(case.recovered_at for case in pattern.cases):
        return pattern.route
    return sorted(pattern.route, key=lambda level: _is_futile(_at(pattern, level)))


def _at(pattern: Pattern, level: int) -> SuccessCount:
    return count_successes(case.recovered_at == level for case in pattern.cases if level in case.tried)


def _is_futile(record: SuccessCount) -> bool:
    return record.attempts >= _CASES_NEEDED and record.successes < _FUTILE_BELOW * record.attempts


def _source(pattern: Pattern, settings: RecoverySettings) -> Source:
    if pattern.edited_level or pattern.edited_action or pattern.pattern_id in settings.patterns:
        return "operator"
    return "built-in" if pattern.kind in failures.BUILT_IN else "learned"


def _escalated(pattern: Pattern, since: float) -> list[str]:
    return [case.incident for case in pattern.cases if case.recovered_at is None and case.ended > since]


def _announce_if_recurring(pattern: Pattern, incident: Incident, now: float) -> Change[Pattern]:
    """Announce a pattern that keeps needing a person, at most once a day."""
    incidents = _escalated(pattern, since=now - _RECENT)
    if incident.incident_id not in incidents or len(incidents) < RECURRING or now < pattern.announced + DAY:
        return Change(pattern)
    pattern.announced = now
    recurred = IncidentRecurred(
        name=pattern.pattern_id,
        summary=f"{len(incidents)} orders have needed a person for one error: {pattern.description}",
        cause=incident.event,
        refs=incidents,
        incident=incident.incident_id,
        orderId=incident.orderId,
        role=incident.role,
        pattern=pattern.pattern_id,
        kind=pattern.kind,
        description=pattern.description,
        task=incident.task,
        incidents=incidents,
    )
    return Change(pattern, recurred)
