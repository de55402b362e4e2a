"""Errors, whether or not they have a ticket."""

from reknit.model.ledger import EVIDENCE, RECLASSIFY, SKILL_RECORDS, Reclassify
from reknit.model.tickets import TICKETS
from reknit.model.timeline import LAST_DAY, LAST_HOUR, LAST_WEEK
from reknit.runtime import Context
from reknit.util import codec
from reknit_services.common import skill_queries
from reknit_services.console import rows
from reknit_services.console.lists import listing, range_in
from reknit_services.console.web import Form, Site, Values, ask, found

site = Site()


@site.page("/errors")
async def errors(ctx: Context, query: Form) -> Values:
    span = range_in(query) or LAST_DAY
    shown = listing(
        rows.errors_of((await ctx.mirrored(SKILL_RECORDS)).values(), span, ctx.now()),
        query,
        text=lambda it: f"{it.fingerprint} {it.record.skill} {it.title} {' '.join(it.spread.versions)}",
        filters={
            "trend": lambda it: it.trend,
            "project": lambda it: it.record.project,
            "env": lambda it: it.record.env,
            "fault": lambda it: it.error.fault,
            "node": lambda it: it.spread.nodes,
        },
        columns={
            "Error": lambda it: it.title,
            "Skill": lambda it: it.record.skill,
            "Trend": lambda it: [-part for part in it.urgency],
            "Fault": lambda it: it.error.fault,
            "Count": lambda it: it.count,
            "First seen": lambda it: it.error.first_seen,
            "Last seen": lambda it: it.error.last_seen,
        },
        counted=span,
    )
    await rows.add_titles(ctx, shown.rows)
    return {"list": shown}


@site.page("/errors/{fingerprint}")
async def error(ctx: Context, query: Form, fingerprint: str) -> Values:
    skill = found(await ctx.find(EVIDENCE, fingerprint), "error").skill
    health = await skill_queries.health(ctx, skill, also=fingerprint)
    record, now = await skill_queries.skill_record(ctx, skill), ctx.now()
    began = found(record.errors.get(fingerprint), "error").first_seen
    fitting = next((it for it in (LAST_HOUR, LAST_DAY) if began >= now - it.seconds), LAST_WEEK)
    return {
        "error": found(next((it for it in health.errors if it.fingerprint == fingerprint), None), "error"),
        "row": rows.ErrorRow(record, fingerprint, range_in(query) or fitting, now),
        "health": health,
        "ticket": await ctx.get(TICKETS, (skill, fingerprint)),
    }


@site.action("/errors/{fingerprint}/fault")
async def overrule(ctx: Context, form: Form, fingerprint: str) -> None:
    ruling = codec.convert({"fingerprint": fingerprint, "fault": form.get("fault")}, Reclassify)
    await ask(ctx, "ledger", RECLASSIFY, ruling)
    await skill_queries.wait_for_calls(ctx)  # so that the page shows what became of its ticket
