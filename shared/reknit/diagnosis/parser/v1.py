"""Parsing a reported error, or pasted text, into chains of causes. Part of algorithm 1."""

from functools import lru_cache

from reknit.diagnosis import stack_traces
from reknit.diagnosis.quoted_data import QUOTED
from reknit.diagnosis.regex import any_of, compiled, words
from reknit.diagnosis.stack_traces import Cause, Chain
from reknit.limits import KIB

LONGEST = 32 * KIB
_LONGEST_LINE = 2 * KIB
_LONGEST_CHAIN = 12

# Types that only say that something failed. What the program printed says what.
_GENERIC_TYPES = words("Error Exception SubprocessError CalledProcessError ProcessError ExitError") | {""}

ESCAPES = r"\x1b\[[0-9;?]{0,20}[A-Za-z]"
NOISE = (
    r"(?:.{0,40}?[\s\[:=\"])?(?:INFO|DEBUG|TRACE|NOTICE|WARN|WARNING)\b|(?i:"
    + any_of(r"""
    (?:npm |\[)?(?:warn|warning|info|debug|notice|note|hint|help|usage|deprecation)\b, .{0,200}\wWarning:,
    .{0,40}level\W{1,3}(?:info|debug|warn), \++\s, (?:curl: )?try ['`"], see ['`"], run ['`"], node\.js v\d,
    for more (?:information|details), .{0,20}a complete log of, \(use `node, exit status \d+$, \W*$
""")
    + ")"
)
_ERROR_WORDS = (
    r"(?i)(?<![\w/.-])"
    + any_of(r"""
    \w{0,40}error, err, fatal, panic, \w{0,40}exception, fail(?:ed|ure|s)?, cannot, can't, could ?n[o']t,
    unable, denied, refused, invalid, no such, not found, timed out, killed, unbound, unknown, missing,
    reset, timeout, busy, locked, unavailable, unreachable, exceeded, no space, out of memory, too many,
    another \w+ process, no data
""")
    + r"\b|^curl: \("
)


def chains(error_type: str, error_message: str, traceback: str) -> tuple[Chain, ...]:
    """Return an error's chains of causes: at least one, of at least one link."""
    return _chains(error_type[:256].strip(), ends(error_message, LONGEST), ends(traceback, LONGEST))


@lru_cache(maxsize=64)
def _chains(error_type: str, error_message: str, traceback: str) -> tuple[Chain, ...]:
    reported = Cause(error_type, clean(error_message))
    traceback = clean(traceback)
    found = stack_traces.read(traceback) or stack_traces.read(reported.message)
    if reported.name == "TimeoutExpired" and not (found and found[0][0].name == reported.name):
        return ((Cause(error_type, ""),),)  # whatever the program had printed by then is beside the point
    if found:
        return tuple(_complete(chain, reported) for chain in found)
    if reported.name not in _GENERIC_TYPES:
        return ((reported._replace(message=reported.message or traceback),),)
    output = traceback if reported.message in traceback else f"{traceback}\n{reported.message}"
    return ((Cause("", "\n".join(_error_lines(output))),),)


def parse_error(text: str) -> tuple[str, str, str]:
    """Return the type, message and traceback of an error that was pasted, or that a program printed."""
    cleaned = clean(ends(text, LONGEST))
    if (found := stack_traces.read(cleaned)) and found[0][0].type:
        return found[0][0].type, found[0][0].message, text
    typed = r"(?s)([\w.]{0,200}(?:Error|Exception|Timeout|Expired))(?:: (.*))?"
    if error := compiled(typed).fullmatch(cleaned):
        return error[1], error[2] or "", ""
    return "", "".join(_error_lines(cleaned)[-1:]), text if "\n" in cleaned else ""


def _complete(chain: Chain, reported: Cause) -> Chain:
    if not chain[0].type and not chain[0].message:  # frames without their last line
        chain = (reported._replace(frames=chain[0].frames), *chain[1:])
    elif reported.name not in _GENERIC_TYPES and reported.name != chain[0].name:
        chain = (reported, *chain)
    if quoted := stack_traces.read(chain[-1].message):  # a child process's trace, inside the parent's message
        chain += quoted[0]
    return chain if len(chain) <= _LONGEST_CHAIN else (chain[0], *chain[1 - _LONGEST_CHAIN :])


def _error_lines(output: str) -> list[str]:
    """Return the lines of a program's output that say what went wrong, without its progress and warnings."""
    lines = [line for line in output.splitlines() if line.strip()][-200:]
    pointed_at = {number - 1 for number, line in enumerate(lines) if not line.strip(" \t^~|")}
    said = [
        line
        for number, line in enumerate(lines)
        if number not in pointed_at and not compiled(NOISE).match(line)
    ] or lines
    errors: list[str] = []
    continues = False
    for line in said:
        if compiled(_ERROR_WORDS).search(compiled(QUOTED).sub("", line)) or continues or line == "Caused by:":
            errors.append(line.strip())
            continues = line.endswith(":") or (continues and line[0].isspace())
    return errors or [line.strip() for line in said[-1:]]


def clean(text: str) -> str:
    lines = compiled(ESCAPES).sub("", text).splitlines()
    return "\n".join(ends(line, _LONGEST_LINE).rstrip() for line in lines).strip("\n")


def ends(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} {text[-limit // 2 :]}"
