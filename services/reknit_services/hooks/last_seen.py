"""The user's hooks folder, and when each runtime was last heard from."""

from contextlib import suppress
from pathlib import Path

from reknit.util import paths


def folder() -> Path:
    return paths.private("hooks")


def record(runtime: str) -> None:
    with suppress(OSError):  # a full disk is no reason to leave an agent unanswered
        (folder() / f"{runtime}.heard").touch(0o600)


def read(runtime: str) -> float | None:
    with suppress(FileNotFoundError):
        return (folder() / f"{runtime}.heard").stat().st_mtime
    return None
