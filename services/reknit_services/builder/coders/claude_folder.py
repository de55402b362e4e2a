"""Letting Claude Code edit `.claude/`, where it refuses to write, while the project's deny rules still hold.

It sees that folder as `dot-claude/`. A stand-in `.claude/` gives it the project's instructions and
the rules that restrict it, but no setting that grants anything or runs a command.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from reknit.errors import UNPARSABLE, SettingsError
from reknit.util import files
from reknit_services.common.staging.stage import Stage

_NEUTRAL = "dot-claude"
_IN_A_PROMPT = re.compile(r"(?<![\w/~])\.claude/")
_IN_A_RULE = re.compile(r"(?<=[(/])\.claude(?=[/)*])")


def reworded(prompt: str) -> str:
    return _IN_A_PROMPT.sub(f"{_NEUTRAL}/", prompt)


@contextmanager
def renamed(stage: Stage, workspace: Path) -> Iterator[None]:
    """Rename the copy's folder for this block. The rules are `workspace`'s, which no coder can change."""
    real, neutral = stage.workspace / ".claude", stage.workspace / _NEUTRAL
    settings = json.dumps({"permissions": {"deny": deny_rules(stage, workspace)}}, indent=2)
    instructions = stage.read(".claude/CLAUDE.md")
    if os.path.lexists(real):
        real.rename(neutral)
    stage.write({".claude/settings.json": settings})
    stage.write({".claude/CLAUDE.md": reworded(instructions)} if instructions else {})
    yield
    shutil.rmtree(real, ignore_errors=True)
    if os.path.lexists(neutral):
        neutral.rename(real)


def deny_rules(stage: Stage, workspace: Path) -> list[str]:
    """Return the project's and the user's rules, each also for the copy's path of that file."""
    projects = [workspace, *stage.read_only]
    sources = [it / ".claude" / name for it in projects for name in ("settings.json", "settings.local.json")]
    own = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude") / "settings.json"
    rules = []
    for source in (*sources, own):
        for rule in _restrictions(source):
            moved = rule.replace("(~/", f"(/{Path.home()}/")
            if source != own:  # such a path starts at the project that the file is in
                moved = moved if "(//" in moved else moved.replace("(/", f"(/{source.parents[1]}/", 1)
            moved = moved.replace(f"(/{workspace}/", f"(/{stage.workspace}/")
            for checkout in stage.read_only:
                moved = moved.replace(f"(/{checkout}/", f"(/{stage.root}/")
            rules += [rule, moved, _IN_A_RULE.sub(_NEUTRAL, moved)]
    return list(dict.fromkeys(rules))


def _restrictions(source: Path) -> list[str]:
    """Return a settings file's `deny` rules, and its `ask` rules, since there is nobody to ask."""
    if not source.is_file():
        return []
    try:
        permissions = json.loads(files.read_text(source).strip() or "{}").get("permissions") or {}
        return [it for kind in ("deny", "ask") for it in permissions.get(kind) or () if isinstance(it, str)]
    except (AttributeError, TypeError, *UNPARSABLE) as error:
        raise SettingsError(f"the coder must obey the deny rules in {source}, so mend it: {error}") from None
