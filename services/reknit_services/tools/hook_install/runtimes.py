"""Where each runtime keeps its settings, and what reknit adds to them."""

import os
import re
import shlex
import shutil
import sys
from dataclasses import dataclass
from importlib.resources import files as resources
from pathlib import Path
from typing import Any, Literal, Protocol

from reknit.errors import ReknitError
from reknit.util import paths

Name = Literal["claude-code", "codex", "openclaw"]
Json = dict[str, Any]

EVERYWHERE: list[tuple[Name, bool]] = [  # with whether it is the user's settings and not the workspace's
    ("claude-code", False),
    ("claude-code", True),
    ("codex", True),
    ("openclaw", True),
]

_OURS = re.compile(r"""reknit-hook['"]? (?:claude-code|codex)\b""")
_TOOLS = "^(Bash|Agent|Task|spawn_agent|Skill|Write|Edit|MultiEdit|NotebookEdit|apply_patch|mcp__.*)$"
_CLAUDE_CODE: dict[str, str | None] = {
    **dict.fromkeys(("SessionStart", "SubagentStart", "UserPromptSubmit")),
    **dict.fromkeys(("PreToolUse", "PostToolUse", "PostToolUseFailure"), _TOOLS),
    **dict.fromkeys(("Stop", "PreCompact", "SessionEnd")),
}
_CODEX = {event: matcher for event, matcher in _CLAUDE_CODE.items() if event != "PostToolUseFailure"}
_CLAUDE_TOOLS = _TOOLS.replace("Bash|", "Bash|Monitor|PowerShell|")
_CLAUDE_CODE |= {
    "PreToolUse": _CLAUDE_TOOLS.replace("Bash|", "Bash|CronCreate|ScheduleWakeup|"),
    **dict.fromkeys(("PostToolUse", "PostToolUseFailure"), _CLAUDE_TOOLS),
    **dict.fromkeys(("UserPromptExpansion", "PreSkillShellCommand")),
}


class Runtime(Protocol):
    """An agent runtime's settings. `add` and `remove` work in place, and raise on a wrong shape."""

    @property
    def file(self) -> Path: ...
    @property
    def next_step(self) -> str: ...
    def shipped(self) -> dict[Path, bytes]: ...
    def command(self, settings: Json) -> list[str] | None: ...
    def add(self, settings: Json, command: list[str]) -> None: ...
    def remove(self, settings: Json) -> None: ...


def find(name: Name, workspace: Path, *, user: bool = False) -> Runtime:
    if name == "claude-code":
        folder = _folder("CLAUDE_CONFIG_DIR", "~/.claude") if user else workspace / ".claude"
        return _Hooks(folder / "settings.json", _CLAUDE_CODE, "Start Claude Code again.")
    if name == "codex":
        trust = "Codex skips hooks until you trust them: start it, and review them under /hooks."
        return _Hooks(_folder("CODEX_HOME", "~/.codex") / "hooks.json", _CODEX, trust)
    profile = os.environ.get("OPENCLAW_PROFILE", "").strip()
    suffix = "" if profile.lower() in ("", "default") else f"-{profile}"
    state = _folder("OPENCLAW_STATE_DIR", f"{os.environ.get('OPENCLAW_HOME') or '~'}/.openclaw{suffix}")
    return _Plugin(_folder("OPENCLAW_CONFIG_PATH", f"{state}/openclaw.json"), state / "extensions/reknit")


def hook_command(name: Name, *, evolve: bool) -> list[str]:
    """Return the hook's command line, which relies on nothing in the runtime's PATH or environment."""
    return [program("reknit-hook"), name, *["--evolve"] * evolve, *home_option()]


def program(name: str) -> str:
    """Return the whole path of one of reknit's programs."""
    folders = [str(Path(sys.argv[0]).parent), str(Path(sys.executable).parent), *os.get_exec_path()]
    if not (found := shutil.which(name, path=os.pathsep.join(folders))):
        raise ReknitError(f"{name} is neither beside Python nor on the PATH; install reknit again")
    return str(Path(found).absolute())


def home_option() -> list[str]:
    """Return the option that names reknit's home, if the environment has moved it."""
    is_moved = os.environ.get("REKNIT_HOME") or os.environ.get("XDG_STATE_HOME")
    return ["--home", str(paths.home())] if is_moved else []


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def _is_ours(hook: Json) -> bool:
    return bool(_OURS.search(hook.get("command", "")))


@dataclass(frozen=True)
class _Hooks:
    file: Path
    matchers: dict[str, str | None]
    next_step: str

    def shipped(self) -> dict[Path, bytes]:
        return {}

    def command(self, settings: Json) -> list[str] | None:
        groups = [group for groups in settings.get("hooks", {}).values() for group in groups]
        ours = [hook for group in groups for hook in group.get("hooks", []) if _is_ours(hook)]
        return shlex.split(ours[0]["command"]) if ours else None

    def add(self, settings: Json, command: list[str]) -> None:
        """Add our hooks. Those already there keep their places, since Codex trusts a hook by its place."""
        for event, matcher in self.matchers.items():
            timeout = 3 if event == "SessionEnd" else 5  # Codex allows no more
            hook = {"type": "command", "command": shlex.join(command), "timeout": timeout}
            wanted = {**({"matcher": matcher} if matcher else {}), "hooks": [hook]}
            groups = settings.setdefault("hooks", {}).setdefault(event, [])
            if wanted not in groups:
                kept = _without_ours(groups)
                kept.insert(next((n for n, it in enumerate(groups) if it not in kept), len(kept)), wanted)
                groups[:] = kept

    def remove(self, settings: Json) -> None:
        if self.command(settings):
            for event, groups in list(settings["hooks"].items()):
                settings["hooks"][event] = _without_ours(groups)
                if groups:
                    _drop_if_empty(settings, "hooks", event)


def _without_ours(groups: list[Json]) -> list[Json]:
    kept = []
    for group in groups:
        hooks = group.get("hooks", [])
        if not any(map(_is_ours, hooks)):
            kept.append(group)
        elif others := [hook for hook in hooks if not _is_ours(hook)]:
            kept.append(group | {"hooks": others})
    return kept


@dataclass(frozen=True)
class _Plugin:
    file: Path
    folder: Path
    next_step: str = "Restart OpenClaw's gateway."

    def shipped(self) -> dict[Path, bytes]:
        plugin = resources("reknit_services.hooks") / "openclaw"
        return {self.folder / each.name: each.read_bytes() for each in plugin.iterdir() if each.is_file()}

    def command(self, settings: Json) -> list[str] | None:
        entry = settings.get("plugins", {}).get("entries", {}).get("reknit")
        return None if entry is None else list(entry.get("config", {}).get("command", ["reknit-hook"]))

    def add(self, settings: Json, command: list[str]) -> None:
        plugins = settings.setdefault("plugins", {})
        plugins.setdefault("entries", {})["reknit"] = {
            "enabled": True,
            "hooks": {"allowConversationAccess": True},
            "config": {"command": command},
        }
        if plugins.get("allow") and "reknit" not in plugins["allow"]:  # an empty list allows all
            plugins["allow"].append("reknit")

    def remove(self, settings: Json) -> None:
        if self.command(settings):
            plugins = settings["plugins"]
            del plugins["entries"]["reknit"]
            if len(plugins.get("allow", [])) > 1 and "reknit" in plugins["allow"]:
                plugins["allow"].remove("reknit")
            _drop_if_empty(settings, "plugins", "entries")


def _drop_if_empty(settings: Json, outer: str, inner: str) -> None:
    if not settings[outer][inner]:
        del settings[outer][inner]
    if not settings[outer]:
        del settings[outer]
