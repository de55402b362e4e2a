"""Describing a failure: its arguments, traceback, source and surroundings."""

import inspect
import linecache
import platform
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
from reknit.model.calls import Call
from reknit.text import trim

_CHAIN = 10
_CAUSED = "\nThe above exception was the direct cause of the following exception:\n\n"
_DURING = "\nDuring handling of the above exception, another exception occurred:\n\n"
_OWN_FOLDER = str(Path(__file__).parent)


def failure(error: BaseException) -> Call:
    """Not yet scrubbed."""
    exit_code = getattr(error, "returncode", None) if type(error).__module__ == "subprocess" else None
    return Call(
        ok=False,
        error_type=type(error).__name__,
        error_message=_message(error),
        traceback=_traceback(error),
        exit_code=exit_code if type(exit_code) is int else None,
        environment=environment(),
    )


@cache
def environment() -> dict[str, str]:
    """Never its variables."""
    return {
        "python": platform.python_version(),
        "platform": f"{sys.platform} {platform.release()} {platform.machine()}",
        "reknit": reknit.__version__,
    }


def _message(error: BaseException) -> str:
    try:
        return trim(str.__str__(str(error)), 4 * limits.TRACEBACK_BYTES)
    except Exception:
        return "<exception str() failed>"


def _traceback(error: BaseException) -> str:
    """Python's own layout, less the column markers, at a small part of `traceback`'s cost."""
    parts: list[str] = []
    for link, each in _chain(error):
        if isinstance(each, BaseExceptionGroup | SyntaxError):
            parts.append("".join(traceback.format_exception(each, chain=False)) + link)
        else:
            parts.append(_frames(each) + _last_lines(each) + link)
    return "".join(reversed(parts))


def _chain(error: BaseException) -> Iterator[tuple[str, BaseException]]:
    """From the outermost. Of a very long chain, the root cause matters more than the middle."""
    chain: dict[int, tuple[str, BaseException]] = {}
    link, current = "", error
    while id(current) not in chain:
        chain[id(current)] = link, current
        if current.__cause__ is not None:
            link, current = _CAUSED, current.__cause__
        elif current.__context__ is not None and not current.__suppress_context__:
            link, current = _DURING, current.__context__
    links = list(chain.values())
    del links[_CHAIN // 2 : -_CHAIN // 2]
    return iter(links)


def _frames(error: BaseException) -> str:
    frames = []
    step = error.__traceback__
    while step:
        frames.append(_frame(step.tb_frame.f_code, step.tb_frame.f_code.co_filename, step.tb_lineno))
        step = step.tb_next
    return "Traceback (most recent call last):\n" + text if (text := "".join(frames)) else ""


@lru_cache(maxsize=4096)
def _frame(code: CodeType, filename: str, number: int | None) -> str:
    if filename.startswith(_OWN_FOLDER):
        return ""
    source = linecache.getline(filename, number or 0).strip()[:500]
    return f'  File "{filename}", line {number}, in {code.co_name}\n' + (f"    {source}\n" if source else "")


def _last_lines(error: BaseException) -> str:
    kind, message = type(error), _message(error)
    module = "" if kind.__module__ in ("builtins", "__main__") else f"{kind.__module__}."
    notes = vars(error).get("__notes__")
    lines = [f"{module}{kind.__qualname__}{': ' if message else ''}{message}"]
    lines += [note[:1000] for note in notes[:10] if type(note) is str] if type(notes) is list else []
    return "\n".join(lines) + "\n"


def code_of(function: Callable[..., object]) -> CodeType | None:
    """The code behind a function, method, partial or callable object."""
    with suppress(Exception):
        while isinstance(function := inspect.unwrap(function), partial):
            function = function.func
        code = getattr(function, "__code__", None) or type(function).__call__.__code__
        return code if isinstance(code, CodeType) else None
    return None


@lru_cache(maxsize=1024)
def source_of(code: CodeType | None) -> str | None:
    with suppress(Exception):
        return inspect.getsource(code) if code else None
    return None


def parameters_of(function: Callable[..., object]) -> list[str]:
    """The names that positional arguments take."""
    with suppress(Exception):
        parameters = inspect.signature(function).parameters.values()
        return [it.name for it in parameters if it.kind in (it.POSITIONAL_ONLY, it.POSITIONAL_OR_KEYWORD)]
    return []


def named(
    parameters: Sequence[str], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[dict[str, Any], bool]:
    """The arguments by name, and whether calling with those as keywords is the same call."""
    arguments = dict(zip(parameters, args, strict=False))
    if parameters and parameters[0] in ("self", "cls"):
        arguments.pop(parameters[0], None)
    if unnamed := args[len(parameters) :]:
        arguments["*args"] = unnamed
    return arguments | dict(kwargs), not unnamed
