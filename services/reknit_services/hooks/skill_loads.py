"""Which skill a conversation has loaded since its person last spoke, so that a correction is tied to it.

Each conversation's is kept in a small file, so it is known with or without the worker. A load is not a
call: it would count as a success of a skill whose script is broken.
"""

import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from reknit.errors import Rejected
from reknit.util import files, names, paths, shell, times
from reknit.util.times import DAY
from reknit_services.hooks.rules.payloads import Payload

_KEPT = 7 * DAY
_LONGEST = 32_000
_READERS = {"cat", "sed", "head", "tail", "nl", "less", "bat"}
_MENTION = re.compile(r"(?<![\w$])\$([a-z0-9][a-z0-9-]{0,63})")


def find(payload: Payload) -> str | None:
    """Return the name of the skill whose SKILL.md this event loads."""
    with suppress(Rejected, OSError, ValueError):
        if name := _named(payload):
            return names.check(name.rpartition(":")[2])  # without its plugin
    return None


def record(payload: Payload) -> None:
    if payload.session_id and (skill := find(payload)):
        with suppress(OSError):
            if not (path := _path(payload)).exists():
                files.remove_older(paths.private("hooks", "loaded"), times.now() - _KEPT)
            files.write_atomically(path, skill.encode(), private=True)


def is_waiting(payload: Payload) -> bool:
    return _path(payload).exists()


def take(payload: Payload) -> str | None:
    """Return the skill that was loaded last, and forget it."""
    with suppress(OSError, ValueError):
        skill = _path(payload).read_text()
        _path(payload).unlink()
        return skill
    return None


def _named(payload: Payload) -> str | None:
    match payload.hook_event_name, payload.tool_name:
        case "UserPromptExpansion", _:  # `/NAME`, which may also be a plain command
            is_a_skill = payload.command_source == "plugin" or _exists(
                payload.command_name, ".claude", payload
            )
            return payload.command_name if is_a_skill else None
        case "UserPromptSubmit", _ if payload.runtime == "codex":
            mentions = _MENTION.findall(payload.prompt[:_LONGEST])[-20:]
            return next((it for it in reversed(mentions) if _exists(it, ".agents", payload)), None)
        case "PostToolUse", "Skill":
            return payload.argument("skill").lstrip("/")
        case "PostToolUse", "Read":
            return _skill_at(Path(payload.cwd, payload.argument("file_path")))
        case "PostToolUse", "Bash" if "SKILL.md" in (line := payload.argument("command")[:_LONGEST]):
            steps = shell.parse(line, payload.cwd, {"HOME": str(Path.home())})
            read = [
                _skill_at(Path(shell.absolute(word, step.cwd)))
                for step in steps
                if step.words and step.words[0] in _READERS and not any(it[:2] == "-i" for it in step.words)
                for word in step.words[1:]
            ]
            return next(filter(None, reversed(read)), None)
    return None


def _skill_at(file: Path) -> str | None:
    return file.parent.name if file.name == "SKILL.md" and file.is_file() else None


def _exists(skill: str, folder: str, payload: Payload) -> bool:
    here, home = Path(payload.cwd), Path(payload.variables.get("HOME") or Path.home())
    return any(_skill_at(it / folder / "skills" / skill / "SKILL.md") for it in (here, *here.parents, home))


def _path(payload: Payload) -> Path:
    return (
        paths.home() / "hooks/loaded" / sha256(payload.session_id.encode(errors="replace")).hexdigest()[:32]
    )
