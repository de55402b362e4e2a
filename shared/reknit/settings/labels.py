"""The project and environment that a call belongs to, which keep skills of one name apart."""

import os
import re
import subprocess
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Annotated, NamedTuple, Protocol
from urllib.parse import quote

from msgspec import Meta

from reknit import limits
from reknit.errors import SettingsError

LONGEST = 64

Label = Annotated[str, Meta(max_length=LONGEST)]

_KEY = re.compile(r"(.+)@[^@/]*/[^@/]*", re.DOTALL)
_ON_A_SERVER = re.compile(
    r"(?:(?!file:)[a-z+]+://)?(?:[^/]*@)?([\w.-]{2,})(?::\d+/|:(?!//)/?|(?<=\w)/)(.+?)(?:\.git)?/*"
)
_CLONES_OF_CLONES = 4


class Labelled(Protocol):
    @property
    def project(self) -> str | None: ...
    @property
    def env(self) -> str | None: ...


class Labels(NamedTuple):
    project: str | None = None
    env: str | None = None

    @classmethod
    def of(cls, thing: Labelled) -> "Labels":
        return cls(thing.project or None, thing.env or None)

    def may_see(self, thing: Labelled) -> bool:
        """Return whether something may enter the files, coders and prompts that have these labels."""
        return thing.project in (None, self.project) and thing.env in (None, self.env)

    def selects(self, thing: Labelled) -> bool:
        """Return whether something passes these labels as a filter."""
        return self.project in (None, thing.project) and self.env in (None, thing.env)

    def key(self, skill: str, holder: str | None) -> str:
        """Return the name under which the fleet keeps a skill that has these labels.

        `holder` is the project that first called a skill of this name, which keeps the plain name.
        """
        return (
            skill
            if self.env is None and (self.project is None or holder in (None, self.project))
            else self.apart(skill)
        )

    def apart(self, skill: str) -> str:
        """Return a skill's name with these labels, as `parse@shop/staging`."""
        key = f"{skill}@{quote(self.project or '', safe='')}/{quote(self.env or '', safe='')}"
        if len(key.encode()) <= limits.NAME_BYTES:
            return key
        tail = f"@{sha256(key.encode()).hexdigest()[:12]}/"
        return skill.encode()[: limits.NAME_BYTES - len(tail)].decode(errors="ignore") + tail

    def __str__(self) -> str:
        named = [
            f"the project {self.project}" * bool(self.project),
            f"the environment {self.env}" * bool(self.env),
        ]
        return " and ".join(filter(None, named)) or "no project"


def plain_name(key: str) -> str:
    """Return a skill's own name, from the one under which the fleet keeps it."""
    return found[1] if "@" in key and (found := _KEY.fullmatch(key)) else key


def short_names(keys: Iterable[str]) -> dict[str, str]:
    """Return how to show each of these skills in one list: by its own name, unless another shares that."""
    names = {key: plain_name(key) for key in keys}
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else key for key, name in names.items()}


def here(workspace: Path, configured: str | None) -> Labels:
    """Return this process's labels. `configured` is the `project` in the workspace's settings."""
    return given(os.environ.get("REKNIT_PROJECT") or configured, os.environ.get("REKNIT_ENV"), workspace)


def given(project: str | None, env: str | None, folder: Path) -> Labels:
    """Return these labels, with the identity of the folder's git repository if no project is named."""
    for what, label in (("project", project), ("environment", env)):
        if label and not (len(label) <= LONGEST and label.isprintable()):
            raise SettingsError(f"the {what} {label[:80]!r} must be at most {LONGEST} printable characters")
    return Labels(project or repository_id(folder), env or None)


def repository_id(folder: Path) -> str | None:
    """Return a name for the git repository that holds a folder, which is the same in every clone."""
    for root in (folder, *folder.parents):
        for witness in (".git/config", ".git"):  # a linked worktree has only the second
            with suppress(OSError):
                changed = (root / witness).stat().st_mtime_ns
                try:
                    return _identity(root, changed)
                except LookupError:
                    return f"git-{_digest(str(root))}"
    return None


@lru_cache(maxsize=256)
def _identity(root: Path, _changed: int) -> str:
    """Name a repository by its origin on a server, which shallow clones share, or by its first commit."""
    for _ in range(_CLONES_OF_CLONES):
        origin = _git(root, "config", "--get", "remote.origin.url")
        source = root / origin.removeprefix("file://")
        if origin and os.path.isdir(source):  # noqa: PTH112
            root = source
        elif found := _ON_A_SERVER.fullmatch(origin.lower()):
            return f"{found[2].rpartition('/')[2][:40]}-{_digest(f'{found[1]}/{found[2]}')[:6]}"
        else:
            break
    if first := _git(root, "rev-list", "--max-parents=0", "--first-parent", "HEAD"):
        return f"git-{first[:12]}"
    raise LookupError("it has no commit yet")  # which is not cached


def _git(root: Path, *arguments: str) -> str:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            ["git", "-C", root, *arguments],
            capture_output=True,
            stdin=subprocess.DEVNULL,
            env=environment,
            timeout=10,
        )
        return "" if done.returncode else done.stdout.decode(errors="replace").strip()
    return ""


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]
