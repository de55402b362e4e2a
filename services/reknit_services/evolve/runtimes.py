"""Which runtimes a workspace has, and so where its skills must be installed."""

from pathlib import Path

from reknit.artifacts import kinds
from reknit.settings.evolve import EvolveSettings

# reknit itself writes SOUL.md, `skills` and parts of `.claude`, so those show nothing.
_SIGNS = {
    "claude-code": (
        *("CLAUDE.md", ".claude/settings.json", ".claude/settings.local.json"),
        *(".claude/skills", ".claude/agents", ".claude/commands"),
    ),
    "codex": (".codex", ".agents", "AGENTS.md"),
    "openclaw": (".openclaw", "IDENTITY.md"),
}


def skill_folders(workspace: Path, settings: EvolveSettings) -> list[str]:
    """Return the folders that the workspace's runtimes load from. With no sign of any, Claude Code's."""
    seen = [name for name, signs in _SIGNS.items() if any((workspace / sign).exists() for sign in signs)]
    names = sorted(settings.runtimes or seen or ["claude-code"])
    folders = (kinds.folder("skill") if name == "claude-code" else kinds.AGENTS_SKILLS for name in names)
    distinct: dict[Path, str] = {}
    for folder in folders:  # one may be a link to the other
        distinct.setdefault((workspace / folder).resolve(), folder)
    return list(distinct.values())
