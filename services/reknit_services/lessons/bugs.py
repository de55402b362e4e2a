"""Lessons about a bug last as long as its ticket is open."""

from functools import partial

from reknit.model.change import Message
from reknit.model.lessons import LESSONS, Teaching
from reknit.model.streams import INTERNAL, REPORTS
from reknit.model.tickets import TICKETS, TicketChanged, TicketRegressed, TicketResolved
from reknit.runtime import Context
from reknit_services.common.lessons.known_bugs import Error, bug_id, known_bug
from reknit_services.lessons.ingest import label
from reknit_services.lessons.rules import lifecycle


async def follow(ctx: Context, message: Message[TicketChanged]) -> None:
    if isinstance(message.body, TicketResolved):
        await _retire(ctx, message.body)
        return
    if isinstance(message.body, TicketRegressed):
        await _bring_back(ctx, message.body)
    await _warn(ctx, message)


async def _warn(ctx: Context, message: Message[TicketChanged]) -> None:
    event = message.body
    if ticket := await ctx.get(TICKETS, (event.skill, event.fingerprint)):
        error = Error(ticket.error_type, ticket.error_message)
        teaching = Teaching(lesson=known_bug(event.ticket_id, event.skill, error, event.ts), cause=event.id)
        await label(ctx, teaching.lesson)
        learn = partial(lifecycle.learn, teachings=[teaching], settings=ctx.settings.lessons, now=ctx.now())
        await ctx.update(LESSONS, teaching.lesson.id, learn, once=message.position)


async def _retire(ctx: Context, event: TicketResolved) -> None:
    """With the ticket's own lesson go those of the orders that failed with its error."""
    await ctx.caught_up((REPORTS, INTERNAL), ctx.worker)
    lessons = await ctx.mirrored(LESSONS)
    if bug := lessons.get(bug_id(event.ticket_id)):
        for lesson in lessons.values():
            if lesson.signature == bug.signature and lesson.ticket in (None, event.ticket_id):
                await ctx.update(
                    LESSONS, lesson.id, partial(lifecycle.mend, ticket=event.ticket_id, cause=event.id)
                )


async def _bring_back(ctx: Context, event: TicketRegressed) -> None:
    regress = partial(lifecycle.regress, cause=event.id, settings=ctx.settings.lessons, now=ctx.now())
    for lesson in (await ctx.mirrored(LESSONS)).values():
        if lesson.ticket == event.ticket_id:
            await ctx.update(LESSONS, lesson.id, regress)
