"""The recovery worker: follows failed orders, and serves incidents, patterns and statistics."""

from collections.abc import Callable, Sequence
from functools import partial

from reknit.errors import NotFound
from reknit.model import incidents as incidents_api
from reknit.model import recovery
from reknit.model.change import Change, Message
from reknit.model.events import Event, events
from reknit.model.incidents import INCIDENTS, Incident, IncidentQuery, IncidentRef, Resolution, Retry
from reknit.model.nodes import NODES
from reknit.model.orders import ORDERS, OrderCancelled
from reknit.model.outcomes import AttemptEnded
from reknit.model.places import Nothing
from reknit.model.recovery import AGENTS, PATTERNS, AgentView, Pattern, PatternEdit, PatternView
from reknit.model.streams import EVENTS, INTERNAL
from reknit.runtime import Context, Worker
from reknit_services.recovery import attempts
from reknit_services.recovery.rules import agents, incidents, patterns, stats
from reknit_services.recovery.rules.retry_budget import BUDGET

worker = Worker(
    "recovery", "Decides who tries a failed order next.", owns=[INCIDENTS, PATTERNS, AGENTS, BUDGET]
)
worker.forgets(PATTERNS, AGENTS)
worker.keeps_history(INCIDENTS, lambda incident: not incident.is_open)


@worker.on(events(AttemptEnded, OrderCancelled), name="follow_orders")
async def follow_orders(ctx: Context, message: Message[Event]) -> None:
    match event := message.body:
        case AttemptEnded() if not _is_plain_success(event):
            await attempts.handle(ctx, event, message.position)
        case OrderCancelled(incident=str(incident)):
            await ctx.update(INCIDENTS, incident, partial(incidents.cancel, cancelled=event))


@worker.on_batches(events(AttemptEnded), name="count_successes", at_once=16)
async def count_successes(ctx: Context, messages: Sequence[Message[AttemptEnded]]) -> None:
    """Credit agents with the orders that needed no recovery, apart from failures, which must not wait."""
    for ended in (it.body for it in messages):
        if ended.agent and _is_plain_success(ended) and ended.ts > ctx.now() - agents.RECENT:
            await ctx.update(
                AGENTS, ended.agent, partial(agents.record, ended=ended, failure=None, incident=None)
            )


def _is_plain_success(ended: AttemptEnded) -> bool:
    return ended.outcome == "completed" and ended.incident is None


@worker.serve(incidents_api.LIST_INCIDENTS)
async def list_incidents(ctx: Context, query: IncidentQuery) -> list[Incident]:
    await ctx.caught_up(EVENTS, ctx.worker)
    chosen = [it for it in await ctx.scan(INCIDENTS) if query.status in (None, it.status)]
    return sorted(chosen, key=lambda it: (it.status != "needs_human", -it.opened))[: query.limit]


@worker.serve(incidents_api.SHOW_INCIDENT)
async def show(ctx: Context, request: IncidentRef) -> Incident:
    return await _find(ctx, request.incident_id)


@worker.serve(incidents_api.RETRY_INCIDENT)
async def retry(ctx: Context, request: Retry) -> Incident:
    if request.node and not await ctx.get(NODES, request.node):
        raise NotFound(f"there is no node {request.node!r}")
    note = ctx.redactor.text(request.note)
    return await _apply_decision(ctx, request, lambda it: incidents.retry(it, request.node, note, ctx.now()))


@worker.serve(incidents_api.RESOLVE_INCIDENT)
async def resolve(ctx: Context, request: Resolution) -> Incident:
    shown, note = attempts.redacted(ctx, request.result), ctx.redactor.text(request.note)
    return await _apply_decision(
        ctx, request, lambda it: incidents.resolve(it, request.result, shown, note, ctx.now())
    )


@worker.serve(recovery.RECOVERY_STATS)
async def summarise(ctx: Context, _: Nothing) -> recovery.RecoveryStats:
    await ctx.caught_up(EVENTS, ctx.worker)
    return stats.summarise(await ctx.scan(INCIDENTS), ctx.now())


@worker.serve(recovery.LIST_AGENTS)
async def list_agents(ctx: Context, _: Nothing) -> list[AgentView]:
    await ctx.caught_up(EVENTS, ctx.worker)
    return [agents.view(it, ctx.now()) for it in sorted(await ctx.scan(AGENTS), key=lambda it: it.agent)]


@worker.serve(recovery.LIST_PATTERNS)
async def list_patterns(ctx: Context, _: Nothing) -> list[PatternView]:
    await ctx.caught_up(EVENTS, ctx.worker)
    known = patterns.catalogue(await ctx.scan(PATTERNS), ctx.settings.recovery).values()
    views = (patterns.view(pattern, ctx.settings.recovery) for pattern in known)
    return sorted(views, key=lambda it: (-it.frequency, it.pattern_id))


@worker.serve(recovery.EDIT_PATTERN)
async def edit_pattern(ctx: Context, request: PatternEdit) -> PatternView:
    def edit(stored: Pattern | None) -> Change[Pattern]:
        known = patterns.catalogue([stored] if stored else [], ctx.settings.recovery)
        if request.pattern_id not in known:
            raise NotFound(
                f"there is no pattern {request.pattern_id!r}; `reknit recovery patterns` lists them"
            )
        return patterns.edit(known[request.pattern_id], request, ctx.now())

    edited = await ctx.update(PATTERNS, request.pattern_id, edit)
    assert edited
    return patterns.view(edited, ctx.settings.recovery)


async def _find(ctx: Context, name: str) -> Incident:
    await ctx.caught_up(EVENTS, ctx.worker)
    if incident := await ctx.get(INCIDENTS, name):
        return incident
    order = await ctx.get(ORDERS, name)
    if order and order.incident and (incident := await ctx.get(INCIDENTS, order.incident)):
        return incident
    raise NotFound(f"there is no incident {name!r}")


async def _apply_decision(
    ctx: Context, request: IncidentRef, rule: Callable[[Incident], Change[Incident]]
) -> Incident:
    """Apply a person's decision, and answer once the order shows it."""
    found = await _find(ctx, request.incident_id)
    changed = await ctx.amend(INCIDENTS, found.incident_id, rule)
    await ctx.caught_up(INTERNAL, "dispatcher")
    return changed or found
