"""The ledger worker: counts calls, prunes errors, and applies operators' corrections."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from reknit.errors import Rejected
from reknit.model import ledger
from reknit.model.calls import SKILL_CALLS
from reknit.model.change import Change, Effect
from reknit.model.health import EXPLAIN, HEALTH, Explained, Health
from reknit.model.ledger import EVIDENCE, SAMPLES, SKILL_RECORDS, Evidence, Merge, Pruned, SkillRecord
from reknit.model.places import Nothing
from reknit.model.streams import CALLS
from reknit.runtime import Context, Worker
from reknit.settings import Settings
from reknit.util.times import HOUR
from reknit_services.common import skill_queries
from reknit_services.ledger import ingest
from reknit_services.ledger.rules import errors, occurrences
from reknit_services.ledger.rules.deduplication import ARCHIVE

worker = Worker(
    "ledger", "Classifies, fingerprints and counts calls.", owns=[SKILL_RECORDS, EVIDENCE, SAMPLES, ARCHIVE]
)
worker.forgets(ARCHIVE)
worker.on_batches(SKILL_CALLS, name="count")(ingest.store_calls)


@worker.on_due(SKILL_RECORDS)
async def prune_record(ctx: Context, record: SkillRecord) -> None:
    await _prune(ctx, record)


@worker.on_due(EVIDENCE)
async def check_evidence(ctx: Context, evidence: Evidence) -> None:
    """Delete evidence whose error is gone, which a killed worker may have left behind."""
    record = await ctx.get(SKILL_RECORDS, evidence.skill)
    if record is None or evidence.fingerprint not in record.errors:
        await ingest.discard_evidence(ctx, evidence.skill, {evidence.fingerprint})
        return
    later = ctx.now() + errors.retention(record, ctx.settings)
    key = evidence.skill, evidence.fingerprint
    await ctx.amend(EVIDENCE, key, lambda kept: Change(replace(kept, check_at=later)))


@worker.serve(HEALTH)
async def health(ctx: Context, request: ledger.WhichSkill) -> Health:
    await skill_queries.wait_for_calls(ctx)
    return await skill_queries.health(ctx, await skill_queries.key_of(ctx, request))


@worker.serve(ledger.PRUNE)
async def prune(ctx: Context, _: Nothing) -> Pruned:
    await ctx.caught_up(CALLS, "ledger")
    return Pruned(sum([await _prune(ctx, it) for it in await ctx.scan(SKILL_RECORDS) if it.errors]))


@worker.serve(EXPLAIN)
async def explain(ctx: Context, request: ledger.OfError) -> Explained:
    evidence = await skill_queries.evidence(ctx, request.fingerprint)
    record = await skill_queries.skill_record(ctx, evidence.skill)
    return occurrences.explained(record, evidence, ctx.settings)


@worker.serve(ledger.RECLASSIFY)
async def reclassify(ctx: Context, request: ledger.Reclassify) -> Nothing:
    if not (request.error_class or request.fault):
        raise Rejected("give `error_class`, `fault` or both")
    evidence = await skill_queries.evidence(ctx, request.fingerprint)
    found = evidence.fingerprint

    def rule(record: SkillRecord) -> Change[SkillRecord]:
        events: list[Effect] = []
        if request.error_class:
            events.append(errors.reclassify(record, found, request.error_class))
        verdict = occurrences.blame_of(record, evidence, ctx.settings)
        if request.fault:
            return Change(record, *events, errors.overrule(record, found, request.fault, verdict))
        return Change(record, *events, *errors.rejudge(record, found, verdict))

    await _change(ctx, evidence.skill, rule)
    return Nothing()


@worker.every(HOUR)
async def judge_stored_errors(ctx: Context) -> None:
    """Give a fault to the errors that the first release stored, which have none."""
    for record in await ctx.scan(SKILL_RECORDS):
        if any(entry.blame is None for entry in record.errors.values()):
            kept = await ctx.scan(EVIDENCE, record.skill)
            await ctx.amend(
                SKILL_RECORDS, record.skill, partial(_judge_stored, kept=kept, settings=ctx.settings)
            )


def _judge_stored(record: SkillRecord, kept: list[Evidence], settings: Settings) -> Change[SkillRecord]:
    events = []
    for evidence in kept:
        if (entry := record.errors.get(evidence.fingerprint)) and entry.blame is None:
            verdict = occurrences.blame_of(record, evidence, settings)
            events += errors.rejudge(record, evidence.fingerprint, verdict)
    return Change(record, *events)


@worker.serve(ledger.MERGE)
async def merge(ctx: Context, request: Merge) -> Nothing:
    gone = await skill_queries.evidence(ctx, request.fingerprint)
    kept = await skill_queries.evidence(ctx, request.into)
    if gone.skill != kept.skill:
        raise Rejected(f"those errors belong to different skills: {gone.skill} and {kept.skill}")
    await ctx.amend(
        EVIDENCE,
        (kept.skill, kept.fingerprint),
        lambda stored: Change(replace(stored, inputs=occurrences.best(stored.inputs + gone.inputs))),
    )
    await _change(ctx, gone.skill, lambda record: errors.merge(record, gone.fingerprint, kept.fingerprint))
    return Nothing()


async def _prune(ctx: Context, record: SkillRecord) -> int:
    is_quarantined = await skill_queries.is_quarantined(ctx, record.skill)
    rule = partial(errors.prune, settings=ctx.settings, now=ctx.now(), is_quarantined=is_quarantined)
    return await _change(ctx, record.skill, rule)


async def _change(ctx: Context, skill: str, rule: Callable[[SkillRecord], Change[SkillRecord]]) -> int:
    """Apply a rule, and return how many errors it removed."""
    before = await skill_queries.skill_record(ctx, skill)
    after = await ctx.amend(SKILL_RECORDS, skill, rule)
    gone = set(before.errors) - set(after.errors if after else ())
    await ingest.discard_evidence(ctx, skill, gone)
    return len(gone)
