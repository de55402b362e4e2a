"""Backing up and restoring a bus, as one zip file with a snapshot of each stream and a manifest."""

import zipfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec

import reknit
from reknit import settings
from reknit.bus import Bus, NoResponders, snapshots, streams
from reknit.errors import BusUnavailable, Rejected, ReknitError
from reknit.model.streams import SETTINGS
from reknit.runtime.checkpoints import CHECKPOINTS
from reknit.util import codec, files, names, paths, times
from reknit.util.times import iso
from reknit_services.tools.nats_server.process import AlreadyUp, embedded
from reknit_services.tools.target import Target

_FORMAT = 1
_MANIFEST = "manifest.json"
_MADE_BY_STARTING = (CHECKPOINTS.stream, SETTINGS.stream, "KV_reknit-written")
_NOT_ALLOWED = (
    "The server does not let this user back up or restore streams. "
    "That needs JetStream and, with the shipped accounts, the user `operator`."
)


class Manifest(msgspec.Struct):
    format: int
    reknit: str
    created: str
    streams: dict[str, dict[str, Any]]
    nats: str

    @property
    def summary(self) -> dict[str, Any]:
        messages = sum(about["state"]["messages"] for about in self.streams.values())
        return {"created": self.created, "streams": len(self.streams), "messages": messages}


@asynccontextmanager
async def connect(where: Target) -> AsyncIterator[Bus]:
    """Connect to the bus. This user's own server is started for the while if it is not running."""
    async with AsyncExitStack() as stack:
        url = paths.given_url(where.url)
        with suppress(AlreadyUp):
            if paths.is_own(url):
                own = embedded(settings.load(where.folder).server, port=0, announce=False)
                url = (await stack.enter_async_context(own)).url
        bus = await stack.enter_async_context(await Bus.connect(url, name="reknit cli"))
        try:
            yield bus
        except BusUnavailable as fault:
            if isinstance(fault, NoResponders) or "permissions violation" in str(bus.last_error).lower():
                raise BusUnavailable(_NOT_ALLOWED) from None
            raise


def check_destination(path: Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        why = "it is a folder" if path.is_dir() else f"there is no folder {path.parent}"
        raise Rejected(f"cannot save a backup as {path}: {why}")


async def write(bus: Bus, path: Path) -> Manifest:
    """Write a backup. Checkpoints go first and logs last, so that running workers skip no message."""
    found = [info["config"]["name"] for info in await streams.ours(bus)]
    if not found:
        raise Rejected("the bus holds nothing of reknit's to back up")
    found.sort(key=lambda name: (name != CHECKPOINTS.stream, not name.startswith("KV_")))
    manifest = Manifest(_FORMAT, reknit.__version__, iso(times.now()), {}, _server_version(bus))
    with files.replacing(path, private=True) as file, zipfile.ZipFile(file, "w") as archive:
        for name in found:
            with archive.open(name, "w", force_zip64=True) as member:
                manifest.streams[name] = await snapshots.save(bus, name, member)
        archive.writestr(_MANIFEST, codec.pretty(manifest))
    return manifest


def verify(path: Path) -> Manifest:
    file = path.open("rb")
    try:
        with file, zipfile.ZipFile(file) as archive:
            fields = codec.loads(archive.read(_MANIFEST))
            if fields["format"] > _FORMAT:
                raise Rejected(f"it is in format {fields['format']}, from a later release; upgrade reknit")
            manifest = codec.convert(fields, Manifest)
            if damaged := archive.testzip() or next(iter(manifest.streams.keys() - archive.namelist()), None):
                raise Rejected(f"its copy of {damaged} is damaged")
            for name, about in manifest.streams.items():
                if not name.startswith(streams.OURS) or about["config"]["name"] != name:
                    raise Rejected(f"{name} is not one of reknit's streams")
    except Rejected as problem:
        raise Rejected(f"cannot restore {path}: {problem}") from None
    except Exception:  # by where the damage is, zipfile and its decompressors raise a dozen kinds
        raise Rejected(f"{path} is not a whole reknit backup") from None
    return manifest


async def restore(bus: Bus, path: Path, manifest: Manifest, *, replace: bool, replicas: int) -> None:
    """Restore a backup. What the bus held is put back if the server refuses a snapshot."""
    present = {info["config"]["name"]: info["state"]["messages"] for info in await streams.ours(bus)}
    used = [name for name, messages in present.items() if messages and name not in _MADE_BY_STARTING]
    if used and not replace:
        raise Rejected(f"the bus already holds data, in {', '.join(used[:3])}; --replace discards all of it")
    spare = paths.private() / f"before-restore-{names.new_id()}.zip"
    before = await write(bus, spare) if used else None
    try:
        await _load(bus, path, manifest, replicas)
    except ReknitError as refusal:
        why = f"cannot restore {path}, from NATS {manifest.nats}, on NATS {_server_version(bus)}: {refusal}"
        try:
            await (_load(bus, spare, before) if before else _clear(bus))
        except ReknitError:
            raise ReknitError(why + f". What the bus held is in {spare}" * bool(before)) from None
        spare.unlink(missing_ok=True)
        raise ReknitError(f"{why}. The bus holds what it did before") from None
    spare.unlink(missing_ok=True)


async def _load(bus: Bus, path: Path, manifest: Manifest, replicas: int | None = None) -> None:
    await _clear(bus)
    with zipfile.ZipFile(path) as archive:
        for name, about in manifest.streams.items():
            config = about["config"] | ({"num_replicas": replicas} if replicas else {})
            with archive.open(name) as member:
                await snapshots.load(bus, about | {"config": config}, member)


async def _clear(bus: Bus) -> None:
    for info in await streams.ours(bus):
        await bus.jetstream(f"STREAM.DELETE.{info['config']['name']}")


def _server_version(bus: Bus) -> str:
    return str(bus.server_info["version"])
