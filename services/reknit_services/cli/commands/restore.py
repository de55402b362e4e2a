"""`reknit restore`: load a backup."""

from pathlib import Path

from reknit import settings
from reknit.runtime.pause import while_paused
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools import backup


async def command(file: Path, /, *, replace: bool = False, options: Options = DEFAULTS) -> None:
    """Put a backup's state on the bus. The file is checked first, and workers pause meanwhile.

    Args:
        replace: Discard the state that the bus has now.
    """
    manifest, replicas = backup.verify(file), settings.load(options.folder).server.replicas
    async with backup.connect(options) as bus:
        await while_paused(bus, backup.restore(bus, file, manifest, replace=replace, replicas=replicas))
    options.show(manifest.summary, lambda _: say(f"Restored the state of {manifest.created}."))
