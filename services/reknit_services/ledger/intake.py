"""Storing a skill's calls. The evidence goes first, so that whoever hears of an error can read it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import msgspec

from reknit import limits, tasks
from reknit.errors import Full, Rejected
from reknit.model.calls import Call
from reknit.model.change import Change, Message, Position
from reknit.model.ledger import ACCOUNTS, EVIDENCE, SAMPLES, Account
from reknit.runtime import Context
from reknit.scrub import scrub
from reknit_services.ledger.rules import counting, errors, occurrences, receipts
from reknit_services.ledger.rules.occurrences import Occurrence

Piece = Message[list[Call]]

# Both numbers are part of the stored format, since an account's position names a piece.
_PIECE = 200
_PIECES_IN_A_MESSAGE = 1024

_CALLS_AT_ONCE = 1000
_FAILURES_AT_ONCE = 200


class _Overtaken(Exception):
    """Another replica archived receipts after ours were looked up."""


async def take(ctx: Context, messages: Sequence[Piece]) -> None:
    for pieces in _portions(messages):
        while True:
            try:
                await _store(ctx, pieces)
                break
            except _Overtaken:
                continue


def _portions(messages: Sequence[Piece]) -> Iterator[list[Piece]]:
    """As much as may be entered in one step, if the account and its digest are to fit in a message."""
    portion: list[Piece] = []
    calls = failures = 0
    for message in messages:
        reader, epoch, seq = message.position
        arrived = message.arrived
        for call in message.body:
            if call.ts is None or float(call.ts) > arrived:
                call.ts = arrived
            failures += not call.ok
        for number, start in enumerate(range(0, len(message.body), _PIECE)):
            position = Position(reader, epoch, seq * _PIECES_IN_A_MESSAGE + number)
            portion.append(Message(message.name, message.body[start : start + _PIECE], arrived, position))
            calls += len(portion[-1].body)
            if calls >= _CALLS_AT_ONCE or failures >= _FAILURES_AT_ONCE:
                yield portion
                portion, calls = [], 0
                failures = sum(not call.ok for call in message.body[start + _PIECE :])
    if portion:
        yield portion


async def _store(ctx: Context, pieces: list[Piece]) -> None:
    skill, now = pieces[0].name, ctx.now()
    calls = [call for piece in pieces for call in piece.body]
    before = await ctx.get(ACCOUNTS, skill) or Account(skill)
    archived = await _archived_receipts(ctx, before, calls)
    calls = receipts.unseen(before, calls, archived)

    found = {
        id(call): occurrences.examine(before, call, ctx.settings, ctx.redactor)
        for call in calls
        if not call.ok
    }
    samples = {
        id(call): scrub(msgspec.structs.replace(call), ctx.redactor, keep_input=True)
        for call in counting.to_sample(before, calls, now)
        if ctx.settings.for_skill(skill, call.config).capture_inputs
    }

    def enter(account: Account | None, unread: Sequence[Piece]) -> Change[Account]:
        account = account or Account(skill)
        if account.archived != before.archived:
            raise _Overtaken
        fresh = receipts.unseen(account, [call for piece in unread for call in piece.body], archived)
        return counting.count(account, fresh, counting.Batch(found, samples, now), ctx.settings)

    try:
        if not before.calls:  # take its place first, so that a name over the limit leaves nothing behind
            await ctx.update(ACCOUNTS, skill, lambda account: None if account else Change(Account(skill)))
    except Full as full:
        if "maximum messages" not in str(full):
            raise
        raise Rejected(f"the bus already has {limits.SKILLS:,} skills, which is the limit") from None
    await _keep_evidence(ctx, before, list(found.values()))
    if samples:
        await ctx.update(SAMPLES, skill, partial(occurrences.keep_samples, calls=samples.values()))
    if after := await ctx.fold(ACCOUNTS, skill, pieces, enter):
        evicted = {*before.errors, *(each.fingerprint for each in found.values())} - set(after.errors)
        await discard_evidence(ctx, skill, evicted)
        await _archive_receipts(ctx, after)


async def _keep_evidence(ctx: Context, account: Account, found: list[Occurrence]) -> None:
    groups: dict[str, list[Occurrence]] = defaultdict(list)
    for occurrence in found:
        if not occurrence.call.unlisted:
            groups[occurrence.fingerprint].append(occurrence)
    check_at = ctx.now() + errors.retention(account, ctx.settings)
    keep = partial(occurrences.keep_evidence, skill=account.skill, check_at=check_at)
    await tasks.each(
        ctx.update(EVIDENCE, (account.skill, fingerprint), partial(keep, occurrences=group))
        for fingerprint, group in groups.items()
    )


async def discard_evidence(ctx: Context, skill: str, fingerprints: set[str]) -> None:
    await tasks.each(ctx.delete(EVIDENCE, (skill, fingerprint)) for fingerprint in fingerprints)


async def _archived_receipts(ctx: Context, account: Account, calls: list[Call]) -> dict[str, str]:
    archived: dict[str, str] = {}

    async def look_up(page: str) -> None:
        if stored := await ctx.get(receipts.ARCHIVE, (account.skill, page)):
            archived[page] = stored.bits

    if account.archived:
        pages = set(filter(None, map(receipts.page_of, calls))) - set(account.receipts)
        await tasks.each(map(look_up, pages))
    return archived


async def _archive_receipts(ctx: Context, account: Account) -> None:
    if surplus := receipts.surplus(account):
        expires_at = ctx.now() + errors.retention(account, ctx.settings)
        pages = (receipts.Archived((account.skill, page), bits, expires_at) for page, bits in surplus.items())
        await tasks.each(
            ctx.update(receipts.ARCHIVE, page.key, partial(receipts.archive, page=page)) for page in pages
        )
        await ctx.update(ACCOUNTS, account.skill, partial(receipts.drop, archived=surplus))
