"""One use of a skill, as agents publish it on `reknit.call.<skill>`."""

from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from reknit.diagnosis import Blame, Diagnosis, ErrorClass, blame
from reknit.errors import Rejected
from reknit.model.places import SetAside, Topic
from reknit.model.streams import CALLS
from reknit.settings.labels import Label
from reknit.settings.monitor import process_settings
from reknit.util import codec, names, times

DURATIONS_SAMPLED = 200

Milliseconds = Annotated[float, Meta(ge=0, le=1e12)]


class Exchange(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An HTTP request that a call made, and its reply. The request's headers are never kept."""

    method: Annotated[str, Meta(max_length=32)]
    url: Annotated[str, Meta(description="With its percent escapes decoded.")]
    request: Annotated[str, Meta(description="The request's body.")] = ""
    status: Annotated[int, Meta(ge=100, le=999)]
    headers: dict[str, str] = {}
    body: str = ""
    whole: Annotated[bool, Meta(description="False if a body was cut short, or was not text.")] = True
    read: Annotated[bool, Meta(description="False if the skill streamed the reply, or left it unread.")] = (
        True
    )


class Call(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """One call of a skill. Once decoded, `ts` is Unix seconds or absent."""

    ok: bool
    skill: str | None = None
    ts: float | str | None = None
    node: str | None = None
    caller: Annotated[str, Meta(max_length=256, description="A conversation, run or tenant.")] | None = None
    project: Label | None = None
    env: Label | None = None
    trace_id: Annotated[str | int | None, Meta(description="A W3C trace id. Any other is ignored.")] = None
    version: Annotated[str, Meta(max_length=128)] | None = None
    duration_ms: Milliseconds | None = None
    input_args: Any = None
    error_type: str | None = None
    error_message: str | None = None
    traceback: str | None = None
    exit_code: Annotated[int, Meta(ge=-(2**32), le=2**32)] | None = None
    environment: Any = None
    expected: Annotated[bool, Meta(description="The caller's mistake, not the skill's.")] = False
    config: Annotated[dict[str, Any] | None, Meta(description="[monitor] settings that the process set.")] = (
        None
    )
    producer: Annotated[str, Meta(max_length=256)] | None = None
    seq: Annotated[int, Meta(ge=0)] | None = None

    count: Annotated[int, Meta(ge=1, le=10**12, description="This many alike; the duration is a mean.")] = 1
    durations_ms: Annotated[
        tuple[Milliseconds, ...],
        Meta(max_length=DURATIONS_SAMPLED, description="A random sample of the `count` calls' durations."),
    ] = ()
    refused: Annotated[bool, Meta(description="A quarantine kept it from being made; no failure.")] = False
    source: Annotated[str | None, Meta(description="The failing function's code.")] = None
    retry_after: Annotated[float, Meta(ge=0, le=1e9, description="Seconds, from the header.")] | None = None
    worked_before: Annotated[bool, Meta(description="The failing input has succeeded before.")] = False
    replayable: Annotated[bool, Meta(description="False if `input_args` is not the whole input.")] = True
    objects: Annotated[
        tuple[Annotated[str, Meta(max_length=256)], ...],
        Meta(max_length=32, description="Arguments that are live objects, if nothing else is missing."),
    ] = ()
    http: Annotated[tuple[Exchange, ...], Meta(description="Its exchanges, if `replay = true`.")] = ()
    entry: Annotated[str, Meta(max_length=256, description="The function, as `module:name`.")] | None = None
    probe: Annotated[bool, Meta(description="This call tested a quarantined skill.")] = False
    imported: Annotated[bool, Meta(description="History, which never moves a breaker.")] = False
    first_ts: Annotated[float, Meta(ge=0, lt=1e11, description="When the first of `count` was.")] | None = (
        None
    )
    unlisted: Annotated[ErrorClass | None, Meta(description="The class of a failure with no details.")] = None

    def __post_init__(self) -> None:
        if self.ts is not None and not (type(self.ts) is float and 0 <= self.ts < 1e11):
            self.ts = times.parse(self.ts)

    @property
    def error(self) -> tuple[str, str, str]:
        """The type, message and traceback of a failure."""
        return self.error_type or "Error", self.error_message or "", self.traceback or ""

    def wait(self, diagnosis: Diagnosis) -> float | None:
        """Return the seconds that the service asked to wait: in its header, or else in the error's text."""
        return diagnosis.retry_after if self.retry_after is None else self.retry_after

    def blame(self, diagnosis: Diagnosis) -> Blame:
        """Return whose fault a failure is, as far as this call shows."""
        if self.expected:
            return Blame("caller", "the call was marked as `expected`", "declared")
        return blame(diagnosis, *self.error, self.exit_code, self.input_args)


_SET_ASIDE_SINGLY = 100  # or one message could hold up the ledger with 250,000 dead letters

_NO_VALUE = ("", "NaN", "nan", "NaT", "Infinity", "inf")

_decode_one_or_many = msgspec.json.Decoder(Call | list[Call]).decode


def decode_calls(data: bytes, skill: str, set_aside: SetAside) -> list[Call]:
    """Decode a call or an array of them. A bad element is set aside, and the others are kept."""
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError, Rejected):
        body = _decode_one_or_many(data)
        calls = body if isinstance(body, list) else [body]
        codec.check_limits(data, siblings=len(calls))
        return [checked(call, skill) for call in calls]
    codec.check_limits(data)
    parsed = codec.loads(data)
    if not isinstance(parsed, list):
        return [checked(_as_call(parsed), skill)]
    calls = []
    bad: list[Any] = []
    for index, element in enumerate(parsed):
        try:
            calls.append(checked(_as_call(element), skill))
        except Rejected as rejection:
            bad.append(element)
            if len(bad) <= _SET_ASIDE_SINGLY:
                set_aside(f"element {index}: {rejection}", codec.encode(element))
    if rest := bad[_SET_ASIDE_SINGLY:]:
        set_aside(f"{len(rest):,} more elements are not calls", codec.encode(rest))
    return calls


def named_call(element: Any) -> tuple[str, Call]:
    """Read a call that came with no subject, and so names its skill itself."""
    call = _as_call(element)
    if call.skill is None:
        raise Rejected("a call needs `skill`")
    return call.skill, checked(call, names.check(call.skill))


def _as_call(element: Any) -> Call:
    """Read a call as tables write it too: numbers as text or as `1.0`, and `NaN` or "" for no value."""
    if isinstance(element, dict):
        element = {
            name: value
            for name, value in element.items()
            if name in ("skill", "input_args") or value not in _NO_VALUE
        }
    return codec.convert(element, Call, strict=False)


def checked(call: Call, skill: str) -> Call:
    if call.skill is not None and call.skill != skill:
        raise Rejected(f"the subject names the skill {skill!r}, and the body {call.skill[:200]!r}")
    if call.node:
        names.escape(call.node)
    if call.config:
        call.config = _checked_config(codec.encode(call.config))
    return call


@lru_cache(maxsize=256)
def _checked_config(config: bytes) -> dict[str, Any]:
    return process_settings(codec.loads(config))


SKILL_CALLS = Topic(CALLS, ("reknit.call.",), decode_calls)
