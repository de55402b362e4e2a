"""What the workspace's own files say about a task."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from reknit.lessons.terms import terms
from reknit.model.research import Source
from reknit_services.common.staging.git import GitFailed, git

_FILES = 3000
_FILE_BYTES = 100_000
_HITS = 5
_SKIPPED = {"node_modules", "memory", "venv", "vendor", "dist", "build", "target", "__pycache__"}
_SUFFIXES = {".py", ".js", ".cjs", ".mjs", ".ts", ".tsx", ".go", ".rs", ".java", ".rb", ".sh", ".md"}
_MANIFESTS = {"pyproject.toml", "requirements.txt", "package.json", "go.mod", "Cargo.toml"}


@dataclass(frozen=True)
class Survey:
    familiar: set[str]  # those of the names that it already mentions
    hits: list[Source]


async def ignored(workspace: Path) -> set[Path]:
    """Return what git ignores. A specification is committed, so it may not quote those files."""
    with suppress(GitFailed):  # it is in no repository
        listed = await git(
            workspace, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"
        )
        return {workspace / path for path in listed.split("\0") if path}
    return set()


def survey(workspace: Path, task: str, names: Collection[str], private: Collection[Path] = ()) -> Survey:
    wanted = {term for term in terms(task) if len(term) > 2}
    familiar: set[str] = set()
    best: list[tuple[int, Source]] = []
    for path, text in islice(_files(workspace, private), _FILES):
        folded = text.casefold()
        familiar.update(name for name in names if name.casefold() in folded)
        if len(present := [term for term in wanted if term in folded]) >= 2:
            scores = [sum(term in line for term in present) for line in folded.splitlines()]
            at = scores.index(max(scores))
            place = f"{path.relative_to(workspace)}:{at + 1}"
            best.append((len(present) + scores[at], Source(url=place, quote=text.splitlines()[at][:300])))
    return Survey(familiar, [source for _, source in sorted(best, key=lambda pair: -pair[0])[:_HITS]])


def _files(workspace: Path, private: Collection[Path]) -> Iterator[tuple[Path, str]]:
    for folder, inner, names in os.walk(workspace):
        shared = [name for name in inner if Path(folder, name) not in private]
        inner[:] = sorted(name for name in shared if name not in _SKIPPED and not name.startswith("."))
        for path in (it for name in sorted(names) if (it := Path(folder, name)) not in private):
            if (path.suffix in _SUFFIXES or path.name in _MANIFESTS) and not path.is_symlink():
                with suppress(OSError, UnicodeError):
                    if path.is_file() and path.stat().st_size <= _FILE_BYTES:
                        yield path, path.read_text("utf-8")
