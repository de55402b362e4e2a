from typing import Annotated

from cyclopts import Parameter, validators

from reknit import locate, tasks
from reknit_services.cli import hosting, workers
from reknit_services.cli.options import DEFAULTS, Where
from reknit_services.cli.server import embedded

Port = Annotated[int | None, Parameter(validator=validators.Number(gte=0, lte=65535))]


async def command(*, port: Port = None, http_port: Port = None, where: Where = DEFAULTS) -> None:
    """Run every worker, and a NATS server unless given the address of one.

    Parameters
    ----------
    port
        The server's port on loopback: 4222 by default, 0 for any free one.
    http_port
        Reserved for the console. Nothing listens on it.
    """
    host = hosting.prepare(workers.names(), where)
    if locate.given_url(where.url) not in (None, locate.saved_url()):
        await hosting.run(host)
        return
    async with embedded(host.settings.server, port) as server:
        host.url, host.owns_bus = server.url, True
        await tasks.race(hosting.run(host), server.keep_running())
