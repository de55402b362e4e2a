"""A skill's list of errors: eviction, pruning and operators' corrections."""

from typing import Any

from reknit.diagnosis import Blame, ErrorClass, Fault
from reknit.errors import NotFound, Rejected
from reknit.model.change import Change
from reknit.model.faults import ruled
from reknit.model.ledger import (
    ErrorBlamed,
    ErrorCount,
    ErrorMerged,
    ErrorPruned,
    ErrorReclassified,
    SkillRecord,
)
from reknit.settings import Settings
from reknit.util.times import DAY, HOUR

_ON_PROBATION = 20


def retention(account: SkillRecord, settings: Settings) -> float:
    return settings.for_skill(account.skill, account.config).retention_days * DAY


def bound(account: SkillRecord, settings: Settings) -> None:
    """Keep the most frequent errors, and a few of the newest so that they can become frequent."""
    limit = settings.for_skill(account.skill, account.config).max_errors_per_skill
    if len(account.errors) > limit + _ON_PROBATION:
        listed = account.listed(limit)
        others = sorted(
            (found for found in account.errors if found not in listed),
            key=lambda found: account.errors[found].arrived,
        )
        for found in others[:-_ON_PROBATION]:
            del account.errors[found]
    arrivals = [tally.arrived for tally in account.errors.values()]
    account.prune_at = min(arrivals) + retention(account, settings) if arrivals else None


def prune(
    account: SkillRecord, settings: Settings, now: float, *, is_quarantined: bool
) -> Change[SkillRecord]:
    """Remove the errors that have not come back. A bug cannot while its skill is quarantined, so it stays."""
    events = []
    for found, tally in list(account.errors.items()):
        is_due = tally.arrived + retention(account, settings) <= now
        if is_due and is_quarantined and tally.fault == "skill":
            tally.arrived = now
        elif is_due:
            summary = f"{account.skill}: error {found} has not come back, and is pruned"
            events.append(ErrorPruned(**about(account, found), summary=summary))
            del account.errors[found]
    bound(account, settings)
    return Change(account, *events)


def reclassify(account: SkillRecord, found: str, error_class: ErrorClass) -> ErrorReclassified:
    set_class(account, _tally(account, found), error_class)
    account.verdicts[found] = error_class
    summary = f"{account.skill}: an operator ruled that error {found} is {error_class}"
    return ErrorReclassified(**about(account, found), summary=summary, error_class=error_class)


def overrule(account: SkillRecord, found: str, fault: Fault, first: Blame) -> ErrorBlamed:
    """Record an operator's word on whose fault an error is. It also holds for what has been counted."""
    _tally(account, found)
    account.rulings[found] = fault
    verdict = ruled(fault, first)
    event = _blamed(account, found, verdict)
    event.ruled = [found, *(alias for alias, target in account.aliases.items() if target == found)]
    _set_blame(account, found, verdict)
    return event


def rejudge(account: SkillRecord, found: str, verdict: Blame) -> list[ErrorBlamed]:
    """Apply a verdict to every occurrence of an error so far. Return the event, if the fault has changed."""
    tally = account.errors[found]
    if not tally.faults and verdict.fault != "caller":  # each was marked as expected
        tally.blame = tally.blame or Blame("caller", "its calls were marked as `expected`", "declared")
        return []
    events = [_blamed(account, found, verdict)] if verdict.fault != tally.fault else []
    _set_blame(account, found, verdict)
    return events


def follow(account: SkillRecord, found: str, verdict: Blame) -> list[ErrorBlamed]:
    """Let an error take the verdict on its latest occurrence. Return the event, if the fault has changed."""
    tally = account.errors[found]
    basis = tally.blame.basis if tally.blame else None
    if verdict.fault == "caller" and tally.fault != "caller":
        if verdict.basis == "declared" or basis == "bug":
            return []
        if basis != "turned":  # what was unclear has been the callers' mistake all along
            return rejudge(account, found, verdict)
    events = [_blamed(account, found, verdict, always=False)] if verdict.fault != tally.fault else []
    tally.blame = verdict
    return events


def _set_blame(account: SkillRecord, found: str, verdict: Blame) -> None:
    tally = account.errors[found]
    if (verdict.fault == "caller") != (tally.fault == "caller"):
        recount(account, tally, tally.faults if verdict.fault == "caller" else -tally.expected)
    tally.blame = verdict


def recount(account: SkillRecord, tally: ErrorCount, mistakes: int) -> None:
    """Count some of an error's failures as callers' mistakes or, if negative, no longer as such."""
    tally.expected += mistakes
    account.expected = min(max(account.expected + mistakes, 0), account.failures)
    for number in sorted(account.hours, reverse=True):
        if tally.first_seen // HOUR <= number <= tally.last_seen // HOUR:
            hour = account.hours[number]
            faults = min(max(hour.faults - mistakes, 0), hour.calls)
            mistakes, hour.faults = mistakes - (hour.faults - faults), faults


def _blamed(account: SkillRecord, found: str, verdict: Blame, *, always: bool = True) -> ErrorBlamed:
    summary = f"{account.skill}: error {found} is the {verdict.fault}'s fault: {verdict.reason}"
    return ErrorBlamed(
        **about(account, found), summary=summary, fault=verdict.fault, reason=verdict.reason, always=always
    )


def merge(account: SkillRecord, found: str, into: str) -> Change[SkillRecord]:
    if found == into:
        raise Rejected("an error cannot be merged into itself")
    gone, kept = _tally(account, found), _tally(account, into)
    summary = f"{account.skill}: an operator merged error {found} into {into}"
    event = ErrorMerged(**about(account, found), summary=summary, into=into)
    event.refs.append(into)
    set_class(account, gone, kept.error_class)
    kept.count += gone.count
    kept.expected += gone.expected
    kept.first_seen = min(kept.first_seen, gone.first_seen)
    kept.last_seen = max(kept.last_seen, gone.last_seen)
    kept.arrived = max(kept.arrived, gone.arrived)
    del account.errors[found]
    account.aliases = {old: into if new == found else new for old, new in account.aliases.items()}
    account.aliases[found] = into
    return Change(account, event)


def add_to_class(account: SkillRecord, error_class: ErrorClass, count: int) -> None:
    if error_class == "transient":
        account.transient += count
    else:
        account.deterministic += count


def about(account: SkillRecord, found: str) -> dict[str, Any]:
    """The fields that every event about an error has."""
    tally = account.errors[found]
    skill = account.skill
    return {"name": skill, "skill": skill, "fingerprint": found, "cause": tally.event, "refs": [found]}


def set_class(account: SkillRecord, tally: ErrorCount, error_class: ErrorClass) -> None:
    moved = min(tally.count, account.transient if tally.error_class == "transient" else account.deterministic)
    add_to_class(account, tally.error_class, -moved)
    add_to_class(account, error_class, moved)
    tally.error_class = error_class


def _tally(account: SkillRecord, found: str) -> ErrorCount:
    if found not in account.errors:
        raise NotFound(f"{account.skill} has no error {found}; `reknit health {account.skill}` lists them")
    return account.errors[found]
