"""The prompts that an agent has scheduled for itself, which come back looking like a person's.

Each is remembered as an empty file named by its hash, so it is known with or without the worker.
"""

from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from reknit.util import files, paths, times
from reknit.util.times import DAY
from reknit_services.hooks.rules.payloads import SCHEDULING_TOOLS, Payload

_KEPT = 90 * DAY
_COMPARED = 200  # characters, since a runtime may list only a long prompt's start


def record(payload: Payload) -> None:
    prompts = [cron.prompt for cron in payload.session_crons]
    prompts += [payload.argument("prompt")] if payload.tool_name in SCHEDULING_TOOLS else []
    for path in map(_path, prompts):
        with suppress(OSError):
            if not path.exists():
                files.remove_older(paths.private("hooks", "scheduled"), times.now() - _KEPT)
            path.touch(0o600)


def includes(prompt: str) -> bool:
    return _path(prompt).exists()


def _path(prompt: str) -> Path:
    start = " ".join(prompt.split())[:_COMPARED]
    return paths.home() / "hooks/scheduled" / sha256(start.encode(errors="replace")).hexdigest()[:32]
