"""The six types of artifact: where each lives, and what it may be called."""

import re
from collections.abc import Collection
from itertools import count
from typing import Literal, NamedTuple, get_args

Kind = Literal["agent", "skill", "workflow", "hook", "schema", "template"]
KINDS: tuple[Kind, ...] = get_args(Kind)
MARKDOWN: tuple[Kind, ...] = ("agent", "skill", "workflow", "template")
REVISABLE: tuple[Kind, ...] = ("agent", "skill")

ROUTING = ".claude/CLAUDE.md"
CATALOG = ".claude/context/artifacts/skill-catalog.md"
LEARNINGS = ".claude/context/memory/learnings.md"
DECISIONS = ".claude/context/memory/decisions.md"
STATE_FILE = ".claude/context/evolution-state.json"
DRAFTS = ".reknit/evolve"
CASES = "trial-cases.yaml"
AGENTS_SKILLS = ".agents/skills"  # where Codex and OpenClaw load skills from
SKILL_FOLDERS = (".claude/skills", AGENTS_SKILLS, "skills")
NAME_LENGTH = 64

_LOCATIONS: dict[Kind, str] = {
    "agent": "{category}/{name}.md",
    "skill": "{name}/SKILL.md",
    "workflow": "{category}/{name}.md",
    "hook": "{category}/{name}.cjs",
    "schema": "{name}.json",
    "template": "{name}.md",
}
_FOUND_AS: dict[Kind, str] = {
    "agent": r"([^/]+)\.md",
    "skill": r"([^/]+)/skill\.md",
    "workflow": r"([^/]+)\.md",
    "hook": r"([^/]+?)(?<!\.test)\.(?:[cm]?js|ts|py|sh)",
    "schema": r"([^/]+)\.json",
    "template": r"([^/]+)\.md",
}
_PATHS = {
    kind: re.compile(rf"\.claude/{kind}s/(?:(.+)/)?{end}", re.I | re.S) for kind, end in _FOUND_AS.items()
}
_KEBAB = re.compile(r"[a-z][a-z0-9]*(?:-[a-z0-9]+)*")
_SUFFIXED = ("workflow", "schema")
_TWO_PARTS = {"agent": "<domain>-<role>", "hook": "<trigger>-<action>"}


class Place(NamedTuple):
    type: Kind
    name: str
    category: str = "domain"
    at: str = ""  # its path, if that is not the usual one

    @property
    def path(self) -> str:
        usual = _LOCATIONS[self.type].format(name=self.name, category=self.category)
        return self.at or f"{folder(self.type)}/{usual}"

    @property
    def file_name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def report(self) -> str:
        return f".claude/context/artifacts/research-reports/{self.name}-research.md"


def folder(kind: Kind) -> str:
    return f".claude/{kind}s"


def identify(path: str) -> Place | None:
    """Return the artifact at a normalised workspace path. Case is ignored, as some file systems do."""
    for kind, pattern in _PATHS.items():
        if (found := pattern.fullmatch(path)) and found[2].casefold() != "readme":
            return Place(kind, found[2], found[1] or "domain")
    return None


def name_problem(kind: Kind, name: str) -> str | None:
    if not _KEBAB.fullmatch(name) or len(name) > NAME_LENGTH:
        return f"a name is at most {NAME_LENGTH} lower-case letters, digits and hyphens, a letter first"
    if kind in _SUFFIXED and not name.endswith(f"-{kind}"):
        return f"a {kind}'s name ends in -{kind}"
    if kind in _TWO_PARTS and "-" not in name:
        return f"the name of this type has the form {_TWO_PARTS[kind]}"
    return None


def free_name(kind: Kind, wish: str, taken: Collection[str] = ()) -> str:
    """Return a name as near to `wish` as the conventions and the names already taken allow."""
    words = re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "-", wish).lower())
    stem = "-".join(words if words and words[0][0].isalpha() else ["new", *words])
    stem = stem.removesuffix(f"-{kind}")[: NAME_LENGTH - 14].rstrip("-")
    suffixed = kind in _SUFFIXED or wish.endswith(f"-{kind}") or (kind in _TWO_PARTS and "-" not in stem)
    names = (stem + f"-{number}" * (number > 1) + f"-{kind}" * suffixed for number in count(1))
    return next(name for name in names if name not in taken)


def sanitised(text: str) -> str:
    """Return a path that is safe in a prompt or a shell command."""
    return re.sub(r"[^\w./@+=, -]", "", text.replace("\\", "/"))[:500]
