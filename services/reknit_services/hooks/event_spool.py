"""A spool on disk for the corrections, gaps and reflections that hooks send to the bus."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from reknit.bus import Bus
from reknit.errors import Full, Rejected
from reknit.model.change import Effect
from reknit.store import outbox
from reknit.util import codec, files
from reknit_services.hooks.last_seen import folder

_MAX_FILES = 10_000


def waiting() -> list[Path]:
    return sorted(folder().glob("*.letters"))


def put(effects: Sequence[Effect]) -> None:
    if not effects:
        return
    if len(waiting()) >= _MAX_FILES:
        raise Full(f"{_MAX_FILES:,} events are waiting in {folder()}; start the workers with `reknit up`")
    messages = [outbox.to_message(effect) for effect in effects]
    name = f"{time.time_ns():020}-{os.getpid()}.letters"
    files.write_atomically(folder() / name, codec.encode(messages), private=True)


async def send(bus: Bus) -> None:
    for path in waiting():
        with suppress(Rejected):  # it would be refused every time
            await outbox.publish(bus, codec.decode(path.read_bytes(), list[outbox.OutboxMessage]))
        path.unlink()
