"""Turning outcomes, tickets and operators' rulings into stored lessons."""

from dataclasses import replace
from functools import partial

from reknit import limits
from reknit.diagnosis import with_stand_ins
from reknit.lessons import masking
from reknit.model.change import Change, Message
from reknit.model.ledger import EVIDENCE, SKILL_RECORDS, ErrorReclassified
from reknit.model.lessons import LESSONS, Lesson, Teaching, ToolWarning, identity, quoted
from reknit.model.orders import as_text
from reknit.model.outcomes import Report, spelled_out
from reknit.model.places import Record, Table
from reknit.model.streams import INTERNAL, REPORTS
from reknit.model.tickets import TICKETS, TicketChanged, TicketRegressed, TicketResolved, ticket_id
from reknit.runtime import Context
from reknit.settings.labels import plain_name
from reknit.util.text import trim
from reknit_services.common.lessons import instructions, task_lookup
from reknit_services.common.lessons.known_bugs import Error, bug_id, known_bug
from reknit_services.lessons import publish
from reknit_services.lessons.rules import deduplication, extract, lifecycle, notes, public_keys
from reknit_services.lessons.rules.extract import AttemptOutcome


class ErrorClassRuling(Record):
    transient: bool


ERROR_CLASSES = Table("error_classes", ErrorClassRuling)  # by signature


async def is_transient(ctx: Context, lesson: Lesson) -> bool:
    ruled = await ctx.get(ERROR_CLASSES, lesson.signature) if lesson.signature else None
    return ruled.transient if ruled else lesson.transient


async def follow_ruling(ctx: Context, event: ErrorReclassified) -> None:
    if not (evidence := await ctx.get(EVIDENCE, (event.skill, event.fingerprint))):
        return
    signature = Error(evidence.error_type, evidence.error_message).signature
    transient = event.error_class == "transient"
    await ctx.update(ERROR_CLASSES, signature, lambda _: Change(ErrorClassRuling(transient)))
    await ctx.caught_up((REPORTS, INTERNAL), ctx.worker)
    reclassify = partial(
        lifecycle.reclassify, transient=transient, settings=ctx.settings.lessons, now=ctx.now()
    )
    for lesson in (await ctx.mirrored(LESSONS)).values():
        if lesson.signature == signature and lesson.outcome:
            await ctx.update(LESSONS, lesson.id, reclassify)


async def take_report(ctx: Context, message: Message[Report]) -> None:
    report = message.body
    assert report.status is not None
    known = await task_lookup.look_up(ctx, message.name, report.role, report.orderId)
    if known.is_trial:
        return
    score = 100 if report.quality is None else report.quality
    is_poor = report.status == "completed" and score < ctx.settings.recovery.min_quality
    if is_poor and known.is_ours:
        return  # the dispatcher's verdict teaches it
    cause = (report.reason or report.error) if report.status == "refused" else (report.error or report.reason)
    outcome = AttemptOutcome(
        order=report.orderId,
        attempt=report.attempt,
        node=message.name,
        role=known.role,
        outcome="failed" if is_poor else report.status,
        detection="quality" if is_poor else None,
        ts=min(float(report.ts or message.arrived), message.arrived),
        task=known.task or _text(ctx, report.payload),
        error_text=f"quality {score:g}" if is_poor else _text(ctx, spelled_out(cause)),
        note=_text(ctx, report.note),
    )
    await take_outcome(ctx, outcome)


async def take_outcome(ctx: Context, outcome: AttemptOutcome, cause: str | None = None) -> None:
    task, error_text = with_stand_ins((outcome.task, outcome.error_text))  # other agents will read them
    outcome = replace(outcome, task=task, error_text=error_text)
    lesson = extract.from_outcome(outcome, ctx.settings.diagnosis.rules)
    if lesson.outcome != "completed":
        former = extract.from_outcome(outcome, ctx.settings.diagnosis.rules, algorithm=1).id
        if former != lesson.id and await ctx.get(LESSONS, former):  # it keeps its id, and any revocation
            lesson.id = former
    if lesson.outcome == "completed" and lesson.note:
        known = await ctx.mirrored(LESSONS)
        lesson.id = (known.get(lesson.id) or notes.earlier_wording(lesson, known.values()) or lesson).id
    lesson.transient = await is_transient(ctx, lesson)
    for name in notes.names_warned_against(lesson) if outcome.detection is None else ():
        if record := await ctx.get(SKILL_RECORDS, name):
            lesson.warns_against = ToolWarning(name, record.successes)
            break
    admit = partial(deduplication.admit, event=outcome, lesson=lesson, cause=cause, now=ctx.now())
    await ctx.update(deduplication.RECEIPTS, deduplication.key(outcome, lesson), admit, expect_new=True)


async def supersede(ctx: Context, teaching: Teaching) -> None:
    """End the instructions that a stored teaching contradicts, and those that a person chose it over."""
    stored = await ctx.get(LESSONS, teaching.lesson.id)
    if stored is None or stored.status != "active":
        return
    # One node's word counts there, and from now, whoever else has said the same and when.
    new = stored if teaching.lesson.shared or teaching.approval else teaching.lesson
    known = (await ctx.mirrored(LESSONS)).values()
    ended = {*teaching.replaces, *(lesson.id for lesson in instructions.superseded_by(new, known))}
    for old in ended:
        await ctx.update(LESSONS, old, partial(lifecycle.supersede, new=new, cause=stored.event))
    if not new.shared:  # an older one that lives on elsewhere no longer names these keys
        await publish.refresh(ctx, public_keys.keys_of(new))


def _text(ctx: Context, value: object) -> str:
    return trim(as_text(ctx.redactor.value(value or "")), limits.TRACEBACK_BYTES).strip()


async def label(ctx: Context, lesson: Lesson) -> None:
    """Give a lesson that was drawn from a skill's failures the labels of that skill, and mask its inputs."""
    if lesson.skill and lesson.source in ("calls", "ticket", "reflection"):
        key, record = lesson.skill, await ctx.get(SKILL_RECORDS, lesson.skill)
        if lesson.source != "calls":  # those come masked from the ledger
            await _mask_inputs(ctx, lesson, key)
        if record and lesson.source == "ticket":
            lesson.nodes = record.nodes
        if record and (record.project or record.env):
            lesson.project, lesson.env, lesson.skill = record.project, record.env, plain_name(key)
            lesson.text = lesson.text.replace(quoted(key), quoted(lesson.skill))
            lesson.public = key == lesson.skill


async def _mask_inputs(ctx: Context, lesson: Lesson, skill: str) -> None:
    """Take the inputs on which a skill failed out of the error that a bug's lesson quotes."""
    for evidence in await ctx.scan(EVIDENCE, skill):
        ticket = ticket_id(evidence.fingerprint)
        if lesson.id in (bug_id(ticket), identity("fix", ticket)):
            mask = partial(masking.without_arguments, arguments=[it.args for it in evidence.inputs])
            before, lead_in, rest = lesson.text.partition(' with "')
            error, close, after = rest.partition('"')
            lesson.text = f"{before}{lead_in}{mask(error)}{close}{after}"
            lesson.error = lesson.error and mask(lesson.error)


async def follow_ticket(ctx: Context, message: Message[TicketChanged]) -> None:
    if isinstance(message.body, TicketResolved):
        await _retire(ctx, message.body)
        return
    if isinstance(message.body, TicketRegressed):
        await _reinstate(ctx, message.body)
    await _add_known_bug(ctx, message)


async def _add_known_bug(ctx: Context, message: Message[TicketChanged]) -> None:
    event = message.body
    if ticket := await ctx.get(TICKETS, (event.skill, event.fingerprint)):
        error = Error(ticket.error_type, ticket.error_message)
        teaching = Teaching(lesson=known_bug(event.ticket_id, event.skill, error, event.ts), cause=event.id)
        await label(ctx, teaching.lesson)
        learn = partial(lifecycle.learn, teachings=[teaching], settings=ctx.settings.lessons, now=ctx.now())
        await ctx.update(LESSONS, teaching.lesson.id, learn, once=message.position)


async def _retire(ctx: Context, event: TicketResolved) -> None:
    """Retire a resolved ticket's lesson, and those of the orders that failed with its error."""
    await ctx.caught_up((REPORTS, INTERNAL), ctx.worker)
    lessons = await ctx.mirrored(LESSONS)
    if bug := lessons.get(bug_id(event.ticket_id)):
        for lesson in lessons.values():
            if lesson.signature == bug.signature and lesson.ticket in (None, event.ticket_id):
                await ctx.update(
                    LESSONS, lesson.id, partial(lifecycle.mark_fixed, ticket=event.ticket_id, cause=event.id)
                )


async def _reinstate(ctx: Context, event: TicketRegressed) -> None:
    regress = partial(lifecycle.regress, cause=event.id, settings=ctx.settings.lessons, now=ctx.now())
    for lesson in (await ctx.mirrored(LESSONS)).values():
        if lesson.ticket == event.ticket_id:
            await ctx.update(LESSONS, lesson.id, regress)
