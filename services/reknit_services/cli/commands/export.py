"""`reknit export`: print the pending tickets as Markdown."""

from pathlib import Path

from reknit.model.ticket_markdown import payload
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from reknit.util import codec, files
from reknit.util.text import plural
from reknit_services.cli.display import say
from reknit_services.cli.options import EVERYWHERE, Scoped
from reknit_services.workspace.privacy import keep_out_of_git


async def command(*, output: Path | None = None, options: Scoped = EVERYWHERE) -> None:
    """Print this workspace's pending tickets in full, as Markdown for a coder.

    Args:
        output: Write them to this file instead. It is private, and git ignores it.
    """
    own = options.labels
    query = TicketQuery(project=options.project or own.project, env=options.env or own.env, own=True)
    tickets = await options.ask(LIST_TICKETS, query)
    if output is None:
        options.show(tickets, lambda _: say(payload(tickets).rstrip()))
        return
    data = codec.pretty(tickets) if options.json else payload(tickets).encode()
    files.write_atomically(output, data, private=True)
    keep_out_of_git(output)
    done = {"output": str(output), "tickets": len(tickets)}
    options.show(done, lambda _: say(f"Wrote {plural(len(tickets), 'ticket')} to {output}."))
