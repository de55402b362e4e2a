"""Recording one skill's calls in one process."""

from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from random import Random
from statistics import median
from typing import Any, NamedTuple

from reknit.client import trace_context
from reknit.client.capture import NOTICE_PREFIX
from reknit.client.circuit import SkillCircuits
from reknit.client.connection import LOCK, Connection
from reknit.client.http_recording import Recording
from reknit.diagnosis import ALGORITHMS, Redactor, diagnose, fingerprint
from reknit.errors import SkillQuarantined
from reknit.model.calls import DURATIONS_SAMPLED, Call
from reknit.model.circuits import Culprit, ProbeRequest
from reknit.model.faults import CallHistory, Judgement, Origin, input_key, rejection_key, ruled
from reknit.model.ledger import Run
from reknit.model.scrub import scrub
from reknit.model.usage_notes import PublicNotes, error_key
from reknit.settings import Settings
from reknit.settings.labels import Labels
from reknit.util import times
from reknit.util.text import one_line

CALLER: ContextVar[str] = ContextVar("reknit_caller", default="")
"""Who is making the calls of this task or thread, or "" if nobody has said."""

_FIRST_SAMPLES = 5
_SAMPLE_SECONDS = 60
_FIRST_REMEMBERED = 256  # successes whose inputs this process notes; after those, one a second
_CALLS_WATCHED_AFTER_A_FAILURE = 200  # for one that has the same input, or the same caller, and succeeds
_CALLERS_AWAITED = 100

_HUNG_WITH_NO_SUCCESS = 1.0
_HUNG_AT_LEAST = 0.1
_TIMER_SLACK = 0.9  # a time limit starts just before the call does

_random = Random()  # not the shared one, whose sequence the agent may have seeded


class Arguments(NamedTuple):
    """A call's input."""

    values: Any  # as JSON
    is_whole: bool
    objects: tuple[str, ...] = ()  # the live objects among them, if nothing else is missing
    entry: str | None = None  # the function that took them

    def put_in(self, call: Call) -> None:
        call.input_args, call.replayable, call.objects, call.entry = self


@dataclass
class SharedOutcome:
    """How a call ended that both an adapter and a decorator may see. The first to record it counts."""

    is_joined: bool = False
    is_recorded: bool = False
    notice: str | None = None

    def claim(self) -> bool:
        with LOCK:
            is_first, self.is_recorded = not self.is_recorded, True
        return is_first


@dataclass(frozen=True)
class RecordedCall:
    """A call that is recorded singly, and not only counted."""

    probe: bool
    arguments: Arguments | None  # as they were before the call
    caller: str = ""
    secrets: Sequence[str] = ()  # known to the call, though not among its arguments
    shared: SharedOutcome | None = None
    http: Recording | None = None

    def attach_exchanges(self, call: Call) -> list[str]:
        """Put the HTTP exchanges in a call, and return all the secrets that it may now hold."""
        call.http = tuple(self.http.exchanges()) if self.http else ()
        return [*self.secrets, *(self.http.secrets() if self.http else ())]


class Meter:
    """Counts the plain successes of one version, with no lock, until they are sent as one call."""

    __slots__ = ("durations", "is_scheduled", "last", "recorder", "version")

    def __init__(self, recorder: "Recorder", version: str | None) -> None:
        self.recorder = recorder
        self.version = version
        self.durations: list[float] = []
        self.last = 0.0
        self.is_scheduled = False

    def add(self, began: float, ended: float) -> None:
        self.last = ended
        self.durations.append(ended - began)
        if not self.is_scheduled:
            self.is_scheduled = True
            self.recorder.connection.collect_soon(self.collect)

    def collect(self) -> None:
        self.is_scheduled = False
        self.drain()

    def drain(self) -> None:
        if count := len(self.durations):
            taken = self.durations[:count]
            del self.durations[:count]
            call = Call(ok=True, count=count, version=self.version)
            if count > 1:
                sample = taken if count <= DURATIONS_SAMPLED else _random.choices(taken, k=DURATIONS_SAMPLED)
                call.durations_ms = tuple(round(max(it, 0) * 1000, 4) for it in sample)
            self.recorder.record_successes(call, self.last, sum(taken) / count, slowest=max(taken))


class Recorder:
    def __init__(
        self,
        claim: ProbeRequest,
        labels: Labels,
        connection: Connection,
        explicit: dict[str, Any],
        settings: Settings,
        owner: object,
    ) -> None:
        self.connection = connection
        self._owner = owner  # which hears from the connection only while something holds it
        self.inspects_calls = False  # whether the next call needs a `RecordedCall`
        self._is_adapted = False
        self.records_http = False
        self._uses_http = False  # so every call is recorded, since any may fail
        self.check_returns_values = False  # its check has returned a value, so None from it is a no
        self.circuits = SkillCircuits(claim, labels, connection, settings, self._update_inspection)
        self.redactor: Redactor
        self.meters: dict[str | None, Meter] = {}
        self._claim, self._labels = claim, labels
        self._explicit = explicit
        self._config: dict[str, Any] | None = None
        self._history = CallHistory()
        self._slowest: deque[float] = deque(maxlen=20)  # of each recent batch of successes
        self._to_sample, self._to_remember, self._to_watch = _FIRST_SAMPLES, _FIRST_REMEMBERED, 0
        self._sampled_at = self._remembered_at = times.now()
        self.refusals = 0  # that are still to be sent
        self._failing: deque[Any] = deque(maxlen=5)
        self._awaited: deque[str] = deque(maxlen=_CALLERS_AWAITED)  # whose next success is evidence

    @property
    def is_off(self) -> bool:
        return self.circuits.settings.monitor.mode == "off"

    @property
    def usage_notes(self) -> PublicNotes:
        """The fleet's notes on this skill, in this project and environment."""
        known, skill = self.connection.usage_notes, self._claim.skill
        notes = known.get(self._labels.apart(skill)) or known.get(self._labels.key(skill, None))
        is_ours = notes is not None and (
            not self._labels.project or notes.project in (None, self._labels.project)
        )
        return notes if notes and is_ours and not self.is_off else PublicNotes()

    def configure(self, settings: Settings, redactor: Redactor) -> None:
        self.circuits.settings, self.redactor = settings, redactor
        mode, own = settings.monitor.mode, settings.skill(self._claim.skill)
        self.records_http = bool(own and own.replay) and settings.monitor.capture_inputs and mode != "off"
        self._config = self._explicit | ({} if mode == "enforce" else {"mode": mode}) or None
        self._update_inspection()

    def inspect_every_call(self) -> None:
        """Give each call a `RecordedCall` from now on, so that a decorator can join an adapter's."""
        self._is_adapted = self.inspects_calls = True

    def reset(self) -> None:
        for meter in self.meters.values():
            meter.drain()
        self._history = CallHistory()
        self.circuits.reset()

    def meter(self, version: str | None) -> Meter:
        return self.meters.get(version) or self.meters.setdefault(version, Meter(self, version))

    def begin(self, arguments: Callable[[], Arguments], caller: str, *, probe: bool) -> RecordedCall:
        given = arguments() if self._wants_inputs() or probe else None
        return RecordedCall(probe, given, caller, http=Recording() if self.records_http else None)

    def check(self, caller: str) -> None:
        """Refuse a call that is about to be made, and count that, but claim no probe."""
        try:
            self.circuits.check(caller)
        except SkillQuarantined:
            self.refused()
            raise

    def refused(self) -> None:
        """Count a call that a quarantine kept from being made. Such calls are sent together."""
        with LOCK:
            self.refusals += 1
            if self.refusals == 1:
                self.connection.collect_soon(self._send_refusals)

    def _send_refusals(self) -> None:
        count, self.refusals = self.refusals, 0
        if count:
            call = Call(ok=False, refused=True, count=count, ts=times.now(), node=self._claim.node)
            call.project, call.env = self._labels
            self.connection.send(self._claim.skill, call, at_once=False)

    def has_hung(self, seconds: float) -> bool:
        """Return whether a call that was cancelled after this long had run far longer than successes do."""
        with LOCK:
            pending = [max(meter.durations) for meter in self.meters.values() if meter.durations]
            usual = [*self._slowest, *pending]
        limit = max(_HUNG_AT_LEAST, 5 * median(usual), 2 * max(usual)) if usual else _HUNG_WITH_NO_SUCCESS
        return seconds >= _TIMER_SLACK * limit

    def succeeded(self, attempt: RecordedCall, meter: Meter, began: float) -> None:
        if self.is_off:
            return
        ended = times.now()
        call = Call(ok=True, version=meter.version, probe=attempt.probe, caller=attempt.caller or None)
        arguments = attempt.arguments if self.circuits.settings.monitor.capture_inputs else None
        key = input_key(arguments[0]) if arguments else ""
        with LOCK:
            self._history.succeeded(Origin(self._claim.node, attempt.caller, key, meter.version, ended))
            is_awaited = _discard(self._awaited, attempt.caller)
            was_failing = arguments is not None and _discard(self._failing, arguments[0])
            is_sample = arguments is not None and (self._to_sample > 0 or was_failing or is_awaited)
            self._uses_http |= bool(attempt.http)
            self._to_sample -= self._to_sample > 0
            self._to_remember -= self._to_remember > 0
            self._to_watch = self._to_watch - 1 if (self._failing or self._awaited) and self._to_watch else 0
            self._update_inspection()
        if arguments and is_sample:
            arguments.put_in(call)
            scrub(call, self.redactor, keep_input=True, also=attempt.attach_exchanges(call))
        if is_sample or is_awaited or attempt.probe:
            with LOCK:
                self.record_successes(call, ended, ended - began, slowest=ended - began)
        else:
            meter.add(began, ended)

    def record_successes(self, call: Call, ended: float, duration: float, *, slowest: float) -> None:
        self._slowest.append(slowest)
        self._history.succeeded(Origin(self._claim.node, "", "", call.version, ended))
        self.circuits.succeeded(ended, call.count, call.caller or "", probe=call.probe)
        self._send(call, ended, duration)
        if ended - self._sampled_at > _SAMPLE_SECONDS:
            self._sampled_at, self._to_sample = ended, 1
        if seconds := int(ended - self._remembered_at):
            self._remembered_at = ended
            self._to_remember = min(self._to_remember + max(seconds, 0), _FIRST_REMEMBERED)
        self._update_inspection()

    def failed(self, call: Call, began: float, secrets: Sequence[str] = ()) -> str | None:
        """Record a failure. Return a notice for its caller, if it repeats a mistake or a note applies.

        The call's input is given even if it is not to be kept, for the secrets that it names.
        """
        if self.is_off:
            return None
        ended, settings = times.now(), self.circuits.settings
        keep_input, is_whole = settings.monitor.capture_inputs, call.replayable
        origin = Origin(
            self._claim.node, call.caller or "", input_key(call.input_args) * keep_input, call.version, ended
        )
        call.trace_id = call.trace_id or trace_context.current()
        scrub(call, self.redactor, keep_input=keep_input, also=secrets)
        diagnosis = diagnose(*call.error, call.exit_code, rules=settings.diagnosis.rules, now=ended)
        found, first = fingerprint(self.circuits.key, *call.error), call.blame(diagnosis)
        for algorithm in ALGORITHMS if self.circuits.view.rulings and not call.expected else ():
            if ruling := self.circuits.view.rulings.get(
                fingerprint(self.circuits.key, *call.error, algorithm=algorithm)
            ):
                first = ruled(ruling, first)
        with LOCK:
            for meter in list(self.meters.values()):  # what succeeded before it goes before it
                meter.drain()
            self._uses_http |= bool(call.http)
            call.worked_before = self._history.has_worked_on(origin.input)
            window = settings.monitor.window_seconds
            judgement = self._history.judge(
                origin,
                rejection_key(call, found, first),
                first,
                diagnosis.kind,
                window_seconds=window,
                is_whole=is_whole,
            )
            self._send(call, ended, ended - began)
            culprit = Culprit(
                one_line(f"{call.error_type}: {call.error_message or ''}", 160),
                is_bug=judgement.blame.fault == "skill",
                faults=settings.monitor.fail_threshold,
                event=None,
                basis=judgement.blame.basis,
                retry_after=call.wait(diagnosis),
            )
            self.circuits.failed(Run.failed(call, ended, found, judgement), culprit)
            self._await_evidence(call, is_a_bug=first.basis == "bug")
        return self._notice(call, judgement)

    def _notice(self, call: Call, judgement: Judgement) -> str | None:
        known = self.usage_notes.notes if judgement.blame.fault == "caller" else []
        error = error_key(call) if known else ""
        advice = [note.text for note in known if note.is_about(error, call.error_message or "")]
        if judgement.repeats >= 2:
            repeat = f"this very call has now failed {judgement.repeats} times in a row with the same error."
            advice = [repeat, *(advice or ["Change the arguments, or find another way."])]
        return NOTICE_PREFIX + " ".join(advice) if advice else None

    def _await_evidence(self, call: Call, *, is_a_bug: bool) -> None:
        """Watch the next calls, for a success with the input that failed or by the caller that failed."""
        if call.input_args is not None and call.replayable and not call.expected:
            _discard(self._failing, call.input_args)
            self._failing.append(call.input_args)
        if not is_a_bug and (call.caller or "") not in self._awaited:
            self._awaited.append(call.caller or "")
        self._to_watch = _CALLS_WATCHED_AFTER_A_FAILURE if self._failing or self._awaited else 0
        self._update_inspection()

    def _send(self, call: Call, ended: float, duration: float) -> None:
        call.ts, call.duration_ms = ended, round(max(duration, 0) * 1000, 4)
        call.node, call.config = self._claim.node, self._config
        call.project, call.env = self._labels
        self.connection.send(self._claim.skill, call, at_once=call.probe or not call.ok)

    def _wants_inputs(self) -> bool:
        is_due = self._to_sample or self._to_remember or self._to_watch
        return self.circuits.settings.monitor.capture_inputs and bool(is_due) and not self.is_off

    def _update_inspection(self) -> None:
        is_special = self.circuits.refuses_anyone or self.is_off or self.connection.wants_every_call
        is_special |= self.records_http and self._uses_http
        self.inspects_calls = is_special or self._is_adapted or bool(self._to_watch) or self._wants_inputs()


def _discard(items: deque[Any], item: Any) -> bool:
    """Remove an item, and return whether it was there."""
    if is_there := item in items:
        items.remove(item)
    return is_there
