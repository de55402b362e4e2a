"""Making a call fit to leave a process or be stored: redacted, and within the limits."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import msgspec

from reknit import limits
from reknit.diagnosis import REDACTED, Redactor, secrets_in, with_stand_ins
from reknit.errors import UNPARSABLE
from reknit.model.calls import Call, Exchange
from reknit.util.bounded_json import snapshot
from reknit.util.text import trim

T = TypeVar("T")

_TEXTS = {
    "error_type": 256,
    "error_message": limits.ERROR_MESSAGE_BYTES,
    "traceback": limits.TRACEBACK_BYTES,
    "source": limits.SOURCE_BYTES,
}
_ENVIRONMENT_BYTES = 2 * limits.KIB


def scrub(call: Call, redactor: Redactor, *, keep_input: bool, also: Sequence[str] = ()) -> Call:
    """Change a call in place. Its `input_args` may be any Python value, and becomes JSON.

    `also` are further secrets that it may hold.
    """
    secrets = list(also)

    fit = shortener(redactor, secrets)

    def clean(value: Any, limit: int) -> tuple[Any, bool]:
        copy, whole = snapshot(value, limit, fit)
        cleaned = redactor.value(copy, also)
        if cleaned == copy:
            return copy, whole
        secrets.extend(secrets_in(copy))  # an error may repeat them without their names
        return redactor.value(cleaned, secrets), False

    if call.input_args is not None:
        call.input_args, whole = clean(call.input_args, limits.INPUT_BYTES)
        if not whole or _holds(call.input_args, REDACTED):
            call.replayable, call.objects = False, ()
    exchanges = _exchanges(call.http, redactor, secrets) if call.http else []
    if call.environment is not None:
        call.environment, _ = clean(call.environment, _ENVIRONMENT_BYTES)
    texts = {
        field: redactor.text(_rough_cut(text, limit), secrets)
        for field, limit in _TEXTS.items()
        if (text := getattr(call, field))
    }
    call.input_args, texts, exchanges = with_stand_ins((call.input_args, texts, exchanges))
    call.http = _within_limit(exchanges) if exchanges else ()
    for field, text in texts.items():
        setattr(call, field, trim(text, _TEXTS[field]))
    if not keep_input:
        call.input_args, call.replayable = None, True
        call.objects = call.http = ()
    return call


def _exchanges(http: Sequence[Exchange], redactor: Redactor, secrets: list[str]) -> list[dict[str, Any]]:
    """Return redacted exchanges, whose JSON bodies are parsed so that they stay valid. Adds to `secrets`."""
    found = [msgspec.structs.asdict(it) for it in http[: limits.EXCHANGES]]
    room = 2 * limits.HTTP_BYTES
    for each in found:
        each["url"], each["headers"] = (
            trim(each["url"], 4 * limits.KIB),
            snapshot(each["headers"], limits.KIB)[0],
        )
        for part in ("request", "body"):
            text = each[part]
            each[part] = trim(text, max(room, limits.KIB))
            each["whole"] &= each[part] == text
            room -= len(each[part])
            with suppress(*UNPARSABLE):
                if isinstance(parsed := json.loads(each[part]), dict | list):
                    each[part] = parsed
    secrets.extend(secrets_in(found))
    return list(redactor.value(found, secrets))


def _within_limit(exchanges: list[dict[str, Any]]) -> tuple[Exchange, ...]:
    room, kept = limits.HTTP_BYTES, []
    for each in exchanges:
        room -= len(each["url"]) + len(repr(each["headers"]))
        if room < 0:
            break
        for part in ("request", "body"):
            text = each[part]
            if not isinstance(text, str):
                text = json.dumps(text, ensure_ascii=False, separators=(",", ":"))
            text = text.encode(errors="replace").decode()
            each[part] = trim(text, max(room, limits.KIB // 4))
            each["whole"] &= each[part] == text
            room -= len(each[part].encode())
        kept.append(Exchange(**each))
    return tuple(kept)


def redacted(redactor: Redactor, value: T) -> T:
    """Return a copy of text, or of structs and lists of it, with no secrets and still within its limits."""
    copy: Any = value
    if isinstance(value, str):
        copy = redactor.text(value)[: max(len(value), limits.KIB // 2)]
    elif isinstance(value, list):
        copy = [redacted(redactor, item) for item in value]
    elif isinstance(value, msgspec.Struct):
        fields = msgspec.structs.asdict(value).items()
        copy = type(value)(**{name: redacted(redactor, field) for name, field in fields})
    return cast(T, copy)


def shortener(redactor: Redactor, secrets: Sequence[str] = ()) -> Callable[[str, int], str]:
    """Return a function that redacts and trims text. A secret split by its first cut goes with the second."""
    return lambda text, limit: trim(redactor.text(_rough_cut(text, limit), secrets), limit)


def _rough_cut(text: str, limit: int) -> str:
    return trim(text, 2 * limit + limits.KIB)


def _holds(value: Any, marker: str) -> bool:
    """Return whether plain JSON, whose `repr` is safe and shows every string, holds a marker."""
    return marker in repr(value)
