"""When a skill is quarantined, on which nodes, and when it is let back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import inf, nextafter
from typing import Any, TypeVar

from reknit.model import circuits
from reknit.model.alerts import AlertRaised
from reknit.model.change import Change, Effect, Put
from reknit.model.circuits import FLEET, Breaker, Culprit, Quarantine, caller_in, caller_scope, own_scope
from reknit.model.events import chain
from reknit.model.failure_window import CallerFailures, Failures, Streak, Trip, Window
from reknit.model.ledger import CallBatch, ErrorBlamed, Run
from reknit.model.streams import CIRCUITS
from reknit.settings import MonitorConfig, Settings
from reknit.util.text import one_line
from reknit.util.times import DAY, iso

T = TypeVar("T")

_FAILING_NODES_KEPT = 500
_HEALTHY_NODES_KEPT = 20
_CULPRITS_KEPT = 30
_CALLERS_REFUSED = 200
_UNTIL_RESET = 3650 * DAY


@dataclass
class BreakerUpdate:
    """An update to one skill's breaker at one instant. Call its methods, then store its `change`."""

    breaker: Breaker
    settings: Settings
    now: float
    events: list[Effect] = field(default_factory=list)
    is_changed: bool = False  # its circuits, even if no event says so

    @property
    def config(self) -> MonitorConfig:
        return self.settings.for_skill(self.breaker.skill, self.breaker.config)

    def change(self) -> Change[Breaker]:
        breaker = self.breaker
        if not (self.events or self.is_changed):
            return Change(breaker)
        breaker.changed_at = max(self.now, breaker.changed_at + 1e-6)
        return Change(breaker, Put(CIRCUITS, breaker.skill, breaker.view()), *self.events)

    def observe(self, batches: Iterable[CallBatch]) -> None:
        breaker = self.breaker
        for batch in batches:
            self.is_changed |= bool(breaker.changed_at) and breaker.project != batch.project
            breaker.config, breaker.project = batch.config, batch.project
            for failure in batch.failures:
                if not failure.expected:
                    breaker.culprits.pop(failure.fingerprint, None)
                    breaker.culprits[failure.fingerprint] = Culprit.of(failure)
            config = self.config
            for run in batch.runs:
                if run.ts >= max(self.now - config.window_seconds, breaker.cleared_at) or run.probe:
                    self._observe(run, config)
        oldest = self.now - self.config.window_seconds
        streaks = {node: each for node, each in breaker.streaks.items() if each.failures[-1][0] >= oldest}
        breaker.streaks = _newest(streaks, _FAILING_NODES_KEPT)
        breaker.successes = _newest(breaker.successes, _HEALTHY_NODES_KEPT)
        breaker.culprits = _newest(breaker.culprits, _CULPRITS_KEPT)

    def claim(self, node: str, caller: str = "") -> bool:
        scope = self._scope(node, caller)
        if scope is None:
            return True
        quarantine = self.breaker.quarantines[scope]
        if self.now < (quarantine.lease_until or quarantine.cooled_at):
            return False
        quarantine.lease_until = self.now + self.config.probe_seconds
        self._announce(circuits.CircuitProbing, scope, f"is being probed by {node}")
        return True

    def release(self, node: str, caller: str = "") -> None:
        scope = self._scope(node, caller)
        if scope is not None and self.breaker.quarantines[scope].lease_until:
            self._cool(scope, "its probe gave no verdict")

    def end_leases(self) -> None:
        for scope, quarantine in list(self.breaker.quarantines.items()):
            if quarantine.lease_until and quarantine.lease_until <= self.now:
                self._cool(scope, "its probe never reported back")
            elif not quarantine.lease_until and quarantine.forget_at and quarantine.forget_at <= self.now:
                self._close(scope, "the caller has not come back", self.now)

    def end_cooldown(self, cause: str | None) -> None:
        for scope, quarantine in self.breaker.quarantines.items():
            if not quarantine.manual:
                quarantine.event = cause or quarantine.event
                self._cool(scope, "a fix has been deployed")

    def reset(self) -> None:
        for scope in dict.fromkeys([*self.breaker.quarantines, *([] if self._nodes() else [FLEET])]):
            self._close(scope, "an operator reset it", self.now)

    def hold(self, request: circuits.QuarantineRequest) -> None:
        """Quarantine the skill until it is reset."""
        reason = one_line(f"an operator said so{f': {request.reason}' if request.reason else ''}", 300)
        scope = request.node or FLEET
        self.breaker.quarantines[scope] = Quarantine(
            reason=reason,
            failures=0,
            since=self.now,
            opened_at=self.now,
            cooled_at=self.now + _UNTIL_RESET,
            fingerprint="",
            ticket_id=None,
            event=None,
            manual=True,
        )
        self._announce_opening(scope, f"is quarantined until it is reset, because {reason}", again=False)

    def follow(self, verdict: ErrorBlamed) -> None:
        """Apply a new verdict on an error. An error that is the caller's fault quarantines nothing."""
        breaker = self.breaker
        breaker.rulings |= dict.fromkeys(verdict.ruled, verdict.fault)
        self.is_changed |= bool(verdict.ruled)
        for scope, quarantine in list(breaker.quarantines.items()):
            if quarantine.fingerprint != verdict.fingerprint or not verdict.always:
                continue
            if verdict.fault == "caller":
                quarantine.event = verdict.id
                self._close(scope, f"its error is the caller's fault: {verdict.reason}", self.now)
            elif verdict.fault == "dependency" and quarantine.ticket_id:
                quarantine.ticket_id = None
                self._cool(scope, f"its error is a dependency's fault: {verdict.reason}")

    def _observe(self, run: Run, config: MonitorConfig) -> None:
        breaker, scope = self.breaker, self._scope(run.node, run.caller)
        if scope is not None:
            self._observe_quarantined(run, scope, config)
        elif run.ts < max(self.now - config.window_seconds, breaker.cleared_at):
            return
        elif run.fingerprint is None:
            breaker.window.succeed(run.ts, run.count, config)
            breaker.successes[run.node] = max(run.ts, breaker.successes.pop(run.node, 0))
            breaker.streaks.pop(run.node, None)
            breaker.callers.succeed(run.node, caller_scope(run.caller))
        elif run.expected:
            return
        elif (own := own_scope(run)) is not None:
            self._count_own_failure(run, run.fingerprint, own, config)
        elif run.ts >= breaker.successes.get(run.node, 0):
            self._count_failures(run, run.failures, run.fingerprint, config)

    def _count_own_failure(self, run: Run, fingerprint: str, scope: str, config: MonitorConfig) -> None:
        denied = run.basis == "access"
        trip, shared = self.breaker.callers.fail(scope, run.failures, fingerprint, config, denied=denied)
        if shared:
            self._count_failures(run, shared, fingerprint, config)
        has_room = len(self.breaker.quarantines) - len(self._nodes()) < _CALLERS_REFUSED
        if trip and has_room and self._scope(run.node, run.caller) is None:
            self._open(scope, trip, run.ts, config)

    def _count_failures(
        self, run: Run, failures: list[Failures], fingerprint: str, config: MonitorConfig
    ) -> None:
        breaker = self.breaker
        streak = breaker.streaks[run.node] = breaker.streaks.pop(run.node, Streak())
        for ts, count in failures:
            streak.add(ts, count, fingerprint, config)
            breaker.window.fail(ts, count, fingerprint, config)
        if trip := breaker.window.trip(config):
            failing = [node for node, each in breaker.streaks.items() if each.failures[-1][0] >= trip.since]
        elif trip := streak.trip(config):
            failing = [run.node]
        else:
            return
        # The calls of one message may share a time. A success among them came first, or the streak would end.
        since = nextafter(trip.since, inf) if breaker.window.streak.trip(config) else trip.since
        healthy = [node for node, ts in breaker.successes.items() if node and ts >= since]
        is_unconfirmed = run.basis in ("outage", "hang") and self._may_be_node_local(failing)
        is_local = FLEET not in failing and (is_unconfirmed or not set(healthy) <= set(failing))
        for scope in failing if is_local else [FLEET]:
            if not (scope in breaker.quarantines and breaker.quarantines[scope].manual):
                self._open(scope, trip, run.ts, config).suspects = [] if is_local else failing
        # If the outage is everyone's after all, the next failure on another node says so.
        breaker.window = Window(streak=breaker.window.streak) if is_unconfirmed else Window()
        breaker.streaks = {node: each for node, each in breaker.streaks.items() if node not in failing}

    def _may_be_node_local(self, failing: list[str]) -> bool:
        """Return whether just one node has failed, of several that use the skill."""
        return (
            len(failing) == 1 and not self._nodes() and bool(self.breaker.successes.keys() - {*failing, ""})
        )

    def _observe_quarantined(self, run: Run, scope: str, config: MonitorConfig) -> None:
        quarantine = self.breaker.quarantines[scope]
        is_awaited = quarantine.lease_until or run.ts > quarantine.opened_at  # the caller's clock may lag
        if quarantine.manual or (run.ts < quarantine.cooled_at and not (run.probe and is_awaited)):
            if run.observed:
                self.breaker.observed.calls += run.count
                self.breaker.observed.successes += 0 if run.fingerprint else run.count
            if run.fingerprint is None and quarantine.since <= run.ts <= quarantine.opened_at:
                self._narrow(quarantine, run.node)
        elif run.fingerprint is None:
            self._close(scope, "a probe succeeded", run.ts)
        elif run.expected or (run.basis == "access" and own_scope(run) != scope and not quarantine.denied):
            self.release(run.node, run.caller)
        else:
            trip = Trip("a probe failed", quarantine.failures + 1, quarantine.since, (run.fingerprint,))
            self._open(scope, trip, run.ts, config)

    def _narrow(self, quarantine: Quarantine, healthy: str) -> None:
        """Narrow a fleet-wide quarantine to the failing nodes, when another node's success arrives late."""
        suspects = quarantine.suspects
        if suspects and healthy and not {healthy, FLEET} & set(suspects):
            about = self._about(FLEET, f"works on {healthy}, so only {', '.join(suspects)} stay quarantined")
            about["nodes"] = suspects
            self.events.append(circuits.CircuitNarrowed(**about))
            quarantine.suspects = []
            for node in suspects:
                self.breaker.quarantines.setdefault(node, quarantine.copy())
            del self.breaker.quarantines[FLEET]

    def _open(self, scope: str, trip: Trip, ts: float, config: MonitorConfig) -> Quarantine:
        breaker = self.breaker
        fingerprint = trip.culprit({key for key, each in breaker.culprits.items() if each.is_bug})
        culprit = breaker.culprits.get(fingerprint) or Culprit(f"error {fingerprint}", True, 0, None)
        earlier = breaker.quarantines.get(scope)
        failed_probes = earlier.failed_probes + 1 if earlier else 0
        cooled_at = max(ts, self.now) + culprit.cooldown(failed_probes, config)
        quarantine = breaker.quarantines[scope] = Quarantine(
            reason=one_line(f"{trip.reason} ({culprit.description})", 300),
            failures=trip.failures,
            since=trip.since,
            opened_at=max(ts, self.now),
            cooled_at=cooled_at,
            fingerprint=fingerprint,
            ticket_id=culprit.ticket(fingerprint, config),
            event=earlier.event if earlier else culprit.event,
            failed_probes=failed_probes,
            denied=culprit.basis == "access",
            forget_at=cooled_at + config.window_seconds if caller_in(scope) else None,
        )
        is_now = "is quarantined" if config.mode == "enforce" else "would be quarantined"
        self._announce_opening(
            scope, f"{is_now} until {iso(cooled_at)}: {quarantine.reason}", again=bool(earlier)
        )
        if not (culprit.is_bug or quarantine.denied or earlier):  # the ledger tells of keys and credit
            summary = f"{self._subject(scope)} {is_now} by what looks like an outage: {quarantine.reason}"
            self.events.append(
                AlertRaised(name=breaker.skill, summary=summary, kind="outage", cause=quarantine.event)
            )
        return quarantine

    def _announce_opening(self, scope: str, happened: str, *, again: bool) -> None:
        quarantine = self.breaker.quarantines[scope]
        facts = self._about(scope, happened)
        facts |= {
            "reason": quarantine.reason,
            "retry_at": quarantine.cooled_at,
            "fingerprint": quarantine.fingerprint,
        }
        opened = (
            circuits.CallerQuarantined(**facts)
            if caller_in(scope)
            else circuits.CircuitOpened(**facts, ticket_id=quarantine.ticket_id, again=again)
        )
        self.events.append(chain(quarantine, opened))

    def _cool(self, scope: str, why: str) -> None:
        quarantine = self.breaker.quarantines[scope]
        quarantine.lease_until, quarantine.cooled_at = None, min(quarantine.cooled_at, self.now)
        self._announce(circuits.CircuitCooled, scope, f"may be probed now: {why}")

    def _close(self, scope: str, why: str, ts: float) -> None:
        breaker = self.breaker
        closed = circuits.CallerReleased if caller_in(scope) else circuits.CircuitClosed
        self.events.append(closed(**self._about(scope, f"is back in service: {why}")))
        breaker.quarantines.pop(scope, None)
        if caller_in(scope):
            breaker.callers.succeed(scope)
        else:
            breaker.window, breaker.streaks, breaker.callers = Window(), {}, CallerFailures()
            breaker.cleared_at = max(ts, breaker.cleared_at + 1e-6)

    def _announce(
        self, kind: type[circuits.CircuitProbing | circuits.CircuitCooled], scope: str, happened: str
    ) -> None:
        """Emit an event for a step towards closing a circuit. A single caller's circuit gets none."""
        self.is_changed = True
        if not caller_in(scope):
            self.events.append(kind(**self._about(scope, happened)))

    def _scope(self, node: str, caller: str) -> str | None:
        """Return the quarantine that governs a call: an operator's, or else the widest."""
        quarantines = self.breaker.quarantines
        scopes = [scope for scope in (FLEET, node, caller_scope(caller)) if scope in quarantines]
        return max(scopes, key=lambda scope: quarantines[scope].manual, default=None)

    def _nodes(self) -> list[str]:
        return [scope for scope in self.breaker.quarantines if not caller_in(scope)]

    def _subject(self, scope: str) -> str:
        caller = caller_in(scope)
        return self.breaker.skill + (
            f" for {one_line(caller)}" if caller else f" on {scope}" if scope else ""
        )

    def _about(self, scope: str, happened: str) -> dict[str, Any]:
        skill, quarantine = self.breaker.skill, self.breaker.quarantines.get(scope)
        caller = caller_in(scope)
        return {
            "name": skill,
            "skill": skill,
            **({"caller": caller} if caller else {"nodes": [scope] if scope else []}),
            "summary": f"{self._subject(scope)} {happened}",
            "cause": quarantine and quarantine.event,
            "refs": list(filter(None, (quarantine.fingerprint, quarantine.ticket_id))) if quarantine else [],
        }


def _newest(entries: Mapping[str, T], count: int) -> dict[str, T]:
    return dict(list(entries.items())[-count:])
