"""Tickets and their fixes."""

from reknit.errors import Rejected
from reknit.model.repairs import (
    APPLY_REPAIR,
    REPAIRS,
    START_REPAIR,
    UNDO_REPAIR,
    OfRepair,
    Repair,
    StartRepair,
)
from reknit.model.tickets import PRIORITIES, SET_TICKET, SetStatus
from reknit.model.timeline import LAST_DAY
from reknit.runtime import Context
from reknit.util import codec
from reknit_services.common import skill_queries
from reknit_services.console import rows
from reknit_services.console.lists import listing, range_in
from reknit_services.console.web import Form, Site, Values, ask

site = Site()


@site.page("/tickets")
async def tickets(ctx: Context, query: Form) -> Values:
    shown = listing(
        await rows.tickets(ctx, range_in(query) or LAST_DAY),
        query,
        text=lambda it: f"{it.ticket.id} {it.ticket.skill} {it.ticket.error_type} {it.ticket.error_message}",
        filters={
            "status": lambda it: it.ticket.status,
            "project": lambda it: it.record.project,
            "env": lambda it: it.record.env,
            "fault": lambda it: it.error.error.fault if it.error else None,
            "node": lambda it: it.error.spread.nodes if it.error else None,
        },
        columns={
            "Error": lambda it: f"{it.ticket.error_type} {it.ticket.error_message}",
            "Skill": lambda it: it.ticket.skill,
            "Trend": lambda it: [-part for part in it.urgency],
            "Priority": lambda it: (it.ticket.pending, -PRIORITIES.index(it.priority)),
            "Status": lambda it: it.ticket.status,
            "Count": lambda it: it.occurrences,
            "Last seen": lambda it: it.last_seen,
        },
        when=lambda it: it.last_seen,
    )
    return {"list": shown}


@site.page("/tickets/{id}")
async def ticket(ctx: Context, _: Form, id: str) -> Values:
    stored = await skill_queries.ticket(ctx, id)
    record, repairs = await skill_queries.skill_record(ctx, stored.skill), await _repairs(ctx, stored.id)
    is_listed = stored.fingerprint in record.errors
    return {
        "ticket": await skill_queries.repair_ticket(ctx, stored),
        "key": stored.skill,
        "error": rows.ErrorRow(record, stored.fingerprint, LAST_DAY, ctx.now()) if is_listed else None,
        "repairs": repairs,
        "is_busy": any(it.step or it.watch for it in repairs if it.workspace == ctx.workspace_id),
        "waiting": _waiting(ctx, repairs),
    }


async def _repairs(ctx: Context, ticket_id: str) -> list[Repair]:
    own = (it for it in (await ctx.mirrored(REPAIRS)).values() if it.ticket_id == ticket_id)
    return sorted(own, key=lambda it: -it.created)


def _waiting(ctx: Context, repairs: list[Repair]) -> Repair | None:
    """Return the fix that a new repair in this workspace would replace."""
    own = (it for it in repairs if it.workspace == ctx.workspace_id)
    return next((it for it in own if it.status in ("proposed", "needs_review")), None)


@site.action("/tickets/{id}/status")
async def set_status(ctx: Context, form: Form, id: str) -> None:
    request = codec.convert({"ticket_id": id, "status": form.get("status")}, SetStatus)
    await ask(ctx, "tickets", SET_TICKET, request)


@site.action("/tickets/{id}/repair")
async def repair(ctx: Context, form: Form, id: str) -> None:
    waiting = _waiting(ctx, await _repairs(ctx, (await skill_queries.ticket(ctx, id)).id))
    if waiting and waiting.id != form.get("replaces"):
        raise Rejected("A fix is now waiting for review, so no new repair was started. Read that fix first.")
    await ask(ctx, "repair", START_REPAIR, StartRepair(id, replace=bool(waiting)), ctx.workspace_id)


@site.action("/repairs/{workspace}/{id}/apply")
async def apply(ctx: Context, _: Form, workspace: str, id: str) -> None:
    await ask(ctx, "repair", APPLY_REPAIR, OfRepair(id), workspace)


@site.action("/repairs/{workspace}/{id}/undo")
async def undo(ctx: Context, _: Form, workspace: str, id: str) -> None:
    await ask(ctx, "repair", UNDO_REPAIR, OfRepair(id), workspace)
