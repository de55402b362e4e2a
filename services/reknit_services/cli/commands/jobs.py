from cyclopts import App

from reknit.model.jobs import APPROVE_JOB, CANCEL_JOB, LIST_JOBS, SHOW_JOB, Job, JobQuery, OfJob
from reknit.util.text import one_line
from reknit.util.times import ago
from reknit_services.cli.display import say, table
from reknit_services.cli.job_report import conclude, follow_job, print_job
from reknit_services.cli.options import DEFAULTS, Options

command = App(name="jobs", help="List this workspace's builds, read one, approve it or cancel it.")


@command.command(name="list")
@command.default
async def list_(*, limit: int = 100, options: Options = DEFAULTS) -> None:
    """List jobs, newest first."""
    options.show(
        await options.ask_here(LIST_JOBS, JobQuery(limit)),
        lambda jobs: table(
            ("Job", "Status", "Coder runs", "Cost", "Queued", "Task"),
            (
                (it.id, it.status, it.runs, f"${it.cost:.2f}", ago(it.created), one_line(it.task, 60))
                for it in jobs
            ),
            empty="No jobs.",
        ),
    )


@command.command
async def show(job: str, /, *, wait: bool = False, options: Options = DEFAULTS) -> None:
    """Show a job, gate by gate. With --wait, once it has ended or wants approval."""
    await _report(await options.ask_here(SHOW_JOB, OfJob(job)), wait, options)


@command.command
async def approve(job: str, /, *, wait: bool = False, options: Options = DEFAULTS) -> None:
    """Approve what a job waits with: its specification, or a change to the tests."""
    await _report(await options.ask_here(APPROVE_JOB, OfJob(job)), wait, options)


@command.command
async def cancel(job: str, /, *, options: Options = DEFAULTS) -> None:
    """Stop a job and its coder. What has passed stays on its branch."""
    options.show(await options.ask_here(CANCEL_JOB, OfJob(job)), lambda it: say(f"{it.id} is {it.status}."))


async def _report(job: Job, wait: bool, options: Options) -> None:
    if wait:
        await conclude(options, await follow_job(options, job))
    else:
        options.show(job, print_job)
