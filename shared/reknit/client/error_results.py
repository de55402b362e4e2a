"""Telling a result that reports an error from one that does not. None of the result's own code is run."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import NoneType
from typing import Any

import msgspec

from reknit import limits
from reknit.client import capture
from reknit.diagnosis import parse_error
from reknit.model.calls import Call
from reknit.util import codec
from reknit.util.bounded_json import snapshot

Reader = Callable[[Any], str | None]
"""Returns what a result says went wrong, or None if it reports no error."""

LONGEST = 64 * limits.KIB
_LINES = 12  # a longer text that begins like an error is a file or a log

_OTHER_ERRORS = ("errors", "Error", "error_message", "errorMessage", "exception")  # where there is no data
_FLAGS = frozenset(("error", *_OTHER_ERRORS, "success", "ok", "isError", "is_error", "status"))
_EXPLANATIONS = ("error", *_OTHER_ERRORS, "message", "detail", "reason", "msg", "content", "text")
_ABOUT_THE_ERROR = {*_FLAGS, *_EXPLANATIONS, "code", "status_code", "request_id", "extensions", "errorType"}
_FAILED = ("error", "failed", "failure", "fail")
_FINDINGS = ("findings", "violations", "issues", "problems", "failures", "failed", "tests_failed")
_NO_ERROR = re.compile(r"(?i)(?:none|null|no errors?|ok|false|n/a|-|[±-]?\d*\.\d+ ?%?|0|\d+ ?%)?")

_OPENINGS = ("ERROR", "[ERROR", "FATAL", "fatal", "Failed to", "Tool ", "Something went", "Traceback")
_ERROR_TEXT = re.compile(
    r"[\s❌]{0,4}+(?:(?:Error|ERROR|error|Exception|FATAL|fatal)(?: occurred| \d{3}|\(\w+\))?(?:[:!]\s| - )"
    r"|\[(?:ERROR|[Ee]rror)\]|<tool_use_error>|Internal Server Error\W*$|Something went wrong(?::|\W*$)"
    r"|(?:[a-z_]++\.){0,4}[A-Z]\w{0,60}(?:Error|Exception): "
    r"|(?:Unexpected|Unhandled|Internal|Fatal|Server|Database|Network|API|HTTP) (?:[Ee]rror|exception): "
    r"|An? (?:unexpected |internal )?(?:error|exception) (?:has )?occurred"
    r"|Tool (?:execution |call )?(?:failed|error): |Error executing tool "
    r"|(?:Failed to|Error in) [^\n]{1,80}?: "
    r"|Error (?:while |when )?(?!handling|reporting|logging|tracking|checking|correcting|monitoring)"
    r"[a-z]+ing\b(?! is )[^\n]{0,200}?: )"
)
_FLAG_IN_JSON = re.compile(
    r'"(?:[Ee]rror\w*|exception|isError|is_error)"|"(?:success|ok)" ?: ?false|"status" ?: ?"(?i:error|fail)'
)


def _of_text(text: str) -> str | None:
    if text[:1] == "{":
        if len(text) < LONGEST and _FLAG_IN_JSON.search(text):
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                return _of_fields(msgspec.json.decode(text))
    elif "rror" in (head := text[:80]) or "xception" in head or head.startswith(_OPENINGS):  # cheap
        is_an_error = _ERROR_TEXT.match(text) and (
            text.count("\n") < _LINES or "most recent call last" in text
        )
        return text if is_an_error or text.startswith("Traceback (most recent call last):") else None
    return None


def _of_fields(fields: dict[Any, Any]) -> str | None:
    if dict.keys(fields).isdisjoint(_FLAGS):
        return None
    for name in dict.keys(fields) & _FLAGS:  # most hold None, or the status of what went well
        value = dict.get(fields, name)
        if value is not None and not (
            name == "status" and type(value) is str and value.lower() not in _FAILED
        ):
            return _of_flags(fields)
    return None


def _of_flags(fields: dict[Any, Any]) -> str | None:
    get = partial(dict.get, fields)
    status = text.lower() if type(text := get("status")) is str else ""
    if get("success") is True or get("ok") is True:
        return None
    if get("isError") is True or get("is_error") is True:
        return _explanation(fields)
    if get("success") is False or get("ok") is False:
        is_a_report = get("error") is None and any(
            type(it) in (list, int) and it for it in map(get, _FINDINGS)
        )
        return None if is_a_report else _explanation(fields)
    if status in ("ok", "success") or get("isError") is False or get("is_error") is False:
        return None
    if status == "error" or _is_an_error(get("error")):
        return None if _describes_another_job(fields) else _explanation(fields)
    if any(value is not None and name not in _ABOUT_THE_ERROR for name, value in dict.items(fields)):
        return None
    has_failed = status in _FAILED and any(get(it) is not None for it in _EXPLANATIONS)
    return _explanation(fields) if has_failed or any(_is_an_error(get(it)) for it in _OTHER_ERRORS) else None


def _is_an_error(value: Any) -> bool:
    if type(value) is str:
        return not _NO_ERROR.fullmatch(value.strip())
    if type(value) is dict and type(code := value.get("code", value.get("status"))) is int:
        return code != 0
    if type(value) in (dict, list):  # numbers alone are measurements
        members = value.values() if type(value) is dict else value
        return any(type(each) not in (int, float, NoneType) for each in members)
    return value is True or isinstance(value, Exception)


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
