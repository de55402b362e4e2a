"""Lessons, and the proposals that wait to become some."""

from reknit.model.lessons import LESSONS, REVOKE_LESSON, Lesson, LessonId
from reknit.model.reflection import APPROVE_PROPOSAL, PROPOSALS, REJECT_PROPOSAL, Approval, ById
from reknit.model.usage_notes import USAGE_NOTES, as_lessons
from reknit.runtime import Context
from reknit_services.common.lessons import holdout
from reknit_services.console.web import Form, Site, Values, found, listing

site = Site()


@site.page("/lessons")
async def lessons(ctx: Context, query: Form) -> Values:
    rows = sorted(
        [*(await ctx.mirrored(LESSONS)).values(), *await _notes(ctx)],
        key=lambda it: (it.status != "active", -it.ts),
    )
    shown = listing(rows, query, lambda it: f"{it.id} {it.role} {it.summary}", lambda it: it.status)
    return {"list": shown, "measure": holdout.measure}


@site.page("/lessons/{id}")
async def lesson(ctx: Context, _: Form, id: str) -> Values:
    stored = found(
        await ctx.get(LESSONS, id) or next((it for it in await _notes(ctx) if it.id == id), None), "lesson"
    )
    return {"lesson": stored, "effect": holdout.measure(stored.trial)}


@site.action("/lessons/{id}/revoke")
async def revoke(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(REVOKE_LESSON, LessonId(id=id, reason="revoked in the console"))


@site.page("/proposals")
async def proposals(ctx: Context, query: Form) -> Values:
    rows = sorted(await ctx.scan(PROPOSALS), key=lambda it: (it.status != "pending", -it.ts))
    shown = listing(
        rows, query, lambda it: f"{it.id} {it.lesson.role} {it.lesson.summary}", lambda it: it.status
    )
    return {"list": shown}


@site.action("/proposals/{id}/approve")
async def approve(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(APPROVE_PROPOSAL, Approval(id))


@site.action("/proposals/{id}/reject")
async def reject(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(REJECT_PROPOSAL, ById(id))


async def _notes(ctx: Context) -> list[Lesson]:
    return as_lessons((await ctx.mirrored(USAGE_NOTES)).values())
