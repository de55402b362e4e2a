"""Reading calls from a file: JSON Lines, a JSON array, OTLP's JSON, or a ledger of totals by skill."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Annotated, Any

import msgspec

from reknit.errors import Rejected
from reknit.model.calls import Call, named_call
from reknit.util import codec, names, times
from reknit_services.common.otlp import reader, spans

Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]

_INTEGERS = re.compile(r"count|exit_code|seq|total_\w+|transient_errors")
_OTLP = {"resourceSpans", "resource_spans", "resourceMetrics", "resourceLogs"}  # one file may hold them all
_DIGITS = re.compile(r"-?[0-9]{1,18}")


class _Error(msgspec.Struct):
    error_type: str
    error_message: str = ""
    error_class: str | None = None
    traceback: str | None = None
    input_args: Any = None
    count: Count = 1
    first_seen: float | str | None = None
    last_seen: float | str | None = None


class _SkillTotals(msgspec.Struct):
    total_calls: Count
    total_failures: Count | None = None
    total_successes: Count | None = None
    transient_errors: Count = 0
    errors: list[Any] = []
    expected_errors: Count | None = None  # only the ledger that reknit writes has this


@dataclass
class CallFile:
    calls: list[Call] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    spans: dict[bytes, reader.Reading] = field(default_factory=dict)  # by id; tools' are in `calls` too
    is_totals: bool = False  # a ledger, whose calls each stand for all of their kind so far
    is_reknits_own: bool = False


def read(text: str) -> CallFile:
    """Read a file's calls. They are numbered by its content, so an interrupted import can be run again."""
    file, whole = CallFile(), None
    with suppress(Rejected):
        whole = codec.loads(text)
    if isinstance(whole, dict) and "ok" not in whole and all(isinstance(it, dict) for it in whole.values()):
        file.is_totals = True
        for skill, entry in whole.items():
            _add(file, f"skill {skill[:128]!r}", _from_totals(file, skill, entry))
    elif isinstance(whole, list | dict):
        for number, element in enumerate(whole if isinstance(whole, list) else [whole], start=1):
            _add(file, f"element {number}", _from_element(file, element))
    else:
        for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), start=1):
            if line := line.lstrip("\ufeff").strip():
                _add(file, f"line {number}", _from_line(file, line))
        if not (file.calls or file.spans) and (error := _syntax_error(text)):
            file.problems = [error]
    _number(file.calls)
    return file


def _syntax_error(text: str) -> str | None:
    """Return where one JSON document breaks, which says more than a complaint about each of its lines."""
    try:
        json.loads(text)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and error.msg != "Extra data" and text.strip():
            return f"line {error.lineno}: not JSON: {error.msg} at column {error.colno}"
    return None


def _with_integers(value: Any) -> Any:
    """Turn 12.0 and "12", as pandas and spreadsheets write them, back into integers."""
    if not isinstance(value, dict):
        return value
    floats = {key: it for key, it in value.items() if type(it) is float and key != "input_args"}
    texts = {key: it for key, it in value.items() if _INTEGERS.fullmatch(key) and _DIGITS.fullmatch(str(it))}
    whole = {key: it for key, it in floats.items() if it.is_integer()}
    return value | {key: int(it) for key, it in (texts | whole).items()}


def _add(file: CallFile, where: str, calls: Iterator[Call]) -> None:
    try:
        file.calls += list(calls)
    except (Rejected, ValueError) as problem:
        file.problems.append(f"{where}: {problem}")


def _from_line(file: CallFile, line: str) -> Iterator[Call]:
    parsed = codec.loads(line)
    for element in parsed if isinstance(parsed, list) else [parsed]:
        yield from _from_element(file, element)


def _from_element(file: CallFile, element: Any) -> Iterator[Call]:
    if not isinstance(element, dict) or _OTLP.isdisjoint(element):
        yield named_call(_with_integers(element))[1]
        return
    readings = reader.read(spans.from_parsed(element))
    file.problems += readings.problems
    for reading in readings.found:
        if file.spans.setdefault(reading.id, reading) is reading and isinstance(reading.body, Call):
            yield msgspec.structs.replace(reading.body, skill=reading.name)


def _from_totals(file: CallFile, skill: str, totals: Any) -> Iterator[Call]:
    """Yield a ledger's totals as calls: one for each error, with its count."""
    entry = codec.convert(_with_integers(totals), _SkillTotals)
    file.is_reknits_own |= entry.expected_errors is not None
    errors = [codec.convert(_with_integers(error), _Error) for error in entry.errors]
    failures = sum(error.count for error in errors) if entry.total_failures is None else entry.total_failures
    successes = entry.total_calls - failures if entry.total_successes is None else entry.total_successes
    unlisted = max(failures - sum(error.count for error in errors), 0)
    listed_transient = sum(error.count for error in errors if error.error_class == "transient")
    transient = min(max(entry.transient_errors - listed_transient, 0), unlisted)

    calls = [
        Call(
            ok=False,
            error_type=error.error_type,
            error_message=error.error_message,
            traceback=error.traceback,
            input_args=error.input_args,
            replayable=False,  # a ledger holds the shapes of arguments, and does not say which
            count=error.count,
            ts=error.last_seen,
            first_ts=None if error.first_seen is None else times.parse(error.first_seen),
        )
        for error in errors
    ]
    ts = max((float(call.ts) for call in calls if call.ts), default=None)
    calls += [
        Call(ok=True, count=successes, ts=ts),
        Call(ok=False, count=transient, ts=ts, first_ts=0, unlisted="transient"),
        Call(ok=False, count=unlisted - transient, ts=ts, first_ts=0, unlisted="deterministic"),
    ]
    yield from (msgspec.structs.replace(it, skill=names.check(skill)) for it in calls if it.count > 0)


def _number(calls: list[Call]) -> None:
    content = sha256()
    for call in calls:
        content.update(codec.canonical(msgspec.structs.replace(call, trace_id=None)))
    seen: Counter[str | None] = Counter()
    for call in calls:
        call.imported = True
        if call.producer is None or call.seq is None:
            call.producer, call.seq = f"import-{content.hexdigest()[:24]}", seen[call.skill]
            seen[call.skill] += 1
