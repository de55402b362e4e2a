"""Whether this process may call a skill: by the fleet's circuit, and by its own failures."""

import time
from collections.abc import Callable
from concurrent.futures import Future

from reknit.client.link import LOCK, Link
from reknit.diagnosis import diagnose, fingerprint
from reknit.errors import SkillQuarantined
from reknit.model.calls import Call
from reknit.model.circuits import Circuit, CircuitView, Claim, Culprit, Verdict
from reknit.model.window import Window
from reknit.settings import Settings
from reknit.text import one_line

Answer = Future[Verdict | None]


class Gate:
    """One skill's circuit on one node. `changed` is called, under the lock, when it opens or closes."""

    def __init__(self, claim: Claim, link: Link, settings: Settings, changed: Callable[[], None]) -> None:
        self.settings = settings  # with the process's own already applied to `monitor`
        self._claim = claim
        self._link = link
        self._changed = changed
        self._window = Window()
        self._own: Circuit | None = None  # until the fleet has its say
        self._fleet = link.circuits.get(claim.skill, CircuitView()).on(claim.node)
        self._cleared_at = time.time()
        self._busy_until = 0.0  # another thread is claiming or probing
        self._late: tuple[Answer, float] | None = None  # a claim that was not answered in time, and when

    @property
    def is_open(self) -> bool:
        return bool(self._own or self._fleet)

    def follow(self, view: CircuitView) -> None:
        self._fleet = view.on(self._claim.node)
        if view.cleared_at > self._cleared_at:
            self._cleared_at = view.cleared_at
        elif self._fleet is None:
            self._changed()
            return
        self.forgive()

    def forgive(self) -> None:
        """Forget this process's own failures. The fleet's circuit is not ours to close."""
        self._own, self._window = None, Window()
        self._changed()

    def _close(self, now: float) -> None:
        self._own = self._fleet = self._late = None
        self._window, self._cleared_at, self._busy_until = Window(), now, 0
        self._changed()

    def check(self) -> None:
        """Refuse as `knock` would, but claim nothing."""
        with LOCK:
            circuit = self._own or self._fleet
            if circuit and time.time() < (circuit.retry_at or 0):
                raise self._refusal(circuit)

    def knock(self) -> Answer | None:
        """None if the call may go ahead; a claim on the probe, for `enter`, if it may try; else a refusal."""
        with LOCK:
            circuit, now = self._own or self._fleet, time.time()
            if circuit is None:
                return None
            late, self._late = self._late, None
            lease = self.settings.monitor.probe_seconds
            if late is None or now - late[1] > lease:
                if now < max(circuit.retry_at or 0, self._busy_until):
                    raise self._refusal(circuit)
                late = self._link.claim(self._claim), now
            self._busy_until = now + lease
            return late[0]

    def enter(self, answer: Answer) -> None:
        """Return if this call is the probe."""
        with LOCK:
            if answer.done() and ((verdict := answer.result()) is None or verdict.granted):
                return
            self.leave_for_later(answer)
            if circuit := self._own or self._fleet:
                raise self._refusal(circuit)

    def leave_for_later(self, answer: Answer) -> None:
        """The next call takes over a claim that may yet be granted."""
        is_denied = answer.done() and (verdict := answer.result()) is not None and not verdict.granted
        self._busy_until, self._late = 0, None if is_denied else (answer, time.time())

    def give_up_probe(self) -> None:
        with LOCK:
            self._busy_until = 0
            self._link.release(self._claim)

    def succeeded(self, ts: float, count: int, *, probe: bool = False) -> None:
        if probe:
            self._close(ts)
        else:
            self._window.succeed(ts, count, self.settings.monitor)

    def failed(self, ts: float, call: Call) -> None:
        if call.probe:
            self._open(ts, call, "a probe failed")
        elif not self.is_open:
            self._window.fail(ts, 1, "", self.settings.monitor)
            if trip := self._window.trip(self.settings.monitor):
                self._open(ts, call, trip.reason)

    def _open(self, ts: float, call: Call, why: str) -> None:
        config = self.settings.monitor
        error = call.error_type or "", call.error_message or "", call.traceback or ""
        diagnosis = diagnose(*error, call.exit_code, rules=self.settings.diagnosis.rules)
        culprit = Culprit("", diagnosis.error_class == "deterministic", config.fail_threshold, None)
        self._own = Circuit(
            state="open",
            reason=f"{why} ({one_line(f'{error[0]}: {error[1]}', 160)})",
            retry_at=ts + config.cooldown_seconds,
            ticket_id=culprit.ticket(fingerprint(self._claim.skill, *error), config),
        )
        self._window, self._busy_until = Window(), 0
        self._changed()

    def _refusal(self, circuit: Circuit) -> SkillQuarantined:
        until = max(circuit.retry_at or 0, self._busy_until)
        return SkillQuarantined(self._claim.skill, circuit.reason or "", until, circuit.ticket_id)
