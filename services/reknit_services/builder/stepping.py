"""Taking a job's next step: on its turn, within its time, and storing what came of it."""

import asyncio
from contextlib import suppress
from pathlib import Path

from reknit.errors import ReknitError, Stalled
from reknit.model.change import Change
from reknit.model.jobs import JOBS, Job
from reknit.runtime import Context
from reknit.util import tasks
from reknit_services.builder import coder_run, specifying, steps
from reknit_services.builder.rules import budget, lifecycle
from reknit_services.common.staging.stage import scratch

_STEPS = {
    "specify": specifying.specify,
    "plan": steps.plan,
    "code": steps.code,
    "check": steps.check,
    "compare": steps.compare,
    "commit": steps.commit,
    "review": steps.review,
    "commission": coder_run.run_commission,
}
_WAIT_SECONDS = 0.5
_TO_WIND_UP = 30  # a coder has its own time limit, which should be the one to strike


async def advance(ctx: Context, job: Job) -> None:
    if job.step == "specify":
        await _step(ctx, job)
    elif not await _has_turn(ctx, job):
        await asyncio.sleep(_WAIT_SECONDS)
    elif job.status == "queued":
        await _store(ctx, lifecycle.entered(job, "building"))
    else:
        await tasks.race(_step(ctx, job), _keep_turn(ctx, job))


async def _has_turn(ctx: Context, job: Job) -> bool:
    """One job at a time builds on a codebase, in the whole fleet."""
    if job.codebase is None:
        return True
    held = await ctx.get(budget.LEASES, job.codebase)
    holder = await ctx.get(JOBS, held.job) if held and held.job != job.id else None
    if holder and holder.status not in ("building", "queued"):
        await ctx.amend(budget.LEASES, job.codebase, lambda lease: Change(None) if lease == held else None)
    lease = await ctx.update(budget.LEASES, job.codebase, lambda it: budget.claim(it, job.id, ctx.now()))
    return lease is not None and lease.job == job.id


async def _keep_turn(ctx: Context, job: Job) -> None:
    while True:
        await asyncio.sleep(budget.LEASE_SECONDS / 6)
        if not await _has_turn(ctx, job):
            return


async def _step(ctx: Context, job: Job) -> None:
    async with scratch(job.id) as folder:
        change = await _attempt(ctx, job, folder)
        if job.ended:
            with suppress(ReknitError, OSError):  # what stopped the job may stop this too
                await steps.sign_off(ctx, job, folder)
    await _store(ctx, change)


async def _attempt(ctx: Context, job: Job, folder: Path) -> Change[Job]:
    began, left = ctx.now(), budget.seconds_left(job)
    in_hand = budget.on_the_clock(job)
    try:
        if left > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(left + _TO_WIND_UP * (job.step in ("code", "commission"))):
                    return await _STEPS[job.step](ctx, job, folder)
        reason = None
    except Stalled:
        raise
    except (ReknitError, OSError) as error:
        job.hopeless, reason = True, str(error)
    except Exception as bug:
        ctx.log.exception("step failed", id=job.id)
        job.hopeless, reason = True, f"the builder failed ({type(bug).__name__}); see its log"
    finally:
        job.seconds += ctx.now() - began
        for iteration in in_hand:
            iteration.seconds += ctx.now() - began
    return lifecycle.ended(job, "blocked", ctx.now(), ctx.redactor.text(reason or budget.overtime(job)))


async def _store(ctx: Context, change: Change[Job]) -> None:
    assert change.state
    await ctx.amend(JOBS, change.state.id, lambda stored: None if stored.ended else change)
