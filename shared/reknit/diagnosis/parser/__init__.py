"""Parsing the fields of a reported error, or pasted text, into chains of causes.

This is the parser of algorithm 2. It rewrites what loggers and consoles made of a trace as the plain trace,
cuts off what was printed after it, and leaves the rest to `v1`.
"""

from functools import lru_cache

from reknit.diagnosis import stack_traces
from reknit.diagnosis.parser import layouts, log_lines, trailing_output, v1
from reknit.diagnosis.regex import compiled
from reknit.diagnosis.stack_traces import Chain

_NO_ERROR = "the end"  # for `v1`, which falls back on the last line


def chains(error_type: str, error_message: str, traceback: str) -> tuple[Chain, ...]:
    """Return an error's chains of causes: at least one, of at least one link."""
    return _chains(error_type[:256], v1.ends(error_message, v1.LONGEST), v1.ends(traceback, v1.LONGEST))


@lru_cache(maxsize=64)
def _chains(error_type: str, error_message: str, traceback: str) -> tuple[Chain, ...]:
    if trace := _trace_in(traceback, known=f"{error_type.rpartition('.')[2]}: {error_message}"):
        return tuple(map(_with_output_apart, v1.chains(error_type, error_message, trace)))
    return v1.chains(error_type, _trace_in(error_message) or error_message, traceback)


def _with_output_apart(chain: Chain) -> Chain:
    """Make a failed program's output the cause of the error that reports its exit."""
    ending, _, output = chain[-1].message.partition("\n")
    if chain[-1].name != "CalledProcessError" or not output.strip():
        return chain
    cause = v1.chains("", "", _trace_in(output) or output)[0]
    return (*chain[:-1], chain[-1]._replace(message=ending), *cause)


def parse_error(text: str) -> tuple[str, str, str]:
    """Return the type, message and traceback of an error that was pasted, or that a program printed."""
    # Stored ids were made from these three by algorithm 1, so they may differ only in what it ignores.
    error_type, message, traceback = v1.parse_error(text)
    if not (trace := _trace_in(v1.ends(text, v1.LONGEST))):
        return error_type, message, traceback
    if not error_type:
        return "", message, text
    same_type, own_message, _ = v1.parse_error(trace)
    return error_type, own_message if traceback and same_type == error_type else message, traceback


def lines_of_error(output: str) -> list[str]:
    """Return the lines of a program's output that speak of an error. There may be none."""
    *_, chain = v1.chains("", "", f"{output}\n{_NO_ERROR}")
    return [line for line in chain[0].message.splitlines() if line != _NO_ERROR]


def _trace_in(output: str, known: str = "") -> str:
    """Return the plain trace in a program's output, or "". `known` is the error as it was reported."""
    text = layouts.plain("\n".join(compiled(v1.ESCAPES).sub("", output).splitlines()))
    if not _has_trace(text) and not (text := log_lines.trace_in(text, _has_trace)):
        return ""
    return trailing_output.without_tail(text, known)


def _has_trace(text: str) -> bool:
    return bool(stack_traces.read(v1.clean(text)))
