"""Storing a skill's calls. The evidence goes first, so that whoever hears of an error can read it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from reknit import limits
from reknit.bus import streams
from reknit.diagnosis import is_control_flow
from reknit.errors import Full, Rejected
from reknit.model.calls import Call
from reknit.model.change import Change, Message, Position
from reknit.model.ledger import EVIDENCE, SAMPLES, SKILL_RECORDS, SkillRecord
from reknit.runtime import Context
from reknit.settings.labels import Labels
from reknit.util import tasks
from reknit_services.ledger.rules import call_counts, deduplication, errors, occurrences
from reknit_services.ledger.rules.occurrences import Occurrence

Piece = Message[list[Call]]

# Both numbers are part of the stored format, since a record's position names a piece.
_PIECE = 200
_PIECES_IN_A_MESSAGE = 1024

_CALLS_AT_ONCE = 1000
_FAILURES_AT_ONCE = 25  # diagnosing them holds up every other skill


async def store_calls(ctx: Context, messages: Sequence[Piece]) -> None:
    for pieces in _portions(messages):
        await _store_by_labels(ctx, pieces)


async def _store_by_labels(ctx: Context, pieces: list[Piece]) -> None:
    """Count each call in the record of its own project and environment."""
    skill, holder = pieces[0].name, None
    present = {Labels.of(call) for piece in pieces for call in piece.body if call.project or call.env}
    if any(not call.env for piece in pieces for call in piece.body):
        record = await _store(ctx, skill, Labels(), pieces)
        holder = record.project if record else None
    for labels in present:
        if (key := labels.key(skill, holder)) != skill:
            await _store(ctx, key, labels, pieces)


def _own_calls(record: SkillRecord, labels: Labels, calls: list[Call]) -> list[Call]:
    """Return a record's share of some calls. The first project to use a plain name comes to hold it."""
    if any(labels):
        return [call for call in calls if Labels.of(call) == labels]
    calls = [call for call in calls if not call.env]
    record.project = record.project or next((call.project for call in calls if call.project), None)
    return [call for call in calls if not call.project or call.project == record.project]


def _portions(messages: Sequence[Piece]) -> Iterator[list[Piece]]:
    """Split calls into portions small enough that the record and its batch fit in one message."""
    portion: list[Piece] = []
    calls = failures = 0
    for message in messages:
        name, arrived, (reader, epoch, seq) = message.name, message.arrived, message.position
        second = arrived // 1  # a `ts` cut to this would seem older than a reset or success just before it
        for start in range(0, len(message.body), _PIECE):
            piece = message.body[start : start + _PIECE]
            for call in piece:
                if call.ts is None or call.ts > arrived or call.ts == second:  # type: ignore[operator]
                    call.ts = arrived
                failures += not call.ok
            position = Position(reader, epoch, seq * _PIECES_IN_A_MESSAGE + start // _PIECE)
            portion.append(Message(name, piece, arrived, position))
            calls += len(piece)
            if calls >= _CALLS_AT_ONCE or failures >= _FAILURES_AT_ONCE:
                yield portion
                portion, calls, failures = [], 0, 0
    if portion:
        yield portion


async def _store(ctx: Context, skill: str, labels: Labels, pieces: list[Piece]) -> SkillRecord | None:
    with_evidence: set[str] = set()

    async def enter(stored: SkillRecord | None, unread: Sequence[Piece]) -> Change[SkillRecord] | None:
        record = stored or SkillRecord(skill, *labels)
        if not (calls := _own_calls(record, labels, [call for piece in unread for call in piece.body])):
            return None
        calls = [call for call in calls if call.ok or not is_control_flow(call.error_type or "")]
        calls = deduplication.unseen(record, calls, await _archived_receipts(ctx, record, calls))
        batch = call_counts.prepare(record, calls, ctx.settings, ctx.redactor, ctx.now())
        with_evidence.update(record.errors, (each.fingerprint for each in batch.occurrences.values()))
        await _keep_evidence(ctx, record, list(batch.occurrences.values()))
        if batch.samples:
            await ctx.update(SAMPLES, skill, partial(occurrences.keep_samples, calls=batch.samples.values()))
        return call_counts.count(record, calls, batch, ctx.settings)

    try:
        after = await ctx.fold(SKILL_RECORDS, skill, pieces, enter)
    except Full:
        if await ctx.get(SKILL_RECORDS, skill) or await _has_room_for_a_skill(ctx):
            raise
        await discard_evidence(ctx, skill, with_evidence)
        await ctx.delete(SAMPLES, skill)
        raise Rejected(f"the bus already has {limits.SKILLS:,} skills, which is the limit") from None
    if after:
        await discard_evidence(ctx, skill, with_evidence - set(after.errors))
        await _archive_receipts(ctx, after)
    return after


async def _has_room_for_a_skill(ctx: Context) -> bool:
    held = await streams.extent(ctx.bus, SKILL_RECORDS.stream)
    return held.messages < held.limit


async def _keep_evidence(ctx: Context, record: SkillRecord, found: list[Occurrence]) -> None:
    groups: dict[str, list[Occurrence]] = defaultdict(list)
    for occurrence in found:
        if not occurrence.call.unlisted:
            groups[occurrence.fingerprint].append(occurrence)
    check_at = ctx.now() + errors.retention(record, ctx.settings)
    keep = partial(occurrences.keep_evidence, skill=record.skill, check_at=check_at)
    await tasks.each(
        ctx.update(EVIDENCE, (record.skill, fingerprint), partial(keep, occurrences=group))
        for fingerprint, group in groups.items()
    )


async def discard_evidence(ctx: Context, skill: str, fingerprints: set[str]) -> None:
    await tasks.each(ctx.delete(EVIDENCE, (skill, fingerprint)) for fingerprint in fingerprints)


async def _archived_receipts(ctx: Context, record: SkillRecord, calls: list[Call]) -> dict[str, str]:
    archived: dict[str, str] = {}

    async def look_up(page: str) -> None:
        if stored := await ctx.get(deduplication.ARCHIVE, (record.skill, page)):
            archived[page] = stored.bits

    if record.archived:
        pages = set(filter(None, map(deduplication.page_of, calls))) - set(record.receipts)
        await tasks.each(map(look_up, pages))
    return archived


async def _archive_receipts(ctx: Context, record: SkillRecord) -> None:
    if surplus := deduplication.surplus(record):
        expires_at = ctx.now() + errors.retention(record, ctx.settings)
        pages = (
            deduplication.Archived((record.skill, page), bits, expires_at) for page, bits in surplus.items()
        )
        await tasks.each(
            ctx.update(deduplication.ARCHIVE, page.key, partial(deduplication.archive, page=page))
            for page in pages
        )
        await ctx.update(SKILL_RECORDS, record.skill, partial(deduplication.drop, archived=surplus))
