"""The lessons worker: learns from reports, verdicts, misuse and tickets."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from reknit.lessons import briefing
from reknit.model import lessons as api
from reknit.model.alerts import AlertRaised
from reknit.model.change import Change, Message
from reknit.model.events import events
from reknit.model.evolution import EvolutionEnabled, EvolutionUndone
from reknit.model.ledger import (
    CALL_BATCHES,
    SKILL_RECORDS,
    CallBatch,
    ErrorBlamed,
    ErrorReclassified,
    SkillRecord,
)
from reknit.model.lessons import (
    LESSON_EVENTS,
    LESSONS,
    TEACHINGS,
    Lesson,
    LessonEvent,
    LessonLearned,
    LessonRevised,
    Teaching,
    identity,
)
from reknit.model.outcomes import BRIEF, NODE_REPORTS, AttemptEnded, OrderRecovered, Report
from reknit.model.places import Topic
from reknit.model.streams import INTERNAL, REPORTS
from reknit.model.tickets import TicketOpened, TicketRegressed, TicketResolved
from reknit.model.usage_notes import USAGE_NOTES, SkillNotes
from reknit.runtime import Context, Worker
from reknit.util import tasks
from reknit_services.common.lessons.known_bugs import Error
from reknit_services.lessons import ingest, maintenance, publish
from reknit_services.lessons.api import add, brief, find, revoke, show
from reknit_services.lessons.rules import deduplication, extract, lifecycle, public_keys, usage_notes

Revision = EvolutionEnabled | EvolutionUndone
_REVISIONS: Topic[Revision] = events(EvolutionEnabled, EvolutionUndone)
_FAILURES_AT_ONCE = 3  # from all nodes together, since diagnosing them delays all else

worker = Worker(
    "lessons",
    "Turns outcomes into lessons.",
    owns=[LESSONS, USAGE_NOTES, deduplication.RECEIPTS, public_keys.PUBLIC_KEYS, ingest.ERROR_CLASSES],
)
worker.forgets(deduplication.RECEIPTS)
worker.keeps_history(deduplication.RECEIPTS, lambda _: True)

worker.serve(BRIEF)(brief)
worker.serve(api.LIST_LESSONS)(find)
worker.serve(api.SHOW_LESSON)(show)
worker.serve(api.ADD_LESSON)(add)
worker.serve(api.REVOKE_LESSON)(revoke)
worker.on(events(TicketOpened, TicketResolved, TicketRegressed), name="follow_ticket")(ingest.follow_ticket)
worker.when_changed(LESSONS, pause=1)(maintenance.embed_lessons)
worker.every(2)(maintenance.reword)
worker.every(5)(maintenance.follow_skills)
worker.every(60)(maintenance.make_room)


@worker.on_batches(NODE_REPORTS, name="take_reports", at_once=8)
async def take_reports(ctx: Context, messages: Sequence[Message[Report]]) -> None:
    successes = [it for it in messages if it.body.status == "completed"]
    await tasks.each((ingest.take_report(ctx, message) for message in successes), at_once=16)
    for message in (it for it in messages if it.body.status != "completed"):
        async with ctx.session.shared(take_reports, partial(asyncio.Semaphore, _FAILURES_AT_ONCE)):
            await ingest.take_report(ctx, message)


@worker.on_batches(TEACHINGS, name="learn")
async def learn(ctx: Context, messages: Sequence[Message[Teaching]]) -> None:
    def take_in(known: Lesson | None, new: Sequence[Message[Teaching]]) -> Change[Lesson] | None:
        return lifecycle.learn(known, [message.body for message in new], ctx.settings.lessons, ctx.now())

    by_lesson = defaultdict(list)
    for message in messages:
        await ingest.label(ctx, message.body.lesson)
        if not message.body.lesson.is_plain_success:
            by_lesson[message.body.lesson.id].append(message)
    folds = (ctx.fold(LESSONS, id, group, take_in) for id, group in by_lesson.items())
    await tasks.each(folds, at_once=8)
    for message in messages:
        if message.body.lesson.from_a_person:
            await ingest.supersede(ctx, message.body)
    successes = [message.body.lesson for message in messages if message.body.lesson.is_plain_success]
    await publish.refresh(ctx, (key for each in successes for key in public_keys.keys_of(each)), successes)


@worker.on_batches(LESSON_EVENTS, name="keep_keys_current", at_once=1, gather=True)
async def keep_keys_current(ctx: Context, messages: Sequence[Message[LessonEvent]]) -> None:
    known = await ctx.mirrored(LESSONS)
    changed = {message.body.lesson for message in messages}
    keys = (key for id in changed & known.keys() for key in public_keys.keys_of(known[id]))
    await publish.refresh(ctx, keys)
    for id in changed:
        if id not in known or known[id].is_banned:
            await publish.unlist(ctx, id)
    for lesson in (known[it.body.lesson] for it in messages if _adds_a_rule(it.body, known)):
        await _check_rules_fit(ctx, lesson, known.values())


def _adds_a_rule(event: LessonEvent, known: Mapping[str, Lesson]) -> bool:
    return (
        isinstance(event, LessonLearned | LessonRevised)
        and event.lesson in known
        and known[event.lesson].standing
    )


async def _check_rules_fit(ctx: Context, new: Lesson, known: Collection[Lesson]) -> None:
    rules, budget = (
        [it for it in known if it.standing and it.in_force(ctx.now())],
        ctx.settings.lessons.budget,
    )
    for role in {it.role for it in rules if it.shares_a_role_with(new)} if budget else ():
        own = [it for it in rules if it.applies_to(role, new.nodeId)]
        if left_out := briefing.rules_left_out(own, budget):
            summary = (
                f"{left_out} of the {len(own)} standing rules for {role} do not fit in a briefing of "
                f"{budget:,} characters. Revoke some, or raise `budget` under [lessons]."
            )
            alert = AlertRaised(name=role, summary=summary, kind="rules", cause=new.event, refs=[new.id])
            await ctx.announce(replace(alert, id=identity(role, new.event)))


@worker.on(events(AttemptEnded), name="take_verdict")
async def take_verdict(ctx: Context, message: Message[AttemptEnded]) -> None:
    ended = message.body
    if not ended.as_reported:
        await ingest.take_outcome(ctx, extract.AttemptOutcome.of(ended), cause=ended.id)
    if lifecycle.is_fair_test(ended, ctx.settings.lessons):
        for id in (*ended.lessons, *ended.withheld):
            shown, completed = id in ended.lessons, ended.outcome == "completed"
            score = partial(lifecycle.score, shown=shown, completed=completed, cause=ended.id)
            await ctx.update(LESSONS, id, score, once=message.position)


@worker.on(events(OrderRecovered), name="note_remedy")
async def note_remedy(ctx: Context, message: Message[OrderRecovered]) -> None:
    recovered = message.body
    await ctx.caught_up((REPORTS, INTERNAL), ctx.worker)
    add = partial(lifecycle.add_remedy, cause=recovered.id, order=recovered.orderId)
    for receipt in await ctx.scan(deduplication.RECEIPTS, deduplication.of_order(recovered.orderId)):
        if receipt.lesson:
            has_moved = receipt.node != recovered.nodeId if receipt.node else recovered.level > 1
            remedy = extract.remedy(recovered.level, is_another_node=has_moved)
            await ctx.update(LESSONS, receipt.lesson, partial(add, remedy=remedy))


@worker.on_batches(CALL_BATCHES, name="learn_from_misuse")
async def learn_from_misuse(ctx: Context, messages: Sequence[Message[CallBatch]]) -> None:
    """Learn the mistakes that callers keep making, unless a usage note says how to avoid them."""
    skill = messages[0].name
    has_mistakes = any(it.expected for message in messages for it in message.body.failures)
    notes = await ctx.get(USAGE_NOTES, skill) if has_mistakes else None
    covered = {
        error for note in (notes.notes if notes else ()) if note.status == "active" for error in note.errors
    }
    for message in messages:
        by_lesson = defaultdict(list)
        for failure in message.body.failures:
            if failure.expected and failure.error_key not in covered:
                error = Error(failure.error_type, failure.masked_message or failure.error_message)
                lesson = extract.from_misuse(
                    message.name, failure.fingerprint, error, failure.count, failure.node, message.arrived
                )
                await ingest.label(ctx, lesson)
                by_lesson[lesson.id].append(Teaching(lesson=lesson))
        for id, teachings in by_lesson.items():
            take_in = partial(
                lifecycle.learn, teachings=teachings, settings=ctx.settings.lessons, now=ctx.now()
            )
            await ctx.update(LESSONS, id, take_in, once=message.position)
        for correction in message.body.corrections:
            retire = partial(lifecycle.retire, status="superseded", why="a usage note says how to avoid it")
            await ctx.update(LESSONS, extract.misuse_id(skill, correction.fingerprint), retire)


@worker.on_batches(CALL_BATCHES, name="keep_usage_notes")
async def keep_usage_notes(ctx: Context, messages: Sequence[Message[CallBatch]]) -> None:
    skill = messages[0].name

    async def take_in(
        known: SkillNotes | None, unread: Sequence[Message[CallBatch]]
    ) -> Change[SkillNotes] | None:
        if known is None and any(message.body.corrections for message in unread):
            record = await ctx.get(SKILL_RECORDS, skill) or SkillRecord(skill)
            known = SkillNotes(skill=skill, project=record.project, env=record.env)
        return usage_notes.take_calls(known, (it.body for it in unread), ctx.now()) if known else None

    await ctx.fold(USAGE_NOTES, skill, messages, take_in)


@worker.on(events(ErrorReclassified), name="follow_ruling")
async def follow_ruling(ctx: Context, message: Message[ErrorReclassified]) -> None:
    await ingest.follow_ruling(ctx, message.body)


@worker.on(events(ErrorBlamed), name="follow_verdict")
async def follow_verdict(ctx: Context, message: Message[ErrorBlamed]) -> None:
    """Withdraw the lesson that called an error a mistake of its callers, once it proves to be none."""
    verdict = message.body
    if verdict.fault != "caller":
        await ctx.caught_up(INTERNAL, ctx.worker)
        why = f"the error is the {verdict.fault}'s fault"
        retire = partial(lifecycle.retire, status="expired", why=why, cause=verdict.id)
        await ctx.update(LESSONS, extract.misuse_id(verdict.skill, verdict.fingerprint), retire)


@worker.on(_REVISIONS, name="follow_revision")
async def follow_revision(ctx: Context, message: Message[Revision]) -> None:
    """Retire the lessons that a skill's revision has absorbed, and bring them back if it is undone."""
    event = message.body
    if isinstance(event, EvolutionEnabled):
        rule = partial(lifecycle.absorb, skill=event.name)
    else:
        rule = partial(lifecycle.release, settings=ctx.settings.lessons, now=ctx.now())
    for id in event.absorbed:
        change = partial(rule, evolution=event.evolution, cause=event.id)
        await ctx.update(LESSONS, id, change, once=message.position)


@worker.on_due(LESSONS)
async def expire(ctx: Context, lesson: Lesson) -> None:
    await ctx.update(LESSONS, lesson.id, partial(lifecycle.expire, now=ctx.now()))
