"""Telling the hooks which MCP calls `reknit mcp proxy` has recorded, so that each counts once.

A proxy holds a lock on a file of its own, and keeps a ring of receipts in it. A receipt is a time, and a hash
of a call's name and arguments. A hook that finds the receipt for its call uses it up.
"""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from itertools import cycle
from pathlib import Path
from typing import Any

from reknit.util import codec, files, names, paths, times

_FOLDER = "mcp-proxies"
_RECEIPT = struct.Struct("d16s")
_RECEIPTS = 1024
_SLACK_SECONDS = 60  # a runtime may not say when a call began
_KEPT_SECONDS = 3600  # after a proxy's last call, since a hook may come after the proxy has ended


class ProxyReceipts:
    """One proxy's receipts. It counts as running for as long as this is kept."""

    def __init__(self, server: str) -> None:
        folder = paths.private(_FOLDER)
        for old in folder.iterdir():
            with suppress(OSError):
                if times.now() - old.stat().st_mtime > _KEPT_SECONDS and not _is_held(old):
                    old.unlink()
        self._file = (folder / f"{_plain(f'mcp__{server}__')}.{names.new_id()}").open("w")
        files.try_lock(self._file)
        self._places = cycle(range(_RECEIPTS))

    def add(self, skill: str, arguments: dict[str, Any]) -> None:
        receipt = _RECEIPT.pack(times.now(), _hash(skill, arguments))
        with suppress(OSError):  # a full disk is no reason to lose the call as well
            os.pwrite(self._file.fileno(), receipt, next(self._places) * _RECEIPT.size)


def is_running(skill: str) -> bool:
    """Return whether a proxy on this machine stands in front of a server with this tool's name."""
    return any(map(_is_held, _files(skill)))


def take_receipt(skill: str, arguments: dict[str, Any], began: float) -> bool:
    """Return whether a proxy has seen a call. It says so once for each time that it has."""
    for path in _files(skill):
        with suppress(OSError, struct.error), path.open("r+b") as file:
            wanted = _hash(skill, arguments)
            for place, (at, found) in enumerate(_RECEIPT.iter_unpack(file.read())):
                if found == wanted and at > began - _SLACK_SECONDS:
                    os.pwrite(file.fileno(), bytes(_RECEIPT.size), place * _RECEIPT.size)
                    return True
    return False


def _files(skill: str) -> Iterator[Path]:
    if skill.startswith("mcp__"):
        yield from (it for it in (paths.home() / _FOLDER).glob("*") if _plain(skill).startswith(it.stem))


def _is_held(path: Path) -> bool:
    with suppress(OSError), path.open() as file:
        return not files.try_lock(file)
    return False


def _hash(skill: str, arguments: dict[str, Any]) -> bytes:
    return sha256(codec.canonical([_plain(skill), arguments])).digest()[:16]


def _plain(name: str) -> str:
    """Return a name without its punctuation, which each runtime rewrites in its own way."""
    return re.sub(r"[^A-Za-z0-9]", "_", name)
