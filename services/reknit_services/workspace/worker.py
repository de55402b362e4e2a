"""The workspace worker: runs the projections, and sends on this machine's spool."""

import asyncio

from reknit.artifacts.kinds import STATE_FILE
from reknit.client.spool import Spool
from reknit.model.alerts import AlertRaised
from reknit.runtime import Context, Worker
from reknit.util import paths
from reknit.util.times import DAY
from reknit_services.common.discovery import modules
from reknit_services.workspace import privacy
from reknit_services.workspace.safe_write import WRITTEN

_EARLIER = (
    *("memory/repair-tickets.md", "memory/lessons.md", "memory/skill-errors.json"),
    *(".claude/memory/failures/*.md", ".claude/memory/failures/*.yaml", ".claude/memory/agents/*-stats.yaml"),
    *(".claude/memory/error-patterns.yaml", ".claude/memory/recovery-stats.yaml", STATE_FILE),
)

worker = Worker("workspace", "Keeps the workspace's files in step with the bus.", owns=[WRITTEN], local=True)

for projection in modules("reknit_services.workspace.projections"):
    projection.register(worker)


@worker.every(DAY)
async def protect_files(ctx: Context) -> None:
    """Make private what an earlier release wrote and nothing will write again, such as old incidents."""
    found = (path for pattern in _EARLIER for path in ctx.workspace.glob(pattern))
    for path in [ctx.workspace / ctx.settings.monitor.ledger_path, *found]:
        if path.is_file():
            await asyncio.to_thread(privacy.protect, path, ctx.workspace)


@worker.every(2)
async def send_spool(ctx: Context) -> None:
    """Deliver what agents on this machine left behind while the bus was down."""
    spool = Spool(paths.home())
    while await spool.send_some(ctx.bus):
        pass
    if dropped := spool.take_dropped():
        summary = (
            f"The spool on {paths.node()} was full: {dropped['successes']:,} successful and "
            f"{dropped['failures']:,} failed calls were dropped"
        )
        await ctx.announce(AlertRaised(name=paths.node(), summary=summary, kind="capacity"))
