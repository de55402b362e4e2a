"""`reknit run`: run some of the workers."""

from pathlib import Path

from reknit.bus import Bus
from reknit.util import paths
from reknit_services.cli import run_workers
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Port
from reknit_services.tools import workers
from reknit_services.tools.target import Target


async def command(
    *worker: str, http_port: Port = None, ready_file: Path | None = None, where: Target = DEFAULTS
) -> None:
    """Run only these workers, on a bus that is already there. Run one twice for a replica.

    Args:
        http_port: The console's port, if it is among them.
        ready_file: Touch this file every few seconds while they are consuming, for a health check.
    """
    known = workers.names()
    if not worker or set(worker) - set(known):
        raise UsageError(f"name one or more of these workers: {', '.join(known)}")
    if paths.bus_url(where.url) is None:
        await Bus.connect()  # which says how to get one
    await run_workers.run(run_workers.prepare(worker, where, http_port=http_port), ready_file)
