"""The ledger as JSON, and the pending tickets as Markdown."""

from reknit import codec, views
from reknit.model.circuits import BREAKERS
from reknit.model.ledger import ACCOUNTS
from reknit.model.payload import payload
from reknit.model.tickets import TICKETS, TicketQuery
from reknit.runtime import Context, Worker
from reknit_services.workspace.writing import write

TICKETS_FILE = "memory/repair-tickets.md"


def register(worker: Worker) -> None:
    @worker.when_changed(ACCOUNTS, BREAKERS, TICKETS)
    async def write_ledger(ctx: Context) -> None:
        ledger, path = await views.all_health(ctx), ctx.settings.monitor.ledger_path
        if ledger or not (ctx.workspace / path).exists():  # leave an older ledger there to be imported
            await write(ctx, path, codec.pretty(ledger))

    @worker.when_changed(TICKETS)
    async def write_tickets(ctx: Context) -> None:
        own = TicketQuery(project=ctx.labels.project, env=ctx.labels.env, own=True)
        await write(ctx, TICKETS_FILE, payload(await views.repair_tickets(ctx, own)))
