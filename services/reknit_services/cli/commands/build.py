import sys
from typing import Annotated

from cyclopts import Parameter, validators
from rich.prompt import Confirm

from reknit.model.jobs import APPROVE_JOB, BUILD, Build, Limits, OfJob
from reknit.util import files
from reknit_services.cli.display import say
from reknit_services.cli.job_report import conclude, follow_job, to_approve
from reknit_services.cli.options import DEFAULTS, LimitOptions, Options

_NO_BUDGET = LimitOptions()


async def command(
    task: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    yes: bool = False,
    criterion: list[str] | None = None,
    research: Annotated[bool | None, Parameter(negative="--no-research")] = None,
    detach: bool = False,
    max_iterations: Annotated[int | None, Parameter(validator=validators.Number(gte=1, lte=100))] = None,
    max_minutes: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    budget: LimitOptions = _NO_BUDGET,
    options: Options = DEFAULTS,
) -> None:
    """Specify a task, and have the coder build it on a branch, behind the gates.

    Args:
        task: What to build, or - to read it from stdin. Each item of a list in it is one iteration.
        yes: Approve the specification unseen.
        criterion: An acceptance criterion. Repeat for more.
        research: Research first, or do not. By default the task's wording decides.
        detach: Return once the job is queued.
        max_iterations: For the whole job.
        max_minutes: For the whole job.
    """
    request = Build(
        task=files.decode_text(sys.stdin.buffer.read(), "stdin") if task == "-" else task,
        criteria=criterion or [],
        research=research,
        approved=yes,
        limits=Limits(
            iterations=max_iterations,
            minutes=max_minutes,
            iteration_minutes=budget.iteration_minutes,
            cost=budget.max_cost,
        ),
    )
    job = await options.ask_here(BUILD, request)
    if not detach:
        if not options.json:
            say(f"Job {job.id}. Ctrl-C leaves it running; `reknit jobs cancel {job.id}` stops it.")
        job = await follow_job(options, job)
    while job.status == "awaiting_approval" and sys.stdin.isatty() and not (options.json or detach):
        say(f"\n{to_approve(job)}")
        if not Confirm.ask("Accept this change?" if job.weakened else "Build this?"):
            say(f"It waits. Later: reknit jobs approve {job.id}, or reknit jobs cancel {job.id}")
            return
        job = await follow_job(options, await options.ask_here(APPROVE_JOB, OfJob(job.id)))
    await conclude(options, job)
