"""Handling the end of an attempt: rule on it first, since an order is waiting, and then learn."""

import asyncio
import random
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from reknit.diagnosis import ALGORITHM
from reknit.errors import Stalled
from reknit.model.change import Position
from reknit.model.incidents import INCIDENTS, Incident, RecognisedFailure
from reknit.model.nodes import LIST_NODES, NODES, NodeQuery, NodeState
from reknit.model.orders import ORDERS, as_text
from reknit.model.outcomes import AttemptEnded
from reknit.model.recovery import AGENTS, PATTERNS, Pattern
from reknit.runtime import Context
from reknit.util.text import trim
from reknit_services.common.skill_queries import unquarantined
from reknit_services.recovery.rules import agents, failures, incidents, patterns, retry_budget
from reknit_services.recovery.rules.next_attempt import FleetState
from reknit_services.recovery.rules.retry_budget import BUDGET

_RESULT_BYTES = 2000


async def handle(ctx: Context, ended: AttemptEnded, position: Position) -> None:
    failure = None if ended.outcome == "completed" else await _recognise(ctx, ended)
    incident = await _rule(ctx, ended, failure, position)
    if ended.agent:
        rule = partial(agents.record, ended=ended, failure=failure, incident=incident)
        await ctx.update(AGENTS, ended.agent, rule)
    if incident is None:
        return
    step = next(step for step in incident.steps if step.attempt == ended.attempt)
    for involved in patterns.involved(incident, step):
        learn = partial(patterns.learn, failure=involved, incident=incident, step=step)
        await ctx.update(PATTERNS, involved.pattern, learn, once=position)
    if incident.status == "recovering":
        per_minute = ctx.settings.recovery.retries_per_minute
        spend = partial(retry_budget.spend, per_minute=per_minute, now=ctx.now())
        await ctx.update(BUDGET, retry_budget.KEY, spend, once=position)


async def _recognise(ctx: Context, ended: AttemptEnded) -> RecognisedFailure:
    """Match a failure to a pattern. One that algorithm 1 named keeps its id, statistics and edits."""
    failure, former = (failures.recognise(ended, ctx.settings, number) for number in (ALGORITHM, 1))
    is_stored = former.pattern != failure.pattern and await ctx.get(PATTERNS, former.pattern)
    return former if is_stored else failure


def redacted(ctx: Context, result: object) -> str:
    """Return a result or a note, redacted and trimmed for a report."""
    return "" if result is None else trim(as_text(ctx.redactor.value(result)), _RESULT_BYTES)


async def _rule(
    ctx: Context, ended: AttemptEnded, failure: RecognisedFailure | None, position: Position
) -> Incident | None:
    if ended.incident is None:
        return None
    order, nodes, records, spent, known = await asyncio.gather(
        ctx.get(ORDERS, ended.orderId),
        _nodes(ctx),
        ctx.mirrored(AGENTS),
        ctx.get(BUDGET, retry_budget.KEY),
        _pattern_of(ctx, failure),
    )
    if order is None:
        return None
    clear = await unquarantined(ctx, nodes, order.terms.skills)
    fleet = FleetState(
        nodes=nodes,
        barred=frozenset(node.nodeId for node in nodes).difference(node.nodeId for node in clear),
        agents={record.agent: record for record in records.values()},
        settings=ctx.settings.recovery,
        budget_at=retry_budget.next_retry_at(spent, ctx.settings.recovery.retries_per_minute),
        chance=random.random(),
        now=ctx.now(),
    )
    if failure is None:
        result = (
            f"See `reknit order show {order.orderId}`." if order.resultRef else redacted(ctx, order.result)
        )
        rule = partial(incidents.recover, ended=ended, result=result, fleet=fleet)
        return await ctx.update(INCIDENTS, ended.incident, rule, once=position)
    failure = patterns.with_learning(failure, known, fleet.settings, fleet.now)
    fail = partial(incidents.fail, order=order, ended=ended, failure=failure, fleet=fleet)
    return await ctx.update(INCIDENTS, ended.incident, fail, once=position)


async def _nodes(ctx: Context) -> list[NodeState]:
    """Return every node, with the orders that it holds if the dispatcher says so in time."""
    nodes = {
        it.nodeId: replace(it, holding={}) if it.holding else it
        for it in (await ctx.mirrored(NODES)).values()
    }
    with suppress(Stalled):
        nodes |= {it.nodeId: it for it in await ctx.call(LIST_NODES, NodeQuery(busy=True), timeout=1)}
    return list(nodes.values())


async def _pattern_of(ctx: Context, failure: RecognisedFailure | None) -> Pattern | None:
    return await ctx.get(PATTERNS, failure.pattern) if failure else None
