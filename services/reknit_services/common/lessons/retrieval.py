"""Choosing the lessons for a task inside a worker, without blocking its event loop."""

import asyncio
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from reknit.embedding.embedder import WAITERS
from reknit.lessons import briefing, semantic
from reknit.lessons.ranking import Closeness
from reknit.lessons.semantic import EMBED_TIMEOUT, SemanticIndex
from reknit.model.lessons import Lesson
from reknit.runtime import Context

T = TypeVar("T")

# Threads apart from the loop's own, since those that wait for the model would hold up other work.
_THREADS = ThreadPoolExecutor(WAITERS + 2, "reknit retrieval")


def model(ctx: Context) -> SemanticIndex | None:
    return semantic.index_for(ctx.settings.lessons.embeddings, ctx.workspace)


def prepare(ctx: Context, lessons: Collection[Lesson]) -> None:
    """Embed new lessons before a task needs them."""
    active = [lesson for lesson in lessons if lesson.status == "active"]
    if active and (index := model(ctx)):
        index.add(active)


async def for_task(
    ctx: Context,
    task: str,
    *,
    role: str | None,
    node: str,
    among: Collection[Lesson],
    timeout: float = EMBED_TIMEOUT,
    skills: Collection[str] = (),
    is_coder: bool = False,
) -> list[Lesson]:
    choose = partial(
        briefing.choose,
        among,
        task,
        role=role,
        node=node,
        now=ctx.now(),
        index=model(ctx),
        timeout=timeout,
        skills=skills,
        is_coder=is_coder,
    )
    return await _in_thread(choose)


async def closeness(ctx: Context, lessons: Collection[Lesson], text: str, timeout: float) -> Closeness:
    index = model(ctx)
    return await _in_thread(partial(index.closeness, lessons, text, timeout)) if index and text else {}


async def _in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, work)
