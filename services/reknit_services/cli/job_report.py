"""Following a job to its end, and showing it."""

from contextlib import suppress

from reknit.errors import BusUnavailable, ReknitError
from reknit.model.jobs import JOBS, GateResult, Job
from reknit.model.places import Nothing
from reknit.model.reflection import LIST_REFLECTIONS
from reknit.util.text import plural
from reknit_services.cli.display import say, table
from reknit_services.cli.options import Options
from reknit_services.tools.follow import follow


async def follow_job(options: Options, job: Job) -> Job:
    def is_settled(job: Job) -> bool:
        return job.ended or job.status == "awaiting_approval"

    return await follow(options, "builder", JOBS, job.id, is_settled, options.events_about(job.id))


async def conclude(options: Options, job: Job) -> None:
    """Print a job's final report. One that has ended incomplete is a failure."""
    options.show(job, print_job)
    if job.ended and job.build and not options.json:
        await _print_lessons(options, job)
    if job.ended and job.status != "complete":
        raise ReknitError(f"job {job.id} is {job.status}: {job.reason}")


def print_job(job: Job) -> None:
    say(f"\nJob {job.id} is {job.status}{f': {job.reason}' if job.reason else ''}", "bold")
    if job.status == "awaiting_approval":
        say(f"\n{to_approve(job)}")
        say(f"To go on: reknit jobs approve {job.id}\nTo stop: reknit jobs cancel {job.id}")
        return
    table(
        ("Iteration", "Result", "Retries", "Gates", "Task"),
        (
            (it.number, it.result or "running", len(it.retries), _gates(it.gates), it.task)
            for it in job.iterations
        ),
    )
    for gate in (gate for gate in job.gates if not gate.passed):
        say(f"\nThe gate {gate.name} {gate.reason}:\n{gate.output}")
    if job.status == "complete":
        table(
            ("Acceptance criterion", "Evidence"),
            ((it.text, it.evidence or "unverified") for it in job.criteria),
        )
    if job.changed:
        say(f"\nFiles: {', '.join(job.changed)}")
    if job.branch:
        commands = [gate.command for gate in job.gates if gate.command]
        say(f"To test: {' && '.join([f'git switch {job.branch}', *commands])}")
    if job.notes:
        say(f"To read its log: git show {job.notes}:./PROGRESS.md")
    if job.runs:
        cost = f"${job.cost:.2f}" if job.cost else "nothing that it reported"
        say(f"The coder ran {plural(job.runs, 'time')}, and cost {cost}.")


def to_approve(job: Job) -> str:
    """Return what a person must read before approving: a change to the tests, or the specification."""
    if not job.weakened:
        return job.specification
    reasons = "".join(f"- {reason}\n" for reason in job.weakened)
    whole = f"The whole attempt: git diff {job.head} {job.draft}"
    return f"The gates pass, but this change may weaken the tests:\n{reasons}\n{job.weakening_diff}\n{whole}"


def _gates(gates: list[GateResult]) -> str:
    return ", ".join(f"{gate.name} {'passed' if gate.passed else 'failed'}" for gate in gates)


async def _print_lessons(options: Options, job: Job) -> None:
    with suppress(BusUnavailable):
        reflections = await options.ask(LIST_REFLECTIONS, Nothing())
        found = [it.summary for each in reflections if each.occasion == job.id for it in each.findings]
        say("\n".join(["Lessons:", *(f"- {summary}" for summary in found)]) if found else "Lessons: none.")
