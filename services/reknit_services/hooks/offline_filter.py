"""The quick first step of `reknit-hook` with no worker: dropping the events that need no spooling."""

import os
import re
from contextlib import suppress
from pathlib import Path

from reknit.util import paths
from reknit_services.common.feedback import detection
from reknit_services.hooks import last_seen, scheduled_prompts, skill_loads
from reknit_services.hooks.rules import inline_commands, payloads, script_runs
from reknit_services.hooks.rules.payloads import Payload


def answer(request: bytes) -> bytes:
    if (payload := payloads.read(request)) is None:
        return b""
    last_seen.record(payload.runtime)
    scheduled_prompts.record(payload)
    try:
        return _answer(inline_commands.failure(payload) or payload)
    finally:
        skill_loads.record(payload)  # last, since a prompt corrects the skill that came before it


def _answer(payload: Payload) -> bytes:
    if not _may_matter(payload):
        return b""
    from reknit_services.hooks import offline_handler

    return offline_handler.answer(payload)


def _may_matter(payload: Payload) -> bool:
    match payload.hook_event_name:
        case event if event in payloads.BEFORE_A_TOOL:
            return payload.evolve or _may_be_enforced(Path(payload.cwd))
        case "PostToolUse" | "PostToolUseFailure" if payload.tool_name == "Bash":
            return bool(script_runs.find(payload.argument("command"), payload.cwd, {}))
        case "PostToolUse" | "PostToolUseFailure":
            return payload.tool_name.startswith("mcp__") or payload.tool_name in payloads.SUBAGENT_TOOLS
        case "UserPromptSubmit" | "OwnerMessage":
            may_correct = bool(detection.detect(payload.prompt)) or detection.may_be_foreign(payload.prompt)
            return may_correct or skill_loads.is_waiting(payload)
    return payload.hook_event_name in payloads.BOUNDARIES


def _may_be_enforced(cwd: Path) -> bool:
    for folder in (cwd, *cwd.parents, paths.workspace()):
        with suppress(OSError, ValueError):
            if re.search(rb"^[^#\n]*enforce", (folder / "reknit.toml").read_bytes(), re.MULTILINE):
                return True
    return any(name.startswith("REKNIT_EVOLVE__") for name in os.environ)
