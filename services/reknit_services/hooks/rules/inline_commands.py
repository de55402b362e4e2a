"""The shell commands that Claude Code runs while it loads a skill. No hook of their own follows them."""

import re

from msgspec.structs import replace

from reknit_services.hooks.rules.payloads import Payload

_FAILED = re.compile(r'Shell command failed for pattern "(?:!`|```!)(.+?)`+": (?:\[stderr\]\n)?', re.DOTALL)


def failure(payload: Payload) -> Payload | None:
    """Return the hook that Bash would have fired, if a skill failed to load because of a command in it."""
    if payload.tool_name != "Skill" or not (found := _FAILED.match(payload.error)):
        return None
    error = f"Exit code 1\n{payload.error[found.end() :]}"  # the real code is not told
    return replace(payload, tool_name="Bash", tool_input={"command": found[1].strip()}, error=error)


def is_part_of(command: Payload, load: Payload) -> bool:
    return load.tool_name == "Skill" and command.tool_use_id.startswith(f"{load.tool_use_id}:")
