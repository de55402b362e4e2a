"""Skills and their tickets."""

from contextlib import suppress
from dataclasses import dataclass

from reknit.errors import Stalled
from reknit.model.circuits import RESET
from reknit.model.ledger import Hour, Selection, SkillRecord, WhichSkill
from reknit.model.reliability import CORRELATE, Correlation
from reknit.model.repairs import APPLY_REPAIR, REPAIRS, START_REPAIR, UNDO_REPAIR, OfRepair, StartRepair
from reknit.model.tickets import PRIORITIES, SET_TICKET, TICKETS, SetStatus
from reknit.runtime import Context
from reknit.util import codec
from reknit.util.times import HOUR
from reknit_services.common import skill_queries
from reknit_services.console.web import Form, Site, Values, listing

site = Site()

_HOURS = 48


@site.page("/skills")
async def skills(ctx: Context, query: Form) -> Values:
    selection = Selection(project=query.get("project") or None, env=query.get("env") or None)
    rows = sorted(await skill_queries.summaries(ctx, selection), key=lambda it: it[1].urgency)
    shown = listing(rows, query, lambda it: f"{it[0].skill} {it[0].project or ''}", lambda it: it[1].status)
    return {"list": shown}


@site.page("/skills/{name}")
async def skill(ctx: Context, _: Form, name: str) -> Values:
    correlations: list[Correlation] = []
    with suppress(Stalled):
        correlations = await ctx.call(CORRELATE, WhichSkill(name), timeout=2)
    return {
        "key": name,
        "health": await skill_queries.health(ctx, name),
        "bars": _bars(await skill_queries.skill_record(ctx, name), ctx.now()),
        "tickets": {ticket.fingerprint: ticket for ticket in await ctx.scan(TICKETS, name)},
        "correlations": correlations,
    }


@dataclass(frozen=True)
class Bar:
    start: float
    calls: int
    failures: int
    mean_ms: float


def _bars(record: SkillRecord, now: float) -> list[Bar]:
    numbers = range(int(now // HOUR) - _HOURS + 1, int(now // HOUR) + 1)
    hours = {number: record.hours.get(number, Hour()) for number in numbers}
    return [Bar(n * HOUR, it.calls, it.faults, it.total_ms / max(it.timed, 1)) for n, it in hours.items()]


@site.action("/skills/{name}/reset")
async def reset(ctx: Context, _: Form, name: str) -> None:
    await ctx.call(RESET, WhichSkill(name))


@site.page("/tickets")
async def tickets(ctx: Context, query: Form) -> Values:
    rows = sorted(
        await ctx.scan(TICKETS),
        key=lambda it: (not it.pending, PRIORITIES.index(it.priority), -it.occurrences),
    )
    shown = listing(
        rows,
        query,
        lambda it: f"{it.id} {it.skill} {it.error_type} {it.error_message}",
        lambda it: it.status,
    )
    return {"list": shown}


@site.page("/tickets/{id}")
async def ticket(ctx: Context, _: Form, id: str) -> Values:
    stored = await skill_queries.ticket(ctx, id)
    repairs = [repair for repair in await ctx.scan(REPAIRS) if repair.ticket_id == stored.id]
    return {"ticket": await skill_queries.repair_ticket(ctx, stored), "repairs": repairs, "key": stored.skill}


@site.action("/tickets/{id}/status")
async def set_status(ctx: Context, form: Form, id: str) -> None:
    await ctx.call(SET_TICKET, codec.convert({"ticket_id": id, "status": form.get("status")}, SetStatus))


@site.action("/tickets/{id}/repair")
async def repair(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(START_REPAIR.at(ctx.workspace_id), StartRepair(id))


@site.action("/repairs/{workspace}/{id}/apply")
async def apply(ctx: Context, _: Form, workspace: str, id: str) -> None:
    await ctx.call(APPLY_REPAIR.at(workspace), OfRepair(id))


@site.action("/repairs/{workspace}/{id}/undo")
async def undo(ctx: Context, _: Form, workspace: str, id: str) -> None:
    await ctx.call(UNDO_REPAIR.at(workspace), OfRepair(id))
