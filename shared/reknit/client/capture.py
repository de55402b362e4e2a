"""Describing a failure: its arguments, traceback, source and surroundings."""

import inspect
import linecache
import platform
import re
import subprocess
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from types import CodeType
from typing import Any

import reknit
from reknit import limits
from reknit.diagnosis.retry_after import from_header
from reknit.model.calls import Call
from reknit.util import times
from reknit.util.text import trim

NOTICE_PREFIX = "reknit: "

_CHAIN = 10
_OUTPUT_KEPT = limits.TRACEBACK_BYTES // 2
_WARNING = re.compile(r"(?im)^.{0,200}?(?:\bwarn\b|warning\b|\bdeprecat).*\n?(?:[ \t]+.*\n?)*|^\(Use `node.*")
_CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
_DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"
_OWN_FOLDERS = str(Path(__file__).parent), str(Path(__file__).parent.with_name("integrations"))


def failure(error: BaseException) -> Call:
    """Build a failed call from an exception. The caller must redact it."""
    exit_code = getattr(error, "returncode", None) if type(error).__module__ == "subprocess" else None
    return Call(
        ok=False,
        error_type=type(error).__name__,
        error_message=message_of(error),
        traceback=_traceback(error),
        exit_code=exit_code if type(exit_code) is int else None,
        retry_after=_retry_after(error),
        environment=environment(),
    )


def timeout_failure(cancellation: BaseException) -> Call:
    """Build a failed call from the cancellation of one that hung. Its traceback shows where it waited."""
    message = "the call timed out, and was cancelled"
    traceback = f"{_frames(cancellation)}CancelledError\n{_CAUSED}TimeoutError: {message}\n"
    return Call(
        ok=False,
        error_type="TimeoutError",
        error_message=message,
        traceback=traceback,
        environment=environment(),
    )


def error_output(stdout: str, stderr: str) -> str:
    """Return what a failed program said of its failure: stderr, or stdout if stderr holds only warnings."""
    stdout, stderr = (text[-4 * limits.TRACEBACK_BYTES :].strip() for text in (stdout, stderr))
    return stderr if _WARNING.sub("", stderr).strip() or not stdout else stdout


def _retry_after(error: BaseException) -> float | None:
    """Return the seconds in the `Retry-After` header of the reply behind an error, which its text omits."""
    for _, each in _chain(error):
        with suppress(Exception):  # most have no such thing
            response = getattr(each, "response", None)
            headers = (each if response is None else response).headers  # type: ignore[union-attr]
            return from_header(headers.get("Retry-After") or headers["retry-after"], times.now())
    return None


@cache
def environment() -> dict[str, str]:
    """Return the Python, platform and reknit versions. Environment variables are left out."""
    return {
        "python": platform.python_version(),
        "platform": f"{sys.platform} {platform.release()} {platform.machine()}",
        "reknit": reknit.__version__,
    }


def message_of(error: BaseException) -> str:
    """Return an exception's text. That of a failed subprocess includes what the program said."""
    try:
        message = trim(str.__str__(str(error)), 4 * limits.TRACEBACK_BYTES)
    except Exception:
        return "<exception str() failed>"
    if isinstance(error, subprocess.CalledProcessError):
        ends = ((it or "")[-_OUTPUT_KEPT:] for it in (error.stdout, error.stderr))
        said = error_output(*(it.decode(errors="replace") if isinstance(it, bytes) else it for it in ends))
        return f"{message}\n{said}".rstrip()
    return message


def _traceback(error: BaseException) -> str:
    """Format a traceback as Python does, less the column markers, at a small part of `traceback`'s cost."""
    parts: list[str] = []
    for separator, each in _chain(error):
        if isinstance(each, BaseExceptionGroup | SyntaxError):
            parts.append("".join(traceback.format_exception(each, chain=False)) + separator)
        else:
            parts.append(_frames(each) + _last_lines(each) + separator)
    return "".join(reversed(parts))


def _chain(error: BaseException) -> Iterator[tuple[str, BaseException]]:
    """Return an error's causes from the outermost. A very long chain loses its middle."""
    chain: dict[int, tuple[str, BaseException]] = {}
    separator, current = "", error
    while id(current) not in chain:
        chain[id(current)] = separator, current
        if current.__cause__ is not None:
            separator, current = _CAUSED, current.__cause__
        elif current.__context__ is not None and not current.__suppress_context__:
            separator, current = _DURING, current.__context__
    steps = list(chain.values())
    del steps[_CHAIN // 2 : -_CHAIN // 2]
    return iter(steps)


def _frames(error: BaseException) -> str:
    frames = []
    step = error.__traceback__
    while step:
        frames.append(_frame(step.tb_frame.f_code, step.tb_frame.f_code.co_filename, step.tb_lineno))
        step = step.tb_next
    return "Traceback (most recent call last):\n" + text if (text := "".join(frames)) else ""


@lru_cache(maxsize=4096)
def _frame(code: CodeType, filename: str, number: int | None) -> str:
    if filename.startswith(_OWN_FOLDERS):
        return ""
    source = linecache.getline(filename, number or 0).strip()[:500]
    return f'  File "{filename}", line {number}, in {code.co_name}\n' + (f"    {source}\n" if source else "")


def _last_lines(error: BaseException) -> str:
    kind, message = type(error), message_of(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    notes = vars(error).get("__notes__")
    lines = [f"{module}{kind.__qualname__}{': ' if message else ''}{message}"]
    for note in notes[:10] if type(notes) is list else ():
        lines += [note[:1000]] if type(note) is str and not note.startswith(NOTICE_PREFIX) else []
    return "\n".join(lines) + "\n"


def unwrapped(function: Callable[..., object]) -> Any:
    """Return the function behind any decorators and partials."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return function


def code_of(function: Callable[..., object]) -> CodeType | None:
    """Return the code behind a function, method, partial or callable object."""
    with suppress(Exception):
        function = unwrapped(function)
        code = getattr(function, "__code__", None) or type(function).__call__.__code__
        return code if isinstance(code, CodeType) else None
    return None


def entry_of(function: Callable[..., object]) -> str | None:
    """Return a function's name as `module:name`, or None if it cannot be imported by one."""
    with suppress(Exception):
        if code := code_of(function):
            found = unwrapped(function)
            module = Path(code.co_filename).stem if found.__module__ == "__main__" else found.__module__
            entry = f"{module}:{found.__qualname__}"
            return entry if "<" not in entry and len(entry) <= 256 else None
    return None


@lru_cache(maxsize=1024)
def source_of(code: CodeType | None) -> str | None:
    with suppress(Exception):
        return inspect.getsource(code) if code else None
    return None


def named(
    signature: inspect.Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], bool]:
    """Return the arguments by name, and whether calling with those as keywords is the same call."""
    parameters = [it.name for it in signature.parameters.values() if it.kind <= it.POSITIONAL_OR_KEYWORD]
    arguments = dict(zip(parameters, args, strict=False))
    if parameters and parameters[0] in ("self", "cls"):
        arguments.pop(parameters[0], None)
    if unnamed := args[len(parameters) :]:
        arguments["*args"] = unnamed
    return arguments | dict(kwargs), not unnamed
