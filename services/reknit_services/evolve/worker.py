"""The evolve worker: its requests, its suggestions, and the driver of its evolutions."""

import asyncio
from collections.abc import Callable

import msgspec

from reknit.errors import Rejected
from reknit.model import evolution as api
from reknit.model.change import Change, Message
from reknit.model.events import events
from reknit.model.evolution import ARTIFACTS, EVOLUTIONS, QUEUES, ArtifactRefused, Evolution, Suggestion
from reknit.model.incidents import IncidentRecurred
from reknit.model.lessons import LessonLearned, LessonRepeated, identity
from reknit.model.nodes import GapFound
from reknit.model.outcomes import AttemptEnded
from reknit.model.places import Nothing, Topic
from reknit.model.reflection import PatternFound
from reknit.model.scrub import redacted
from reknit.model.trials import (
    HISTORIES,
    PROPOSE_CASES,
    SHOW_HISTORY,
    START_TRIAL,
    TRIALS,
    OfArtifact,
    ProposedCases,
    SkillHistory,
)
from reknit.runtime import Context, Worker
from reknit.util import names
from reknit_services.evolve import install, installed, outcomes, request_queue, steps, trial_steps
from reknit_services.evolve.rules import lifecycle, suggestions

worker = Worker(
    "evolve",
    "Creates, revises and tries artifacts.",
    owns=[EVOLUTIONS, QUEUES, TRIALS, HISTORIES],
    local=True,
)
worker.forgets(EVOLUTIONS, TRIALS)

_TRIGGERS: Topic[suggestions.Trigger] = events(GapFound, ArtifactRefused, PatternFound, IncidentRecurred)
_SOMEONE = "the operator"

worker.when_changed(QUEUES, EVOLUTIONS, pause=0.05)(request_queue.advance)
worker.when_changed(ARTIFACTS, QUEUES, EVOLUTIONS, pause=0.1)(request_queue.receive)

worker.drives(
    EVOLUTIONS,
    when=lambda ctx, it: it.is_working and it.workspace == ctx.workspace_id,
    at=lambda it: it.turn,
    failed=steps.failed,
)(steps.advance)
worker.drives(
    TRIALS,
    when=lambda ctx, it: it.is_running and it.workspace == ctx.workspace_id,
    at=lambda it: it.done,
    failed=trial_steps.failed,
)(trial_steps.advance)

worker.on(events(AttemptEnded), name="count_outcome")(outcomes.take_attempt)
worker.on(events(LessonLearned, LessonRepeated), name="take_correction")(outcomes.take_correction)
worker.serve(START_TRIAL)(trial_steps.request)


@worker.on(_TRIGGERS, name="suggest")
async def suggest(ctx: Context, message: Message[suggestions.Trigger]) -> None:
    event, here = message.body, ctx.workspace_id
    if isinstance(event, ArtifactRefused) and event.workspace != here:
        return
    if suggestions.could_cure(event) and not await outcomes.has_a_skill(ctx, event):
        await outcomes.suggest(
            ctx, suggestions.suggestion_from(redacted(ctx.redactor, event)), message.position
        )


@worker.serve(api.START_EVOLUTION)
async def start(ctx: Context, start: api.Start) -> Evolution:
    names.check(start.name)
    if start.revise:
        start.type = (await asyncio.to_thread(installed.find, ctx, start.name)).place.type
    start.need = redacted(ctx.redactor, start.need)
    start.overrule = redacted(ctx.redactor, start.overrule or "").strip() or None
    id = (
        suggestions.PREFIX + identity(ctx.workspace_id, start.key)[:12]
        if start.key
        else request_queue.new_id()
    )
    trigger = f"Requested by {start.by or _SOMEONE}"
    request = api.Request(**msgspec.structs.asdict(start), id=id, created=ctx.now(), trigger=trigger)
    return await ctx.get(api.EVOLUTIONS, (ctx.workspace_id, id)) or await request_queue.add(ctx, request)


@worker.serve(api.SUBMIT_PHASE)
async def submit(ctx: Context, submission: api.Submission) -> Evolution:
    findings, content = redacted(ctx.redactor, submission.findings), submission.content
    if findings and content is None:
        return await _change(ctx, submission, lambda it: lifecycle.submit_findings(it, findings))
    if content is not None and not findings:
        return await _change(
            ctx, submission, lambda it: lifecycle.submit_draft(it, ctx.redactor.text(content))
        )
    raise Rejected("hand in either `findings` or `content`")


@worker.serve(api.RESUME_EVOLUTION)
async def resume(ctx: Context, request: api.Resumption) -> Evolution:
    return await _change(
        ctx, request, lambda it: lifecycle.resume(it, request.name and names.check(request.name))
    )


@worker.serve(api.APPROVE_EVOLUTION)
async def approve(ctx: Context, request: api.OfEvolution) -> Evolution:
    def rule(evolution: Evolution) -> Change[Evolution]:
        approved = lifecycle.approve(evolution, request.by or _SOMEONE)
        install.check_staged(ctx.workspace, evolution)
        return approved

    return await _change(ctx, request, rule)


@worker.serve(api.ABORT_EVOLUTION)
async def abort(ctx: Context, request: api.Abort) -> Evolution:
    why = ctx.redactor.text(f"Stopped by {request.by or _SOMEONE}. {request.reason}".strip())
    return await _change(ctx, request, lambda it: lifecycle.abort(it, why, ctx.now()))


@worker.serve(api.UNDO_EVOLUTION)
async def undo(ctx: Context, request: api.OfEvolution) -> Evolution:
    evolution = await request_queue.find(ctx, request.id)
    if evolution.status == "enabled" and (
        later := lifecycle.later_revision(evolution, await request_queue.everything(ctx))
    ):
        raise Rejected(f"{evolution.request.name} was revised since; undo {later.id} first")
    return await _change(ctx, request, lambda it: lifecycle.undo(it, request.by or _SOMEONE, ctx.now()))


@worker.serve(api.SHOW_EVOLUTION)
async def show(ctx: Context, request: api.OfEvolution) -> Evolution:
    return await request_queue.find(ctx, request.id)


@worker.serve(api.LIST_EVOLUTIONS)
async def list_(ctx: Context, _: Nothing) -> list[Evolution]:
    """Return this workspace's evolutions, the oldest first, without their long texts."""
    long = {"report": "", **dict.fromkeys(("draft", "refusedDraft", "previous", "findings", "handedIn"))}
    return [msgspec.structs.replace(evolution, **long) for evolution in await request_queue.everything(ctx)]


@worker.serve(api.LIST_SUGGESTIONS)
async def list_suggestions(ctx: Context, _: Nothing) -> list[Suggestion]:
    queue = await ctx.get(QUEUES, ctx.workspace_id)
    return queue.suggestions if queue else []


@worker.serve(PROPOSE_CASES)
async def propose_cases(ctx: Context, request: OfArtifact) -> ProposedCases:
    return await trial_steps.propose_cases(ctx, request.name)


@worker.serve(SHOW_HISTORY)
async def show_history(ctx: Context, request: OfArtifact) -> SkillHistory:
    await asyncio.to_thread(installed.find, ctx, request.name)
    return await installed.history(ctx, request.name)


async def _change(
    ctx: Context, of: api.OfEvolution, rule: Callable[[Evolution], Change[Evolution]]
) -> Evolution:
    evolution = await request_queue.find(ctx, of.id)
    return await ctx.amend(EVOLUTIONS, (ctx.workspace_id, evolution.id), rule) or evolution
