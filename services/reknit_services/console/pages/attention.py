"""The first page: what has just begun to fail, and what needs a person now."""

from collections import defaultdict

from reknit.bus import streams
from reknit.model.circuits import BREAKERS
from reknit.model.evolution import EVOLUTIONS
from reknit.model.incidents import INCIDENTS
from reknit.model.jobs import JOBS
from reknit.model.ledger import SKILL_RECORDS
from reknit.model.lessons import LESSONS
from reknit.model.reflection import PROPOSALS
from reknit.model.repairs import REPAIRS, Repair
from reknit.model.streams import DEAD
from reknit.model.timeline import LAST_DAY, LAST_HOUR
from reknit.runtime import Context
from reknit.runtime.worker_status import worker_states
from reknit.util.times import DAY
from reknit_services.common import event_log
from reknit_services.console import dismissals, rows
from reknit_services.console.web import Form, Site, Values

site = Site()

_SHOWN = 8  # of each kind


@site.page("/")
async def attention(ctx: Context, _: Form) -> Values:
    records, dismissed = (await ctx.mirrored(SKILL_RECORDS)).values(), await dismissals.dismissed(ctx)
    tickets = await rows.tickets(ctx, LAST_DAY)
    began = rows.pressing(rows.errors_of(records, LAST_HOUR, ctx.now()), tickets)
    await rows.add_titles(ctx, began[:_SHOWN])
    breakers = (await ctx.mirrored(BREAKERS)).values()
    circuits = {it.skill: it.view() for it in breakers if it.quarantines}
    pending = {it.ticket.id: it for it in tickets if it.ticket.pending}
    repairs, jobs = (await ctx.mirrored(REPAIRS)).values(), (await ctx.mirrored(JOBS)).values()
    waiting = ("proposed", "needs_review", "blocked", "reverted")
    workers = await worker_states(ctx.bus, ctx.session.replicas.counts())
    stopped = defaultdict(list)  # by workspace, or else one by one
    for worker in (it for it in workers if not it.replicas and dismissals.id_of(it) not in dismissed):
        stopped[worker.workspace or worker.name].append(worker)
    incidents = (it for it in (await ctx.mirrored(INCIDENTS)).values() if it.status == "needs_human")
    proposals = [it for it in (await ctx.mirrored(PROPOSALS)).values() if it.status == "pending"]
    blocked = (it for it in jobs if it.status == "blocked" and not it.commission and it.id not in dismissed)
    groups = {
        "began": began,
        "stopped": list(stopped.values()),
        "quarantined": [(skill, it) for skill, it in sorted(circuits.items()) if it.quarantined],
        "incidents": sorted(incidents, key=lambda it: (it.severity, it.opened)),
        "stranded": [it for it in repairs if _is_stranded(it) and it.event not in dismissed],
        "repairs": [
            it for it in repairs if it.status in waiting and it.ticket_id in pending and not it.is_earlier
        ],
        "proposals": sorted(proposals, key=lambda it: it.ts),
        "jobs": [it for it in jobs if it.status == "awaiting_approval"],
        "blocked": sorted(blocked, key=lambda it: -it.created),
        "evolutions": [
            it for it in (await ctx.mirrored(EVOLUTIONS)).values() if it.recommendedAction and not it.ended
        ],
        "tickets": [it for it in pending.values() if it.priority in ("CRITICAL", "HIGH")],
        "alerts": (await event_log.since(ctx.bus, "alert", ctx.now() - DAY))[::-1],
        "dead": (await streams.extent(ctx.bus, DEAD.name)).messages,
    }
    return {
        **groups,
        "is_quiet": not any(groups.values()),
        "shown": _SHOWN,
        "skills": len(records),
        "lessons": await ctx.mirrored(LESSONS) if proposals else {},
        "worker_ids": lambda workers: " ".join(map(dismissals.id_of, workers)),
    }


def _is_stranded(repair: Repair) -> bool:
    """Return whether a fix is still merged although it should be out, or its deployment failed."""
    return repair.status in ("applied", "reverting") and not repair.step and bool(repair.reason)


@site.action("/dismissals")
async def dismiss(ctx: Context, form: Form) -> None:
    for id in form.get("ids", "").split():
        await dismissals.dismiss(ctx, id)
