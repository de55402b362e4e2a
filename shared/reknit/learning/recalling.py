"""A worker's way to the lessons for a task, by the workspace's settings."""

import asyncio
from collections.abc import Collection

from reknit.learning import briefing, meanings
from reknit.learning.meanings import BRIEFLY, Meanings
from reknit.model.lessons import LESSONS, Lesson
from reknit.runtime import Context


def model(ctx: Context) -> Meanings | None:
    return meanings.chosen(ctx.settings.lessons.embeddings, ctx.workspace)


def prepare(ctx: Context, lessons: Collection[Lesson]) -> None:
    """Start on new lessons before a task needs them. With only a few, all are told and no model is loaded."""
    active = [lesson for lesson in lessons if lesson.status == "active"]
    if len(active) > briefing.AT_LEAST and (known := model(ctx)):
        known.study(active)


async def for_task(
    ctx: Context,
    task: str,
    *,
    role: str | None,
    node: str,
    among: Collection[Lesson] | None = None,
    patience: float = BRIEFLY,
) -> list[Lesson]:
    lessons = (await ctx.mirrored(LESSONS)).values() if among is None else among
    return await asyncio.to_thread(
        briefing.choose,
        lessons,
        task,
        role=role,
        node=node,
        now=ctx.now(),
        meanings=model(ctx),
        patience=patience,
    )
