"""How recovery has done over the last 30 days."""

from collections.abc import Iterable, Iterator, Sequence

from reknit.model.incidents import PERSON, Incident
from reknit.model.recovery import ByLevel, Escalations, Overall, Performance, RecoveryStats, SuccessCount
from reknit.util.text import plural
from reknit.util.times import DAY
from reknit_services.recovery.rules.agents import count_successes, mean
from reknit_services.recovery.rules.failures import EVERY_LEVEL

_PERIOD = 30 * DAY
_ENOUGH_TO_JUDGE = 3

_WHEN_A_LEVEL_FAILS = {
    1: "the errors are mostly not passing ones, so fix their causes or lower `retries`",
    2: "the agents of a pod fail alike, so name different ones in [recovery.alternatives]",
    3: "review the paths in [recovery.escalation]",
}


def summarise(incidents: Iterable[Incident], now: float) -> RecoveryStats:
    """Compute the statistics. An incident that ever needed a person counts as that, whatever followed."""
    recent = [it for it in incidents if it.opened > now - _PERIOD]
    escalated = [it for it in recent if it.escalated]
    recovered = [it for it in recent if it.status == "recovered" and not it.escalated]
    ended = [*recovered, *escalated]
    levels = {level: _at(level, ended) for level in EVERY_LEVEL}
    kinds = {
        kind: count_successes(not it.escalated for it in ended if it.troubles[0].kind == kind)
        for kind in sorted({it.troubles[0].kind for it in ended})
    }
    waiting = sum(it.status == "needs_human" for it in recent)
    return RecoveryStats(
        overall=Overall(
            total_failures=len(recent),
            auto_recovered=len(recovered),
            human_intervention=len(escalated),
            in_progress=sum(it.status == "recovering" for it in recent),
            recovery_rate=mean(not it.escalated for it in ended),
        ),
        by_level=ByLevel(
            levels[1],
            levels[2],
            levels[3],
            Escalations(len(escalated), mean(bool(it.escalated) for it in ended)),
        ),
        by_error_type=kinds,
        performance=Performance(_times(recovered, escalated)),
        recommendations=list(_recommendations(waiting, levels, kinds)),
    )


def _at(level: int, incidents: Sequence[Incident]) -> SuccessCount:
    reached = [it for it in incidents if any(step.level == level for step in it.unaided)]
    return count_successes(not it.escalated and it.level == level for it in reached)


def _times(recovered: Sequence[Incident], escalated: Sequence[Incident]) -> dict[str, float | None]:
    closed = {level: [it for it in recovered if it.level == level] for level in EVERY_LEVEL}
    closed[PERSON] = [it for it in escalated if not it.is_open]
    return {f"level_{level}": mean(it.updated - it.opened for it in its) for level, its in closed.items()}


def _recommendations(
    waiting: int, levels: dict[int, SuccessCount], kinds: dict[str, SuccessCount]
) -> Iterator[str]:
    if waiting:
        yield f"Attend to {plural(waiting, 'incident')}: `reknit incidents --status needs_human`."
    for kind, record in sorted(kinds.items(), key=lambda pair: pair[1].successes - pair[1].attempts):
        if _is_poor(record, below=0.5):
            failures = f"{record.attempts - record.successes} of {record.attempts}"
            yield f"{failures} failures of the kind {kind} needed a person; remove their cause."
    for level, record in levels.items():
        if _is_poor(record, below=0.25):
            successes = f"{record.successes} of {record.attempts}"
            yield f"Level {level} recovered {successes}: {_WHEN_A_LEVEL_FAILS[level]}."


def _is_poor(record: SuccessCount, below: float) -> bool:
    return record.attempts >= _ENOUGH_TO_JUDGE and record.successes < below * record.attempts
