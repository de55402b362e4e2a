"""Bringing public keys up to date with the lessons."""

from collections.abc import Iterable, Sequence

from reknit.model.change import Change
from reknit.model.lessons import LESSONS, Lesson
from reknit.runtime import Context
from reknit.util import tasks
from reknit_services.lessons.rules import public_keys
from reknit_services.lessons.rules.public_keys import PUBLIC_KEYS, KeyName, PublicKey


async def restock(ctx: Context, places: Iterable[KeyName], successes: Sequence[Lesson] = ()) -> None:
    await tasks.each((_restock(ctx, place, successes) for place in set(places)), at_once=8)


async def _restock(ctx: Context, place: KeyName, successes: Sequence[Lesson]) -> None:
    entries = [success.entry() for success in successes if place.holds(success)]
    is_behind = True

    def stock(shelf: PublicKey | None) -> Change[PublicKey] | None:
        nonlocal is_behind  # of another replica, whose newer list must not be overwritten
        is_behind = shelf is not None and shelf.as_of > known.as_of
        return None if is_behind else public_keys.stock(shelf, place, known.records, known.as_of, entries)

    while is_behind:
        known = await ctx.mirror(LESSONS)
        await ctx.update(PUBLIC_KEYS, place, stock)


async def unlist(ctx: Context, lesson: str) -> None:
    """Refresh every key that shows a lesson."""
    await restock(ctx, [shelf.place for shelf in await ctx.scan(PUBLIC_KEYS) if lesson in shelf.listed])


async def plain_success(ctx: Context, id: str) -> Lesson | None:
    """Find a plain success by id. These are stored only in the keys that list them."""
    found = (entry for shelf in await ctx.scan(PUBLIC_KEYS) for entry in shelf.successes if entry.id == id)
    return next(map(public_keys.as_lesson, found), None)
