"""The tickets worker: reviews tickets when errors or circuits change, and serves them."""

from collections.abc import Iterable, Sequence
from functools import partial

from reknit import limits
from reknit.diagnosis import with_stand_ins
from reknit.errors import Rejected
from reknit.model import ledger, tickets
from reknit.model.change import Change, Message
from reknit.model.circuits import CircuitClosed, CircuitOpened
from reknit.model.events import Event, events
from reknit.model.ledger import CALL_BATCHES, EVIDENCE, SKILL_RECORDS, CallBatch, Failure
from reknit.model.tickets import TICKETS, ExpectResult, OfTicket, RepairTicket, SetStatus, Ticket, TicketQuery
from reknit.runtime import Context, Worker
from reknit.util.text import plural
from reknit.util.times import DAY
from reknit_services.common import skill_queries
from reknit_services.tickets import rules

worker = Worker("tickets", "Keeps one repair ticket for each bug.", owns=[TICKETS])


@worker.on_batches(CALL_BATCHES, name="follow_failures")
async def follow_failures(ctx: Context, batches: Sequence[Message[CallBatch]]) -> None:
    failures = [each for batch in batches for each in batch.body.failures if not each.expected]
    if bugs := {failure.fingerprint for failure in failures if failure.fault == "skill"}:
        await _review(ctx, batches[0].name, bugs, failures=failures)


@worker.on(
    events(
        CircuitOpened,
        CircuitClosed,
        ledger.ErrorBlamed,
        ledger.ErrorFlaky,
        ledger.ErrorMerged,
        ledger.ErrorPruned,
        ledger.ErrorReclassified,
    ),
    name="follow_events",
)
async def follow_events(ctx: Context, message: Message[Event]) -> None:
    skill, event = message.name, message.body
    if isinstance(event, ledger.ErrorMerged | ledger.ErrorPruned):
        why = (
            f"merged into {event.into}"
            if isinstance(event, ledger.ErrorMerged)
            else "its error has not come back"
        )
        retire = partial(rules.retire, why=why, now=ctx.now(), cause=event.id)
        await ctx.update(TICKETS, (skill, event.fingerprint), retire)
    blamed = None
    if isinstance(event, CircuitOpened | ledger.ErrorBlamed):
        is_blamed = event.ticket_id if isinstance(event, CircuitOpened) else event.ruled
        blamed = event.fingerprint if is_blamed else None
    pending = [ticket.fingerprint for ticket in await ctx.scan(TICKETS, skill) if ticket.pending]
    await _review(ctx, skill, {*pending, *event.refs}, blamed=blamed, event=event)


@worker.on_due(TICKETS)
async def expire(ctx: Context, ticket: Ticket) -> None:
    retention = ctx.settings.for_skill(ticket.skill).retention_days * DAY
    reprieve = retention if await skill_queries.is_quarantined(ctx, ticket.skill) else None
    rule = partial(rules.expire, now=ctx.now(), reprieve=reprieve)
    await ctx.update(TICKETS, (ticket.skill, ticket.fingerprint), rule)


@worker.serve(tickets.LIST_TICKETS)
async def list_tickets(ctx: Context, query: TicketQuery) -> list[RepairTicket]:
    await skill_queries.wait_for_calls(ctx)
    return await skill_queries.repair_tickets(ctx, query)


@worker.serve(tickets.SHOW_TICKET)
async def show(ctx: Context, request: OfTicket) -> RepairTicket:
    await skill_queries.wait_for_calls(ctx)
    return await skill_queries.repair_ticket(ctx, await skill_queries.ticket(ctx, request.ticket_id))


@worker.serve(tickets.SET_TICKET)
async def set_status(ctx: Context, request: SetStatus) -> RepairTicket:
    await skill_queries.wait_for_calls(ctx)
    found = await skill_queries.ticket(ctx, request.ticket_id)
    request.note = request.note and ctx.redactor.text(request.note[:2000])
    retention = ctx.settings.for_skill(found.skill).retention_days * DAY
    record = await ctx.get(SKILL_RECORDS, found.skill) or ledger.SkillRecord(found.skill)
    is_quarantined = await skill_queries.is_quarantined(ctx, found.skill)

    def rule(ticket: Ticket) -> Change[Ticket] | None:
        ticket.priority = ticket.priority_in(record, is_quarantined)
        return rules.set_status(ticket, request, ctx.now(), retention)

    changed = await ctx.amend(TICKETS, (found.skill, found.fingerprint), rule)
    return await skill_queries.repair_ticket(ctx, changed or found)


@worker.serve(tickets.EXPECT_RESULT)
async def expect(ctx: Context, request: ExpectResult) -> RepairTicket:
    found = await skill_queries.ticket(ctx, request.ticket_id)
    inputs = (await skill_queries.repair_ticket(ctx, found)).failing_inputs
    if not 1 <= request.input <= len(inputs):
        raise Rejected(f"{found.id} has {plural(len(inputs), 'failing input')}; there is no {request.input}")
    if not (given := inputs[request.input - 1]).is_usable:
        raise Rejected(f"input {request.input} is incomplete, so no repair can replay it")
    if len((request.result or "").encode(errors="replace")) > limits.RESULT_BYTES:
        raise Rejected(f"a result may have {limits.RESULT_BYTES:,} bytes; give the skill a `check` instead")
    result = request.result and with_stand_ins(ctx.redactor.text(request.result))
    rule = partial(rules.expect, given=given, result=result)
    changed = await ctx.amend(TICKETS, (found.skill, found.fingerprint), rule)
    return await skill_queries.repair_ticket(ctx, changed or found)


async def _review(
    ctx: Context,
    skill: str,
    fingerprints: Iterable[str],
    *,
    failures: Sequence[Failure] = (),
    blamed: str | None = None,
    event: Event | None = None,
) -> None:
    record = await ctx.get(SKILL_RECORDS, skill)
    if record is None:
        return
    is_quarantined = await skill_queries.is_quarantined(ctx, skill)
    for fingerprint in record.errors.keys() & fingerprints:
        if evidence := await ctx.get(EVIDENCE, (skill, fingerprint)):
            facts = rules.Facts(
                record=record,
                evidence=evidence,
                config=ctx.settings.for_skill(skill, record.config),
                now=ctx.now(),
                quarantined=is_quarantined,
                blamed=fingerprint == blamed,
                failures=[failure for failure in failures if failure.fingerprint == fingerprint],
                cause=event.id if event else None,
            )
            await ctx.update(TICKETS, (skill, fingerprint), partial(rules.review, facts=facts))
