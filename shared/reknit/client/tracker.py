"""Recording one skill's calls in one process."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from reknit.client.gate import Gate
from reknit.client.link import LOCK, Link
from reknit.diagnosis import Redactor
from reknit.model.calls import Call
from reknit.model.circuits import Claim
from reknit.scrub import scrub
from reknit.settings import Settings

_FIRST_SAMPLES = 5
_SAMPLE_SECONDS = 60
_CALLS_WATCHED_AFTER_A_FAILURE = 200  # for one that has the same input and succeeds

Arguments = tuple[Any, bool]
"""A call's input as JSON, and whether that is all of it."""


@dataclass(frozen=True)
class Attempt:
    """A call that is recorded by itself."""

    probe: bool
    arguments: Arguments | None  # as they were before the call
    secrets: Sequence[str] = ()  # known to the call, though not among its arguments


class Meter:
    """Where plain successes of one version are noted, with no lock, until they leave as one count."""

    __slots__ = ("durations", "is_noted", "last", "tracker", "version")

    def __init__(self, tracker: "Tracker", version: str | None) -> None:
        self.tracker = tracker
        self.version = version
        self.durations: list[float] = []
        self.last = 0.0
        self.is_noted = False

    def add(self, began: float, ended: float) -> None:
        self.last = ended
        self.durations.append(ended - began)
        if not self.is_noted:
            self.is_noted = True
            self.tracker.link.collect_soon(self.collect)

    def collect(self) -> None:
        self.is_noted = False
        self.drain()

    def drain(self) -> None:
        if count := len(self.durations):
            total = sum(self.durations[:count])
            del self.durations[:count]
            self.tracker.passed(Call(ok=True, count=count, version=self.version), self.last, total / count)


class Tracker:
    def __init__(
        self, claim: Claim, link: Link, explicit: dict[str, Any], settings: Settings, owner: object
    ) -> None:
        self.link = link
        self._owner = owner  # which hears from the link only while something holds it
        self.watchful = False  # whether the next call needs an `Attempt`
        self.gate = Gate(claim, link, settings, self._review)
        self.redactor: Redactor
        self.meters: dict[str | None, Meter] = {}
        self._claim = claim
        self._explicit = explicit or None
        self._to_sample = _FIRST_SAMPLES
        self._sampled_at = time.time()
        self._to_watch = 0
        self._failing: deque[Any] = deque(maxlen=5)

    def configure(self, settings: Settings, redactor: Redactor) -> None:
        self.gate.settings, self.redactor = settings, redactor
        self._review()

    def meter(self, version: str | None) -> Meter:
        return self.meters.get(version) or self.meters.setdefault(version, Meter(self, version))

    def begin(self, arguments: Callable[[], Arguments], *, probe: bool) -> Attempt:
        return Attempt(probe, arguments() if self.gate.settings.monitor.capture_inputs else None)

    def succeeded(self, attempt: Attempt, meter: Meter, began: float) -> None:
        ended = time.time()
        call = Call(ok=True, version=meter.version, probe=attempt.probe)
        with LOCK:
            was_failing = attempt.arguments is not None and attempt.arguments[0] in self._failing
            is_sample = attempt.arguments is not None and (self._to_sample > 0 or was_failing)
            if attempt.arguments and was_failing:
                self._failing.remove(attempt.arguments[0])
            self._to_sample -= self._to_sample > 0
            self._to_watch = self._to_watch - 1 if self._failing and self._to_watch else 0
            self._review()
        if attempt.arguments and is_sample:
            call.input_args, call.replayable = attempt.arguments
            scrub(call, self.redactor, keep_input=True, also=attempt.secrets)
        if is_sample or attempt.probe:
            with LOCK:
                self.passed(call, ended, ended - began)
        else:
            meter.add(began, ended)

    def passed(self, call: Call, ended: float, duration: float) -> None:
        self.gate.succeeded(ended, call.count, probe=call.probe)
        self._send(call, ended, duration)
        if ended - self._sampled_at > _SAMPLE_SECONDS:
            self._sampled_at, self._to_sample = ended, 1
            self._review()

    def failed(self, call: Call, began: float, secrets: Sequence[str] = ()) -> None:
        """The call's input is given even if it is not to be kept, for the secrets that it names."""
        ended = time.time()
        scrub(call, self.redactor, keep_input=self.gate.settings.monitor.capture_inputs, also=secrets)
        with LOCK:
            for meter in list(self.meters.values()):  # what succeeded before it goes before it
                meter.drain()
            self._send(call, ended, ended - began)
            if not call.expected:
                self.gate.failed(ended, call)
            elif call.probe:
                self.gate.give_up_probe()
            if call.input_args is not None and call.replayable and not call.expected:
                if call.input_args not in self._failing:
                    self._failing.append(call.input_args)
                self._to_watch = _CALLS_WATCHED_AFTER_A_FAILURE
                self._review()

    def _send(self, call: Call, ended: float, duration: float) -> None:
        call.ts, call.duration_ms = ended, round(max(duration, 0) * 1000, 4)
        call.node, call.config = self._claim.node, self._explicit
        self.link.send(self._claim.skill, call, at_once=call.probe or not call.ok)

    def _review(self) -> None:
        wants_inputs = self.gate.settings.monitor.capture_inputs and (self._to_sample or self._to_watch)
        self.watchful = self.gate.is_open or bool(wants_inputs)
