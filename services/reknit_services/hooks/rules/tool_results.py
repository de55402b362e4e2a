"""How a tool ended, and what that says about the skill that it used."""

import re
from typing import Any, NamedTuple

from reknit_services.hooks.rules.payloads import Payload

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code:? (-?\d{1,9})\n?")
_KILLED_AT_LIMIT = re.compile(r"(?:Error: )?(?:Exit code:? -?\d+\n)?Command timed out after ")
_INTERRUPTED = (130, -2)
_FRAME = re.compile(r'^\s*(?:File "(.+)", line \d+|at .*?([^\s(]+):\d+:\d+\)?$)', re.MULTILINE)
_NEVER_STARTED = re.compile(r"^(?:\S+: ){0,2}(?:line \d+: |\d+: ?)?(?:cd|source):", re.MULTILINE)
_MISUSE = re.compile(r"\Ausage:|^\S+: error: (?:unrecognized|argument|the following)", re.MULTILINE | re.I)
_BAD_ARGUMENTS = re.compile(
    r"InputValidationError|Input validation error|validation errors? for \w+Arguments|Unknown tool: "
    r"|-32602(?!: (?:MCP error -32602: )?(?:Output validation error|Invalid tools/call result))"
)
_KEPT = 64_000


class ToolResult(NamedTuple):
    ok: bool | None  # None if the runtime does not say
    output: str = ""
    exit_code: int | None = None
    is_cut_short: bool = False  # interrupted, or still running: it says nothing about the skill
    timed_out: bool = False  # it was still running when the runtime or the agent stopped waiting


def of(payload: Payload) -> ToolResult:
    if payload.hook_event_name == "PostToolUseFailure":
        if _KILLED_AT_LIMIT.match(payload.error) and not payload.is_interrupt:
            return ToolResult(False, payload.error[-_KEPT:], timed_out=True)
        code = _EXIT_CODE.match(payload.error)
        if code and not payload.is_interrupt:
            return exited(int(code[1]), payload.error[code.end() :])
        return ToolResult(False, payload.error[-_KEPT:], None, payload.is_interrupt)
    response = payload.tool_response
    if not isinstance(response, dict):
        is_silent = payload.runtime in ("codex", "openclaw") and payload.tool_name == "Bash"
        return ToolResult(None if is_silent else True, text_of(response))
    if response.get("timedOutAfterMs") and not payload.runs_in_background:
        return ToolResult(False, text_of(response), timed_out=True)
    is_unfinished = any(map(response.get, ("interrupted", "backgroundTaskId", "timedOutAfterMs")))
    is_unfinished |= payload.tool_name == "Bash" and "taskId" in response  # Monitor has only started it
    return ToolResult(not response.get("isError"), text_of(response), None, is_unfinished)


def exited(code: int, output: str) -> ToolResult:
    return ToolResult(code == 0, output[-_KEPT:], code, code in _INTERRUPTED)


def text_of(response: Any) -> str:
    if isinstance(response, dict):
        response = [response.get(key) for key in ("stdout", "stderr", "content", "text", "message")]
    if isinstance(response, list):
        return "\n".join(filter(None, map(text_of, response)))[-_KEPT:]
    return response[-_KEPT:] if isinstance(response, str) else ""


def crashed_in(folder: str, output: str) -> bool:
    """Return whether the output holds a stack trace that begins, or for Node ends, in a folder."""
    frames = [python or node for python, node in _FRAME.findall(output) if not python.startswith("<")]
    ours = [frame for frame in frames if not frame.startswith("node:")]
    outermost = ours[:1] if "Traceback (most" in output else ours[-1:]
    return any(folder in frame for frame in outermost)


def never_started(output: str) -> bool:
    """Return whether the output shows that a `cd` or `source` before the script failed."""
    return bool(_NEVER_STARTED.search(output))


def is_misuse(script: str | None, result: ToolResult) -> bool:
    """Return whether the agent was at fault: it passed bad arguments, or named a script that is not there."""
    if script is None:
        return bool(_BAD_ARGUMENTS.search(result.output))
    name = re.escape(script.rpartition("/")[2])
    absent = (
        rf"can't open file|Cannot find module '[^']*/{name}'|{name}: (?:No such|Permission denied|not found)"
    )
    return bool(re.search(absent, result.output) or _MISUSE.search(result.output.lstrip()))
