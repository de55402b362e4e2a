"""A job's states, from queued to ended. Each rule changes the job that it is given."""

from collections.abc import Sequence

import msgspec

from reknit.errors import Rejected
from reknit.model import jobs
from reknit.model.change import Change, Effect, Send
from reknit.model.events import chain
from reknit.model.jobs import Criterion, Item, Iteration, Job, Status
from reknit.model.reflection import EXPERIENCES, Experience, GateFailure
from reknit.model.research import Specification
from reknit.util.text import one_line, trim
from reknit.util.times import DAY
from reknit_services.builder.rules import documents

RETRIES = 3  # for each gate
SPIRALS = 2  # returns to research

_QUESTIONS = 5
_REASONS = 50
_DIFF_BYTES = 64_000
_KEPT = 30 * DAY
_SPECIFICATION_BYTES = 100_000


def is_runnable(job: Job) -> bool:
    return not job.ended and job.status != "awaiting_approval"


def announce(job: Job, what: str, kind: type[jobs.JobEvent] = jobs.JobAdvanced) -> jobs.JobEvent:
    event = kind(
        name=job.id,
        summary=f"job {job.id} {what}",
        refs=[job.id, *(job.commission.refs if job.commission else [])],
        job=job.id,
        workspace=job.workspace,
        status=job.status,
    )
    return chain(job, event)


def queued(job: Job) -> Change[Job]:
    return Change(job, announce(job, f"is queued: {one_line(job.task)}", jobs.JobQueued))


def entered(job: Job, status: Status) -> Change[Job]:
    job.status = status
    return Change(job, announce(job, f"is {status}"))


def specified(job: Job, specification: Specification) -> Change[Job]:
    assert job.build
    text = trim(specification.markdown, _SPECIFICATION_BYTES)
    if job.specification:
        job.specification += f"\n## Addendum: further research\n\n{trim(text, _SPECIFICATION_BYTES // 4)}"
    else:
        criteria = dict.fromkeys([*job.build.criteria, *specification.criteria, documents.GATES_PASS])
        job.specification, job.criteria = text, [Criterion(one_line(each, 1000)) for each in criteria]
        job.plan = documents.plan_of(specification.tasks or documents.tasks_in(job.task))
    job.questions, job.step = [], "plan"
    if job.build.approved:
        return entered(job, "queued")
    job.status = "awaiting_approval"
    return Change(
        job, announce(job, f"waits for approval: reknit jobs approve {job.id}", jobs.JobAwaitsApproval)
    )


def held(job: Job, weakened: list[str], diff: str) -> Change[Job]:
    """Have a person judge an attempt that may weaken the tests. `--yes` approved only the specification."""
    job.weakened, job.weakening_diff = weakened[:_REASONS], trim(diff, _DIFF_BYTES)
    job.status, job.step = "awaiting_approval", "commit"
    why = f"waits for a person, since it may weaken the tests ({weakened[0]}): reknit jobs show {job.id}"
    return Change(job, announce(job, why, jobs.JobAwaitsApproval))


def approved(job: Job) -> Change[Job]:
    if job.status != "awaiting_approval":
        raise Rejected(f"job {job.id} is {job.status}, so there is nothing to approve")
    job.status = "queued"
    return Change(job, announce(job, "is approved"))


def next_task(job: Job, now: float, *told: Effect) -> Change[Job]:
    """Carry on with the iteration in hand, begin the next, or go to the review."""
    if job.iterations and job.iterations[-1].result is None:
        job.step = "code"
        return Change(job, *told)
    task = next((item.text for item in job.plan if not item.done), None)
    if task is None:
        job.step = "review"
        return Change(job, *told)
    if len(job.iterations) >= (job.limits.iterations or 0):
        return ended(job, "blocked", now, f"it reached its limit of {job.limits.iterations} iterations", told)
    for earlier in job.iterations:  # keeps the record small
        earlier.gates = [msgspec.structs.replace(gate, output="") for gate in earlier.gates]
    job.iterations.append(Iteration(number=len(job.iterations) + 1, task=task, started=now))
    job.step, job.draft = "code", None
    return Change(job, *told, announce(job, f"began iteration {len(job.iterations)}: {task}"))


def back_to_research(job: Job, questions: list[str], now: float) -> Change[Job]:
    if job.spirals == SPIRALS:
        return ended(job, "blocked", now, f"research has not answered: {questions[0]}")
    job.spirals, job.questions, job.step, job.status = job.spirals + 1, questions, "specify", "researching"
    return Change(job, announce(job, f"goes back to research: {questions[0]}"))


def reconsidered(job: Job, now: float) -> Change[Job] | None:
    """Go back to research once if assumptions were wrong and criteria are unmet."""
    unmet = [f"AC{number}" for number, it in enumerate(job.criteria, start=1) if not it.evidence]
    has_room = len(job.iterations) < (job.limits.iterations or 0) and not job.spirals
    if not (job.gaps and unmet and has_room and job.build and job.build.research is not False):
        return None
    job.plan.append(Item(f"Meet {', '.join(unmet)}, using the further research"))
    return back_to_research(job, job.gaps[:_QUESTIONS], now)


def refused(job: Job, why: str, failed: Sequence[str], now: float) -> Change[Job]:
    """Retry or block after a bad attempt. `failed` names the gates or rules that it broke."""
    iteration = job.iterations[-1]
    for name in failed:
        iteration.failures[name] = iteration.failures.get(name, 0) + 1
    if max(iteration.failures.values()) > RETRIES:
        return ended(job, "blocked", now, f"after {RETRIES} retries, {why}")
    iteration.retries.append(why)
    job.step = "code"
    return Change(job, announce(job, f"refused an attempt: {why}"))


def passed(job: Job, changed: list[str], edited_plan: str) -> None:
    iteration = job.iterations[-1]
    iteration.result, iteration.changed = "PASS", changed[:100]
    iteration.approved, job.weakened, job.weakening_diff = job.weakened, [], ""
    job.tests = {gate.name: gate.tests for gate in job.gates}
    job.changed = sorted({*job.changed, *changed})[:1000]
    next(item for item in job.plan if not item.done).done = True
    job.plan += documents.new_tasks(job, edited_plan)


def cancelled(job: Job, now: float) -> Change[Job]:
    if job.ended:
        raise Rejected(f"job {job.id} has already ended: it is {job.status}")
    return ended(job, "cancelled", now, "a person cancelled it")


def ended(
    job: Job, status: Status, now: float, reason: str | None = None, told: Sequence[Effect] = ()
) -> Change[Job]:
    job.status, job.reason, job.forget_at = status, reason and one_line(reason, 1000), now + _KEPT
    if job.iterations and job.iterations[-1].result is None:
        job.iterations[-1].result = "BLOCKED"
    event = announce(job, f"is {status}: {reason}" if reason else f"is {status}", jobs.JobEnded)
    reflect = [Send(EXPERIENCES, job.id, _experience(job))] if job.build and status != "cancelled" else []
    return Change(job, *told, *reflect, event)


def _experience(job: Job) -> Experience:
    failures = [
        GateFailure(
            gate=gate.name, output=gate.output or gate.reason, count=job.iterations[-1].failures[gate.name]
        )
        for gate in job.gates
        if not gate.passed and job.iterations and gate.name in job.iterations[-1].failures
    ]
    is_whole = all(criterion.evidence for criterion in job.criteria)
    return Experience(
        trigger="gate" if failures else "build",
        task=job.task,
        outcome="blocked" if job.status == "blocked" else "success" if is_whole else "partial",
        iterations=len(job.iterations),
        occasion=job.id,
        gate_failures=failures,
        gaps=job.gaps,
        worked=[
            f"{it.task}, once it had mended this: {it.retries[-1]}" for it in job.iterations if _mended(it)
        ],
        cause=job.event,
        refs=[job.id],
    )


def _mended(iteration: Iteration) -> bool:
    return iteration.result == "PASS" and bool(iteration.retries)
