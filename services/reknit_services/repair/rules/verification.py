"""Judging an applied fix by real calls."""

from collections.abc import Iterable, Sequence

from reknit.model.change import Change
from reknit.model.ledger import Run, SkillRecord
from reknit.model.repairs import Repair, Verification
from reknit.settings.builder import RepairSettings
from reknit_services.repair.rules import lifecycle

_RISE = 0.2  # in the failure rate, over the usual one
_LEAST_FAILURES = 3
_PROBE_AGAIN = 30
_VERSIONS_KEPT = 50


def begin(repair: Repair, record: SkillRecord, old: Iterable[str | None]) -> Verification:
    tally = record.errors.get(repair.fingerprint)
    own = tally.faults if tally else 0
    usual = (record.failures - record.expected - own) / max(record.calls - own, 1)
    versions = sorted({version for version in old if version and version != repair.version})
    return Verification(old_versions=versions, usual_failure_rate=max(usual, 0))


def observe(
    repair: Repair,
    runs: Iterable[Run],
    on_disk: str | None,
    settings: RepairSettings,
    now: float,
    commits: Sequence[str] = (),
) -> Change[Repair] | None:
    """Count real calls for or against a fix. `on_disk` is the skill's version now, which is new too.

    So are `commits`, the versions that name a commit with the fix.
    """
    watch = repair.watch
    if watch is None:
        return None
    watch.new_versions = list(dict.fromkeys([*watch.new_versions, *commits]))[-_VERSIONS_KEPT:]
    watch.old_versions = [version for version in watch.old_versions if version not in commits]
    for run in (run for run in runs if not run.expected):
        if not _is_new(watch, run, {repair.version, on_disk, *watch.new_versions}):
            _note_old(watch, run, now)
        elif run.fingerprint == repair.fingerprint:
            return lifecycle.reverting(repair, "the error came back on the new version", now)
        elif run.fingerprint:
            watch.failures += run.count
        else:
            watch.successes += run.count
    return weigh(repair, settings, now)


def weigh(repair: Repair, settings: RepairSettings, now: float) -> Change[Repair]:
    assert repair.watch
    watch = repair.watch
    rate = watch.failures / max(watch.failures + watch.successes, 1)
    has_risen = rate > watch.usual_failure_rate + _RISE
    if has_risen and watch.failures >= _LEAST_FAILURES:
        why = f"the failure rate rose to {rate:.0%}, from {watch.usual_failure_rate:.0%} without the bug"
        return lifecycle.reverting(repair, why, now)
    if not (has_risen or repair.verified or repair.step) and watch.successes >= settings.verify_calls:
        repair.step = "resolve"
    return Change(repair)


def tick(repair: Repair, now: float) -> Change[Repair]:
    if repair.forget_at and repair.forget_at <= now:
        return Change(None)
    if repair.watch and repair.watch.probe_at and repair.watch.probe_at <= now:
        repair.watch.probe_at = None
    if repair.watch and repair.watch.until and repair.watch.until <= now:
        repair.watch, repair.changed_at = None, now
    return Change(repair)


def _is_new(watch: Verification, run: Run, current: set[str | None]) -> bool:
    if run.version is None:
        return watch.unversioned_from is not None and run.ts >= watch.unversioned_from
    return run.version in current and run.version not in watch.old_versions


def _note_old(watch: Verification, run: Run, now: float) -> None:
    if run.version and run.version not in watch.old_versions:
        watch.old_versions = [*watch.old_versions, run.version][:_VERSIONS_KEPT]
    if run.fingerprint and watch.probe_at is None:  # a stale process must not keep the fix in quarantine
        watch.probe_at = now + _PROBE_AGAIN
