"""Diagnosing a failed call, and keeping the evidence of its error."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import product
from typing import Any

import msgspec

from reknit import limits
from reknit.diagnosis import ALGORITHM, Blame, Diagnosis, Redactor, diagnose, explain, fingerprint
from reknit.diagnosis.grouping import ALGORITHMS, as_first_captured
from reknit.model.calls import Call
from reknit.model.change import Change
from reknit.model.faults import assume_rejection, ruled
from reknit.model.health import Explained
from reknit.model.ledger import Evidence, Input, Samples, SkillRecord
from reknit.model.scrub import scrub
from reknit.settings import Settings
from reknit.util import codec, trace_ids

INPUTS_KEPT = 5

_TRACES_KEPT = 5
_SAMPLES_KEPT = 20
_SAMPLES_BYTES = 128 * limits.KIB


@dataclass(frozen=True)
class Occurrence:
    call: Call  # scrubbed
    fingerprint: str
    diagnosis: Diagnosis
    blame: Blame  # as far as this call and the operator's rulings go

    @property
    def error_type(self) -> str:
        return self.call.error_type or "Error"


def examine(record: SkillRecord, call: Call, settings: Settings, redactor: Redactor) -> Occurrence:
    keep_input = settings.for_skill(record.skill, call.config).capture_inputs
    call = scrub(msgspec.structs.replace(call), redactor, keep_input=keep_input)
    diagnosis = diagnose(*call.error, call.exit_code, rules=settings.diagnosis.rules, now=float(call.ts or 0))
    found = _group(record, *call.error)
    return Occurrence(call, found, diagnosis, first_blame(record, found, diagnosis, call))


def first_blame(record: SkillRecord, found: str, diagnosis: Diagnosis, call: Call) -> Blame:
    """Return whose fault a failure is before other calls are weighed. An operator's rulings come first."""
    diagnosis = msgspec.structs.replace(
        diagnosis, error_class=record.verdicts.get(found, diagnosis.error_class)
    )
    first = call.blame(diagnosis)
    return ruled(record.rulings[found], first) if found in record.rulings and not call.expected else first


def blame_of(record: SkillRecord, evidence: Evidence, settings: Settings) -> Blame:
    """Return whose fault a stored error is."""
    error = evidence.error_type, evidence.error_message, evidence.traceback
    diagnosis = diagnose(*error, evidence.exit_code, rules=settings.diagnosis.rules)
    call = Call(
        ok=False,
        error_type=evidence.error_type,
        error_message=evidence.error_message,
        traceback=evidence.traceback,
        exit_code=evidence.exit_code,
        input_args=evidence.inputs[0].args if evidence.inputs else None,
    )
    first = first_blame(record, evidence.fingerprint, diagnosis, call)
    return assume_rejection(first) if record.successes else first


def _group(record: SkillRecord, *error: str) -> str:
    """Return an error's fingerprint. One that an earlier algorithm listed keeps that, and its ticket."""
    listed = {entry.algorithm for entry in record.errors.values()}
    earlier = {*(ALGORITHMS if record.verdicts or record.aliases else listed)} - {ALGORITHM}
    for algorithm, variant in product(sorted(earlier), dict.fromkeys([error, as_first_captured(*error)])):
        old = fingerprint(record.skill, *variant, algorithm=algorithm)
        is_listed = old in record.errors and record.errors[old].algorithm == algorithm
        if is_listed or old in record.verdicts or old in record.aliases:
            return resolve(record, old)
    return resolve(record, fingerprint(record.skill, *error, algorithm=ALGORITHM))


def resolve(record: SkillRecord, found: str) -> str:
    return record.aliases.get(found, found)


def input_hash(args: Any, version: str | None) -> str:
    return sha256(codec.canonical([version, args])).hexdigest()[:10]


def keep_evidence(
    kept: Evidence | None, skill: str, occurrences: Sequence[Occurrence], check_at: float
) -> Change[Evidence] | None:
    """Add occurrences to an error's evidence, idempotently. Each version's first traceback stands."""
    latest = occurrences[-1]
    call = latest.call
    known = kept.inputs if kept else []
    inputs = best([*known, *inputs_of(each.call for each in occurrences)])
    traces = _latest_traces(occurrences, kept.trace_ids if kept else [])
    is_richer = kept and ((call.traceback and not kept.traceback) or (call.source and not kept.source))
    if kept and not is_richer and call.version in (None, kept.version):
        updated = msgspec.structs.replace(kept, inputs=inputs, trace_ids=traces)
        return None if updated == kept else Change(updated)
    if not is_richer:
        call = next(each.call for each in occurrences if each.call.version == call.version)
    return Change(
        Evidence(
            skill=skill,
            fingerprint=latest.fingerprint,
            kind=latest.diagnosis.kind,
            error_type=latest.error_type,
            error_message=call.error_message or "",
            traceback=call.traceback or "",
            exit_code=call.exit_code,
            environment=call.environment,
            source=call.source,
            version=call.version,
            inputs=inputs,
            check_at=check_at,
            trace_ids=traces,
        )
    )


def _latest_traces(occurrences: Sequence[Occurrence], known: list[str]) -> list[str]:
    new = (trace_ids.parse(each.call.trace_id) for each in reversed(occurrences) if each.call.trace_id)
    return list(dict.fromkeys([*filter(None, new), *known]))[:_TRACES_KEPT]


def best(inputs: Iterable[Input]) -> list[Input]:
    return sorted(_distinct(inputs), key=lambda each: not each.is_usable)[:INPUTS_KEPT]


def explained(record: SkillRecord, evidence: Evidence, settings: Settings) -> Explained:
    found, entry = evidence.fingerprint, record.errors.get(evidence.fingerprint)
    explanation = explain(
        *(record.skill, evidence.error_type, evidence.error_message, evidence.traceback, evidence.exit_code),
        rules=settings.diagnosis.rules,
        algorithm=entry.algorithm if entry else ALGORITHM,
    )
    diagnosis = explanation.diagnosis
    verdict = (entry and entry.blame) or blame_of(record, evidence, settings)
    if ruling := record.verdicts.get(found):
        diagnosis = msgspec.structs.replace(diagnosis, error_class=ruling, evidence="an operator's ruling")
    elif entry and entry.error_class != diagnosis.error_class:
        diagnosis = msgspec.structs.replace(diagnosis, error_class=entry.error_class, evidence=verdict.reason)
    return Explained(
        fingerprint=found,
        algorithm=explanation.algorithm,
        masked=explanation.masked,
        hashed=explanation.hashed,
        diagnosis=diagnosis,
        fault=verdict.fault,
        fault_reason=verdict.reason,
        skill=record.skill,
        flaky=bool(entry and entry.flaky),
        merged=[alias for alias, target in record.aliases.items() if target == found],
    )


def keep_samples(kept: Samples | None, calls: Iterable[Call]) -> Change[Samples] | None:
    known = kept.inputs if kept else []
    inputs = _distinct([*known, *(each for each in inputs_of(calls) if each.is_usable)])[-_SAMPLES_KEPT:]
    while len(codec.encode(inputs)) > _SAMPLES_BYTES:
        del inputs[0]
    return None if inputs == known else Change(Samples(inputs))


def inputs_of(calls: Iterable[Call]) -> list[Input]:
    return [
        Input(it.input_args, it.replayable, it.version, it.objects, it.http, it.entry)
        for it in calls
        if it.input_args is not None
    ]


def _distinct(inputs: Iterable[Input]) -> list[Input]:
    distinct: dict[bytes, Input] = {}
    for each in inputs:
        distinct.setdefault(codec.canonical([each.args, *(it.body for it in each.http)]), each)
    return list(distinct.values())
