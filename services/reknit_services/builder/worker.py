"""The builder worker: its requests, and the driver of its jobs."""

from typing import Any

import msgspec

from reknit import limits
from reknit.errors import NotFound, Rejected
from reknit.model import jobs
from reknit.model.jobs import JOBS, Build, Commission, Job, JobQuery, Limits, OfJob
from reknit.runtime import Context, Worker
from reknit.settings.builder import NO_CODER
from reknit.util import codec, names
from reknit_services.builder import steps
from reknit_services.builder.rules import budget, lifecycle
from reknit_services.common.staging.git import Repository

_COMMISSION_BYTES = 250 * limits.KIB

worker = Worker(
    "builder",
    "Drives a coder in a staged copy, and keeps only what passes the gates.",
    owns=[JOBS, budget.LEASES, budget.SPENDING],
    local=True,
)
worker.forgets(JOBS, budget.SPENDING)

worker.drives(
    JOBS,
    when=lambda ctx, job: job.workspace == ctx.workspace_id and lifecycle.is_runnable(job),
    failed=steps.failed,
)(steps.advance)


@worker.serve(jobs.BUILD)
async def build(ctx: Context, request: Build) -> Job:
    if not request.task.strip():
        raise Rejected("say what to build")
    request.task = ctx.redactor.text(request.task.strip())
    request.criteria = [ctx.redactor.text(criterion) for criterion in request.criteria]
    codebase = await (await Repository.of(ctx.workspace)).identity()
    id = f"J-{names.new_id()[:10]}"
    return await _queue(
        ctx, id, request.task, request.limits, step="specify", build=request, codebase=codebase
    )


@worker.serve(jobs.COMMISSION)
async def commission(ctx: Context, request: Commission) -> Job:
    if names.escape(request.id) != request.id:
        raise Rejected("a commission's id may hold only letters, digits, - and _")
    if (size := len(codec.encode(request))) > _COMMISSION_BYTES:
        raise Rejected(f"the commission is {size:,} bytes; the limit is {_COMMISSION_BYTES:,}")
    codebase = None
    if request.base:
        repository = await Repository.of(ctx.workspace)
        request.base, codebase = await repository.resolve(request.base), await repository.identity()
    own = {"step": "commission", "commission": request, "codebase": codebase, "event": request.cause}
    return await _queue(ctx, request.id, request.task, request.limits, **own)


@worker.serve(jobs.LIST_JOBS)
async def list_jobs(ctx: Context, query: JobQuery) -> list[Job]:
    """Return this workspace's jobs, the newest first, without their long texts."""
    mine = [job for job in await ctx.scan(JOBS) if job.workspace == ctx.workspace_id]
    newest = sorted(mine, key=lambda job: -job.created)[: query.limit]
    return [
        msgspec.structs.replace(job, specification="", weakening_diff="", files={}, commission=None)
        for job in newest
    ]


@worker.serve(jobs.SHOW_JOB)
async def show(ctx: Context, request: OfJob) -> Job:
    return await _find(ctx, request)


@worker.serve(jobs.APPROVE_JOB)
async def approve(ctx: Context, request: OfJob) -> Job:
    job = await _find(ctx, request)
    return await ctx.amend(JOBS, job.id, lifecycle.approved) or job


@worker.serve(jobs.CANCEL_JOB)
async def cancel(ctx: Context, request: OfJob) -> Job:
    job = await _find(ctx, request)
    job = await ctx.amend(JOBS, job.id, lambda stored: lifecycle.cancelled(stored, ctx.now())) or job
    await steps.sign_off(ctx, job)
    return job


async def _find(ctx: Context, request: OfJob) -> Job:
    job = await ctx.get(JOBS, request.id)
    if job is None or job.workspace != ctx.workspace_id:
        raise NotFound(f"this workspace has no job {request.id!r}; `reknit jobs` lists them")
    return job


async def _queue(ctx: Context, id: str, task: str, own: Limits, **fields: Any) -> Job:
    if not ctx.settings.coder.configured:
        raise Rejected(NO_CODER)
    in_force = budget.limits(own, ctx.settings.coder)
    new = lifecycle.queued(
        Job(id=id, workspace=ctx.workspace_id, task=task, created=ctx.now(), limits=in_force, **fields)
    )
    job = await ctx.update(JOBS, id, lambda known: None if known else new)
    assert job
    return job
