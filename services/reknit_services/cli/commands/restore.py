from pathlib import Path

from reknit import settings
from reknit.runtime.pausing import while_paused
from reknit_services.cli import archive
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options


async def command(file: Path, /, *, replace: bool = False, options: Options = DEFAULTS) -> None:
    """Put a backup's state on the bus. The file is checked first, and workers pause meanwhile.

    Parameters
    ----------
    replace
        Discard the state that the bus has now.
    """
    manifest, replicas = archive.verify(file), settings.load(options.folder).server.replicas
    async with archive.reach(options) as bus:
        await while_paused(bus, archive.restore(bus, file, manifest, replace=replace, replicas=replicas))
    options.show(manifest.summary, lambda _: say(f"Restored the state of {manifest.created}."))
