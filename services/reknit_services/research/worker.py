"""The research worker: it takes an inquiry, researches it once, and stores the outcome."""

import asyncio
from importlib import import_module

from reknit import limits
from reknit.errors import Rejected
from reknit.model.change import Change
from reknit.model.research import RESEARCH, START_RESEARCH, Inquiry, Research, ResearchFinished
from reknit.model.scrub import redacted
from reknit.runtime import Context, Worker
from reknit.util import codec, names
from reknit.util.text import one_line, plural
from reknit.util.times import DAY
from reknit_services.research.rules import specification

worker = Worker("research", "Researches tasks, and checks every citation.", owns=[RESEARCH], local=True)
worker.forgets(RESEARCH)

_KEEP = 30 * DAY
_INQUIRY_BYTES = 96 * limits.KIB  # the outcome repeats it, and must fit in a record


@worker.serve(START_RESEARCH)
async def start(ctx: Context, inquiry: Inquiry) -> Research:
    if (size := len(codec.encode(inquiry))) > _INQUIRY_BYTES:
        raise Rejected(f"the inquiry is {size:,} bytes; the limit is {_INQUIRY_BYTES:,}")
    inquiry.task = ctx.redactor.text(inquiry.task)  # it is about to go to a search provider
    inquiry.questions = redacted(ctx.redactor, inquiry.questions)
    inquiry.criteria = redacted(ctx.redactor, inquiry.criteria)
    inquiry.findings = redacted(ctx.redactor, inquiry.findings)
    new = Research(id=names.check(inquiry.id), workspace=ctx.workspace_id, inquiry=inquiry)
    return await ctx.update(RESEARCH, new.id, lambda known: None if known else Change(new)) or new


async def failed(ctx: Context, research: Research, reason: str) -> Change[Research]:
    research.status, research.reason = "failed", reason
    return _finished(ctx, research, reason)


@worker.drives(
    RESEARCH, lambda ctx, it: it.status == "running" and it.workspace == ctx.workspace_id, failed=failed
)
async def run_research(ctx: Context, research: Research) -> Change[Research]:
    await asyncio.to_thread(import_module, "httpx2")  # slow to import, and idle workers do without it
    from reknit_services.research.steps import study

    done = await study(ctx, research.inquiry)
    findings, local = redacted(ctx.redactor, done.findings), redacted(ctx.redactor, done.local)
    research.specification = specification.write(research.inquiry, findings, local, done.note, ctx.now())
    research.status, research.findings = "done", findings
    research.refused = redacted(ctx.redactor, [one_line(why, 400) for why in done.refused[:40]])
    return _finished(ctx, research, plural(len(findings.pages), "confirmed source"))


def _finished(ctx: Context, research: Research, outcome: str) -> Change[Research]:
    inquiry = research.inquiry
    research.forget_at = ctx.now() + _KEEP
    finished = ResearchFinished(
        name=research.id,
        summary=f"Research on {one_line(inquiry.task, 80)!r}: {outcome}",
        cause=inquiry.cause,
        refs=[research.id, *inquiry.refs],
        research=research.id,
    )
    return Change(research, finished)
