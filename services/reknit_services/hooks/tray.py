"""The hooks folder: corrections, gaps and boundaries on their way to the bus, and who was heard from."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reknit import codec, files, locate
from reknit.bus import Bus
from reknit.errors import Full, Rejected
from reknit.model.change import Effect
from reknit.runtime import outbox

_MOST = 10_000


def folder() -> Path:
    """Created if need be, for this user alone."""
    locate.home().mkdir(mode=0o700, parents=True, exist_ok=True)
    (path := locate.home() / "hooks").mkdir(mode=0o700, exist_ok=True)
    return path


def waiting() -> list[Path]:
    return sorted(folder().glob("*.letters"))


def put(effects: Sequence[Effect]) -> None:
    if not effects:
        return
    if len(waiting()) >= _MOST:
        raise Full(f"{_MOST:,} events are waiting in {folder()}; start the workers with `reknit up`")
    letters = [outbox.seal(effect) for effect in effects]
    name = f"{time.time_ns():020}-{os.getpid()}.letters"
    files.write_atomically(folder() / name, codec.encode(letters), private=True)


async def send(bus: Bus) -> None:
    for path in waiting():
        with suppress(Rejected):  # it would be refused every time
            await outbox.post(bus, codec.decode(path.read_bytes(), list[outbox.Letter]))
        path.unlink()


def note_heard(runtime: str) -> None:
    (folder() / f"{runtime}.heard").touch(0o600)


def last_heard(runtime: str) -> float | None:
    with suppress(FileNotFoundError):
        return (folder() / f"{runtime}.heard").stat().st_mtime
    return None
