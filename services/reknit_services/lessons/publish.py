"""Bringing public keys up to date with the lessons."""

from collections.abc import Iterable, Sequence

from reknit.model.change import Change
from reknit.model.lessons import LESSONS, Lesson
from reknit.runtime import Context
from reknit.util import tasks
from reknit_services.lessons.rules import public_keys
from reknit_services.lessons.rules.public_keys import PUBLIC_KEYS, KeyName, PublicKey


async def refresh(ctx: Context, keys: Iterable[KeyName], successes: Sequence[Lesson] = ()) -> None:
    await tasks.each((_refresh(ctx, key, successes) for key in set(keys)), at_once=8)


async def _refresh(ctx: Context, key: KeyName, successes: Sequence[Lesson]) -> None:
    entries = [success.entry() for success in successes if key.holds(success)]
    is_behind = True

    def update(stored: PublicKey | None) -> Change[PublicKey] | None:
        nonlocal is_behind  # of another replica, whose newer list must not be overwritten
        is_behind = stored is not None and stored.as_of > known.as_of
        return None if is_behind else public_keys.update(stored, key, known.records, known.as_of, entries)

    while is_behind:
        known = await ctx.mirror(LESSONS)
        await ctx.update(PUBLIC_KEYS, key, update)


async def unlist(ctx: Context, lesson: str) -> None:
    """Refresh every key that shows a lesson."""
    await refresh(ctx, [stored.place for stored in await ctx.scan(PUBLIC_KEYS) if lesson in stored.listed])


async def plain_success(ctx: Context, id: str) -> Lesson | None:
    """Find a plain success by id. These are stored only in the keys that list them."""
    found = (entry for stored in await ctx.scan(PUBLIC_KEYS) for entry in stored.successes if entry.id == id)
    return next(map(public_keys.as_lesson, found), None)
