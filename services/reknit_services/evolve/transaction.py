"""Changing several files together or not at all.

Each new content is first written beside its file. The renames are then made by a process in a session
of its own, which killing the worker does not interrupt.
"""

import fcntl
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from reknit.util import files

Contents = Mapping[Path, bytes | None]
"""None stands for no file."""

_RENAME = """
import os, sys
for draft, path in zip(sys.argv[1::2], sys.argv[2::2]):
    os.replace(draft, path) if draft else os.unlink(path)
"""


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return None


class Transaction:
    def __init__(self, lock: int) -> None:
        self._lock = lock
        self._before: dict[Path, bytes | None] = {}

    def commit(self, contents: Contents) -> None:
        """Make the changes, in the order given. A symbolic link is written through."""
        changes = {path.resolve(): data for path, data in contents.items() if read(path) != data}
        drafts = {path: path.with_name(f".{path.name}.evolving") for path in changes}
        try:
            for path, data in changes.items():
                self._before.setdefault(path, read(path))
                if data is not None:
                    files.write_atomically(drafts[path], data)
                    with suppress(FileNotFoundError):
                        drafts[path].chmod(path.stat().st_mode)
            pairs = [
                word for path in changes for word in ("" if changes[path] is None else drafts[path], path)
            ]
            if pairs:
                self._rename(pairs)
        finally:
            for draft in drafts.values():
                with suppress(OSError):
                    draft.unlink()

    def roll_back(self) -> None:
        self.commit(dict(reversed(self._before.items())))

    def _rename(self, pairs: list[str | Path]) -> None:
        command = [sys.executable, "-I", "-S", "-c", _RENAME, *pairs]
        done = subprocess.run(command, start_new_session=True, pass_fds=[self._lock], capture_output=True)
        if done.returncode:
            raise OSError(done.stderr.decode(errors="replace").strip().rpartition("\n")[2])


@contextmanager
def transaction(workspace: Path) -> Iterator[Transaction]:
    """Hold the workspace's one transaction. An error within it puts every file back."""
    lock = os.open(workspace, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        changes = Transaction(lock)
        try:
            yield changes
        except Exception:
            changes.roll_back()
            raise
    finally:
        os.close(lock)
