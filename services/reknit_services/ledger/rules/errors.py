"""A skill's list of errors: eviction, pruning and operators' corrections."""

from typing import Any

from reknit.diagnosis import Blame, ErrorClass, Fault
from reknit.errors import NotFound, Rejected
from reknit.model import ledger
from reknit.model.change import Change
from reknit.model.faults import ruled
from reknit.model.ledger import ErrorCount, SkillRecord
from reknit.model.timeline import start_of
from reknit.settings import Settings
from reknit.util.times import DAY, HOUR
from reknit_services.ledger.rules import spread

_NEWEST_KEPT = 20


def retention(record: SkillRecord, settings: Settings) -> float:
    return settings.for_skill(record.skill, record.config).retention_days * DAY


def evict(record: SkillRecord, settings: Settings) -> None:
    """Keep the most frequent errors, and a few of the newest so that they can become frequent."""
    limit = settings.for_skill(record.skill, record.config).max_errors_per_skill
    if len(record.errors) > limit + _NEWEST_KEPT:
        listed = record.listed(limit)
        others = sorted(
            (fingerprint for fingerprint in record.errors if fingerprint not in listed),
            key=lambda fingerprint: record.errors[fingerprint].arrived,
        )
        for fingerprint in others[:-_NEWEST_KEPT]:
            del record.errors[fingerprint]
    arrivals = [entry.arrived for entry in record.errors.values()]
    record.prune_at = min(arrivals) + retention(record, settings) if arrivals else None


def prune(
    record: SkillRecord, settings: Settings, now: float, *, is_quarantined: bool
) -> Change[SkillRecord]:
    """Remove the errors that have not come back. A bug cannot while its skill is quarantined, so it stays."""
    events = []
    for fingerprint, entry in list(record.errors.items()):
        is_due = entry.arrived + retention(record, settings) <= now
        if is_due and is_quarantined and entry.fault == "skill":
            entry.arrived = now
        elif is_due:
            summary = f"{record.skill}: error {fingerprint} has not come back, and is pruned"
            events.append(ledger.ErrorPruned(**event_fields(record, fingerprint), summary=summary))
            del record.errors[fingerprint]
    evict(record, settings)
    return Change(record, *events)


def reclassify(record: SkillRecord, fingerprint: str, error_class: ErrorClass) -> ledger.ErrorReclassified:
    set_class(record, _entry(record, fingerprint), error_class)
    record.verdicts[fingerprint] = error_class
    summary = f"{record.skill}: an operator ruled that error {fingerprint} is {error_class}"
    return ledger.ErrorReclassified(
        **event_fields(record, fingerprint), summary=summary, error_class=error_class
    )


def overrule(record: SkillRecord, fingerprint: str, fault: Fault, first: Blame) -> ledger.ErrorBlamed:
    """Record an operator's word on whose fault an error is. It also holds for what has been counted."""
    _entry(record, fingerprint)
    record.rulings[fingerprint] = fault
    verdict = ruled(fault, first)
    event = _blamed(record, fingerprint, verdict)
    event.ruled = [fingerprint, *(alias for alias, target in record.aliases.items() if target == fingerprint)]
    _set_blame(record, fingerprint, verdict)
    return event


def rejudge(record: SkillRecord, fingerprint: str, verdict: Blame) -> list[ledger.ErrorBlamed]:
    """Apply a verdict to every occurrence of an error so far. Return the event, if the fault has changed."""
    entry = record.errors[fingerprint]
    if not entry.faults and verdict.fault != "caller":  # each was marked as expected
        entry.blame = entry.blame or Blame("caller", "its calls were marked as `expected`", "declared")
        return []
    events = [_blamed(record, fingerprint, verdict)] if verdict.fault != entry.fault else []
    _set_blame(record, fingerprint, verdict)
    return events


def follow(record: SkillRecord, fingerprint: str, verdict: Blame) -> list[ledger.ErrorBlamed]:
    """Let an error take the verdict on its latest occurrence. Return the event, if the fault has changed."""
    entry = record.errors[fingerprint]
    basis = entry.blame.basis if entry.blame else None
    if verdict.fault == "caller" and entry.fault != "caller":
        if verdict.basis == "declared" or basis == "bug":
            return []
        if basis != "turned":  # what was unclear has been the callers' mistake all along
            return rejudge(record, fingerprint, verdict)
    events = [_blamed(record, fingerprint, verdict, always=False)] if verdict.fault != entry.fault else []
    entry.blame = verdict
    return events


def _set_blame(record: SkillRecord, fingerprint: str, verdict: Blame) -> None:
    entry = record.errors[fingerprint]
    if (verdict.fault == "caller") != (entry.fault == "caller"):
        recount(record, entry, entry.faults if verdict.fault == "caller" else -entry.expected)
    entry.blame = verdict


def recount(record: SkillRecord, entry: ErrorCount, mistakes: int) -> None:
    """Count some of an error's failures as callers' mistakes or, if negative, no longer as such."""
    entry.expected += mistakes
    record.expected = min(max(record.expected + mistakes, 0), record.failures)
    known = entry.spread.periods if entry.spread and entry.spread.count == entry.count else None
    for start in sorted(record.periods, reverse=True):
        if known is None and not start_of(entry.first_seen, HOUR) <= start <= entry.last_seen:
            continue
        period = record.periods[start]
        most = period.calls if known is None else known.get(start, 0)
        faults = min(max(period.faults - max(min(mistakes, most), -most), 0), period.calls)
        mistakes, period.faults = mistakes - (period.faults - faults), faults


def _blamed(
    record: SkillRecord, fingerprint: str, verdict: Blame, *, always: bool = True
) -> ledger.ErrorBlamed:
    summary = f"{record.skill}: error {fingerprint} is the {verdict.fault}'s fault: {verdict.reason}"
    return ledger.ErrorBlamed(
        **event_fields(record, fingerprint),
        summary=summary,
        fault=verdict.fault,
        reason=verdict.reason,
        always=always,
    )


def merge(record: SkillRecord, fingerprint: str, into: str) -> Change[SkillRecord]:
    if fingerprint == into:
        raise Rejected("an error cannot be merged into itself")
    gone, kept = _entry(record, fingerprint), _entry(record, into)
    summary = f"{record.skill}: an operator merged error {fingerprint} into {into}"
    event = ledger.ErrorMerged(**event_fields(record, fingerprint), summary=summary, into=into)
    event.refs.append(into)
    set_class(record, gone, kept.error_class)
    spread.merge(kept, gone)
    kept.count += gone.count
    kept.expected += gone.expected
    kept.first_seen = min(kept.first_seen, gone.first_seen)
    kept.last_seen = max(kept.last_seen, gone.last_seen)
    kept.arrived = max(kept.arrived, gone.arrived)
    del record.errors[fingerprint]
    record.aliases = {old: into if new == fingerprint else new for old, new in record.aliases.items()}
    record.aliases[fingerprint] = into
    return Change(record, event)


def add_to_class(record: SkillRecord, error_class: ErrorClass, count: int) -> None:
    if error_class == "transient":
        record.transient += count
    else:
        record.deterministic += count


def event_fields(record: SkillRecord, fingerprint: str) -> dict[str, Any]:
    """Return the fields that every event about an error has."""
    skill, cause = record.skill, record.errors[fingerprint].event
    return {"name": skill, "skill": skill, "fingerprint": fingerprint, "cause": cause, "refs": [fingerprint]}


def set_class(record: SkillRecord, entry: ErrorCount, error_class: ErrorClass) -> None:
    moved = min(entry.count, record.transient if entry.error_class == "transient" else record.deterministic)
    add_to_class(record, entry.error_class, -moved)
    add_to_class(record, error_class, moved)
    entry.error_class = error_class


def _entry(record: SkillRecord, fingerprint: str) -> ErrorCount:
    if fingerprint not in record.errors:
        raise NotFound(
            f"{record.skill} has no error {fingerprint}; `reknit health {record.skill}` lists them"
        )
    return record.errors[fingerprint]
