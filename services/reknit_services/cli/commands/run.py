from pathlib import Path

from reknit import locate
from reknit.bus import Bus
from reknit_services.cli import hosting, workers
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Port, Where


async def command(
    *worker: str, http_port: Port = None, ready_file: Path | None = None, where: Where = DEFAULTS
) -> None:
    """Run only these workers, on a bus that is already there. Run one twice for a replica.

    Parameters
    ----------
    http_port
        The console's port, if it is among them.
    ready_file
        Touch this file every few seconds while they are consuming, for a health check.
    """
    known = workers.names()
    if not worker or set(worker) - set(known):
        raise UsageError(f"name one or more of these workers: {', '.join(known)}")
    if locate.bus_url(where.url) is None:
        await Bus.connect()  # which says how to get one
    await hosting.run(hosting.prepare(worker, where, http_port=http_port), ready_file)
