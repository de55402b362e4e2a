from reknit import locate
from reknit.bus import Bus
from reknit_services.cli import hosting, workers
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS, Where


async def command(*worker: str, where: Where = DEFAULTS) -> None:
    """Run only these workers, on a bus that is already there. Run one twice for a replica."""
    known = workers.names()
    if not worker or set(worker) - set(known):
        raise UsageError(f"name one or more of these workers: {', '.join(known)}")
    if locate.bus_url(where.url) is None:
        await Bus.connect()  # which says how to get one
    await hosting.run(hosting.prepare(worker, where))
