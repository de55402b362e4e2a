"""Running the coder once, for a build or for another worker, within its limits of time and money."""

from functools import partial
from pathlib import Path

from reknit import limits
from reknit.errors import Rejected, ReknitError
from reknit.lessons import briefing
from reknit.model.change import Change
from reknit.model.jobs import Job
from reknit.model.lessons import LESSONS
from reknit.model.scrub import shortener
from reknit.runtime import Context
from reknit.util import codec, paths
from reknit.util.times import date
from reknit_services.builder import coders
from reknit_services.builder.rules import budget, coder_output, documents, lifecycle
from reknit_services.common.lessons import retrieval
from reknit_services.common.staging.stage import Stage

_FILES_BYTES = 200 * limits.KIB


class CannotRetry(ReknitError):
    """The error for a job that another run of the coder cannot help."""


async def code(ctx: Context, job: Job, stage: Stage, assignment: str) -> str | None:
    """Have the coder work on the stage, and return how it failed, if it did."""
    today = ctx.workspace_id, date(ctx.now())
    spent = await ctx.get(budget.SPENDING, today)
    dollars, broke = budget.dollars_left(job, spent.dollars if spent else 0, ctx.settings.coder)
    if dollars <= 0:
        raise CannotRetry(broke)

    prompt = documents.prompt(assignment, await _lessons(ctx, job))
    seconds = budget.seconds_left(job)
    focus = job.commission.focus if job.commission else []
    work = coders.Assignment(stage, ctx.workspace, prompt, seconds, dollars, focus)
    report = await coders.run(ctx.settings, work)
    if owed := dollars if report.cut_off else report.cost:  # it may have spent all that it was allowed
        charge = partial(budget.charge, workspace=today[0], day=today[1], dollars=owed, now=ctx.now())
        await ctx.update(budget.SPENDING, today, charge)

    echoed = set(prompt.splitlines())
    said = "\n".join(line for line in report.said.splitlines() if line not in echoed)
    job.runs, job.cost = job.runs + 1, job.cost + report.cost
    job.said = shortener(ctx.redactor)(said.strip(), 4 * limits.KIB)
    if why := coder_output.remarks(job.said).person:
        raise CannotRetry(f"the coder says that this needs a person: {why}")
    if report.failure and report.failure.startswith("did not finish"):
        raise CannotRetry(f"the coder timed out: it {report.failure}")
    return report.failure and ctx.redactor.text(f"the coder {report.failure}")


async def _lessons(ctx: Context, job: Job) -> str:
    own = list(filter(ctx.labels.may_see, (await ctx.mirrored(LESSONS)).values()))
    if job.commission and job.commission.hide_orders:
        own = [lesson for lesson in own if not lesson.orderId]
    chosen = await retrieval.for_task(
        ctx, job.task, role=None, node=paths.node(), among=own, timeout=5, is_coder=True
    )
    unquoted = [lesson for lesson in chosen if not lesson.ticket]  # those may quote a withheld input
    return briefing.render(unquoted, ctx.settings.lessons.budget)[0]


async def run_commission(ctx: Context, job: Job, folder: Path) -> Change[Job]:
    assert job.commission
    base, files = job.commission.base, job.commission.files
    stage = await (Stage.of if base else Stage.empty)(ctx.workspace, ctx.settings, folder)
    repository = stage.repository
    await stage.fill(base)
    nothing = await stage.tree()
    stage.write(files)
    before = await stage.tree(*files)

    if failure := await code(ctx, job, stage, job.commission.brief):
        return lifecycle.ended(job, "blocked", ctx.now(), failure)
    after = await stage.tree()
    job.changed = (await repository.changed(before, after))[:1000]
    if base:
        job.base, job.head = base, await repository.commit(after, job.task, base)
    else:
        made = {it.path: it.after or "" for it in await repository.edits(nothing, after) if not it.is_link}
        if (size := len(codec.encode(made))) > _FILES_BYTES:
            raise Rejected(f"the coder's files come to {size:,} bytes; the limit is {_FILES_BYTES:,}")
        job.files = made
    return lifecycle.ended(job, "complete", ctx.now())
