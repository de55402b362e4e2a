"""One run of the coder for a job: within its limits, with the fleet's lessons, and paid for."""

from functools import partial

from reknit import limits
from reknit.errors import ReknitError
from reknit.lessons import briefing
from reknit.model.jobs import Job
from reknit.model.lessons import LESSONS
from reknit.model.scrub import shortener
from reknit.runtime import Context
from reknit.util import paths
from reknit.util.times import date
from reknit_services.builder import coders
from reknit_services.builder.rules import budget, coder_output, documents
from reknit_services.common.lessons import retrieval
from reknit_services.common.staging.stage import Stage


class Hopeless(ReknitError):
    """Running the coder again cannot help."""


async def code(ctx: Context, job: Job, stage: Stage, assignment: str) -> str | None:
    """Have the coder work on the stage. Returns how it failed, if it did."""
    today = ctx.workspace_id, date(ctx.now())
    spent = await ctx.get(budget.SPENDING, today)
    dollars, broke = budget.dollars_left(job, spent.dollars if spent else 0, ctx.settings.coder)
    if dollars <= 0:
        raise Hopeless(broke)

    prompt = documents.prompt(assignment, await _lessons(ctx, job.task))
    seconds = budget.seconds_left(job)
    report = await coders.run(ctx.settings, coders.Assignment(stage, ctx.workspace, prompt, seconds, dollars))
    if owed := dollars if report.cut_off else report.cost:  # it may have spent all that it was allowed
        charge = partial(budget.charge, workspace=today[0], day=today[1], dollars=owed, now=ctx.now())
        await ctx.update(budget.SPENDING, today, charge)

    echoed = set(prompt.splitlines())
    said = "\n".join(line for line in report.said.splitlines() if line not in echoed)
    job.runs, job.cost = job.runs + 1, job.cost + report.cost
    job.said = shortener(ctx.redactor)(said.strip(), 4 * limits.KIB)
    if why := coder_output.remarks(job.said).person:
        raise Hopeless(f"the coder says that this needs a person: {why}")
    if report.failure and report.failure.startswith("did not finish"):
        raise Hopeless(f"the coder timed out: it {report.failure}")
    return report.failure and ctx.redactor.text(f"the coder {report.failure}")


async def _lessons(ctx: Context, task: str) -> str:
    own = list(filter(ctx.labels.may_see, (await ctx.mirrored(LESSONS)).values()))
    chosen = await retrieval.for_task(ctx, task, role=None, node=paths.node(), among=own, patience=5)
    unquoted = [lesson for lesson in chosen if not lesson.ticket]  # those may quote a withheld input
    return briefing.render(unquoted, ctx.settings.lessons.budget)[0]
