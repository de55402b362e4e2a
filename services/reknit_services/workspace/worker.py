from reknit import locate
from reknit.client.spool import Spool
from reknit.discovery import modules
from reknit.model.alerts import AlertRaised
from reknit.runtime import Context, Worker
from reknit_services.workspace.writing import WRITTEN

worker = Worker("workspace", "Keeps the workspace's files in step with the bus.", owns=[WRITTEN], local=True)

for projection in modules("reknit_services.workspace.projections"):
    projection.register(worker)


@worker.every(2)
async def send_spool(ctx: Context) -> None:
    """Deliver what agents on this machine left behind while the bus was down."""
    spool = Spool(locate.home())
    while await spool.send_some(ctx.bus):
        pass
    if dropped := spool.take_dropped():
        summary = (
            f"The spool on {locate.node()} was full: {dropped['successes']:,} successful and "
            f"{dropped['failures']:,} failed calls were dropped"
        )
        await ctx.announce(AlertRaised(name=locate.node(), summary=summary, kind="capacity"))
