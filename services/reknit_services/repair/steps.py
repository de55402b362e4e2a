"""The steps of a repair: reproduce the bug, have the builder patch it, judge the patch, and release it."""

import asyncio
from pathlib import Path

import msgspec

from reknit import limits
from reknit.bus import blobs
from reknit.errors import Rejected
from reknit.model.change import Change
from reknit.model.jobs import COMMISSION, JOBS, Commission, Job, Limits
from reknit.model.ledger import SAMPLES, SKILL_RECORDS, SkillRecord
from reknit.model.repairs import Check, Repair
from reknit.model.tickets import TICKETS
from reknit.runtime import Context
from reknit.runtime.steps import StepOutcome
from reknit.util import codec
from reknit.util.text import trim
from reknit_services.common import skill_queries
from reknit_services.common.staging.stage import Stage, scratch
from reknit_services.repair import pull_requests, release, reproduction, second_patch
from reknit_services.repair.patch_checks import PatchChecks
from reknit_services.repair.replay import Replayer, settings_of
from reknit_services.repair.rules import descriptions, failing_code, lifecycle, proof, verification
from reknit_services.repair.rules.inputs import Baseline

_SMALL_QUOTE = 1536  # bytes; the built-in coder may have a small context, and can read the rest for itself


async def advance(ctx: Context, repair: Repair) -> StepOutcome[Repair]:
    """Run a repair's next step."""
    if repair.step not in _STEPS:
        return await _watched(ctx, repair)
    async with scratch(repair.id) as folder:
        return await _STEPS[repair.step](ctx, repair, folder)


async def failed(ctx: Context, _repair: Repair, reason: str) -> StepOutcome[Repair]:
    return lambda stored: lifecycle.failed(stored, reason, ctx.now())


async def _watched(ctx: Context, repair: Repair) -> StepOutcome[Repair]:
    """Run `deploy` or `resolve`. Calls are counted meanwhile, so they return a rule, not a record."""
    settings = ctx.settings.repair
    if repair.step == "resolve":
        await release.resolve(ctx, repair)
        return lambda it: lifecycle.verified(it, settings, ctx.now())
    if failure := await release.deploy(ctx, repair):
        return lambda it: lifecycle.reverting(it, failure, ctx.now())
    await release.probe(ctx, repair)

    def watch(it: Repair) -> Change[Repair]:
        told = lifecycle.applied(it, settings, ctx.now()).effects
        return Change(verification.weigh(it, settings, ctx.now()).state, *told)

    return watch


async def reproduce(ctx: Context, repair: Repair, folder: Path) -> Change[Repair]:
    replayer = await _replayer(ctx, repair, folder)
    stage, skill, repository = replayer.stage, replayer.skill, replayer.stage.repository
    ticket = await skill_queries.repair_ticket(ctx, await skill_queries.ticket(ctx, repair.ticket_id))
    repair.target = await release.target(ctx, repository)
    if repair.target and ctx.settings.repair.mode == "pull-request":  # so that no local commit is pushed
        repair.base = await pull_requests.fetch(ctx, repository, repair.target)
    else:
        repair.base = await repository.resolve("HEAD")
    await stage.fill(repair.base)
    if missing := [path for path in skill.paths if not (stage.workspace / path).exists()]:
        raise Rejected(f"{missing[0]} is not committed, and a repair starts from the last commit")
    samples = await ctx.get(SAMPLES, repair.skill)
    baseline = await reproduction.baseline(replayer, repair, ticket, samples.inputs if samples else [])
    repair.baseline, repair.step = await blobs.put(ctx.bus, codec.encode(baseline)), "code"
    return Change(repair)


async def code(ctx: Context, repair: Repair, folder: Path) -> Change[Repair]:
    job = await _patch(ctx, repair, folder, repair.job)
    if job.status == "complete":
        repair.step = "judge"
        return Change(repair)
    is_final = job.hopeless or job.status == "cancelled"
    return _refused(ctx, repair, job.reason or job.status, repair.feedback, final=is_final)


async def judge(ctx: Context, repair: Repair, folder: Path) -> Change[Repair]:
    job, replayer = await ctx.get(JOBS, repair.job), await _replayer(ctx, repair, folder)
    assert job and job.head and repair.base
    repository, baseline = replayer.stage.repository, await _baseline(ctx, repair)
    edits = await repository.edits(repair.base, job.head)
    trial = PatchChecks(replayer, repair, baseline, job.head, edits)

    repair.checks, repair.gates = [], []
    async for check in trial.checks():
        repair.checks.append(check)
        if check.passed:
            continue
        if check.name == "scope" and (needed := proof.paths_to_add(edits, replayer.skill.paths)):
            why = descriptions.missing_paths(repair.skill, replayer.skill.paths, needed)
            return _refused(ctx, repair, why, "", final=True)
        diff = ctx.redactor.text(await repository.diff(repair.base, job.head))
        return _refused(ctx, repair, check.detail, descriptions.feedback(check, repair.gates, diff))

    await trial.grade()
    repair.summary = ctx.redactor.text(
        descriptions.summary([it for it in edits if not proof.is_new_test(it)])
    )
    repair.commit = await repository.commit_for_people(
        trial.tree, descriptions.commit_message(repair), repair.base
    )
    repair.changed = await repository.changed(repair.base, repair.commit)
    repair.diff = trim(
        ctx.redactor.text(await repository.diff(repair.base, repair.commit)), limits.SOURCE_BYTES
    )
    repair.branch = f"reknit/fix-{repair.id}"
    await repository.set_branch(repair.branch, repair.commit)
    if ctx.settings.repair.second_patch and repair.evidence != "none" and baseline.failures:
        repair.step = "compare"
        return Change(repair)
    return lifecycle.accepted(repair, ctx.settings.repair, ctx.now())


async def compare(ctx: Context, repair: Repair, folder: Path) -> Change[Repair]:
    repair.feedback = ""  # the second coder must not hear of the first
    try:
        job = await _patch(ctx, repair, folder, f"{repair.id}-second")
    except Rejected as refusal:  # the money is spent, which does not make the first patch worse
        repair.checks.append(Check("second patch", False, f"none was asked for, since {refusal}"))
    else:
        replayer, baseline = await _replayer(ctx, repair, folder), await _baseline(ctx, repair)
        repair.checks.append(await second_patch.compare(replayer, repair, baseline, job))
    return lifecycle.accepted(repair, ctx.settings.repair, ctx.now())


_STEPS = {
    "reproduce": reproduce,
    "code": code,
    "judge": judge,
    "compare": compare,
    "publish": release.publish,
    "merge": release.merge,
    "revert": release.revert,
    "redeploy": release.redeploy,
    "reopen": release.reopen,
}


def _refused(ctx: Context, repair: Repair, why: str, feedback: str, *, final: bool = False) -> Change[Repair]:
    most = ctx.settings.repair.max_attempts
    return lifecycle.refused(repair, why, feedback, ctx.now(), attempts=most, final=final)


async def _patch(ctx: Context, repair: Repair, folder: Path, id: str) -> Job:
    """Have the coder write a patch, and add its cost to the repair."""
    if not await ctx.get(JOBS, id):
        await _commission(ctx, repair, folder, id)
    job = await ctx.wait_for(JOBS, id, lambda it: not it or it.ended)
    assert job
    repair.cost += job.cost
    return job


async def _commission(ctx: Context, repair: Repair, folder: Path, id: str) -> Job:
    replayer, baseline = await _replayer(ctx, repair, folder), await _baseline(ctx, repair)
    await replayer.stage.fill(repair.base)
    room = _SMALL_QUOTE if ctx.settings.coder.use == "model" else limits.TRACEBACK_BYTES
    source = {}
    if ctx.settings.coder.use != "claude":  # which reads for itself, all but the files that it is denied
        sources = await asyncio.to_thread(reproduction.sources, replayer, baseline.places)
        source = failing_code.excerpt(
            sources, {it: baseline.places[it] for it in baseline.places if it in sources}, 2 * room
        )
    commission = Commission(
        id=id,
        task=f"Repair {repair.skill} ({repair.ticket_id})",
        brief=descriptions.brief(
            *(repair, replayer.skill, baseline),
            {path: ctx.redactor.text(text) for path, text in source.items()},
            keep_inputs=ctx.settings.repair.keep_inputs,
            room=room,
        ),
        base=repair.base,
        focus=list(source),
        limits=_what_is_left(ctx, repair),
        cause=repair.event,
        refs=[repair.id, repair.ticket_id],
    )
    return await ctx.call(COMMISSION.at(ctx.workspace_id), commission)


def _what_is_left(ctx: Context, repair: Repair) -> Limits:
    cap = repair.limits.cost or ctx.settings.coder.max_cost
    if repair.cost >= cap:
        raise Rejected(f"the repair has spent ${repair.cost:.2f}, and its spending cap is ${cap:.2f}")
    return msgspec.structs.replace(repair.limits, cost=cap - repair.cost)


async def _baseline(ctx: Context, repair: Repair) -> Baseline:
    """Return how the unchanged code behaved, with the results that people have given by now."""
    baseline = msgspec.json.decode(await blobs.get(ctx.bus, repair.baseline or ""), type=Baseline)
    ticket = await ctx.get(TICKETS, (repair.skill, repair.fingerprint))
    for case in baseline.failures:
        given = (it.result for it in (ticket.expected if ticket else ()) if case.is_for(it.input))
        case.expected = next(given, None)
    return baseline


async def _replayer(ctx: Context, repair: Repair, folder: Path) -> Replayer:
    stage = await Stage.of(ctx.workspace, ctx.settings, folder)
    account = await ctx.get(SKILL_RECORDS, repair.skill) or SkillRecord(repair.skill)
    skill, error_type = settings_of(ctx, repair.skill), repair.error.partition(": ")[0]
    return Replayer(ctx, stage, skill, account, error_type)
