"""Running workers in the foreground."""

import asyncio
import signal
from collections.abc import Iterable

from reknit import locate, logs, settings, tasks
from reknit.bus.connection import without_credentials
from reknit.errors import BusUnavailable
from reknit.runtime import Host
from reknit_services.cli import workers
from reknit_services.cli.options import Where

_START_SECONDS = 60


def prepare(names: Iterable[str], where: Where) -> Host:
    """A host for these workers, which Ctrl-C and SIGTERM stop."""
    logs.configure()
    host = Host(workers.load(names), where.folder, settings.load(where.folder), where.url)
    for stopper in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if stopper != signal.SIGHUP or signal.getsignal(stopper) != signal.SIG_IGN:  # respect nohup
            asyncio.get_running_loop().add_signal_handler(stopper, host.stop.set)
    return host


async def run(host: Host) -> None:
    await tasks.race(host.run(), _announce(host))


async def _announce(host: Host) -> None:
    try:
        async with asyncio.timeout(_START_SECONDS):
            await host.ready.wait()
    except TimeoutError:
        raise BusUnavailable(f"not ready after {_START_SECONDS} s; the log above says why") from None
    address = without_credentials(locate.bus_url(host.url) or "")
    print(f"reknit ready on {address}: {', '.join(worker.name for worker in host.workers)}", flush=True)
    await asyncio.Future()
