"""What a person has taken off the first page, where nothing else would ever clear it."""

from reknit.model.change import Change
from reknit.model.places import Record, Table
from reknit.runtime import Context
from reknit.runtime.worker_status import WorkerState
from reknit.util.times import DAY

_KEPT = 365 * DAY


class Dismissal(Record):
    id: str  # it changes if the trouble comes back
    ts: float

    def due(self) -> float:
        return self.ts + _KEPT


DISMISSALS = Table("dismissals", Dismissal)


async def dismiss(ctx: Context, id: str) -> None:
    await ctx.update(DISMISSALS, id, lambda _: Change(Dismissal(id, ctx.now())))


async def dismissed(ctx: Context) -> set[str]:
    return {it.id for it in (await ctx.mirrored(DISMISSALS)).values()}


def id_of(worker: WorkerState) -> str:
    return f"{worker.name}-{worker.workspace}-{worker.started:.3f}"
