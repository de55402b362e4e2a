"""Codex says how a tool ended only in its transcript, whose format is its own and may change."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from reknit import codec
from reknit.errors import Rejected
from reknit_services.hooks.rules import endings
from reknit_services.hooks.rules.endings import Ending
from reknit_services.hooks.rules.payloads import Payload

_TAIL_BYTES = 4 * 1024 * 1024


def ending(payload: Payload) -> Ending:
    """How the tool of a `PostToolUse` or `PostToolUseFailure` ended."""
    said = endings.of(payload)
    code = _item(payload).get("exit_code") if said.ok is None else None
    return endings.exited(code, said.output) if type(code) is int else said


def unreported_failure(began: Payload) -> Ending | None:
    """Codex fires no hook when an MCP tool fails, so the next hook has to look."""
    item = _item(began) if began.runtime == "codex" and began.tool_name.startswith("mcp__") else {}
    if item.get("status") != "failed":
        return None
    output = endings.text_of([item.get("error"), item.get("result")])
    return Ending(False, output, is_cut_short=not item.get("result") and "user " in output.lower())


def _item(payload: Payload) -> dict[str, Any]:
    path, id = Path(payload.transcript_path), payload.tool_use_id
    with suppress(OSError, ValueError):
        if id and path.is_file():
            with path.open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
                lines = [line for line in file if id.encode() in line]
            for line in reversed(lines):
                with suppress(Rejected, LookupError, TypeError):
                    if (item := codec.loads(line)["payload"]["item"])["id"] == id:
                        return dict(item)
    return {}
