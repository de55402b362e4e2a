"""The requests that the lessons worker answers."""

import msgspec
from msgspec.structs import replace

from reknit.errors import NotFound
from reknit.lessons import briefing, ranking
from reknit.lessons.semantic import EMBED_TIMEOUT
from reknit.model.lessons import LESSONS, Lesson, LessonId, LessonQuery, NewLesson, Teaching
from reknit.model.nodes import NODES
from reknit.model.outcomes import Briefing, BriefingRequest
from reknit.model.streams import EVENTS, INTERNAL, REPORTS
from reknit.model.usage_notes import USAGE_NOTES, as_lessons
from reknit.runtime import Context
from reknit.settings.labels import Labels
from reknit_services.common.lessons import holdout, retrieval
from reknit_services.lessons import ingest, publish
from reknit_services.lessons.rules import extract, lifecycle, usage_notes

_BRIEFING_TIMEOUT = 0.1  # for each of two streams; the dispatcher gives up after a second and a half
_SEARCH_TIMEOUT = 5


async def brief(ctx: Context, order: BriefingRequest) -> Briefing:
    # A retry is told of its own failure by the dispatcher, so it need not wait for the lesson.
    is_retry, settings = order.attempt > 1, ctx.settings.lessons
    lessons = await (_known(ctx) if is_retry else _up_to_date(ctx, _BRIEFING_TIMEOUT))
    if not lessons:
        return Briefing()
    if any(lesson.project or lesson.env for lesson in lessons):
        node = await ctx.get(NODES, order.nodeId)
        lessons = list(filter((Labels.of(node) if node else Labels()).may_see, lessons))
    chosen = await retrieval.for_task(
        ctx,
        " ".join([order.task, *order.skills]),
        skills=order.skills,
        role=order.role,
        node=order.nodeId,
        among=lessons,
        timeout=0 if is_retry else EMBED_TIMEOUT,
    )
    _, fitting = briefing.render(chosen, settings.budget)
    withheld = [
        lesson.id for lesson in fitting if holdout.is_withheld(lesson, order.orderId, settings.holdout)
    ]
    text, included = briefing.render([each for each in fitting if each.id not in withheld], settings.budget)
    return Briefing(
        text=text, lessons=[msgspec.to_builtins(each.entry()) for each in included], withheld=withheld
    )


async def find(ctx: Context, query: LessonQuery) -> list[Lesson]:
    found = [
        lesson
        for lesson in (*await _up_to_date(ctx), *await _notes(ctx))
        if (query.all or lesson.in_force(ctx.now()))
        and Labels.of(query).selects(lesson)
        and query.role in (None, lesson.role)
        and (query.node is None or query.node in lesson.nodes)
    ]
    closeness = await retrieval.closeness(ctx, found, query.text or "", _SEARCH_TIMEOUT)
    relevant, by_age = ranking.rank(found, query.text or "", closeness)
    return (by_age if query.text is None else relevant)[: query.limit]


async def show(ctx: Context, wanted: LessonId) -> Lesson:
    if lesson := await ctx.get(LESSONS, wanted.id) or await publish.plain_success(ctx, wanted.id):
        return lesson
    if note := next((it for it in await _notes(ctx) if it.id == wanted.id), None):
        return note
    raise NotFound(f"There is no lesson {wanted.id}; `reknit lessons list --all` shows them all.")


async def add(ctx: Context, new: NewLesson) -> Lesson:
    new.text = ctx.redactor.text(new.text)
    lesson = extract.from_operator(new, ctx.now())
    others = await _known(ctx)
    stored = await ctx.update(
        LESSONS,
        lesson.id,
        lambda known: lifecycle.add(known, lesson, others, ctx.settings.lessons, ctx.now()),
    )
    await ingest.supersede(ctx, Teaching(lesson=lesson))
    await ctx.caught_up(EVENTS, ctx.worker)
    return stored or lesson


async def revoke(ctx: Context, wanted: LessonId) -> Lesson:
    reason = wanted.reason and ctx.redactor.text(wanted.reason)[:500]
    found = await show(ctx, wanted)  # a plain success is stored only now, so that it stays away
    if found.usage:
        skill = next(
            it.skill for it in await ctx.scan(USAGE_NOTES) if wanted.id in (note.id for note in it.notes)
        )
        await ctx.amend(USAGE_NOTES, skill, lambda notes: usage_notes.revoke(notes, wanted.id, reason))
    else:
        await ctx.update(LESSONS, wanted.id, lambda known: lifecycle.revoke(known or replace(found), reason))
    await ctx.caught_up(EVENTS, ctx.worker, "digest", "reflection")
    return await show(ctx, wanted)


async def _up_to_date(ctx: Context, timeout: float = 2) -> list[Lesson]:
    """Return every lesson, after waiting for the reports and feedback that are still on their way."""
    await ctx.caught_up((REPORTS, INTERNAL), ctx.worker, "reflection", timeout=timeout)
    return await _known(ctx)


async def _notes(ctx: Context) -> list[Lesson]:
    return as_lessons((await ctx.mirrored(USAGE_NOTES)).values())


async def _known(ctx: Context) -> list[Lesson]:
    return list((await ctx.mirrored(LESSONS)).values())
