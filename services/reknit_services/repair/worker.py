"""The repair worker: which tickets to start on, watching applied fixes, and its requests."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from reknit import limits
from reknit.errors import NotFound, Rejected
from reknit.model import repairs as api
from reknit.model.change import Change, Message
from reknit.model.events import events
from reknit.model.jobs import Limits
from reknit.model.ledger import CALL_BATCHES, EVIDENCE, SKILL_RECORDS, CallBatch
from reknit.model.places import Nothing
from reknit.model.repairs import REPAIRS, OfRepair, Proof, Repair, StartRepair
from reknit.model.tickets import PRIORITIES, TICKETS, Ticket, TicketOpened
from reknit.runtime import Context, Worker
from reknit.settings.builder import NO_CODER
from reknit.settings.labels import Labels
from reknit.util import names
from reknit.util.text import one_line, trim
from reknit_services.common import skill_queries
from reknit_services.common.staging.git import GitFailed, Repository
from reknit_services.repair import merges, release, replay, steps
from reknit_services.repair.rules import descriptions, lifecycle, verification

worker = Worker("repair", "Turns tickets into fixes, and watches them.", owns=[REPAIRS], local=True)

worker.drives(
    REPAIRS,
    when=lambda ctx, it: it.workspace == ctx.workspace_id and it.step is not None,
    at=lambda it: (it.id, it.step, len(it.attempts)),
    failed=steps.failed,
)(steps.advance)


@worker.when_changed(TICKETS, REPAIRS)
async def triage(ctx: Context) -> None:
    await _start_what_is_due(ctx)


@worker.every(10)
async def begin_batches(ctx: Context) -> None:
    await _start_what_is_due(ctx)


@worker.on(events(TicketOpened), name="log_minor_tickets")
async def log_minor_tickets(ctx: Context, opened: Message[TicketOpened]) -> None:
    if ctx.settings.repair.auto and opened.body.priority == "LOW":
        ctx.log.info("not repaired unasked while it is LOW", ticket=opened.body.ticket_id)


@worker.on_batches(CALL_BATCHES, name="watch")
async def watch(ctx: Context, batches: Sequence[Message[CallBatch]]) -> None:
    skill = batches[0].name
    if not ctx.settings.skill(skill):
        return

    def observe(repair: Repair | None, unread: Sequence[Message[CallBatch]]) -> Change[Repair] | None:
        runs = (run for batch in unread for run in batch.body.runs)
        return (
            verification.observe(repair, runs, on_disk, ctx.settings.repair, ctx.now(), commits)
            if repair
            else None
        )

    for repair in await ctx.scan(REPAIRS, (ctx.workspace_id, skill)):
        if repair.watch:
            on_disk = await release.version_on_disk(ctx, skill)
            seen = {run.version for batch in batches for run in batch.body.runs if run.version}
            commits = await merges.versions_with_fix(
                ctx, repair, seen - {repair.version, *repair.watch.new_versions}
            )
            await ctx.fold(REPAIRS, repair.key, batches, observe)


@worker.every(1)
async def notice_merges(ctx: Context) -> None:
    """Look for fixes that somebody has merged. The pause is here, since its length is a setting."""
    for repair in await ctx.scan(REPAIRS, ctx.workspace_id):
        if lifecycle.is_awaited(repair) or (repair.watch and ctx.settings.repair.mode == "pull-request"):
            try:
                await merges.look(ctx, repair)
            except (GitFailed, Rejected) as error:
                ctx.log.warning(
                    "cannot tell whether a fix is merged", repair=repair.id, why=ctx.redactor.text(str(error))
                )
    await asyncio.sleep(max(ctx.settings.repair.poll_seconds - 1, 0))


@worker.on_due(REPAIRS)
async def tick(ctx: Context, repair: Repair) -> None:
    if repair.watch and repair.watch.probe_at and repair.watch.probe_at <= ctx.now():
        await release.probe(ctx, repair)
    await ctx.amend(REPAIRS, repair.key, partial(verification.tick, now=ctx.now()))


@worker.serve(api.START_REPAIR)
async def start(ctx: Context, request: StartRepair) -> Repair:
    await skill_queries.wait_for_calls(ctx)
    ticket = await skill_queries.ticket(ctx, request.ticket_id)
    if not ticket.pending:
        raise Rejected(f"{ticket.id} is {ticket.status}; `reknit tickets reopen {ticket.id}` first")
    if not ctx.labels.may_see(account := await skill_queries.skill_record(ctx, ticket.skill)):
        raise Rejected(
            f"{ticket.id} belongs to {Labels.of(account)}, and this workspace to {ctx.labels}. "
            "To repair it, run reknit in a workspace with that REKNIT_PROJECT and REKNIT_ENV."
        )
    if not ctx.settings.coder.configured:
        raise Rejected(NO_CODER)
    replay.settings_of(ctx, ticket.skill)
    await Repository.of(ctx.workspace)
    return await _start(ctx, ticket, request.limits, may_replace=request.replace)


@worker.serve(api.LIST_REPAIRS)
async def list_repairs(ctx: Context, _: Nothing) -> list[Repair]:
    return sorted(await ctx.scan(REPAIRS, ctx.workspace_id), key=lambda repair: -repair.created)


@worker.serve(api.SHOW_REPAIR)
async def show(ctx: Context, request: OfRepair) -> Repair:
    return await _find(ctx, request)


@worker.serve(api.SHOW_PROOF)
async def show_proof(ctx: Context, request: OfRepair) -> Proof:
    repair, diff = await _find(ctx, request), ""
    if repair.base and repair.commit:
        whole = await (await Repository.of(ctx.workspace)).diff(repair.base, repair.commit)
        diff = ctx.redactor.text(trim(whole, limits.MESSAGE_BYTES))
    return Proof(repair, diff, descriptions.proof(repair, diff))


@worker.serve(api.APPLY_REPAIR)
async def apply(ctx: Context, request: OfRepair) -> Repair:
    repair = await _find(ctx, request)
    return (
        await ctx.amend(
            REPAIRS, repair.key, partial(lifecycle.apply_asked, settings=ctx.settings.repair, now=ctx.now())
        )
        or repair
    )


@worker.serve(api.UNDO_REPAIR)
async def undo(ctx: Context, request: OfRepair) -> Repair:
    repair = await _find(ctx, request, merged=True)
    return await ctx.amend(REPAIRS, repair.key, partial(lifecycle.undo_asked, now=ctx.now())) or repair


async def _find(ctx: Context, request: OfRepair, *, merged: bool = False) -> Repair:
    """Return a repair by its id, or a ticket's latest. With `merged`, prefer one whose fix was merged."""
    repairs = sorted(await ctx.scan(REPAIRS, ctx.workspace_id), key=lambda it: (it.is_earlier, -it.created))
    named = [it for it in repairs if request.ticket_id in (it.id, it.ticket_id, it.fingerprint)]
    if not named:
        raise NotFound(
            f"this workspace has no repair of {request.ticket_id!r}; `reknit repair list` lists them"
        )
    return next((it for it in named if merged and it.status in lifecycle.MERGED), named[0])


async def _start(ctx: Context, ticket: Ticket, own: Limits, *, may_replace: bool = False) -> Repair:
    new = Repair(
        id=f"R-{names.new_id()[:10]}",
        workspace=ctx.workspace_id,
        ticket_id=ticket.id,
        skill=ticket.skill,
        fingerprint=ticket.fingerprint,
        error=one_line(f"{ticket.error_type}: {ticket.error_message}", 500),
        created=ctx.now(),
        step="reproduce",
        limits=own,
        event=ticket.event,
    )
    if kept := lifecycle.worth_keeping(await ctx.get(REPAIRS, new.key)):
        await ctx.update(REPAIRS, kept.key, lambda known: None if known else Change(kept))
    started = partial(lifecycle.started, new=new, may_replace=may_replace)
    return await ctx.update(REPAIRS, new.key, started) or new


async def _start_what_is_due(ctx: Context) -> None:
    settings = ctx.settings
    if not (settings.repair.auto and settings.coder.configured):
        return
    repairs = await ctx.scan(REPAIRS)
    for ticket in sorted(await _candidates(ctx, repairs), key=lambda it: PRIORITIES.index(it.priority)):
        if lifecycle.is_due(ticket, repairs, ctx.workspace_id, settings.repair, ctx.now()):
            with suppress(Rejected):
                repairs.append(await _start(ctx, ticket, Limits()))


async def _candidates(ctx: Context, repairs: Sequence[Repair]) -> list[Ticket]:
    """Return the pending tickets of this workspace's skills, less those that a failed fix caused."""
    withdrawn = {repair.version for repair in repairs if repair.status == "reverted"} - {None}
    found = []
    for ticket in await ctx.scan(TICKETS):
        own = ctx.settings.skill(ticket.skill)
        if ticket.pending and own and own.paths and (account := await ctx.get(SKILL_RECORDS, ticket.skill)):
            evidence = await ctx.get(EVIDENCE, (ticket.skill, ticket.fingerprint))
            if ctx.labels.may_see(account) and not (evidence and evidence.version in withdrawn):
                ticket.priority = ticket.priority_in(account, ticket.priority == "CRITICAL")
                found.append(ticket)
    return found
