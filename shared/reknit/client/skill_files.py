"""A skill's files: which they are, their version, and their text."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path

from reknit import limits
from reknit.util.files import sha256 as file_sha256
from reknit.util.text import trim

_SKIPPED_FOLDERS = ("__pycache__", "node_modules")
CODE_SUFFIXES = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".bash", ".go", ".rs", ".rb", ".java", ".pl"}


def files(path: Path) -> list[tuple[str, Path]]:
    """Return the files at or under a path, with their relative names, less hidden and generated ones."""
    return [(path.name, path)] if path.is_file() else sorted(_walk(path))


def _walk(root: Path) -> Iterator[tuple[str, Path]]:
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".") and name not in _SKIPPED_FOLDERS]
        for file in (Path(folder, name) for name in names if not name.startswith(".")):
            if file.is_file():
                yield file.relative_to(root).as_posix(), file


def version(*paths: Path) -> str | None:
    """Return the first 16 hex digits of the SHA-256 of the listing that `sha256sum` prints for `files`."""
    try:
        found = (each for path in paths for each in files(path))
        listing = "".join(f"{_digest(file, _stamp(file))}  {name}\n" for name, file in found)
    except OSError:
        return None
    return sha256(os.fsencode(listing)).hexdigest()[:16] if listing else None


def _stamp(file: Path) -> tuple[int, ...]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=4096)
def _digest(file: Path, _stamp: tuple[int, ...]) -> str:
    return file_sha256(file)


def text(*paths: Path) -> str | None:
    """Return the code at some paths, within the limit on captured source. Not redacted."""
    parts: list[str] = []
    for name, file in (each for path in paths for each in files(path)):
        is_code = file in paths or (file.suffix in CODE_SUFFIXES and not file.is_symlink())
        if is_code and sum(map(len, parts)) < limits.SOURCE_BYTES:
            with suppress(OSError), file.open(errors="replace") as content:
                parts.append(f"==> {name} <==\n{content.read(limits.SOURCE_BYTES)}")
    return trim("\n".join(parts), 2 * limits.SOURCE_BYTES) or None
