"""Following a job or a repair of this workspace, and showing a job."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter, validators

from reknit import locate, story
from reknit.bus import Reader, api, streams
from reknit.bus.connection import Unheard
from reknit.errors import BusUnavailable, ReknitError
from reknit.model.jobs import SHOW_JOB, GateResult, Job, OfJob
from reknit.model.places import Endpoint, Nothing, Reply, Request
from reknit.model.reflection import LIST_REFLECTIONS
from reknit.model.streams import EVENTS
from reknit.text import plural
from reknit_services.cli.display import event_line, say, table
from reknit_services.cli.options import Options

_PATIENCE = 120  # for a worker that is restarting
_POSITIVE = validators.Number(gt=0)


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Budget:
    iteration_minutes: Annotated[float | None, Parameter(validator=_POSITIVE, help="For one iteration.")] = (
        None
    )
    max_cost: Annotated[float | None, Parameter(validator=_POSITIVE, help="In dollars.")] = None


async def ask_here(options: Options, endpoint: Endpoint[Request, Reply], request: Request) -> Reply:
    """Ask this workspace's own worker."""
    try:
        return await options.ask(endpoint.at(locate.workspace_id(options.folder)), request)
    except Unheard:
        raise Unheard(f"No worker serves the workspace {options.folder}. Run `reknit up` there.") from None


async def follow(
    options: Options,
    id: str,
    show: Endpoint[Request, Reply],
    request: Request,
    until: Callable[[Reply], bool],
) -> Reply:
    """Ask until the answer is final, meanwhile printing the new events that mention an id."""
    loop, after = asyncio.get_running_loop(), None
    give_up_at = loop.time() + _PATIENCE
    while True:
        try:
            async with await options.connect() as bus:
                after = (await streams.extent(bus, EVENTS.name)).last if after is None else after
                async with Reader(bus, EVENTS.name, "reknit.event.>", after=after) as reader:
                    while True:
                        reply = await api.call(bus, show.at(locate.workspace_id(options.folder)), request)
                        give_up_at = loop.time() + _PATIENCE
                        if until(reply):
                            return reply
                        for entry in await reader.next():
                            after, event = entry.seq, story.read(entry.data)
                            if event and id in event.refs and not options.json:
                                event_line(event)
        except BusUnavailable:
            if loop.time() > give_up_at:
                raise
            await asyncio.sleep(0.5)


async def follow_job(options: Options, job: Job) -> Job:
    def is_settled(job: Job) -> bool:
        return job.ended or job.status == "awaiting_approval"

    return await follow(options, job.id, SHOW_JOB, OfJob(job.id), is_settled)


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
        say(f"\n{job.specification}\nTo build this: reknit jobs approve {job.id}")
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
    if job.runs:
        cost = f"${job.cost:.2f}" if job.cost else "nothing that it reported"
        say(f"The coder ran {plural(job.runs, 'time')}, and cost {cost}.")


def _gates(gates: list[GateResult]) -> str:
    return ", ".join(f"{gate.name} {'passed' if gate.passed else 'failed'}" for gate in gates)


async def _print_lessons(options: Options, job: Job) -> None:
    with suppress(BusUnavailable):
        reflections = await options.ask(LIST_REFLECTIONS, Nothing())
        found = [it.summary for each in reflections if each.occasion == job.id for it in each.findings]
        say("\n".join(["Lessons:", *(f"- {summary}" for summary in found)]) if found else "Lessons: none.")
