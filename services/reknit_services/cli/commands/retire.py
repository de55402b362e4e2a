"""`reknit retire`: forget a worker that is gone for good."""

from reknit.runtime import worker_status
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options


async def command(worker: str, /, *, options: Options = DEFAULTS) -> None:
    """Stop keeping messages for a worker that you have removed, and stop reporting it as down."""
    async with await options.connect() as bus:
        await worker_status.retire(bus, worker)
    options.show({"retired": worker}, lambda _: say(f"No message is kept for {worker} unless it runs again."))
