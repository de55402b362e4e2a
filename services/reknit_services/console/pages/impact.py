"""What reknit did for the fleet in the last week, beside what it cost."""

from typing import NamedTuple

from reknit.model.costs import LIST_COSTS, CostQuery, CostRow
from reknit.model.incidents import INCIDENTS
from reknit.model.jobs import JOBS
from reknit.model.ledger import SKILL_RECORDS
from reknit.model.repairs import REPAIRS
from reknit.model.timeline import start_of
from reknit.model.usage_notes import USAGE_NOTES
from reknit.runtime import Context
from reknit.util.times import DAY
from reknit_services.console import slow_answers
from reknit_services.console.web import Form, Site, Values

site = Site()

_DAYS = 7
_CHARS_IN_A_TOKEN = 4


class Spending(NamedTuple):
    by_role: list[CostRow]
    as_of: float


async def _spending(ctx: Context) -> Spending:
    query = CostQuery(by="role", days=_DAYS, limit=1000)
    return Spending(await ctx.call(LIST_COSTS, query, timeout=120), ctx.now())


@site.page("/impact")
async def impact(ctx: Context, _: Form) -> Values:
    since = start_of(ctx.now(), DAY) - (_DAYS - 1) * DAY
    records = (await ctx.mirrored(SKILL_RECORDS)).values()
    incidents = [it for it in (await ctx.mirrored(INCIDENTS)).values() if it.opened >= since]
    repairs = [it for it in (await ctx.mirrored(REPAIRS)).values() if it.changed_at >= since]
    jobs = [it for it in (await ctx.mirrored(JOBS)).values() if it.created >= since]
    effects = [note.effect for it in (await ctx.mirrored(USAGE_NOTES)).values() for note in it.notes]
    spending = await slow_answers.latest(ctx, _spending)
    totals = spending.by_role if spending else []
    reported = [it for it in totals if it.source == "reports"]
    tokens = sum(it.input_tokens + it.output_tokens for it in reported)
    lesson_chars, cost = sum(it.lesson_chars for it in reported), sum(it.cost for it in reported)
    lesson_tokens = round(lesson_chars / _CHARS_IN_A_TOKEN)
    return {
        "since": since,
        "refused": sum(
            period.refused for it in records if it.refused for at, period in it.periods.items() if at >= since
        ),
        "failed_orders": len(incidents),
        "recovered": sum(it.status == "recovered" and not it.escalated for it in incidents),
        "notes": len(effects),
        "not_repeated": max(
            round(sum(it.before.share * it.after.calls - it.after.failures for it in effects)), 0
        ),
        "verified": sum(it.verified for it in repairs),
        "reverted": sum(it.status == "reverted" for it in repairs),
        "spending": spending,
        "spent": [it for it in totals if it.cost or it.input_tokens or it.output_tokens],
        "has_costs_worker": ctx.session.replicas.is_alive("costs"),
        "lesson_chars": lesson_chars,
        "lesson_tokens": lesson_tokens,
        "lesson_cost": lesson_tokens * cost / tokens if tokens and cost else None,
        "coder_cost": sum(it.cost for it in jobs),
        "coder_runs": sum(it.runs for it in jobs),
    }
