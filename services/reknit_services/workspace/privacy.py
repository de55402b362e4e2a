"""Keeping files that hold inputs or error text from other users, and out of git."""

import glob
import re
from contextlib import suppress
from pathlib import Path

from reknit.artifacts.kinds import STATE_FILE
from reknit_services.common.staging.git import GitFailed, git_sync

_HEADING = "# Written by reknit: these files hold inputs and the text of errors."
_OWN_FOLDERS = ("memory", ".claude/memory", ".claude/memory/failures", ".claude/memory/agents")
_REPORTS = ".claude/memory/failures"  # two files for each incident, too many to list one by one


def protect(path: Path, workspace: Path) -> None:
    """Prepare a file's place before it is written, and make it and its backups private if they exist."""
    is_own = path.parent in [workspace / folder for folder in _OWN_FOLDERS]
    is_a_report = path.parent == workspace / _REPORTS
    is_among_artifacts = path == workspace / STATE_FILE  # an undone evolution leaves no file behind there
    path = path.resolve()
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if is_own:
        _make_private(path.parent)
    patterns = _with_copies(f"*{path.suffix}" if is_a_report else _literal(path.name))
    if is_among_artifacts:
        _exclude(path.parent, patterns)
    else:
        _ignore(path.parent, patterns, workspace.resolve())
    if _make_private(path) or not path.exists():
        for backup in path.parent.glob(f"{glob.escape(path.name)}.*.bak"):
            _make_private(backup)


def keep_out_of_git(path: Path) -> None:
    """Have git ignore a file that a person asked for by name, if it lies in a repository."""
    path = path.resolve()
    if path.parent.is_dir():
        _exclude(path.parent, [_literal(path.name)])


def _make_private(path: Path) -> bool:
    """Remove other users' permissions, and return whether they had any."""
    with suppress(FileNotFoundError, PermissionError):  # only its owner may
        if (mode := path.stat().st_mode) & 0o077:
            path.chmod(mode & ~0o077)
            return True
    return False


def _with_copies(pattern: str) -> list[str]:
    """Return the patterns of a file, its backups and its drafts."""
    return [pattern, f"{pattern}.*.bak", f".{pattern}.*.tmp"]


def _ignore(folder: Path, names: list[str], workspace: Path) -> None:
    """List the names in a `.gitignore` of our own, which needs no repository yet.

    One that is a person's, or may become theirs, is left alone if the repository can list them instead.
    """
    listing = folder / ".gitignore"
    is_ours = _lines(listing)[0] == _HEADING or _lines(listing) == [""]
    if is_ours and not workspace.is_relative_to(folder):
        _add(listing, [f"/{name}" for name in (".gitignore", *names)])
    elif not _exclude(folder, names):
        _add(listing, [f"/{name}" for name in names])


def _exclude(folder: Path, names: list[str]) -> bool:
    """List the names in the repository's `info/exclude`. Return False if there is no repository."""
    try:
        output = git_sync(folder, "rev-parse", "--git-path", "info/exclude", "--show-prefix", timeout=10)
    except GitFailed:
        return False
    listing, prefix, *_ = output.decode(errors="surrogateescape").split("\n")
    (folder / listing).parent.mkdir(exist_ok=True)
    _add(folder / listing, [f"/{_literal(prefix)}{name}" for name in names])
    return True


def _add(listing: Path, patterns: list[str]) -> None:
    present = _lines(listing)
    if missing := [line for line in (_HEADING, *patterns) if line not in present]:
        start = "\n" if present[-1] else ""
        with listing.open("ab") as file:
            file.write((start + "\n".join(missing) + "\n").encode(errors="surrogateescape"))


def _lines(listing: Path) -> list[str]:
    return (listing.read_text("utf-8", "surrogateescape") if listing.exists() else "").split("\n")


def _literal(name: str) -> str:
    """Return the gitignore pattern that matches just this name."""
    return re.sub(r"([\\*?\[ ])", r"\\\1", name).replace("\n", "?")
