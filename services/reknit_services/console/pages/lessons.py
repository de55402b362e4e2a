"""Lessons, and the proposals that wait to become some."""

from reknit.model.lessons import GENERAL, LESSONS, REVOKE_LESSON, Lesson, LessonId
from reknit.model.reflection import APPROVE_PROPOSAL, PROPOSALS, REJECT_PROPOSAL, Approval, ById
from reknit.model.usage_notes import USAGE_NOTES, as_lessons
from reknit.runtime import Context
from reknit.util import times
from reknit_services.common.lessons import holdout
from reknit_services.console.lists import listing
from reknit_services.console.web import Form, Site, Values, ask, found

site = Site()


@site.page("/lessons")
async def lessons(ctx: Context, query: Form) -> Values:
    known = [*(await ctx.mirrored(LESSONS)).values(), *await _notes(ctx)]
    shown = listing(
        sorted(known, key=lambda it: (it.status != "active", -it.ts)),
        query,
        text=lambda it: " ".join(
            filter(None, (it.id, it.role, it.summary, it.source, it.orderId, it.skill, it.nodeId, *it.nodes))
        ),
        filters={
            "status": lambda it: it.status,
            "source": lambda it: it.source,
            "role": lambda it: it.role,
            "project": lambda it: it.project,
            "env": lambda it: it.env,
            "node": lambda it: [it.nodeId, *it.nodes],
        },
        columns={
            "Lesson": lambda it: it.summary,
            "Told to": _audience,
            "Source": lambda it: it.source,
            "Status": lambda it: it.status,
            "Seen": lambda it: it.count,
            "Last": lambda it: it.ts,
            "Effect": lambda it: effect.estimate if (effect := holdout.measure(it.trial)) else 0,
        },
        when=lambda it: it.ts,
    )
    return {"list": shown, "measure": holdout.measure, "audience": _audience}


@site.page("/lessons/{id}")
async def lesson(ctx: Context, _: Form, id: str) -> Values:
    stored = found(
        await ctx.get(LESSONS, id) or next((it for it in await _notes(ctx) if it.id == id), None), "lesson"
    )
    return {"lesson": stored, "effect": holdout.measure(stored.trial), "audience": _audience(stored)}


def _audience(lesson: Lesson) -> str:
    """Return who is told a lesson now."""
    if not (lesson.in_force(times.now()) and lesson.has_something_to_say):
        return "nobody"
    if lesson.is_for_coders:
        return f"coders who repair {lesson.skill}"
    if lesson.skill and (lesson.is_for_skill_users or lesson.source == "usage"):
        return f"users of {lesson.skill}"
    if not lesson.shared:
        return ", ".join(lesson.nodes) or "nobody"
    return "every role" if lesson.role == GENERAL else lesson.role


@site.action("/lessons/{id}/revoke")
async def revoke(ctx: Context, _: Form, id: str) -> None:
    await ask(ctx, "lessons", REVOKE_LESSON, LessonId(id=id, reason="revoked in the console"))


@site.page("/proposals")
async def proposals(ctx: Context, query: Form) -> Values:
    shown = listing(
        sorted((await ctx.mirrored(PROPOSALS)).values(), key=lambda it: (it.status != "pending", -it.ts)),
        query,
        text=lambda it: f"{it.id} {it.lesson.role} {it.lesson.summary}",
        filters={
            "status": lambda it: it.status,
            "role": lambda it: it.lesson.role,
            "node": lambda it: it.lesson.nodes,
        },
        when=lambda it: it.ts,
    )
    return {"list": shown, "lessons": await ctx.mirrored(LESSONS)}


@site.action("/proposals/{id}/approve")
async def approve(ctx: Context, form: Form, id: str) -> None:
    if found(await ctx.get(PROPOSALS, id), "proposal").status != "approved":
        await ask(ctx, "reflection", APPROVE_PROPOSAL, Approval(id, keep_both="keep_both" in form))


@site.action("/proposals/{id}/reject")
async def reject(ctx: Context, _: Form, id: str) -> None:
    if found(await ctx.get(PROPOSALS, id), "proposal").status != "rejected":
        await ask(ctx, "reflection", REJECT_PROPOSAL, ById(id))


async def _notes(ctx: Context) -> list[Lesson]:
    return as_lessons((await ctx.mirrored(USAGE_NOTES)).values())
