"""Following skills in real orders: counting by version, suggesting revisions, and rolling bad ones back."""

import os
from functools import partial

from reknit.model.change import Message, Position
from reknit.model.events import Event
from reknit.model.evolution import EVOLUTIONS, QUEUES, Suggestion
from reknit.model.incidents import IncidentRecurred
from reknit.model.lessons import LESSONS, LessonEvent
from reknit.model.orders import ORDERS
from reknit.model.outcomes import AttemptEnded
from reknit.model.trials import HISTORIES, SkillHistory, SkillProblem
from reknit.runtime import Context
from reknit.util.text import one_line
from reknit_services.evolve import installed, request_queue
from reknit_services.evolve.installed import Installed
from reknit_services.evolve.rules import edits, history, lifecycle, suggestions


async def take_attempt(ctx: Context, message: Message[AttemptEnded]) -> None:
    """Count an attempt for each skill that its order names, and for one named as its role or agent is."""
    ended = message.body
    named = dict.fromkeys(filter(None, (*ended.skills, ended.role, ended.agent)))
    used = [found for name in named if (found := installed.find_quickly(ctx, name))]
    for found in used if used and history.tells_of_the_text(ended) else ():
        rule = partial(history.take_attempt, ended=ended, current=found.version, since=found.modified)
        record = await ctx.update(
            HISTORIES, (ctx.workspace_id, found.place.name), rule, once=message.position
        )
        if record and ended.outcome != "completed" and not await _roll_back(ctx, found, record):
            await _suggest_revision(ctx, found, record, ended, message.position)


async def take_correction(ctx: Context, message: Message[LessonEvent]) -> None:
    lesson = await ctx.get(LESSONS, message.body.lesson)
    if not (lesson and lesson.skill and lesson.from_a_person and ctx.labels.may_see(lesson)):
        return
    if found := installed.find_quickly(ctx, lesson.skill):
        said = one_line(lesson.text, 400)
        new = SkillProblem(kind="correction", ref=lesson.id, text=said, version=found.version, ts=lesson.ts)
        rule = partial(history.take_correction, found=new, since=found.modified)
        if record := await ctx.update(
            HISTORIES, (ctx.workspace_id, lesson.skill), rule, once=message.position
        ):
            await _suggest_revision(ctx, found, record, message.body, message.position)


async def has_a_skill(ctx: Context, event: Event) -> bool:
    """Return whether an incident's order used a skill or agent, which calls for a revision and no new one."""
    if not isinstance(event, IncidentRecurred):
        return False
    order = await ctx.get(ORDERS, event.orderId)
    return any(installed.find_quickly(ctx, it) for it in (event.role, *(order.terms.skills if order else ())))


async def suggest(ctx: Context, new: Suggestion, position: Position) -> None:
    limit, here = suggestions.rate_limit(ctx.settings.evolve, os.environ), ctx.workspace_id
    id = request_queue.new_id()
    rule = partial(suggestions.suggest, new=new, limit=limit, workspace=here, id=id, now=ctx.now())
    await ctx.update(QUEUES, here, rule, once=position)


async def _suggest_revision(
    ctx: Context, found: Installed, record: SkillHistory, event: Event, position: Position
) -> None:
    if sum(it.version == found.version for it in record.evidence) >= ctx.settings.evolve.revise_after:
        new = suggestions.revision_of(found.place, found.version, event)
        await suggest(ctx, new, position)


async def _roll_back(ctx: Context, found: Installed, record: SkillHistory) -> bool:
    """Undo the revision that is in force, if real orders show it to be worse. Return whether they do."""
    for it in list((await ctx.mirrored(EVOLUTIONS)).values()):
        is_here = it.workspace == ctx.workspace_id and it.request.place.path == found.place.path
        if not (is_here and it.previous and it.status == "enabled"):
            continue
        is_in_force = edits.version(it.draft or "") == found.version
        if is_in_force and (why := history.regression(record, edits.version(it.previous), found.version)):
            ban = partial(history.ban, version=found.version)
            await ctx.update(HISTORIES, (ctx.workspace_id, found.place.name), ban)
            await ctx.amend(
                EVOLUTIONS, (it.workspace, it.id), partial(lifecycle.roll_back, why=why, now=ctx.now())
            )
            return True
    return False
