"""The builder's jobs, gate by gate."""

from reknit.model.jobs import APPROVE_JOB, CANCEL_JOB, JOBS, OfJob
from reknit.runtime import Context
from reknit_services.console.web import Form, Site, Values, found, listing

site = Site()


@site.page("/builds")
async def builds(ctx: Context, query: Form) -> Values:
    rows = sorted(await ctx.scan(JOBS), key=lambda it: (it.ended, -it.created))
    return {"list": listing(rows, query, lambda it: f"{it.id} {it.task}", lambda it: it.status)}


@site.page("/builds/{id}")
async def build(ctx: Context, _: Form, id: str) -> Values:
    return {"job": found(await ctx.get(JOBS, id), "build")}


@site.action("/builds/{id}/approve")
async def approve(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(APPROVE_JOB.at(found(await ctx.get(JOBS, id), "build").workspace), OfJob(id))


@site.action("/builds/{id}/cancel")
async def cancel(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(CANCEL_JOB.at(found(await ctx.get(JOBS, id), "build").workspace), OfJob(id))
