"""Keeping lessons embedded, off the fast path, for an operator who has set `embeddings`."""

import asyncio
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from reknit.errors import SettingsError
from reknit.learning import library
from reknit.learning.meanings import Meanings, located
from reknit.learning.ranking import Closeness
from reknit.runtime import Context
from reknit.runtime.context import Session
from reknit.runtime.job import Started

_AT_ONCE = 100
_PAUSE = 0.5

_models: WeakKeyDictionary[Session, Meanings] = WeakKeyDictionary()


async def closeness(ctx: Context, task: str) -> Closeness | None:
    """None while there is no model, and ranking goes by words alone."""
    meanings = _models.get(ctx.session)
    return await asyncio.to_thread(meanings.closeness, task) if meanings else None


@dataclass(frozen=True)
class Study:
    name: str = "study"

    async def run(self, ctx: Context, started: Started) -> None:
        started()
        try:
            if model := ctx.settings.lessons.embeddings:
                _models[ctx.session] = await asyncio.to_thread(Meanings, located(model, ctx.workspace))
                await _follow(ctx, _models[ctx.session])
        except SettingsError as error:
            ctx.log.warning("lessons are ranked by their words alone", reason=str(error))
        await asyncio.Future()


async def _follow(ctx: Context, meanings: Meanings) -> None:
    studied = None
    while True:
        lessons = (await library.current(ctx.bus)).lessons
        if lessons is studied:
            await asyncio.sleep(_PAUSE)
            continue
        active = [lesson for lesson in lessons.values() if lesson.status == "active"]
        if await asyncio.to_thread(meanings.study, active, _AT_ONCE):
            studied = lessons
            await asyncio.sleep(_PAUSE)
