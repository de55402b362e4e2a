"""The ledger as JSON, and the pending tickets as Markdown."""

import asyncio

from reknit.model.circuits import BREAKERS
from reknit.model.ledger import SKILL_RECORDS
from reknit.model.ticket_markdown import payload
from reknit.model.tickets import TICKETS, TicketQuery
from reknit.runtime import Context, Worker
from reknit.util import codec
from reknit_services.common import skill_queries
from reknit_services.workspace.safe_write import write

TICKETS_FILE = "memory/repair-tickets.md"

_BYTES_A_SECOND = 20_000


def register(worker: Worker) -> None:
    @worker.when_changed(SKILL_RECORDS)
    async def write_counts(ctx: Context) -> float:
        """Write new counts, and then rest for longer the larger the file is."""
        return await _write_ledger(ctx) / _BYTES_A_SECOND

    @worker.when_changed(BREAKERS, TICKETS)
    async def write_ledger(ctx: Context) -> None:
        await _write_ledger(ctx)

    @worker.when_changed(TICKETS)
    async def write_tickets(ctx: Context) -> None:
        own = TicketQuery(project=ctx.labels.project, env=ctx.labels.env, own=True)
        await write(ctx, TICKETS_FILE, payload(await skill_queries.repair_tickets(ctx, own)))


async def _write_ledger(ctx: Context) -> int:
    """Bring the ledger's file up to date, and return its size."""
    async with ctx.session.shared(_write_ledger, asyncio.Lock):
        ledger, path = await skill_queries.all_health(ctx), ctx.settings.monitor.ledger_path
        content = codec.pretty(ledger)
        if ledger or not (ctx.workspace / path).exists():  # leave an older ledger there to be imported
            await write(ctx, path, content)
        return len(content)
