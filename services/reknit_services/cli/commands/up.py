"""`reknit up`: run every worker and a NATS server."""

from reknit.util import paths, tasks
from reknit_services.cli import run_workers
from reknit_services.cli.options import DEFAULTS, Port
from reknit_services.tools import workers
from reknit_services.tools.nats_server import embedded
from reknit_services.tools.target import Target


async def command(*, port: Port = None, http_port: Port = None, where: Target = DEFAULTS) -> None:
    """Run every worker, and a NATS server unless given the address of one.

    Args:
        port: The server's port on loopback: 4222 by default, 0 for any free one.
        http_port: The console's port: 8420 by default, 0 for any free one.
    """
    host = run_workers.prepare(workers.names(), where, http_port=http_port)
    if not paths.is_own(paths.given_url(where.url)):
        await run_workers.run(host)
        return
    trusted = host.settings.reflection.trusted
    trusted = [paths.node()] if trusted is None else trusted
    async with embedded(host.settings.server, port, trusted=trusted) as server:
        host.url, host.owns_bus = server.url, True
        await tasks.race(run_workers.run(host), server.keep_running())
