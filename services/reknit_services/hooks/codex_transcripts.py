"""Reading how a tool ended from Codex's transcript. The format is Codex's own, and may change."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from reknit.errors import Rejected
from reknit.util import codec
from reknit_services.hooks.rules import tool_results
from reknit_services.hooks.rules.payloads import Payload
from reknit_services.hooks.rules.tool_results import ToolResult

_TAIL_BYTES = 4 * 1024 * 1024


def result(payload: Payload) -> ToolResult:
    said = tool_results.of(payload)
    code = _item(payload).get("exit_code") if said.ok is None else None
    return tool_results.exited(code, said.output) if type(code) is int else said


def unreported_failure(began: Payload) -> ToolResult | None:
    """Return the failure of an MCP tool or a subagent's start, for which Codex fires no hook."""
    if began.runtime != "codex" or began.tool_name == "Bash":
        return None
    if began.tool_name == "spawn_agent":
        output = tool_results.text_of(next((it["output"] for it in _records(began) if "output" in it), ""))
        return ToolResult(False, output) if output and not output.startswith("{") else None
    item = _item(began)
    if item.get("status") != "failed":
        return None
    output = tool_results.text_of([item.get("error"), item.get("result")])
    return ToolResult(False, output, is_cut_short=not item.get("result") and "user " in output.lower())


def _item(payload: Payload) -> dict[str, Any]:
    items = (record.get("item") for record in _records(payload))
    return next((item for item in items if isinstance(item, dict)), {})


def _records(payload: Payload) -> Iterator[dict[str, Any]]:
    """Yield the transcript's records of one tool use, the newest first."""
    path, id, lines = Path(payload.transcript_path), payload.tool_use_id, []
    with suppress(OSError, ValueError):
        if id and path.is_file():
            with path.open("rb") as file:
                file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
                lines = [line for line in file if id.encode() in line]
    for line in reversed(lines):
        with suppress(Rejected, LookupError, TypeError, AttributeError):
            record = codec.loads(line)["payload"]
            if id == (record.get("call_id") or record["item"]["id"]):
                yield record
