"""How much time and money a job has left, and whose turn it is on a codebase."""

from reknit.model.change import Change
from reknit.model.jobs import Iteration, Job, Limits
from reknit.model.places import Record, Table
from reknit.settings.builder import CoderSettings
from reknit.util.times import DAY

LEASE_SECONDS = 60


class BuildSpending(Record):
    """What one workspace's coders have spent on one UTC day."""

    workspace: str
    day: str
    forget_at: float
    dollars: float = 0

    def due(self) -> float:
        return self.forget_at


class Lease(Record):
    job: str
    until: float


SPENDING = Table("spending", BuildSpending)  # by workspace and day
LEASES = Table("codebases", Lease)


def limits(own: Limits, settings: CoderSettings) -> Limits:
    return Limits(
        iterations=own.iterations or settings.max_iterations,
        iteration_minutes=own.iteration_minutes or settings.iteration_minutes,
        minutes=own.minutes or settings.max_minutes,
        cost=own.cost or settings.max_cost,
    )


def on_the_clock(job: Job) -> list[Iteration]:
    """Return the iteration whose time this step uses up. One that has passed the gates uses none."""
    return [it for it in job.iterations[-1:] if not it.result and job.step not in ("compare", "commit")]


def seconds_left(job: Job) -> float:
    """Return how long the current step may take."""
    in_iteration = sum(iteration.seconds for iteration in on_the_clock(job))
    in_all = 60 * (job.limits.minutes or 0) - job.seconds
    return min(in_all, 60 * (job.limits.iteration_minutes or 0) - in_iteration)


def overtime(job: Job) -> str:
    if job.seconds >= 60 * (job.limits.minutes or 0):
        return f"the job reached its time limit of {job.limits.minutes:g} minutes"
    return f"an iteration reached its time limit of {job.limits.iteration_minutes:g} minutes"


def dollars_left(job: Job, today: float, settings: CoderSettings) -> tuple[float, str]:
    """Return what the coder may spend now, and what to say if that is nothing."""
    cap, daily = job.limits.cost or 0, settings.max_cost_per_day
    return min(
        (cap - job.cost, f"the job has spent ${job.cost:.2f}, and its spending cap is ${cap:.2f}"),
        (daily - today, f"coders have spent ${today:.2f} today, and the daily spending cap is ${daily:.2f}"),
    )


def charge(
    spent: BuildSpending | None, workspace: str, day: str, dollars: float, now: float
) -> Change[BuildSpending]:
    spent = spent or BuildSpending(workspace, day, now + 31 * DAY)
    spent.dollars += dollars
    return Change(spent)


def claim(lease: Lease | None, job: str, now: float) -> Change[Lease] | None:
    is_free = lease is None or lease.job == job or lease.until <= now
    return Change(Lease(job, now + LEASE_SECONDS)) if is_free else None
