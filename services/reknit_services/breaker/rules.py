"""When a skill is quarantined, on which nodes, and when it is let back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from reknit.model.alerts import AlertRaised
from reknit.model.change import Change, Effect, Put
from reknit.model.circuits import (
    FLEET,
    Breaker,
    CircuitClosed,
    CircuitCooled,
    CircuitNarrowed,
    CircuitOpened,
    CircuitProbing,
    Culprit,
    Quarantine,
)
from reknit.model.ledger import Digest, Run
from reknit.model.streams import CIRCUITS
from reknit.model.window import Streak, Trip, Window
from reknit.settings import MonitorConfig, Settings
from reknit.text import one_line
from reknit.times import iso

T = TypeVar("T")

_FAILING_NODES_KEPT = 500
_HEALTHY_NODES_KEPT = 20
_CULPRITS_KEPT = 30


@dataclass
class Panel:
    """One skill's breaker at one instant. Operate it, then store its `change`."""

    breaker: Breaker
    settings: Settings
    now: float
    events: list[Effect] = field(default_factory=list)

    @property
    def config(self) -> MonitorConfig:
        return self.settings.for_skill(self.breaker.skill, self.breaker.config)

    def change(self) -> Change[Breaker]:
        breaker = self.breaker
        if not self.events:
            return Change(breaker)
        breaker.changed_at = max(self.now, breaker.changed_at + 1e-6)
        return Change(breaker, Put(CIRCUITS, breaker.skill, breaker.view()), *self.events)

    def observe(self, digests: Iterable[Digest]) -> None:
        breaker = self.breaker
        for digest in digests:
            breaker.config = digest.config
            for failure in digest.failures:
                breaker.culprits.pop(failure.fingerprint, None)
                breaker.culprits[failure.fingerprint] = Culprit.of(failure)
            config = self.config
            for run in digest.runs:
                if run.ts >= max(self.now - config.window_seconds, breaker.cleared_at) or run.probe:
                    self._observe(run, config)
        oldest = self.now - self.config.window_seconds
        streaks = {node: each for node, each in breaker.streaks.items() if each.failures[-1][0] >= oldest}
        breaker.streaks = _newest(streaks, _FAILING_NODES_KEPT)
        breaker.successes = _newest(breaker.successes, _HEALTHY_NODES_KEPT)
        breaker.culprits = _newest(breaker.culprits, _CULPRITS_KEPT)

    def claim(self, node: str) -> bool:
        scope = self._scope(node)
        if scope is None:
            return True
        quarantine = self.breaker.quarantines[scope]
        if self.now < (quarantine.lease_until or quarantine.cooled_at):
            return False
        quarantine.lease_until = self.now + self.config.probe_seconds
        self.events.append(CircuitProbing(**self._about(scope, f"is being probed by {node}")))
        return True

    def release(self, node: str) -> None:
        scope = self._scope(node)
        if scope is not None and self.breaker.quarantines[scope].lease_until:
            self._cool(scope, "its probe gave no verdict")

    def end_leases(self) -> None:
        for scope, quarantine in self.breaker.quarantines.items():
            if quarantine.lease_until and quarantine.lease_until <= self.now:
                self._cool(scope, "its probe never reported back")

    def hasten(self, cause: str | None) -> None:
        for scope, quarantine in self.breaker.quarantines.items():
            quarantine.event = cause or quarantine.event
            self._cool(scope, "a fix has been deployed")

    def reset(self) -> None:
        for scope in list(self.breaker.quarantines) or [FLEET]:
            self._close(scope, "an operator reset it", self.now)

    def _observe(self, run: Run, config: MonitorConfig) -> None:
        scope = self._scope(run.node)
        if scope is not None:
            self._observe_quarantined(run, scope, config)
        elif run.ts < max(self.now - config.window_seconds, self.breaker.cleared_at):
            return
        elif run.fingerprint is None:
            self.breaker.window.succeed(run.ts, run.count, config)
            self.breaker.successes[run.node] = max(run.ts, self.breaker.successes.pop(run.node, 0))
            self.breaker.streaks.pop(run.node, None)
        elif not run.expected and run.ts >= self.breaker.successes.get(run.node, 0):
            self._count_failure(run, run.fingerprint, config)

    def _count_failure(self, run: Run, fingerprint: str, config: MonitorConfig) -> None:
        breaker = self.breaker
        streak = breaker.streaks[run.node] = breaker.streaks.pop(run.node, Streak())
        streak.add(run.ts, run.count, fingerprint, config)
        breaker.window.fail(run.ts, run.count, fingerprint, config)
        if trip := breaker.window.trip(config):
            failing = [node for node, each in breaker.streaks.items() if each.failures[-1][0] >= trip.since]
        elif trip := streak.trip(config):
            failing = [run.node]
        else:
            return
        healthy = [node for node, ts in breaker.successes.items() if node and ts >= trip.since]
        is_local = FLEET not in failing and not set(healthy) <= set(failing)
        for scope in failing if is_local else [FLEET]:
            self._open(scope, trip, run.ts, config).suspects = [] if is_local else failing
        breaker.window = Window()
        breaker.streaks = {node: each for node, each in breaker.streaks.items() if node not in failing}

    def _observe_quarantined(self, run: Run, scope: str, config: MonitorConfig) -> None:
        quarantine = self.breaker.quarantines[scope]
        is_awaited = quarantine.lease_until or run.ts > quarantine.opened_at  # the caller's clock may lag
        if run.ts < quarantine.cooled_at and not (run.probe and is_awaited):
            if run.fingerprint is None and quarantine.since <= run.ts <= quarantine.opened_at:
                self._narrow(quarantine, run.node)
        elif run.fingerprint is None:
            self._close(scope, "a probe succeeded", run.ts)
        elif run.expected:
            self.release(run.node)
        else:
            trip = Trip("a probe failed", quarantine.failures + 1, quarantine.since, (run.fingerprint,))
            self._open(scope, trip, run.ts, config)

    def _narrow(self, quarantine: Quarantine, healthy: str) -> None:
        """Successes travel in batches, so one that would have spared the fleet can arrive after the trip."""
        suspects = quarantine.suspects
        if suspects and healthy and not {healthy, FLEET} & set(suspects):
            about = self._about(FLEET, f"works on {healthy}, so only {', '.join(suspects)} stay quarantined")
            about["nodes"] = suspects
            self.events.append(CircuitNarrowed(**about))
            quarantine.suspects = []
            self.breaker.quarantines.update({node: quarantine.copy() for node in suspects})
            del self.breaker.quarantines[FLEET]

    def _open(self, scope: str, trip: Trip, ts: float, config: MonitorConfig) -> Quarantine:
        breaker = self.breaker
        fingerprint = trip.culprit({key for key, each in breaker.culprits.items() if each.deterministic})
        culprit = breaker.culprits.get(fingerprint) or Culprit(f"error {fingerprint}", True, 0, None)
        earlier = breaker.quarantines.get(scope)
        quarantine = breaker.quarantines[scope] = Quarantine(
            reason=one_line(f"{trip.reason} ({culprit.description})", 300),
            failures=trip.failures,
            since=trip.since,
            opened_at=max(ts, self.now),
            cooled_at=max(ts, self.now) + config.cooldown_seconds,
            fingerprint=fingerprint,
            ticket_id=culprit.ticket(fingerprint, config),
            event=earlier.event if earlier else culprit.event,
        )
        until = iso(quarantine.cooled_at)
        opened = CircuitOpened(
            **self._about(scope, f"is quarantined until {until}: {quarantine.reason}"),
            reason=quarantine.reason,
            retry_at=quarantine.cooled_at,
            fingerprint=fingerprint,
            ticket_id=quarantine.ticket_id,
            again=earlier is not None,
        )
        quarantine.event = opened.id
        self.events.append(opened)
        if not culprit.deterministic and not earlier:
            summary = f"{breaker.skill} is quarantined by what looks like an outage: {quarantine.reason}"
            self.events.append(
                AlertRaised(name=breaker.skill, summary=summary, kind="outage", cause=opened.id)
            )
        return quarantine

    def _cool(self, scope: str, why: str) -> None:
        quarantine = self.breaker.quarantines[scope]
        quarantine.lease_until, quarantine.cooled_at = None, min(quarantine.cooled_at, self.now)
        self.events.append(CircuitCooled(**self._about(scope, f"may be probed now: {why}")))

    def _close(self, scope: str, why: str, ts: float) -> None:
        breaker = self.breaker
        self.events.append(CircuitClosed(**self._about(scope, f"is back in service: {why}")))
        breaker.quarantines.pop(scope, None)
        breaker.window, breaker.streaks = Window(), {}
        breaker.cleared_at = max(ts, breaker.cleared_at + 1e-6)

    def _scope(self, node: str) -> str | None:
        return next((scope for scope in (FLEET, node) if scope in self.breaker.quarantines), None)

    def _about(self, scope: str, happened: str) -> dict[str, Any]:
        skill, quarantine = self.breaker.skill, self.breaker.quarantines.get(scope)
        return {
            "name": skill,
            "skill": skill,
            "nodes": [scope] if scope else [],
            "summary": f"{skill}{f' on {scope}' if scope else ''} {happened}",
            "cause": quarantine and quarantine.event,
            "refs": list(filter(None, (quarantine.fingerprint, quarantine.ticket_id))) if quarantine else [],
        }


def _newest(entries: Mapping[str, T], count: int) -> dict[str, T]:
    return dict(list(entries.items())[-count:])
