"""Whether this process may call a skill: by the fleet's circuits, and by its own failures."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass

from reknit.client.connection import LOCK, Connection
from reknit.errors import SkillQuarantined
from reknit.model.circuits import (
    Circuit,
    CircuitView,
    Culprit,
    ProbeAnswer,
    ProbeRequest,
    caller_in,
    caller_scope,
    key_for,
    own_scope,
)
from reknit.model.failure_window import CallerFailures, Window
from reknit.model.ledger import Run
from reknit.settings import Settings
from reknit.settings.labels import Labels
from reknit.util import times

PendingAnswer = Future[ProbeAnswer | None]

_EVERYONE = ""  # in place of a caller's name


@dataclass
class _OpenCircuit:
    """A circuit that refuses calls here, and this process's attempts to probe it."""

    circuit: Circuit
    is_own: bool  # opened by this process, until the fleet has its say
    failed_probes: int = 0
    busy_until: float = 0  # another thread is claiming or probing
    deferred: tuple[PendingAnswer, float] | None = None  # a claim that was not answered in time, and when


class SkillCircuits:
    """One skill's circuits on one node. `changed` is called, under the lock, when one opens or closes."""

    def __init__(
        self,
        claim: ProbeRequest,
        labels: Labels,
        connection: Connection,
        settings: Settings,
        changed: Callable[[], None],
    ) -> None:
        self.settings = settings  # with the process's own already applied to `monitor`
        self.view = CircuitView()
        self.key = claim.skill  # under which the fleet keeps the skill
        self._claim, self._labels = claim, labels
        self._connection = connection
        self._changed = changed
        self._window, self._callers = Window(), CallerFailures()
        self._open: dict[str, _OpenCircuit] = {}  # by caller
        self._cleared_at = times.now()
        self._adopt(self._look_up())

    @property
    def refuses_anyone(self) -> bool:
        return bool(self._open) and self.settings.monitor.mode == "enforce"

    def is_open(self, caller: str) -> bool:
        return self._circuit_for(caller) is not None

    def refresh(self) -> None:
        view = self._look_up()
        if view.cleared_at > self._cleared_at:
            self._cleared_at = view.cleared_at
            self.reset()
        self._adopt(view)
        self._changed()

    def _look_up(self) -> CircuitView:
        self.key = key_for(self._claim.skill, self._labels, self._connection.circuits)
        return self._connection.circuits.get(self.key) or CircuitView()

    def _adopt(self, view: CircuitView) -> None:
        """Take the fleet's circuits in place of any of this process's own for the same callers."""
        is_ruling, self.view, before = view.rulings != self.view.rulings, view, self._open
        self._open = {caller: each for caller, each in before.items() if each.is_own and not is_ruling}
        for caller, circuit in {**view.callers, _EVERYONE: view.on(self._claim.node)}.items():
            if circuit:
                self._open[caller] = known = before.get(caller) or _OpenCircuit(circuit, is_own=False)
                known.circuit, known.is_own = circuit, False
        if view.on(self._claim.node):
            self._window = Window()

    def reset(self) -> None:
        """Forget this process's own failures. The fleet's circuits are not ours to close."""
        self._window, self._callers = Window(), CallerFailures()
        self._open = {caller: each for caller, each in self._open.items() if not each.is_own}
        self._changed()

    def check(self, caller: str) -> None:
        """Refuse as `request_probe` would, but claim nothing."""
        self._connection.before_call()
        with LOCK:
            if (found := self._circuit_for(caller)) and times.now() < (found.circuit.retry_at or 0):
                raise self._refusal(found)

    def request_probe(self, caller: str) -> PendingAnswer | None:
        """Return a claim on the probe if one is due, or None on a closed circuit. Otherwise refuse."""
        self._connection.before_call()
        with LOCK:
            found, now = self._circuit_for(caller), times.now()
            if found is None:
                return None
            deferred, found.deferred = found.deferred, None
            lease = self.settings.monitor.probe_seconds
            if deferred is None or now - deferred[1] > lease:
                if now < max(found.circuit.retry_at or 0, found.busy_until):
                    raise self._refusal(found)
                deferred = self._connection.claim(ProbeRequest(self.key, self._claim.node, caller)), now
            found.busy_until = now + lease
            return deferred[0]

    @contextmanager
    def start_probe(self, answer: PendingAnswer, caller: str) -> Iterator[None]:
        """Wrap the wait for a claim's answer, and then refuse the call unless it is the probe."""
        try:
            yield
        except BaseException:
            self._defer_probe(answer, caller)
            raise
        with LOCK:
            if answer.done() and ((verdict := answer.result()) is None or verdict.granted):
                return
            self._defer_probe(answer, caller)
            if found := self._circuit_for(caller):
                raise self._refusal(found)

    def _defer_probe(self, answer: PendingAnswer, caller: str) -> None:
        """Leave a claim that may yet be granted to the next call."""
        is_denied = answer.done() and (verdict := answer.result()) is not None and not verdict.granted
        if found := self._circuit_for(caller):
            found.busy_until, found.deferred = 0, None if is_denied else (answer, times.now())

    def release_probe(self, caller: str) -> None:
        with LOCK:
            if found := self._circuit_for(caller):
                found.busy_until = 0
            self._connection.release(ProbeRequest(self.key, self._claim.node, caller))

    def succeeded(self, ts: float, count: int, caller: str, *, probe: bool) -> None:
        self._callers.succeed(self._claim.node, caller_scope(caller))
        if not probe:
            self._window.succeed(ts, count, self.settings.monitor)
        elif (found := self._circuit_for(caller)) and not found.circuit.manual:
            if found is self._open.get(_EVERYONE):
                self._window, self._cleared_at = Window(), ts
            self._open = {who: each for who, each in self._open.items() if each is not found}
            self._changed()

    def failed(self, run: Run, culprit: Culprit) -> None:
        """Apply the breaker's rules to a failure, so that the next call need not wait for the fleet."""
        config, found, own = self.settings.monitor, self._circuit_for(run.caller), own_scope(run)
        who = caller_in(own or "") or _EVERYONE
        if run.probe and (run.expected or (run.basis == "access" and found is not self._open.get(who))):
            self.release_probe(run.caller)
        elif run.probe and found and not found.circuit.manual:
            who = _EVERYONE if found is self._open.get(_EVERYONE) else run.caller
            self._trip(who, run, culprit, "a probe failed", found.failed_probes + 1)
        elif not (found or run.expected) and config.mode == "enforce":
            trip, shared = None, run.failures
            if own is not None:
                trip, shared = self._callers.fail(own, shared, "", config, denied=run.basis == "access")
            for ts, count in shared:
                self._window.fail(ts, count, "", config)
            if shared and (wide := self._window.trip(config)):
                trip, who, self._window = wide, _EVERYONE, Window()
            if trip:
                self._trip(who, run, culprit, trip.reason, 0)

    def _trip(self, who: str, run: Run, culprit: Culprit, why: str, failed_probes: int) -> None:
        config = self.settings.monitor
        circuit = Circuit(
            state="open",
            reason=f"{why} ({culprit.description})",
            retry_at=run.ts + culprit.cooldown(failed_probes, config),
            ticket_id=culprit.ticket(run.fingerprint or "", config),
        )
        for caller, each in list(self._open.items()):  # a caller may never come back to probe
            if caller and each.is_own and (each.circuit.retry_at or 0) + config.window_seconds < run.ts:
                del self._open[caller]
        self._open[who] = _OpenCircuit(circuit, is_own=True, failed_probes=failed_probes)
        self._changed()

    def _circuit_for(self, caller: str) -> _OpenCircuit | None:
        return self._open.get(_EVERYONE) or self._open.get(caller) if self.refuses_anyone else None

    def _refusal(self, found: _OpenCircuit) -> SkillQuarantined:
        circuit, is_everyone = found.circuit, found is self._open.get(_EVERYONE)
        reason = f"{'' if is_everyone else 'for this caller only, after '}{circuit.reason or ''}"
        until = max(circuit.retry_at or 0, found.busy_until)
        return SkillQuarantined(self._claim.skill, reason, until, circuit.ticket_id, circuit.manual)
