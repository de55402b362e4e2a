"""Writing whole files without ever losing what someone else put there."""

import asyncio
from hashlib import sha256

from reknit.model.change import Change
from reknit.model.places import Record, Table
from reknit.runtime import Context
from reknit.util import files
from reknit_services.workspace import privacy


class Written(Record):
    """The hashes that a file of ours may have: the one being written, and the one before it."""

    digests: list[str]


WRITTEN = Table("written", Written)


async def write(ctx: Context, relative: str, content: str | bytes | None) -> None:
    """Make a private file hold `content`, or remove it. What reknit did not write there is backed up."""
    path = ctx.workspace / relative
    await asyncio.to_thread(privacy.protect, path, ctx.workspace)
    new = content.encode() if isinstance(content, str) else content
    old = path.read_bytes() if path.is_file() else None
    if old == new:
        return
    key = ctx.workspace_id, _hash(relative.encode())
    known = await ctx.get(WRITTEN, key)
    if old is not None and not (known and _hash(old) in known.digests):
        backup = path.with_name(f"{path.name}.{_hash(old)[:8]}.bak")
        await asyncio.to_thread(files.write_atomically, backup, old, private=True)
        ctx.log.warning("kept a copy of a file that reknit did not write", file=relative, copy=backup.name)
    digests = [_hash(data) for data in (old, new) if data is not None]
    await ctx.update(WRITTEN, key, lambda _: Change(Written(digests)))
    if new is None:
        path.unlink(missing_ok=True)
    else:
        await asyncio.to_thread(files.write_atomically, path, new, private=True)


def _hash(data: bytes) -> str:
    return sha256(data).hexdigest()[:32]
