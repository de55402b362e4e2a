"""`reknit env`: print the bus's address and credentials."""

from reknit.errors import BusUnavailable
from reknit.util import paths
from reknit_services.cli.display import exports
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools import agent_rights


def command(*, agent: bool = False, options: Options = DEFAULTS) -> None:
    """Print the bus's address and credentials for NATS clients: `eval "$(reknit env)"`.

    NATS_URL holds both. NATS_SERVERS, with NATS_USER and NATS_PASSWORD or with NATS_TOKEN, gives them apart.

    Args:
        agent: Print the restricted address that is for agents, and not the operator's.
    """
    url = agent_rights.address(options.url) if agent else paths.bus_url(options.url)
    if url is None:
        raise BusUnavailable("There is no bus yet. Start one with `reknit up`.")
    variables = agent_rights.variables(url)
    left_over = agent_rights.LOGIN - variables.keys() if agent_rights.LOGIN & variables.keys() else ()
    options.show(variables, lambda _: exports(variables, unset=left_over))
