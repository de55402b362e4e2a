"""The steps of a repair: reproduce the bug, have the builder patch it, judge the patch, and release it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import msgspec

from reknit import limits
from reknit.bus import blobs
from reknit.client import skill_files
from reknit.errors import Rejected
from reknit.model.change import Change
from reknit.model.jobs import COMMISSION, JOBS, Commission, Job, Limits
from reknit.model.ledger import SAMPLES, SKILL_RECORDS, Input, SkillRecord
from reknit.model.repairs import Repair
from reknit.runtime import Context
from reknit.runtime.steps import StepOutcome
from reknit.util import codec
from reknit.util.text import trim
from reknit_services.common import sandbox, skill_queries
from reknit_services.common.staging.stage import Stage, scratch
from reknit_services.repair import release
from reknit_services.repair.patch_checks import PatchChecks
from reknit_services.repair.replay import Replayer, settings_of
from reknit_services.repair.rules import descriptions, inputs, lifecycle, proof, verification
from reknit_services.repair.rules.inputs import Baseline, Sample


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
    stage, skill = replayer.stage, replayer.skill
    ticket = await skill_queries.repair_ticket(ctx, await skill_queries.ticket(ctx, repair.ticket_id))
    repair.base = await stage.repository.resolve("HEAD")
    await stage.fill(repair.base)
    if not (stage.workspace / (skill.path or "")).exists():
        raise Rejected(f"{skill.path} is not committed, and a repair starts from the last commit")

    baseline = Baseline(
        unreplayable=inputs.obstacle(skill),
        shown=[each.args for each in ticket.failing_inputs],
        error=repair.error,
        traceback=ticket.traceback,
        advice=ticket.suggested_fix_approach,
        flaky=ticket.flaky,
    )
    if not baseline.unreplayable:
        await _reproduce_failures(replayer, baseline, ticket.failing_inputs, repair.fingerprint)
    if not baseline.unreplayable:
        samples = await ctx.get(SAMPLES, repair.skill)
        baseline.samples = await _sample(replayer, samples.inputs if samples else [], baseline)
    repair.baseline, repair.step = await blobs.put(ctx.bus, codec.encode(baseline)), "code"
    return Change(repair)


async def code(ctx: Context, repair: Repair, folder: Path) -> Change[Repair]:
    if not await ctx.get(JOBS, repair.job):
        await _commission(ctx, repair, folder)
    job = await ctx.wait_for(JOBS, repair.job, lambda it: not it or it.ended)
    assert job
    repair.cost += job.cost
    if job.status == "complete":
        repair.step = "judge"
        return Change(repair)
    is_final = job.hopeless or job.status == "cancelled"
    return lifecycle.refused(repair, job.reason or job.status, repair.feedback, ctx.now(), final=is_final)


async def judge(ctx: Context, repair: Repair, folder: Path) -> Change[Repair]:
    job, replayer = await ctx.get(JOBS, repair.job), await _replayer(ctx, repair, folder)
    assert job and job.head and repair.base
    repository, baseline = replayer.stage.repository, await _baseline(ctx, repair)
    edits = await repository.edits(repair.base, job.head)
    trial = PatchChecks(replayer, repair, baseline, job.head, edits)

    repair.checks, repair.gates = [], []
    async for check in trial.checks():
        repair.checks.append(check)
        if not check.passed:
            diff = ctx.redactor.text(await repository.diff(repair.base, job.head))
            return lifecycle.refused(
                repair, check.detail, descriptions.feedback(check, repair.gates, diff), ctx.now()
            )

    is_contained = bool(await sandbox.bubblewrap()) or ctx.settings.repair.allow_unsandboxed
    repair.holds = proof.holds(baseline, contained=is_contained)
    repair.summary = ctx.redactor.text(
        descriptions.summary([it for it in edits if not proof.is_new_test(it)])
    )
    repair.commit = await repository.commit(trial.tree, descriptions.commit_message(repair), repair.base)
    repair.changed = await repository.changed(repair.base, repair.commit)
    repair.diff = trim(
        ctx.redactor.text(await repository.diff(repair.base, repair.commit)), limits.SOURCE_BYTES
    )
    repair.branch = f"reknit/fix-{repair.id}"
    await repository.set_branch(repair.branch, repair.commit)
    return lifecycle.accepted(repair, ctx.settings.repair, ctx.now(), replayed=not baseline.unreplayable)


_STEPS = {
    "reproduce": reproduce,
    "code": code,
    "judge": judge,
    "merge": release.merge,
    "revert": release.revert,
    "redeploy": release.redeploy,
    "reopen": release.reopen,
}


async def _reproduce_failures(
    replayer: Replayer, baseline: Baseline, captured: Sequence[Input], fingerprint: str
) -> None:
    given = inputs.usable(replayer.skill, (it.args for it in captured if it.replayable))
    answers = await replayer.replay(given)
    failing = [pair for pair in zip(given, answers, strict=True) if fingerprint in pair[1].fingerprints]
    if failing:
        baseline.shown, baseline.withheld = inputs.split([args for args, _ in failing])
        baseline.error, baseline.traceback = failing[0][1].error, failing[0][1].traceback
    elif given:
        instead = f"fails with {answers[0].error[:300]}" if answers[0].error else "passes"
        baseline.unreplayable = (
            f"no captured input reproduces the error at the last commit (the first {instead})"
        )
    else:
        baseline.unreplayable = "no input was captured whole, and in a form that the skill's settings can run"


async def _sample(replayer: Replayer, worked: Sequence[Input], baseline: Baseline) -> list[Sample]:
    failing = [*baseline.shown, *baseline.withheld]
    given = inputs.usable(replayer.skill, (it.args for it in worked if it.args not in failing))
    runs = zip(given, await replayer.replay(given), strict=True)
    return [Sample(args, answer) for args, answer in runs if answer.ok]


async def _commission(ctx: Context, repair: Repair, folder: Path) -> Job:
    replayer = await _replayer(ctx, repair, folder)
    await replayer.stage.fill(repair.base)
    source = None
    if ctx.settings.coder.use != "claude":  # which reads for itself, all but the files that it is denied
        source = await asyncio.to_thread(
            skill_files.text, replayer.stage.workspace / (replayer.skill.path or "")
        )
    commission = Commission(
        id=repair.job,
        task=f"Repair {repair.skill} ({repair.ticket_id})",
        brief=descriptions.brief(
            repair,
            replayer.skill,
            await _baseline(ctx, repair),
            source and ctx.redactor.text(source),
            keep_inputs=ctx.settings.repair.keep_inputs,
        ),
        base=repair.base,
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
    return msgspec.json.decode(await blobs.get(ctx.bus, repair.baseline or ""), type=Baseline)


async def _replayer(ctx: Context, repair: Repair, folder: Path) -> Replayer:
    stage = await Stage.of(ctx.workspace, ctx.settings, folder)
    account = await ctx.get(SKILL_RECORDS, repair.skill) or SkillRecord(repair.skill)
    skill, error_type = settings_of(ctx, repair.skill), repair.error.partition(": ")[0]
    return Replayer(ctx, stage, skill, account, error_type)
