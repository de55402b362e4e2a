"""Getting a specification: from the research worker, or failing that from the request alone."""

import asyncio
from pathlib import Path

from reknit.bus.connection import NoResponders
from reknit.errors import Rejected
from reknit.model.change import Change
from reknit.model.jobs import Job
from reknit.model.research import RESEARCH, START_RESEARCH, Inquiry, Specification
from reknit.runtime import Context
from reknit_services.builder.rules import documents, lifecycle

_POLL_SECONDS = 0.2


async def specify(ctx: Context, job: Job, _folder: Path) -> Change[Job]:
    assert job.build
    if job.build.research is False and not job.questions:
        return lifecycle.specified(job, documents.brief(job.build, "it was declined", ctx.now()))
    if job.status != "researching":
        return lifecycle.entered(job, "researching")
    try:
        return lifecycle.specified(job, await _research(ctx, job))
    except (NoResponders, Rejected) as error:
        if isinstance(error, NoResponders) and ctx.session.peers.is_alive(f"research@{ctx.workspace_id}"):
            raise  # it is still starting, and this step will be run again
        why = "no research worker is running" if isinstance(error, NoResponders) else f"it failed ({error})"
        if job.questions or job.build.research:
            raise Rejected(f"this needs research, but {why}") from None
        return lifecycle.specified(job, documents.brief(job.build, why, ctx.now()))


async def _research(ctx: Context, job: Job) -> Specification:
    assert job.build
    inquiry = Inquiry(
        id=f"{job.id}-{job.spirals}",
        task=job.task,
        questions=job.questions,
        criteria=job.build.criteria,
        if_needed=job.build.research is None,
        cause=job.event,
        refs=[job.id],
    )
    research = await ctx.call(START_RESEARCH.at(ctx.workspace_id), inquiry)
    while research.status == "running":
        await asyncio.sleep(_POLL_SECONDS)
        research = await ctx.get(RESEARCH, research.id) or research
    if research.specification is None:
        raise Rejected(research.reason or "no reason was given")
    return research.specification
