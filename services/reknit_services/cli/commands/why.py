"""`reknit why`: show the events that are linked to an id."""

from reknit_services.cli.display import event_line
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.common.event_log import causal_chain


async def command(id: str, /, *, options: Options = DEFAULTS) -> None:
    """Show what led to a ticket, error, order, lesson or event, and what followed."""
    async with await options.connect() as bus:
        options.show(await causal_chain(bus, id), lambda events: list(map(event_line, events)))
