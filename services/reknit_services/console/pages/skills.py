"""Skills, with their calls, latency and errors over a range of time."""

from collections import Counter
from contextlib import suppress

from reknit.errors import Stalled
from reknit.model.circuits import RESET
from reknit.model.ledger import SkillRecord, WhichSkill
from reknit.model.reliability import CORRELATE, Correlation
from reknit.model.tickets import TICKETS
from reknit.model.timeline import LAST_DAY
from reknit.runtime import Context
from reknit_services.common import skill_queries
from reknit_services.console import rows
from reknit_services.console.lists import listing, range_in
from reknit_services.console.web import Form, Site, Values, ask

site = Site()


@site.page("/skills")
async def skills(ctx: Context, query: Form) -> Values:
    span = range_in(query) or LAST_DAY
    shown = listing(
        await rows.skills(ctx, span),
        query,
        text=lambda it: f"{it.record.skill} {it.record.project or ''}",
        filters={
            "status": lambda it: it.summary.status,
            "project": lambda it: it.record.project,
            "env": lambda it: it.record.env,
            "fault": lambda it: [each.error.fault for each in it.errors],
            "node": lambda it: [
                *it.record.nodes,
                *(node for each in it.errors for node in each.spread.nodes),
            ],
        },
        columns={
            "Skill": lambda it: it.record.skill,
            "Status": lambda it: -it.summary.urgency[0],
            "Trend": lambda it: [-part for part in it.urgency],
            "Calls": lambda it: it.calls,
            "Failures": lambda it: it.failures,
            "Rate": lambda it: it.failure_rate,
            "p95": lambda it: ms.p95 if (ms := it.latency) else 0,
            "Tickets": lambda it: it.summary.open_tickets,
            "Last call": lambda it: it.record.last_call,
        },
        counted=span,
    )
    await rows.add_titles(ctx, [it.worst for it in shown.rows if it.worst and it.worst.trend])
    return {"list": shown}


@site.page("/skills/{name}")
async def skill(ctx: Context, query: Form, name: str) -> Values:
    correlations: list[Correlation] = []
    with suppress(Stalled):
        correlations = await ctx.call(CORRELATE, WhichSkill(name), timeout=2)
    health, record = await skill_queries.health(ctx, name), await skill_queries.skill_record(ctx, name)
    row = rows.SkillRow(record, health, range_in(query) or LAST_DAY, ctx.now())
    errors = [rows.ErrorRow(record, key, row.span, row.now) for key in record.errors]
    errors = sorted(errors, key=lambda it: (it.urgency, -it.error.last_seen))[: max(len(health.errors), 50)]
    await rows.add_titles(ctx, errors)
    return {
        "key": name,
        "health": health,
        "row": row,
        "errors": errors,
        "places": {
            "Version": _places(record, "versions", record.version_successes),
            "Node": _places(record, "nodes", record.node_successes),
        },
        "tickets": {ticket.fingerprint: ticket for ticket in await ctx.scan(TICKETS, name)},
        "correlations": correlations,
    }


def _places(record: SkillRecord, split: str, successes: dict[str, float]) -> list[tuple[str, int, float]]:
    """Return each version or node with its failures and its last success, those that fail first."""
    failures = Counter[str]()
    for error in record.errors.values():
        if error.spread and error.fault != "caller":
            failures.update(getattr(error.spread, split))
    found = [(name, failures[name], successes.get(name, 0)) for name in {*failures, *successes}]
    return sorted(found, key=lambda it: (-it[1], it[0]))


@site.action("/skills/{name}/reset")
async def reset(ctx: Context, _: Form, name: str) -> None:
    await ask(ctx, "breaker", RESET, WhichSkill(name))
