from reknit import locate, tasks
from reknit_services.cli import hosting, workers
from reknit_services.cli.options import DEFAULTS, Port, Where
from reknit_services.cli.server import embedded


async def command(*, port: Port = None, http_port: Port = None, where: Where = DEFAULTS) -> None:
    """Run every worker, and a NATS server unless given the address of one.

    Parameters
    ----------
    port
        The server's port on loopback: 4222 by default, 0 for any free one.
    http_port
        The console's port: 8420 by default, 0 for any free one.
    """
    host = hosting.prepare(workers.names(), where, http_port=http_port)
    if not locate.is_own(locate.given_url(where.url)):
        await hosting.run(host)
        return
    trusted = host.settings.reflection.trusted
    trusted = [locate.node()] if trusted is None else trusted
    async with embedded(host.settings.server, port, trusted=trusted) as server:
        host.url, host.owns_bus = server.url, True
        await tasks.race(hosting.run(host), server.keep_running())
