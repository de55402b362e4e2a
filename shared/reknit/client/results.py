"""Telling a result that reports an error from one that does not. None of the result's own code is run."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from reknit import codec, limits
from reknit.client import capture
from reknit.diagnosis import parse_error
from reknit.model.calls import Call
from reknit.snapshot import snapshot

Reader = Callable[[Any], str | None]
"""Returns what a result says went wrong, or None if it reports no error."""

LONGEST = 64 * limits.KIB
_LINES = 12  # a longer text that begins like an error is a file or a log

_FLAGS = frozenset(("error", "errors", "success", "ok", "isError", "is_error", "status"))
_EXPLANATIONS = ("error", "errors", "message", "error_message", "detail", "reason", "msg", "content", "text")
_ABOUT_THE_ERROR = {*_FLAGS, *_EXPLANATIONS, "code", "status_code", "request_id", "extensions"}
_NO_ERROR = ("", "none", "null", "no error", "ok", "false", "0")

_ERROR_TEXT = re.compile(
    r"(?:Error|ERROR|error|Exception|FATAL|[Ff]atal)(?:: | - |:\n)|\[(?:ERROR|[Ee]rror)\]"
    r"|[A-Z]\w{0,60}(?:Error|Exception): "
    r"|An? (?:unexpected |internal )?error (?:has )?occurred|Tool (?:execution |call )?(?:failed|error): "
    r"|Error (?:while |when )?(?!handling|reporting|logging|tracking|checking|correcting|monitoring)"
    r"[a-z]+ing\b[^\n]{0,200}?: |Error executing tool "
)
_FLAG_IN_JSON = re.compile(r'"(?:errors?|isError|is_error)"|"(?:success|ok)": ?false|"status": ?"error"')


def _of_text(text: str) -> str | None:
    if text[:1] == "{":
        if len(text) < LONGEST and _FLAG_IN_JSON.search(text):
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                return _of_fields(msgspec.json.decode(text))
    elif text.startswith("Traceback (most recent call last):") or (
        _ERROR_TEXT.match(text) and (text.count("\n") < _LINES or "most recent call last" in text)
    ):
        return text
    return None


def _of_fields(fields: dict[Any, Any]) -> str | None:
    if dict.keys(fields).isdisjoint(_FLAGS):
        return None
    found = {name: dict.get(fields, name) for name in _FLAGS}
    if found["success"] is True or found["ok"] is True:
        return None
    is_flagged = found["isError"] is True or found["is_error"] is True
    if is_flagged or found["success"] is False or found["ok"] is False:
        return _explanation(fields)
    if found["isError"] is False or found["is_error"] is False or _describes_another_job(fields):
        return None
    has_status = type(found["status"]) is str and found["status"].lower() == "error"
    has_only_errors = _is_an_error(found["errors"]) and all(
        value is None or name in _ABOUT_THE_ERROR for name, value in dict.items(fields)
    )
    return _explanation(fields) if has_status or has_only_errors or _is_an_error(found["error"]) else None


def _is_an_error(value: Any) -> bool:
    if type(value) is str:
        return value.strip().lower() not in _NO_ERROR
    if type(value) is dict and type(value.get("code")) is int and value["code"] == 0:
        return False
    return value is True or isinstance(value, Exception) or (type(value) in (dict, list) and bool(value))


def _describes_another_job(fields: dict[Any, Any]) -> bool:
    """Return whether this is the record of something that failed, which the skill was right to look up."""
    names = [name for name in dict.keys(fields) if type(name) is str]
    has_an_id = any(name in ("id", "job", "job_id", "run_id", "task_id", "jobId") for name in names)
    return has_an_id and "content" not in names[:1] and any(name in ("status", "state") for name in names)


def _explanation(fields: dict[Any, Any]) -> str:
    said = [text for name in _EXPLANATIONS if (text := _text_in(dict.get(fields, name)))][:2]
    for name in ("status_code", "code", "status", "retry_after"):
        if type(number := dict.get(fields, name)) in (int, float):
            said.append(f"({name}: {number})")
    return " ".join(dict.fromkeys(said)) or "the result says that the call failed"


def _text_in(value: Any, depth: int = 0) -> str:
    if type(value) is str:
        return value
    if isinstance(value, Exception):
        return f"{type(value).__name__}: {capture.message_of(value)}"
    if depth < 3 and type(value) is list:
        return "\n".join(filter(None, (_text_in(each, depth + 1) for each in value[:10])))
    fields = value if type(value) is dict else _fields_of(value)
    if type(text := fields.get("text")) is str:
        return text
    return codec.encode(snapshot(fields, limits.ERROR_MESSAGE_BYTES)[0]).decode() if fields else ""


def _fields_of(value: Any) -> dict[Any, Any]:
    with suppress(AttributeError):
        fields = object.__getattribute__(value, "__dict__")
        return fields if type(fields) is dict else {}
    return {}


def _of_object(value: Any) -> str | None:
    return _of_fields(_fields_of(value))


def _of_struct(value: msgspec.Struct) -> str | None:
    return _of_fields(msgspec.structs.asdict(value))


def _of_slots(value: Any) -> str | None:
    return _of_fields({name: getattr(value, name, None) for name in type(value).__dataclass_fields__})


class _Readers(dict[type, Reader | None]):
    def __missing__(self, kind: type) -> Reader | None:
        reader: Reader | None = None
        if issubclass(kind, dict):
            reader = _of_fields
        elif issubclass(kind, Exception):
            reader = _text_in
        elif issubclass(kind, msgspec.Struct):
            reader = _of_struct
        elif any(
            {"__dataclass_fields__", "__pydantic_core_schema__"} & vars(it).keys() for it in kind.__mro__
        ):
            reader = _of_object if kind.__dictoffset__ else _of_slots
        if len(self) < 1000:
            self[kind] = reader
        return reader


READERS = _Readers({str: _of_text})
"""By a result's type: what reads it, or None if no value of that type reports an error."""


def failure_in(result: Any) -> Call | None:
    """Return the failed call that a result reports, if any. The caller must redact it."""
    if (reader := READERS[type(result)]) is None or (said := reader(result)) is None:
        return None
    error_type, message, traceback = parse_error(said)
    return Call(
        ok=False,
        error_type="ToolError" if error_type in ("", "Error") else error_type,
        error_message=message,
        traceback=traceback,
        environment=capture.environment(),
    )
