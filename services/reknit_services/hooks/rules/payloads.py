"""What runtimes send and accept. Codex, and our OpenClaw plugin, use the shapes of Claude Code."""

from typing import Any, Literal

import msgspec

from reknit import limits
from reknit.artifacts import enforcement
from reknit.errors import Rejected
from reknit.util import codec, names, paths
from reknit.util.text import trim

BEFORE_A_TOOL = ("PreToolUse", "PreSkillShellCommand")
BOUNDARIES = ("PreCompact", "SessionEnd")
SUBAGENT_TOOLS = ("Agent", "Task", "spawn_agent")
SHELL_TOOLS = ("Bash", "Monitor", "PowerShell")  # all are read as Bash
SCHEDULING_TOOLS = ("CronCreate", "ScheduleWakeup")


class Cron(msgspec.Struct):
    prompt: str = ""


class Payload(msgspec.Struct, kw_only=True):
    hook_event_name: str
    session_id: str = ""
    transcript_path: str = ""
    cwd: str = ""
    source: str = ""
    agent_id: str = ""
    agent_type: str = ""
    prompt: str = ""
    automated: bool = False  # the prompt is not known to be the owner's own words
    tool_name: str = ""
    tool_input: Any = None
    tool_use_id: str = ""
    tool_response: Any = None
    duration_ms: float = 0
    error: str = ""
    is_interrupt: bool = False
    command_name: str = ""  # these two are of a `/NAME` in a prompt
    command_source: str = ""
    session_crons: list[Cron] = []

    # How the hook was called.
    runtime: str = ""
    role: str | None = None
    node: str = ""
    in_order: bool = False  # the agent is a node's command, or was started by one
    variables: dict[str, str] = {}  # the agent's environment, which is never stored
    evolve: bool = False
    fail_open: bool = False

    @property
    def runs_in_background(self) -> bool:
        """Whether the agent itself chose not to wait for the tool."""
        return isinstance(self.tool_input, dict) and bool(self.tool_input.get("run_in_background"))

    @property
    def mode(self) -> Literal["enforce", "observe", "off"] | None:
        """The agent's own `REKNIT_MODE`."""
        mode = self.variables.get("REKNIT_MODE")
        return mode if mode in ("enforce", "observe", "off") else None  # type: ignore[return-value]

    @property
    def caller(self) -> str:
        """The conversation, as the caller of its tools."""
        return trim(self.session_id, limits.NAME_BYTES)

    def argument(self, name: str) -> str:
        value = self.tool_input.get(name) if isinstance(self.tool_input, dict) else None
        return value if isinstance(value, str) else ""


def read(request: bytes) -> Payload | None:
    """Return what `reknit-hook` sent, or None if it is no hook's payload."""
    try:
        runtime, evolve, count, rest = request.split(b"\0", 3)
        *variables, body = rest.split(b"\0", int(count))
        env = dict(each.decode(errors="replace").partition("=")[::2] for each in variables)
        payload = codec.convert(codec.loads(body.decode("utf-8-sig", "replace")), Payload)
        payload.runtime, payload.evolve, payload.variables = runtime.decode(), bool(evolve), env
        payload.role = names.check(env["REKNIT_ROLE"]) if env.get("REKNIT_ROLE") else None
        payload.node = names.check(paths.node(env.get("REKNIT_NODE")))
    except (ValueError, RecursionError, Rejected):
        return None
    if payload.tool_name in SHELL_TOOLS:
        payload.tool_name = "Bash"
    payload.in_order = bool(env.get("REKNIT_AGENT") or env.get("REKNIT_ORDER"))
    payload.fail_open = enforcement.fails_open(env)
    payload.duration_ms = min(max(payload.duration_ms, 0), 1e9)
    return payload


def refusal(payload: Payload, reason: str) -> bytes:
    """Return the reply that denies a tool. None ever says `allow`, which would skip the user's prompt."""
    return _reply(payload.hook_event_name, permissionDecision="deny", permissionDecisionReason=reason)


def context(payload: Payload, *parts: str | None) -> bytes:
    text = "\n".join(filter(None, parts))
    return _reply(payload.hook_event_name, additionalContext=text) if text else b""


def with_notice(reply: bytes, notice: str) -> bytes:
    """Add words that the runtime shows to the person."""
    return codec.encode(codec.loads(reply or b"{}") | {"systemMessage": notice}) if notice else reply


def _reply(event: str, **fields: str) -> bytes:
    return codec.encode({"hookSpecificOutput": {"hookEventName": event, **fields}})
