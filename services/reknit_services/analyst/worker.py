"""The analyst worker: reliability reports, velocity alerts and input correlations."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from reknit.errors import NotFound
from reknit.model.change import Message
from reknit.model.ledger import CALL_BATCHES, SKILL_RECORDS, CallBatch, Selection, WhichSkill
from reknit.model.reliability import CORRELATE, REPORT, Correlation, ReliabilityReport
from reknit.runtime import Context, Worker
from reknit_services.analyst import rules
from reknit_services.analyst.rules import ANALYSES
from reknit_services.common import skill_queries

worker = Worker("analyst", "Reports on reliability, and raises velocity alerts.", owns=[ANALYSES])


@worker.on_batches(CALL_BATCHES, name="analyse")
async def analyse(ctx: Context, batches: Sequence[Message[CallBatch]]) -> None:
    skill = batches[0].name
    relevant = [batch for batch in batches if batch.body.failures or batch.body.passing]
    if relevant and (record := await ctx.get(SKILL_RECORDS, skill)):
        await ctx.fold(ANALYSES, skill, relevant, partial(rules.add_batches, record=record, now=ctx.now()))


@worker.every(60)
async def refresh_mirrors(ctx: Context) -> None:
    """Keep the mirrored tables current, so that a report has only the latest changes to read."""
    await skill_queries.mirrored_records(ctx)


@worker.serve(REPORT)
async def report(ctx: Context, selection: Selection) -> ReliabilityReport:
    await skill_queries.wait_for_calls(ctx)
    return rules.report(await skill_queries.summaries(ctx, selection), ctx.now())


@worker.serve(CORRELATE)
async def correlate(ctx: Context, request: WhichSkill) -> list[Correlation]:
    await skill_queries.wait_for_calls(ctx)
    with suppress(NotFound):
        return rules.correlations(await ctx.get(ANALYSES, await skill_queries.key_of(ctx, request)))
    return []
