"""The reflection worker: reflects on feedback, experiences and tickets, and serves proposals."""

from functools import partial

from reknit.errors import NotFound
from reknit.model import reflection as api
from reknit.model.change import Message
from reknit.model.events import events
from reknit.model.lessons import LESSONS, LessonEvent, LessonRetired, LessonRevised, LessonRevoked, identity
from reknit.model.outcomes import FEEDBACK
from reknit.model.places import Nothing
from reknit.model.reflection import PROPOSALS, REFLECTIONS, Bug, ById, Experience, Proposal, Reflection
from reknit.model.streams import EVENTS, INTERNAL, REPORTS
from reknit.model.tickets import TICKETS, TicketOpened
from reknit.runtime import Context, Worker
from reknit.util import names
from reknit_services.common.lessons.known_bugs import Error
from reknit_services.common.lessons.proposals import ids_for
from reknit_services.reflection import ingest
from reknit_services.reflection.ingest import reflect
from reknit_services.reflection.rules import proposals

worker = Worker(
    "reflection",
    "Turns learning signals into lessons and proposals.",
    owns=[REFLECTIONS, PROPOSALS, ingest.QUESTIONS],
)
worker.forgets(REFLECTIONS)
worker.on(FEEDBACK, name="hear_feedback")(ingest.by_words)
worker.on(FEEDBACK, name="ask_model")(ingest.by_model)  # separate, so a slow model delays no other feedback


@worker.on(api.EXPERIENCES, name="take_experience")
async def take_experience(ctx: Context, message: Message[Experience]) -> None:
    await reflect(ctx, identity("experience", message.position.id), message.body, message.arrived)


@worker.on(events(TicketOpened), name="take_ticket")
async def take_ticket(ctx: Context, message: Message[TicketOpened]) -> None:
    opened = message.body
    if ticket := await ctx.get(TICKETS, (opened.skill, opened.fingerprint)):
        error = Error(ticket.error_type, ticket.error_message).headline
        bug = Bug(ticket=opened.ticket_id, skill=opened.skill, error=error)
        experience = Experience(trigger="ticket", bug=bug, cause=opened.id, refs=[opened.ticket_id])
        await reflect(ctx, identity("ticket", opened.id), experience, message.arrived)


@worker.on(api.SUBMISSIONS, name="take_proposal")
async def take_proposal(ctx: Context, message: Message[Proposal]) -> None:
    new, enough = message.body, ctx.settings.reflection.confirmations
    lesson = await ctx.get(LESSONS, new.lesson.id)
    submit = partial(proposals.submit, new=new, lesson=lesson, confirmations=enough, now=ctx.now())
    await ctx.update(PROPOSALS, new.id, submit, once=message.position)


@worker.on(events(LessonRevised, LessonRetired, LessonRevoked), name="drop_moot_proposals")
async def drop_moot_proposals(ctx: Context, message: Message[LessonEvent]) -> None:
    lesson = await ctx.get(LESSONS, message.body.lesson)
    for id in ids_for(message.body.lesson):
        await ctx.update(PROPOSALS, id, partial(proposals.withdraw_if_moot, lesson=lesson, now=ctx.now()))


@worker.on_due(PROPOSALS)
async def expire(ctx: Context, proposal: Proposal) -> None:
    await ctx.update(PROPOSALS, proposal.id, partial(proposals.expire, now=ctx.now()))


@worker.serve(api.REFLECT)
async def run(ctx: Context, experience: Experience) -> Reflection:
    return await reflect(ctx, names.new_id(), experience, ctx.now())


@worker.serve(api.LIST_REFLECTIONS)
async def list_reflections(ctx: Context, _: Nothing) -> list[Reflection]:
    await _catch_up(ctx)
    return sorted(await ctx.scan(REFLECTIONS), key=lambda reflection: -reflection.ts)


@worker.serve(api.SHOW_REFLECTION)
async def show_reflection(ctx: Context, wanted: ById) -> Reflection:
    if reflection := await ctx.get(REFLECTIONS, wanted.id):
        return reflection
    raise NotFound(f"There is no reflection {wanted.id}; `reknit reflection list` shows them all.")


@worker.serve(api.LIST_PROPOSALS)
async def list_proposals(ctx: Context, query: api.ProposalQuery) -> list[Proposal]:
    await _catch_up(ctx)
    found = [each for each in await ctx.scan(PROPOSALS) if query.all or each.status == "pending"]
    return sorted(found, key=lambda proposal: proposal.ts)


@worker.serve(api.SHOW_PROPOSAL)
async def show_proposal(ctx: Context, wanted: ById) -> Proposal:
    return proposals.existing(await ctx.get(PROPOSALS, wanted.id))


@worker.serve(api.APPROVE_PROPOSAL)
async def approve(ctx: Context, wanted: api.Approval) -> Proposal:
    rule = partial(proposals.approve, keep_both=wanted.keep_both, now=ctx.now())
    approved = proposals.existing(await ctx.update(PROPOSALS, wanted.id, rule))
    await ctx.caught_up((INTERNAL, EVENTS), "lessons")
    return approved


@worker.serve(api.REJECT_PROPOSAL)
async def reject(ctx: Context, wanted: ById) -> Proposal:
    rule = partial(proposals.reject, now=ctx.now())
    return proposals.existing(await ctx.update(PROPOSALS, wanted.id, rule))


async def _catch_up(ctx: Context) -> None:
    await ctx.caught_up((REPORTS, INTERNAL), ctx.worker, timeout=2)
