"""Counting calls into a skill's record, and summing them up for the other workers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from reknit.diagnosis import ALGORITHM, Blame, ErrorClass, Redactor, with_stand_ins
from reknit.lessons.masking import without_arguments
from reknit.model import input_traits, latency, ledger, timeline
from reknit.model.alerts import AlertRaised
from reknit.model.calls import Call
from reknit.model.change import Change, Effect, Send
from reknit.model.events import chain
from reknit.model.faults import Judgement, Origin, input_key, rejection_key
from reknit.model.ledger import CALL_BATCHES, CallBatch, ErrorCount, Failure, Run, SkillRecord
from reknit.model.scrub import scrub
from reknit.model.timeline import Period
from reknit.model.usage_notes import Correction, error_key
from reknit.settings import MonitorConfig, Settings
from reknit.util.text import one_line, trim
from reknit.util.times import DAY
from reknit_services.ledger.rules import corrections, errors, spread
from reknit_services.ledger.rules.occurrences import INPUTS_KEPT, Occurrence, examine, input_hash

_ANNOUNCED_AT_ONCE = 20  # a flood of one-off errors must not become a flood of events
_NODES_KEPT = 50
_MESSAGE_BYTES = 500
_DENIALS_A_DAY = 5  # alerts for one error, each about another caller

_EAGER_SAMPLES = 200
_SAMPLES_AT_ONCE = 25
_SAMPLE_SECONDS = 10

_DURATION, _TS = map(attrgetter, ("duration_ms", "ts"))


@dataclass(frozen=True)
class Batch:
    """The diagnoses and samples of some calls, worked out before counting. Each is keyed by `id(call)`."""

    occurrences: Mapping[int, Occurrence]
    samples: Mapping[int, Call]  # successes with their inputs, scrubbed
    redactor: Redactor
    now: float


def prepare(
    record: SkillRecord, calls: Sequence[Call], settings: Settings, redactor: Redactor, now: float
) -> Batch:
    samples = {
        id(call): scrub(replace(call), redactor, keep_input=True)
        for call in _to_sample(record, calls, now)
        if settings.for_skill(record.skill, call.config).capture_inputs
    }
    found = {id(it): examine(record, it, settings, redactor) for it in calls if not (it.ok or it.refused)}
    return Batch(found, samples, redactor, now)


def _to_sample(record: SkillRecord, calls: Sequence[Call], now: float) -> list[Call]:
    """Choose the successes whose inputs are kept: the first ones, and then a few now and again."""
    if record.sampled >= _EAGER_SAMPLES and now - record.sampled_at < _SAMPLE_SECONDS:
        return []
    offered = [call for call in calls if call.ok and call.input_args is not None]
    return offered[:: len(offered) // _SAMPLES_AT_ONCE + 1]


def count(
    record: SkillRecord, calls: Sequence[Call], batch: Batch, settings: Settings
) -> Change[SkillRecord]:
    """Add calls to a skill's record. Each call's `ts` must be a number, no later than its arrival."""
    counter = _Counter(record, batch, settings)
    for call in _merged(calls):
        counter.add(call)
    if (last := next((it for it in reversed(calls) if not it.refused), None)) and not last.imported:
        record.version = last.version or record.version
        if not record.errors:
            record.config = last.config or {}
    counter.count_durations()
    errors.evict(record, settings)
    spread.tidy(record, batch.now)
    spread.note_successes(record, counter.runs)
    corrections.forget_old(record)
    if new := {run.node for run in counter.runs}.difference(record.nodes, [""]):
        record.nodes = [*record.nodes, *sorted(new)][-_NODES_KEPT:]
    return Change(record, *counter.effects())


def _merged(calls: Sequence[Call]) -> Iterator[Call]:
    """Merge runs of plain successes from one node in one second, since most of the work is per call."""
    for key, group in groupby(calls, _merge_key):
        alike = list(group)
        if key is None or len(alike) == 1:
            yield from alike
            continue
        durations = () if alike[0].duration_ms is None else tuple(map(_DURATION, alike))
        mean = sum(durations) / len(alike) if durations else None
        yield replace(max(alike, key=_TS), count=len(alike), duration_ms=mean, durations_ms=durations)


def _merge_key(call: Call) -> object:
    if not call.ok or call.input_args is not None or call.count > 1 or call.refused:
        return None
    second, is_untimed = call.ts // 1, call.duration_ms is None  # type: ignore[operator]
    return second, call.node, call.caller, call.config, call.version, call.probe, call.imported, is_untimed


@dataclass
class _Counter:
    record: SkillRecord
    batch: Batch
    settings: Settings
    events: list[Effect] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    passing: dict[tuple[object, ...], Run] = field(default_factory=dict)  # the runs since the last failure
    failures: dict[tuple[object, ...], Failure] = field(default_factory=dict)
    failing_inputs: list[Call] = field(default_factory=list)
    passing_inputs: list[Call] = field(default_factory=list)
    corrected: list[Correction] = field(default_factory=list)
    durations: dict[int, list[float]] = field(default_factory=dict)  # of single calls, by period

    def add(self, call: Call) -> None:
        record, ts = self.record, call.ts
        assert type(ts) is float
        start = timeline.start_of(ts)
        period = record.periods.get(start) or record.periods.setdefault(start, Period())
        if call.refused:
            record.refused += call.count
            period.refused += call.count
            record.last_call = record.last_call or ts
            return
        if ts > record.last_call:
            record.last_call = ts
        if call.duration_ms is not None and call.count == 1:
            self.durations.setdefault(start, []).append(call.duration_ms)
        elif call.duration_ms is not None:
            self._time(period, call.durations_ms or [call.duration_ms], call.count, call.duration_ms)
        if call.ok:
            period.calls += call.count
            self._succeed(call, ts)
            return
        recent = spread.recent(call, ts)
        period.calls += recent
        occurrence = self.batch.occurrences[id(call)]
        judgement = self._judge(call, ts, occurrence)
        period.faults += 0 if judgement.blame.fault == "caller" else recent
        self._fail(call, ts, occurrence, judgement)

    def count_durations(self) -> None:
        for start, each in self.durations.items():
            self._time(self.record.periods[start], each, len(each), sum(each) / len(each))

    def _time(self, period: Period, sample: Sequence[float], count: int, mean: float) -> None:
        period.timed += count
        period.total_ms += mean * count
        self.record.total_ms += mean * count
        latency.add(sample, count, period.latency, self.record.latency)

    def _config(self, call: Call) -> MonitorConfig:
        return self.settings.for_skill(self.record.skill, call.config) if call.config else self._usual_config

    @cached_property
    def _usual_config(self) -> MonitorConfig:
        return self.settings.for_skill(self.record.skill)

    def _origin(self, call: Call, ts: float) -> Origin:
        key = input_key(call.input_args) if self._config(call).capture_inputs else ""
        return Origin(call.node or "", call.caller or "", key, call.version, ts)

    def _judge(self, call: Call, ts: float, occurrence: Occurrence) -> Judgement:
        if call.imported or call.unlisted:
            return Judgement(occurrence.blame)
        return self.record.history.judge(
            self._origin(call, ts),
            rejection_key(occurrence.call, occurrence.fingerprint, occurrence.blame),
            occurrence.blame,
            occurrence.diagnosis.kind,
            window_seconds=self._config(call).window_seconds,
            is_whole=occurrence.call.replayable,
            worked_before=call.worked_before,
        )

    def _succeed(self, call: Call, ts: float) -> None:
        record = self.record
        record.successes += call.count
        record.streak += call.count
        if ts > record.last_success:
            record.last_success = ts
        if call.input_args is not None:
            self._learn_from_input(call)
        if call.imported:
            return
        record.history.succeeded(self._origin(call, ts))
        if call.input_args is not None and corrections.is_awaited(record, call):
            redacted = scrub(replace(call), self.batch.redactor, keep_input=self._config(call).capture_inputs)
            self.corrected += corrections.take_success(record, redacted, ts)
        observed = self._config(call).mode != "enforce"
        key = call.node, call.caller, observed, call.version, call.probe, int(ts)
        if run := self.passing.get(key):
            run.count += call.count
            if ts > run.ts:
                run.ts = ts
        else:
            run = Run(call.node or "", ts, call.count, call.version, probe=call.probe)
            run.caller, run.observed = call.caller or "", observed
            self.runs.append(run)
            self.passing[key] = run

    def _learn_from_input(self, call: Call) -> None:
        record = self.record
        if sample := self.batch.samples.get(id(call)):
            self.passing_inputs.append(sample)
            record.sampled, record.sampled_at = record.sampled + 1, self.batch.now
        compares = record.errors and call.replayable  # with failed inputs, which have stand-ins
        hashed = input_hash(with_stand_ins(call.input_args), call.version) if compares else None
        for fingerprint, entry in record.errors.items():
            if hashed in entry.inputs and entry.first_seen <= float(call.ts or 0):
                entry.flaky, entry.inputs = True, []
                summary = (
                    f"{record.skill}: error {fingerprint} is flaky, since an input that had failed succeeded"
                )
                self.events.append(
                    ledger.ErrorFlaky(**errors.event_fields(record, fingerprint), summary=summary)
                )

    def _fail(self, call: Call, ts: float, occurrence: Occurrence, judgement: Judgement) -> None:
        record, fingerprint, verdict = self.record, occurrence.fingerprint, judgement.blame
        is_a_mistake = verdict.fault == "caller"
        is_endless = occurrence.blame.basis == "hang" and verdict.fault == "skill"
        usual = "deterministic" if is_endless else occurrence.diagnosis.error_class
        error_class = call.unlisted or record.verdicts.get(fingerprint, usual)
        errors.add_to_class(record, error_class, call.count)
        record.expected += call.count * is_a_mistake
        record.streak *= is_a_mistake
        if call.unlisted:
            return

        entry = record.errors.get(fingerprint) or self._list(occurrence, ts, error_class, verdict)
        if entry.error_class != error_class:
            errors.set_class(record, entry, error_class)
        if not judgement.is_false_elsewhere:
            self.events += errors.follow(record, fingerprint, verdict)
        entry.arrived = self.batch.now
        entry.count += call.count
        entry.expected += call.count * is_a_mistake
        entry.first_seen = min(entry.first_seen, call.first_ts or ts)
        entry.last_seen = max(entry.last_seen, ts)
        caller = with_stand_ins(self.batch.redactor.text(call.caller)) if call.caller else ""
        spread.add(entry, call, ts, caller, _describe(occurrence))
        if judgement.earlier:
            errors.recount(record, entry, -min(sum(count for _, count in judgement.earlier), entry.expected))
        if not is_a_mistake:
            self._remember_input(entry, occurrence.call)
            self._check_persistence(fingerprint, entry, occurrence)
        if verdict.basis == "access" and not call.imported:
            self._alert_of_denial(entry, occurrence, verdict)
        if judgement.repeats == 2:
            self._announce_repeat(occurrence)
        self._summarise(fingerprint, entry, occurrence, ts, judgement)

    def _list(self, occurrence: Occurrence, ts: float, error_class: ErrorClass, verdict: Blame) -> ErrorCount:
        record, fingerprint = self.record, occurrence.fingerprint
        entry = record.errors[fingerprint] = ErrorCount(
            error_class, ALGORITHM, ts, ts, self.batch.now, blame=verdict
        )
        if len(self.events) < _ANNOUNCED_AT_ONCE:
            seen = ledger.ErrorSeen(
                **errors.event_fields(record, fingerprint),
                summary=f"{record.skill} failed with a new {error_class} error: {_describe(occurrence)}",
                error_class=error_class,
                kind=occurrence.diagnosis.kind,
                fault=verdict.fault,
            )
            self.events.append(chain(entry, seen))
        return entry

    def _alert_of_denial(self, entry: ErrorCount, occurrence: Occurrence, verdict: Blame) -> None:
        skill, who, now = self.record.skill, _who(occurrence.call), self.batch.now
        entry.denied = {caller: ts for caller, ts in entry.denied.items() if ts > now - DAY}
        if who not in entry.denied and len(entry.denied) < _DENIALS_A_DAY:
            entry.denied[who] = now
            alert = AlertRaised(
                name=skill,
                summary=f"{skill} fails for {one_line(who)}, as {verdict.reason}: {_describe(occurrence)}",
                kind="credit" if occurrence.diagnosis.kind == "billing" else "credentials",
                cause=entry.event,
                refs=[occurrence.fingerprint],
            )
            self.events.append(alert)

    def _announce_repeat(self, occurrence: Occurrence) -> None:
        if len(self.events) < _ANNOUNCED_AT_ONCE:
            about, who = errors.event_fields(self.record, occurrence.fingerprint), _who(occurrence.call)
            summary = f"{one_line(who)} repeated a call that {self.record.skill} had rejected"
            self.events.append(
                ledger.CallRepeated(**about, summary=f"{summary}: {_describe(occurrence)}", caller=who)
            )

    def _remember_input(self, entry: ErrorCount, call: Call) -> None:
        if call.input_args is None:
            return
        self.failing_inputs.append(call)
        if entry.error_class == "deterministic" and call.replayable and not entry.flaky:
            hashes = dict.fromkeys([*entry.inputs, input_hash(call.input_args, call.version)])
            entry.inputs = list(hashes)[-INPUTS_KEPT:]

    def _check_persistence(self, fingerprint: str, entry: ErrorCount, occurrence: Occurrence) -> None:
        record = self.record
        if entry.unbroken_since <= record.last_success:
            entry.unbroken_since, entry.alerted = entry.last_seen, False
        has_lasted = entry.last_seen - entry.unbroken_since >= DAY and entry.last_seen > self.batch.now - DAY
        if entry.error_class == "transient" and has_lasted and not entry.alerted:
            entry.alerted = True
            summary = (
                f"{record.skill} has failed for over a day, and never succeeded, with an error that "
                f"should have passed: {_describe(occurrence)}"
            )
            self.events.append(
                AlertRaised(
                    name=record.skill,
                    summary=summary,
                    kind="persistent",
                    cause=entry.event,
                    refs=[fingerprint],
                )
            )

    def _summarise(
        self, fingerprint: str, entry: ErrorCount, occurrence: Occurrence, ts: float, judgement: Judgement
    ) -> None:
        call, verdict = occurrence.call, judgement.blame
        node = call.node or ""
        if not call.imported:
            run = Run.failed(call, ts, fingerprint, judgement)
            run.observed = self._config(call).mode != "enforce"
            self.runs.append(run)
            self.passing.clear()
            self.record.config = call.config or {}  # a process that is succeeding does not overrule it
        failure = self.failures.setdefault(
            (fingerprint, node, call.version, verdict.fault),
            Failure(
                fingerprint=fingerprint,
                error_class=entry.error_class,
                kind=occurrence.diagnosis.kind,
                error_type=occurrence.error_type,
                error_message=trim(call.error_message or "", _MESSAGE_BYTES),
                expected=verdict.fault == "caller",
                blame=verdict,
                node=node,
                version=call.version,
                ts=ts,
                count=0,
                event=entry.event,
            ),
        )
        if not call.imported and (verdict.fault == "caller" or verdict.basis in ("doubtful", "unclear")):
            failure.error_key = error_key(call)
            corrections.remember(self.record, occurrence, failure.error_key, ts)
        if failure.expected and failure.masked_message is None:
            failure.masked_message = without_arguments(failure.error_message, call.input_args)
        failure.count += call.count
        failure.ts, failure.faults = max(failure.ts, ts), entry.faults
        failure.retry_after = call.wait(occurrence.diagnosis)

    def effects(self) -> list[Effect]:
        if not (self.runs or self.failures or self.passing_inputs):
            return self.events
        summary = CallBatch(
            runs=self.runs,
            failures=list(self.failures.values()),
            config=self.record.config,
            project=self.record.project,
            failing=input_traits.of(call.input_args for call in self.failing_inputs),
            passing=input_traits.of(call.input_args for call in self.passing_inputs),
            corrections=self.corrected[:_ANNOUNCED_AT_ONCE],
        )
        return [*self.events, Send(CALL_BATCHES, self.record.skill, summary)]


def _who(call: Call) -> str:
    return call.caller or call.node or "a caller"


def _describe(occurrence: Occurrence) -> str:
    return f"{occurrence.error_type}: {trim(occurrence.call.error_message or '', 200)}"
