"""Reading files as people save them, and writing files that are never seen half done."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import file_digest
from pathlib import Path
from typing import IO, BinaryIO

from reknit.errors import Rejected
from reknit.util.names import new_id


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file, without any byte order mark. Other encodings are rejected."""
    return decode_text(path.read_bytes(), str(path))


def decode_text(data: bytes, source: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise Rejected(f"{source}: line {line} is not UTF-8; save the file as UTF-8") from None


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, data: bytes, *, private: bool = False) -> None:
    with replacing(path, private=private) as file:
        file.write(data)


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """Replace a file in one step, keeping its permissions. A symbolic link is written through."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{new_id()}.tmp")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600 if private else 0o666), "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not private and path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    except OSError as error:
        if error.filename == str(draft):  # a name that means nothing to the user
            error.filename, error.filename2 = str(path), None
        raise
    finally:
        draft.unlink(missing_ok=True)


def try_lock(file: IO[str]) -> bool:
    """Lock a file if it is free. The lock ends when the file is closed, even if its holder is killed."""
    import fcntl  # not at the top, so that agents can import this module on Windows

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def secret(path: Path) -> str:
    """Return a random token that is made once, and then kept where only this user can read it."""
    if not path.exists():
        write_atomically(path, secrets.token_hex(24).encode(), private=True)
    return path.read_text().strip()


def remove_older(folder: Path, cutoff: float) -> None:
    """Delete the files in a folder that were last changed before a time."""
    for path in folder.iterdir():
        if path.stat().st_mtime < cutoff:
            path.unlink()
