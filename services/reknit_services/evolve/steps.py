"""The steps of an evolution: one for each gate. A gate that returns None has waited, and is run again."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from reknit.artifacts import kinds
from reknit.errors import Rejected, ReknitError
from reknit.lessons import semantic
from reknit.model.change import Change
from reknit.model.evolution import CONTENT_LENGTH, EVOLUTIONS, Evolution, Phase
from reknit.model.jobs import CANCEL_JOB, COMMISSION, JOBS, Commission, OfJob
from reknit.model.places import Endpoint, Reply, Request
from reknit.model.research import RESEARCH, START_RESEARCH, Inquiry
from reknit.model.trials import TRIALS
from reknit.runtime import Context
from reknit.settings.evolve import EvolveSettings
from reknit.util import codec, tasks
from reknit.util.text import plural
from reknit_services.common import sandbox
from reknit_services.common.artifacts import catalog, parser
from reknit_services.common.artifacts.catalog import CatalogEntry
from reknit_services.common.staging.stage import private_places
from reknit_services.evolve import install, installed, revision_steps, runtimes, trial_steps
from reknit_services.evolve.rules import drafts, edits, lifecycle, need, quality, revision, templates
from reknit_services.evolve.rules import research as research_gate
from reknit_services.evolve.rules.lifecycle import GateVerdict
from reknit_services.evolve.rules.quality import SmokeTest

_STARTUP_SECONDS = 15  # for another worker to appear
_EMBED_SECONDS = 30
_NO_EVIDENCE = "No failure, correction or lesson that a drafter may see is tied to it. "


async def advance(ctx: Context, evolution: Evolution) -> Change[Evolution] | None:
    """Run the current phase's gate, or clear away the files of an evolution that was stopped."""
    if evolution.tidying:
        await _tidy(ctx, evolution)
        return lifecycle.tidied(evolution)
    verdict = await _GATES[evolution.phase](ctx, evolution)
    return lifecycle.judge(evolution, verdict, ctx.now()) if verdict else None


async def failed(ctx: Context, evolution: Evolution, reason: str) -> Change[Evolution]:
    if evolution.tidying:
        return lifecycle.tidied(evolution, reason)
    verdict = GateVerdict("block", [reason], "Put that right, then run `reknit evolve resume`.")
    return lifecycle.judge(evolution, verdict, ctx.now())


async def evaluate(ctx: Context, evolution: Evolution) -> GateVerdict:
    if evolution.request.revise:
        return await revision_steps.evaluate(ctx, evolution)
    request, entries = evolution.request, await _entries(ctx)
    closeness: Mapping[str, float] = {}
    if index := semantic.index_for(ctx.settings.lessons.embeddings, ctx.workspace):
        texts = {it.path: it.summary for it in need.rivals_of(request, entries)}
        closeness = await asyncio.to_thread(index.closeness_of_texts, texts, request.need, _EMBED_SECONDS)
    return await asyncio.to_thread(need.evaluate, request, entries, closeness)


async def validate(ctx: Context, evolution: Evolution) -> GateVerdict:
    request = evolution.request
    if request.revise:
        return await revision_steps.validate(ctx, evolution)
    if request.type == "skill":
        folders = runtimes.skill_folders(ctx.workspace, ctx.settings.evolve)
        request.at, *request.copies = (f"{folder}/{request.name}/SKILL.md" for folder in folders)
    occupied = any(os.path.lexists(ctx.workspace / path) for path in request.paths)
    return await asyncio.to_thread(need.validate, evolution.request, await _entries(ctx), occupied=occupied)


async def obtain(ctx: Context, evolution: Evolution) -> GateVerdict | None:
    request = evolution.request
    if request.revise and not evolution.handedIn and (passed := await revision_steps.obtain(ctx, evolution)):
        return passed
    if request.origin:
        findings, refused = (await _original(ctx, evolution)).findings, []
    elif request.manual and not evolution.handedIn:
        return GateVerdict("wait", action=f"{_NO_EVIDENCE * request.revise}{research_gate.HAND_IN}.")
    elif request.revise and not evolution.handedIn and not ctx.settings.research.provider:
        return GateVerdict("block", [_NO_EVIDENCE.rstrip(". ")], research_gate.MORE)
    else:
        inquiry = Inquiry(
            id=_work_id(evolution),
            task=request.need,
            questions=research_gate.questions(request),
            findings=evolution.handedIn,
            cause=evolution.event,
            refs=[evolution.id],
        )
        research = await ctx.get(RESEARCH, inquiry.id) or await _ask(ctx, "research", START_RESEARCH, inquiry)
        if research.status == "running":
            await _wait(ctx, evolution, ctx.wait_for(RESEARCH, inquiry.id, lambda it: it != research))
            return None
        if research.reason:
            return GateVerdict("block", [f"Missing research: {research.reason}"], research_gate.MORE)
        findings, refused = research.findings, research.refused
    assert findings
    return await asyncio.to_thread(
        research_gate.obtain, request, findings, refused, await _entries(ctx), ctx.now()
    )


async def lock(ctx: Context, evolution: Evolution) -> GateVerdict | None:
    job = await ctx.get(JOBS, _work_id(evolution))
    if job and not job.ended:
        await _wait(ctx, evolution, ctx.wait_for(JOBS, job.id, lambda it: not it or it.ended))
        return None
    install.write_report(ctx.workspace, evolution)
    if not evolution.request.revise:
        install.write_schemas(ctx.workspace)
    if evolution.request.origin:
        draft = (await _original(ctx, evolution)).draft
    elif evolution.draft is not None:
        draft = evolution.draft
    elif job is None:
        return await _ask_for_draft(ctx, evolution)
    elif job.hopeless or job.status == "cancelled":
        return GateVerdict(
            "block", [f"The coder stopped: {job.reason or job.status}"], _hand_in(ctx, evolution)
        )
    elif job.status != "complete":
        return GateVerdict("retry", [f"The coder failed: {job.reason}"])
    else:
        draft = job.files.get(evolution.request.place.file_name)
    if not draft or len(draft) > CONTENT_LENGTH:
        return GateVerdict("retry", [f"The draft must have 1 to {CONTENT_LENGTH:,} characters"])
    await asyncio.to_thread(import_module, "jsonschema")
    draft = ctx.redactor.text(draft)
    if evolution.previous is not None:
        return drafts.lock_revision(evolution.request, evolution.previous, draft)
    return drafts.lock(evolution.request, draft, house_rules=_settings(ctx, evolution).house_rules)


async def verify(ctx: Context, evolution: Evolution) -> GateVerdict:
    form = await _verify_form(ctx, evolution)
    if form.outcome != "pass":
        return form
    while not isinstance(found := await trial_steps.verify(ctx, evolution), GateVerdict):
        await ctx.wait_for(TRIALS, (found.workspace, found.id), lambda it: not (it and it.is_running))
    return replace(found, notes=[*form.notes[:8], *found.notes]) if found.outcome == "pass" else found


async def _verify_form(ctx: Context, evolution: Evolution) -> GateVerdict:
    """Check that the draft is finished and its examples work. A revision answers for its own changes."""
    settings, kind = _settings(ctx, evolution), evolution.request.type
    document, check = parser.read(kind, evolution.draft or ""), partial(quality.problems)
    tests = quality.smoke_tests(document)
    if evolution.previous is not None:
        old = parser.read(kind, evolution.previous)
        check, before = partial(quality.new_problems, old), quality.smoke_tests(old)
        tests = [
            it
            for it in tests
            if not any((it.source, it.command) == (was.source, was.command) for was in before)
        ]
    if problems := await asyncio.to_thread(check, document, await _entries(ctx), settings):
        return GateVerdict("retry", problems)
    if any(it.executes for it in tests) and not (settings.allow_unsandboxed or await sandbox.bubblewrap()):
        action = (
            "Install it, or set `allow_unsandboxed = true` under [evolve]; then run `reknit evolve resume`."
        )
        return GateVerdict("block", ["The draft has code to run, and bubblewrap does not work here"], action)
    for program in {test.command[0] for test in tests}:
        if not shutil.which(program, path=sandbox.search_path()):
            raise Rejected(f"checking the draft needs {program}, which is not installed")
    if problems := [why for test in tests if (why := await _try(ctx, test))]:
        return GateVerdict("retry", problems)
    return GateVerdict(
        "pass", ["It is complete, and all that it names exists", *(f"Tried {it.subject}" for it in tests)]
    )


async def enable(ctx: Context, evolution: Evolution) -> GateVerdict:
    request = evolution.request
    if edits.version(evolution.draft or "") in (await installed.history(ctx, request.name)).worse:
        return GateVerdict("abort", ["This text has been found to be worse"])
    if reasons := lifecycle.needs_approval(evolution):
        install.stage(ctx.workspace, evolution, evolution.draft or "")
        action = f"Read {evolution.draft_path}, then run `reknit evolve approve` or `reknit evolve abort`."
        return GateVerdict("block", [*reasons, "So it waits for a person's approval"], action)
    if request.revise:
        await asyncio.to_thread(install.revise, ctx.workspace, evolution, ctx.redactor)
        await revision_steps.note_version(ctx, request.place)
        evolution.absorbed = revision.absorbed(evolution)
        retired = [f"It absorbs {plural(len(it), 'lesson')}"] if (it := evolution.absorbed) else []
        return GateVerdict("pass", [f"{' and '.join(request.paths)} now has the new text", *retired])
    await asyncio.to_thread(install.enable, ctx.workspace, evolution)
    notes = [f"{request.place.path} is registered, and was discovered"]
    notes += [f"It is also at {path}" for path in request.copies]
    if evolution.request.type == "hook":
        notes.append("It runs once you name it under `hooks` in .claude/settings.json")
    return GateVerdict("pass", notes)


_GATES: dict[Phase, Callable[[Context, Evolution], Awaitable[GateVerdict | None]]] = {
    "evaluating": evaluate,
    "validating": validate,
    "obtaining": obtain,
    "locking": lock,
    "verifying": verify,
    "enabling": enable,
}


def _work_id(evolution: Evolution, *, turns_ago: int = 0) -> str:
    """Return the id of the research or the job for this turn, so that asking again starts no other."""
    return f"{evolution.id}-{evolution.turn - turns_ago}"


async def _ask(ctx: Context, worker: str, endpoint: Endpoint[Request, Reply], request: Request) -> Reply:
    if not await ctx.is_running(worker, _STARTUP_SECONDS):
        raise Rejected(f"the {worker} worker is not running in this workspace")
    return await ctx.call(endpoint.at(ctx.workspace_id), request)


async def _wait(ctx: Context, evolution: Evolution, other: Coroutine[None, None, object]) -> None:
    """Wait for another worker, or until a person changes the evolution."""
    key = evolution.workspace, evolution.id
    await tasks.race(other, ctx.wait_for(EVOLUTIONS, key, lambda it: not it or it.turn != evolution.turn))


async def _tidy(ctx: Context, evolution: Evolution) -> None:
    if evolution.phase == "locking" and not evolution.request.manual:
        with suppress(ReknitError):  # there may be no such job, or no builder
            await ctx.call(CANCEL_JOB.at(ctx.workspace_id), OfJob(_work_id(evolution, turns_ago=1)))
    if evolution.phase == "verifying":
        await trial_steps.call_off(ctx, evolution)
    if evolution.phase == "enabling" and evolution.request.revise:
        await asyncio.to_thread(install.revert, ctx.workspace, evolution, ctx.redactor)
        await revision_steps.note_version(ctx, evolution.request.place)
    elif evolution.phase == "enabling":
        await asyncio.to_thread(install.withdraw, ctx.workspace, evolution)


async def _original(ctx: Context, evolution: Evolution) -> Evolution:
    original = await ctx.find(EVOLUTIONS, evolution.request.origin or "")
    if not (original and original.success):
        raise Rejected("the workspace that published it has no record of it")
    return original


def _settings(ctx: Context, evolution: Evolution) -> EvolveSettings:
    """Return the settings, with no house rules for an artifact that goes where their tools do not exist."""
    request, settings = evolution.request, ctx.settings.evolve
    is_elsewhere = any(not path.startswith(kinds.folder(request.type)) for path in request.paths)
    return settings.model_copy(update={"house_rules": False}) if is_elsewhere else settings


async def _entries(ctx: Context) -> list[CatalogEntry]:
    return await asyncio.to_thread(catalog.scan, ctx.workspace)


async def _ask_for_draft(ctx: Context, evolution: Evolution) -> GateVerdict | None:
    request = evolution.request
    if request.manual:
        return GateVerdict("wait", action=_hand_in(ctx, evolution))
    schema = codec.pretty(drafts.schema(request.type)).decode()
    beside = {"RESEARCH.md": evolution.report, "rules.schema.json": schema}
    beside = {revision.EVIDENCE_FILE: evolution.report} if request.revise else beside
    commission = Commission(
        id=_work_id(evolution),
        task=f"{'Revise' if request.revise else 'Write'} the {request.type} {request.name}",
        brief=drafts.brief(evolution),
        files={request.place.file_name: _starting_point(ctx, evolution), **beside},
        hide_orders=True,
        cause=evolution.event,
        refs=[evolution.id],
    )
    try:
        await _ask(ctx, "builder", COMMISSION, commission)
    except Rejected as refusal:
        return GateVerdict("block", [str(refusal)], _hand_in(ctx, evolution))
    return None


def _hand_in(ctx: Context, evolution: Evolution) -> str:
    if not (ctx.workspace / evolution.draft_path).exists():
        install.stage(ctx.workspace, evolution, _starting_point(ctx, evolution))
    if evolution.request.revise:
        beside = f"by the {revision.EVIDENCE_FILE} beside it"
        return f"Edit {evolution.draft_path} {beside}, then run `reknit evolve submit lock`."
    return f"Finish {evolution.draft_path}, then run `reknit evolve submit lock`."


def _starting_point(ctx: Context, evolution: Evolution) -> str:
    house_rules = _settings(ctx, evolution).house_rules
    earlier = evolution.refusedDraft or evolution.previous
    return earlier or templates.template(evolution.request, house_rules=house_rules)


async def _try(ctx: Context, test: SmokeTest) -> str | None:
    with TemporaryDirectory(prefix="reknit-", ignore_cleanup_errors=True) as folder:
        Path(folder, test.file).write_text(test.source, "utf-8")
        outcome = await sandbox.run(
            [*test.command, test.file],
            Path(folder),
            seconds=ctx.settings.evolve.example_seconds,
            stdin=test.stdin.encode(),
            hidden=await private_places(ctx.workspace, ctx.settings),
        )
    why = test.objection(outcome.code, outcome.stdout, outcome.stopped or outcome.stderr)
    return why and ctx.redactor.text(why)
