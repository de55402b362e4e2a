"""The builder's jobs, gate by gate."""

from reknit.errors import Rejected
from reknit.model.jobs import APPROVE_JOB, CANCEL_JOB, JOBS, OfJob
from reknit.runtime import Context
from reknit_services.console.lists import listing
from reknit_services.console.web import CHANGED, Form, Site, Values, ask, found

site = Site()


@site.page("/builds")
async def builds(ctx: Context, query: Form) -> Values:
    shown = listing(
        sorted((await ctx.mirrored(JOBS)).values(), key=lambda it: (it.ended, -it.created)),
        query,
        text=lambda it: f"{it.id} {it.task}",
        filters={"status": lambda it: it.status},
        columns={
            "Task": lambda it: it.task,
            "Status": lambda it: it.status,
            "Coder runs": lambda it: it.runs,
            "Cost": lambda it: it.cost,
            "Started": lambda it: it.created,
        },
        when=lambda it: it.created,
    )
    return {"list": shown}


@site.page("/builds/{id}")
async def build(ctx: Context, _: Form, id: str) -> Values:
    return {"job": found(await ctx.get(JOBS, id), "build")}


@site.action("/builds/{id}/approve")
async def approve(ctx: Context, form: Form, id: str) -> None:
    job = found(await ctx.get(JOBS, id), "build")
    if job.status == "awaiting_approval" and job.event != form.get("seen"):
        raise Rejected(CHANGED)
    await ask(ctx, "builder", APPROVE_JOB, OfJob(id), job.workspace)


@site.action("/builds/{id}/cancel")
async def cancel(ctx: Context, _: Form, id: str) -> None:
    await ask(ctx, "builder", CANCEL_JOB, OfJob(id), found(await ctx.get(JOBS, id), "build").workspace)
