"""Finding a trace that a structured log line holds in one of its fields."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from reknit.diagnosis.parser.layouts import HEADING, plain
from reknit.diagnosis.regex import compiled

_DEEPEST = 8
_SIGNS = ("\\n", '"frames"', "File ")
_NOT_A_FAILURE = r"""(?i)(?:level(?:name)?|severity|lvl)['"]?[:=] ?['"]?(?:debug|info|warn|[234]0\b)"""
_STRING = r""""((?:\\.|[^"\\]){40,}+)"|'((?:\\.|[^'\\]){40,}+)'"""
_ESCAPED = {"n": "\n", "t": "\t", "r": ""}
_TYPE_FIELDS = ("exc_type", "errorType", "error_type", "type", "kind")
_MESSAGE_FIELDS = ("exc_value", "errorMessage", "error_message", "message", "error")


def trace_in(output: str, is_trace: Callable[[str], bool]) -> str:
    """Return the last trace that was logged as a failure, or nothing. A warning's trace was outlived."""
    lines = [line for line in output.split("\n") if any(sign in line for sign in _SIGNS)]
    records = [line for line in reversed(lines[-20:]) if not compiled(_NOT_A_FAILURE).search(line)]
    for record in [output, *records] if output.startswith(("{\n", "[\n")) else records:
        for text in sorted(_fields(record, 0), key=len, reverse=True):
            if "\n" in text and is_trace(text := plain(text)):
                return text
    return ""


def _fields(record: str, depth: int) -> Iterator[str]:
    """Yield the strings in a line of JSON, or the quoted ones in another line, such as logfmt."""
    try:
        value = json.loads(record[max(record.find("{"), 0) :])
    except (ValueError, RecursionError):
        value = None
    if isinstance(value, dict):
        yield from _texts(value, depth)
        return
    for quoted in compiled(_STRING).finditer(record):
        yield compiled(r"\\(.)").sub(lambda it: _ESCAPED.get(it[1], it[1]), quoted[1] or quoted[2])


def _texts(value: Any, depth: int) -> Iterator[str]:
    if depth > _DEEPEST:
        return
    if isinstance(value, str):
        yield from _fields(value, depth + 1) if value.startswith('{"') else [value]
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield "\n".join(item.rstrip("\n") for item in value)
    elif isinstance(value, list):
        yield from (text for item in value for text in _texts(item, depth + 1))
    elif isinstance(value, dict):
        last_line = f"{_first(value, _TYPE_FIELDS) or 'Error'}: {_first(value, _MESSAGE_FIELDS)}"
        if isinstance(frames := value.get("frames"), list):
            yield "\n".join([f"{HEADING}:", *map(_frame, frames), last_line])
            return
        for text in (text for item in value.values() for text in _texts(item, depth + 1)):
            has_only_frames = 'File "' in text and text.rstrip().rpartition("\n")[2].startswith(" ")
            yield f"{text.rstrip()}\n{last_line}" if has_only_frames and "+---" not in text else text


def _first(record: dict[str, Any], fields: tuple[str, ...]) -> str:
    return next((record[name] for name in fields if isinstance(record.get(name), str)), "")


def _frame(frame: Any) -> str:
    """Format a frame that structlog or Sentry describes."""
    if not isinstance(frame, dict):
        return ""
    file, function = _first(frame, ("filename", "file")), _first(frame, ("name", "function"))
    return f'  File "{file}", line 0, in {function}\n    {_first(frame, ("line", "context_line")).strip()}'
