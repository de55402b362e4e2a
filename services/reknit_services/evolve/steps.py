"""The steps of an evolution: one for each gate. A gate that returns None has waited, and is run again."""

import asyncio
import os
import shutil
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from reknit.errors import Rejected, ReknitError
from reknit.model.change import Change
from reknit.model.evolution import CONTENT_LENGTH, EVOLUTIONS, Evolution, Phase
from reknit.model.jobs import CANCEL_JOB, COMMISSION, JOBS, Commission, OfJob
from reknit.model.places import Endpoint, Reply, Request
from reknit.model.research import RESEARCH, START_RESEARCH, Inquiry
from reknit.runtime import Context
from reknit.util import codec, tasks
from reknit_services.common import sandbox
from reknit_services.common.artifacts import catalog, parser
from reknit_services.common.artifacts.catalog import CatalogEntry
from reknit_services.common.staging.stage import private_places
from reknit_services.evolve import install
from reknit_services.evolve.rules import drafts, lifecycle, need, quality, templates
from reknit_services.evolve.rules import research as research_gate
from reknit_services.evolve.rules.lifecycle import GateVerdict
from reknit_services.evolve.rules.quality import SmokeTest

_STARTUP_SECONDS = 15  # for another worker to appear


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
    return await asyncio.to_thread(need.evaluate, evolution.request, await _entries(ctx))


async def validate(ctx: Context, evolution: Evolution) -> GateVerdict:
    occupied = os.path.lexists(ctx.workspace / evolution.request.place.path)
    return await asyncio.to_thread(need.validate, evolution.request, await _entries(ctx), occupied=occupied)


async def obtain(ctx: Context, evolution: Evolution) -> GateVerdict | None:
    request = evolution.request
    if request.origin:
        findings, refused = (await _original(ctx, evolution)).findings, []
    elif request.manual and not evolution.handedIn:
        return GateVerdict("wait", action=f"{research_gate.HAND_IN}.")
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
    return drafts.lock(evolution.request, draft, house_rules=ctx.settings.evolve.house_rules)


async def verify(ctx: Context, evolution: Evolution) -> GateVerdict:
    settings = ctx.settings.evolve
    document = parser.read(evolution.request.type, evolution.draft or "")
    if problems := await asyncio.to_thread(quality.problems, document, await _entries(ctx), settings):
        return GateVerdict("retry", problems)
    trials = quality.smoke_tests(document)
    if any(it.executes for it in trials) and not (settings.allow_unsandboxed or await sandbox.bubblewrap()):
        action = (
            "Install it, or set `allow_unsandboxed = true` under [evolve]; then run `reknit evolve resume`."
        )
        return GateVerdict("block", ["The draft has code to run, and bubblewrap does not work here"], action)
    for program in {trial.command[0] for trial in trials}:
        if not shutil.which(program, path=sandbox.search_path()):
            raise Rejected(f"checking the draft needs {program}, which is not installed")
    if problems := [why for trial in trials if (why := await _try(ctx, trial))]:
        return GateVerdict("retry", problems)
    return GateVerdict(
        "pass", ["It is complete, and all that it names exists", *(f"Tried {it.subject}" for it in trials)]
    )


async def enable(ctx: Context, evolution: Evolution) -> GateVerdict:
    if reasons := lifecycle.needs_approval(evolution):
        install.stage(ctx.workspace, evolution, evolution.draft or "")
        action = f"Read {evolution.draft_path}, then run `reknit evolve approve` or `reknit evolve abort`."
        return GateVerdict("block", [*reasons, "So it waits for a person's approval"], action)
    await asyncio.to_thread(install.enable, ctx.workspace, evolution)
    notes = [f"{evolution.request.place.path} is registered, and was discovered"]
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
    if evolution.phase == "enabling":
        await asyncio.to_thread(install.withdraw, ctx.workspace, evolution)


async def _original(ctx: Context, evolution: Evolution) -> Evolution:
    original = await ctx.find(EVOLUTIONS, evolution.request.origin or "")
    if not (original and original.success):
        raise Rejected("the workspace that published it has no record of it")
    return original


async def _entries(ctx: Context) -> list[CatalogEntry]:
    return await asyncio.to_thread(catalog.scan, ctx.workspace)


async def _ask_for_draft(ctx: Context, evolution: Evolution) -> GateVerdict | None:
    request = evolution.request
    if request.manual:
        return GateVerdict("wait", action=_hand_in(ctx, evolution))
    commission = Commission(
        id=_work_id(evolution),
        task=f"Write the {request.type} {request.name}",
        brief=drafts.brief(evolution),
        files={
            request.place.file_name: _starting_point(ctx, evolution),
            "RESEARCH.md": evolution.report,
            "rules.schema.json": codec.pretty(drafts.schema(request.type)).decode(),
        },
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
    return f"Finish {evolution.draft_path}, then run `reknit evolve submit lock`."


def _starting_point(ctx: Context, evolution: Evolution) -> str:
    house_rules = ctx.settings.evolve.house_rules
    return evolution.refusedDraft or templates.template(evolution.request, house_rules=house_rules)


async def _try(ctx: Context, trial: SmokeTest) -> str | None:
    with TemporaryDirectory(prefix="reknit-", ignore_cleanup_errors=True) as folder:
        Path(folder, trial.file).write_text(trial.source, "utf-8")
        outcome = await sandbox.run(
            [*trial.command, trial.file],
            Path(folder),
            seconds=ctx.settings.evolve.example_seconds,
            stdin=trial.stdin.encode(),
            hidden=await private_places(ctx.workspace, ctx.settings),
        )
    why = trial.objection(outcome.code, outcome.stdout, outcome.stopped or outcome.stderr)
    return why and ctx.redactor.text(why)
