"""`reknit env`: print the bus's address."""

import shlex

from reknit.errors import BusUnavailable
from reknit.util import paths
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools import agent_rights


def command(*, agent: bool = False, options: Options = DEFAULTS) -> None:
    """Print the bus's address for the nats CLI: `eval "$(reknit env)"`.

    Args:
        agent: Print the restricted address that is for agents, and not the operator's.
    """
    url = agent_rights.address(options.url) if agent else paths.bus_url(options.url)
    if url is None:
        raise BusUnavailable("There is no bus yet. Start one with `reknit up`.")
    options.show({"NATS_URL": url}, lambda _: print(f"export NATS_URL={shlex.quote(url)}"))
