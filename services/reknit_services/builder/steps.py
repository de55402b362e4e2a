"""The steps of a build. Each starts from the stored job and a fresh copy, so it can be run again."""

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from reknit.bus.connection import NoResponders
from reknit.client import skill_files
from reknit.errors import Rejected, ReknitError
from reknit.model.change import Change
from reknit.model.jobs import JOBS, Job, complaint
from reknit.model.research import RESEARCH, START_RESEARCH, Inquiry, Specification
from reknit.runtime import Context
from reknit.settings.builder import Gate
from reknit.util import tasks
from reknit.util.text import one_line
from reknit_services.builder import coder_run
from reknit_services.builder.rules import budget, coder_output, documents, lifecycle, weakened_tests
from reknit_services.builder.rules.documents import PLAN, PROGRESS, SPECIFICATION
from reknit_services.common.staging import gate_evasion, gates
from reknit_services.common.staging.git import Edit
from reknit_services.common.staging.stage import Stage, scratch

_WIND_UP_SECONDS = 30  # a coder has its own time limit, which should be the one to strike


async def advance(ctx: Context, job: Job) -> Change[Job] | None:
    """Run a job's next step, once it is the job's turn on its codebase."""
    if job.step == "specify":
        return await _run_in_time(ctx, job)
    while lease := await _lease_of_another(ctx, job):
        with suppress(TimeoutError):
            async with asyncio.timeout(lease.until - ctx.now()):
                await ctx.wait_for(JOBS, lease.job, _needs_no_lease)
    if job.status == "queued":
        return lifecycle.entered(job, "building")
    return await tasks.race(_run_in_time(ctx, job), _renew_lease(ctx, job))


async def failed(ctx: Context, job: Job, reason: str) -> Change[Job]:
    job.hopeless = True
    change = lifecycle.ended(job, "blocked", ctx.now(), reason)
    await sign_off(ctx, job)
    return change


async def _run_in_time(ctx: Context, job: Job) -> Change[Job]:
    began, left, in_hand, change = ctx.now(), budget.seconds_left(job), budget.on_the_clock(job), None
    try:
        if left > 0:
            with suppress(TimeoutError):
                async with (
                    scratch(job.id) as folder,
                    asyncio.timeout(left + _WIND_UP_SECONDS * (job.step in ("code", "commission"))),
                ):
                    change = await _STEPS[job.step](ctx, job, folder)
    finally:
        job.seconds += ctx.now() - began
        for iteration in in_hand:
            iteration.seconds += ctx.now() - began
    change = change or lifecycle.ended(job, "blocked", ctx.now(), budget.overtime(job))
    if job.ended:
        await sign_off(ctx, job)
    return change


async def _lease_of_another(ctx: Context, job: Job) -> budget.Lease | None:
    """Take or renew the codebase's lease, or return that of the one job in the fleet that builds on it."""
    if job.codebase is None:
        return None
    held = await ctx.get(budget.LEASES, job.codebase)
    if held and held.job != job.id and _needs_no_lease(await ctx.get(JOBS, held.job)):
        await ctx.amend(budget.LEASES, job.codebase, lambda lease: Change(None) if lease == held else None)
    lease = await ctx.update(budget.LEASES, job.codebase, lambda it: budget.claim(it, job.id, ctx.now()))
    return lease if lease and lease.job != job.id else None


def _needs_no_lease(job: Job | None) -> bool:
    return job is None or job.status not in ("building", "queued")


async def _renew_lease(ctx: Context, job: Job) -> None:
    """Keep renewing the codebase's lease, and return if it is lost."""
    while not await _lease_of_another(ctx, job):
        await asyncio.sleep(budget.LEASE_SECONDS / 6)


async def specify(ctx: Context, job: Job, _folder: Path) -> Change[Job]:
    """Get a specification from the research worker, or failing that from the request alone."""
    assert job.build
    if job.build.research is False and not job.questions:
        return lifecycle.specified(job, documents.brief(job.build, "it was declined", ctx.now()))
    if job.status != "researching":
        return lifecycle.entered(job, "researching")
    try:
        return lifecycle.specified(job, await _research(ctx, job))
    except (NoResponders, Rejected) as error:
        if isinstance(error, NoResponders) and await ctx.is_running("research"):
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
    await ctx.call(START_RESEARCH.at(ctx.workspace_id), inquiry)
    research = await ctx.wait_for(RESEARCH, inquiry.id, lambda it: not it or it.status != "running")
    if not (research and research.specification):
        raise Rejected((research and research.reason) or "no reason was given")
    return research.specification


async def plan(ctx: Context, job: Job, folder: Path) -> Change[Job]:
    stage = await Stage.of(ctx.workspace, ctx.settings, folder)
    job.base = job.base or await stage.repository.resolve("HEAD")
    job.branch, job.head = f"reknit/build-{job.id}", job.head or job.base
    await stage.fill(job.head)
    job.draft = None
    await _commit(
        stage, job, f"Specify: {job.task}", log="" if job.iterations else f"# Progress of {job.id}\n"
    )
    return lifecycle.next_task(job, ctx.now())


async def code(ctx: Context, job: Job, folder: Path) -> Change[Job]:
    assert job.head
    stage, iteration = await Stage.of(ctx.workspace, ctx.settings, folder), job.iterations[-1]
    await stage.fill(job.draft or job.head)
    before = await stage.tree()
    known = _gates(ctx, stage)
    guarded = gates.with_scripts(known.values(), stage)
    assignment = documents.assignment(job, [gate.command for gate in known.values()])
    if failure := await coder_run.code(ctx, job, stage, assignment):
        return lifecycle.refused(job, failure, ["coder"], ctx.now())

    remarks = coder_output.remarks(job.said)
    job.gaps = list(dict.fromkeys([*job.gaps, *remarks.gaps]))[:20]
    if remarks.questions:
        return lifecycle.back_to_research(job, remarks.questions, ctx.now())
    after = await stage.tree()
    is_only_the_plan = await stage.repository.changed(before, after) == [PLAN]
    if after == before or (is_only_the_plan and not documents.new_tasks(job, stage.read(PLAN) or "")):
        last = f" after this: {iteration.retries[-1]}" if iteration.retries else ""
        return lifecycle.ended(job, "blocked", ctx.now(), f"the coder changed nothing{last}")
    if why := coder_output.forbidden_edit(await stage.repository.edits(job.head, after), guarded):
        return lifecycle.refused(job, f"{why}, so all of it was discarded", ["rules"], ctx.now())
    job.draft, job.step = await stage.repository.commit(after, iteration.task, job.head), "check"
    return Change(job)


async def check(ctx: Context, job: Job, folder: Path) -> Change[Job]:
    assert job.head and job.draft
    stage, iteration = await Stage.of(ctx.workspace, ctx.settings, folder), job.iterations[-1]
    await _run_gates(ctx, job, stage, job.draft)
    iteration.gates = job.gates
    if why := complaint(job.gates):
        return lifecycle.refused(job, why, [gate.name for gate in job.gates if not gate.passed], ctx.now())

    job.step = "compare"
    return Change(job)


async def compare(ctx: Context, job: Job, folder: Path) -> Change[Job]:
    """Hold an attempt that has passed the gates if it may have done so by weakening the tests."""
    assert job.head and job.draft
    stage = await Stage.of(ctx.workspace, ctx.settings, folder)
    edits = [it for it in await stage.repository.edits(job.head, job.draft) if it.path != PLAN]
    await stage.fill(job.head)
    had_tests = any(gate_evasion.is_test(name) for name, _ in skill_files.files(stage.workspace))
    files = weakened_tests.in_files(edits, had_tests=had_tests)
    weakened = list(files.values())
    if had_tests and not weakened:
        weakened = await _compare_runs(ctx, job, stage, edits)
    if not weakened:
        job.step = "commit"
        return Change(job)
    await stage.repository.git("update-ref", _draft_ref(job), job.draft)  # or git may collect it meanwhile
    diff = await stage.repository.diff(job.head, job.draft, files)
    return lifecycle.held(job, list(map(ctx.redactor.text, weakened)), ctx.redactor.text(diff))


async def _compare_runs(ctx: Context, job: Job, stage: Stage, edits: Sequence[Edit]) -> list[str]:
    """Say if fewer tests run than before, or the old ones fail without the new. The stage holds `head`."""
    assert job.head
    suites = {name: gate for name, gate in _gates(ctx, stage).items() if gates.runs_tests(name)}
    if job.tests is None:
        job.tests = {gate.name: gate.tests for gate in await gates.run(stage, suites, ctx.redactor)}
    if shrunk := list(weakened_tests.in_counts(job.tests, job.gates)):
        return shrunk
    commands = " ".join(gate.command for gate in _gates(ctx, stage).values())
    undone = [it for it in edits if weakened_tests.belongs_to_tests(it.path) and it.path not in commands]
    if not undone:
        return []
    await stage.fill(job.draft)
    await stage.put_back(job.head, undone)
    alone = await gates.run(stage, suites or _gates(ctx, stage), ctx.redactor)
    return [
        f"with the tests as they were, the gate {gate.name} {gate.reason}"
        for gate in alone
        if gate.command and gate.reason not in ("", gates.RAN_NO_TEST)
    ]


async def commit(ctx: Context, job: Job, folder: Path) -> Change[Job]:
    assert job.head and job.draft
    stage, iteration = await Stage.of(ctx.workspace, ctx.settings, folder), job.iterations[-1]
    await stage.fill(job.draft)
    changed = [path for path in await stage.repository.changed(job.head, job.draft) if path != PLAN]
    lifecycle.passed(job, changed, stage.read(PLAN) or "")
    await _commit(stage, job, iteration.task, log=documents.entry(job, iteration))
    names = ", ".join(gate.name for gate in job.gates)
    return lifecycle.next_task(job, ctx.now(), lifecycle.announce(job, f"passed {names}, and is committed"))


async def review(ctx: Context, job: Job, folder: Path) -> Change[Job]:
    assert job.base and job.head
    stage = await Stage.of(ctx.workspace, ctx.settings, folder)
    await _run_gates(ctx, job, stage, job.head)
    if why := complaint(job.gates):
        return lifecycle.ended(job, "blocked", ctx.now(), f"in the last run, {why}")
    job.criteria = coder_output.check_criteria(job.criteria, await stage.repository.edits(job.base, job.head))
    if ctx.settings.research.provider and (again := lifecycle.reconsidered(job, ctx.now())):
        return again
    job.specification += documents.addendum(job)
    return lifecycle.ended(job, "complete", ctx.now())


_STEPS = {
    "specify": specify,
    "plan": plan,
    "code": code,
    "check": check,
    "compare": compare,
    "commit": commit,
    "review": review,
    "commission": coder_run.run_commission,
}


async def sign_off(ctx: Context, job: Job) -> None:
    """Commit the last entry of an ended build's log, unless what stopped the build stops this too."""
    if not (job.branch and job.head):
        return
    with suppress(ReknitError, OSError):
        async with scratch(f"{job.id}-{job.status}") as folder:
            stage = await Stage.of(ctx.workspace, ctx.settings, folder)
            await stage.fill(job.head)
            unfinished = [documents.entry(job, it) for it in job.iterations[-1:] if it.result == "BLOCKED"]
            log = "\n".join([*unfinished, documents.ending(job)])
            await _commit(stage, job, f"Build {job.status}", log=log)


def _gates(ctx: Context, stage: Stage) -> Mapping[str, Gate]:
    return ctx.settings.gates or gates.detect(stage.workspace)


async def _run_gates(ctx: Context, job: Job, stage: Stage, commit: str) -> None:
    """Run the gates on a commit. A project may gain gates, but keeps those that it began with."""
    original: Mapping[str, Gate] = {}
    if not ctx.settings.gates:
        await stage.fill(job.base)
        original = gates.detect(stage.workspace)
    await stage.fill(commit)
    job.gates = await gates.run(stage, {**_gates(ctx, stage), **original}, ctx.redactor)


async def _commit(stage: Stage, job: Job, subject: str, *, log: str) -> None:
    """Commit the stage to the notes branch, and any change to the code to the branch that people review."""
    assert job.base and job.head and job.branch
    repository, tip, notes = stage.repository, job.tip or job.base, f"reknit/notes-{job.id}"
    progress = "\n".join(filter(None, (stage.read(PROGRESS), log)))
    stage.write({SPECIFICATION: job.specification, PLAN: documents.plan(job), PROGRESS: progress})
    message = f"{one_line(subject, 200)}\n\nReknit-Job: {job.id}\n"
    head = await repository.commit(await stage.tree(*documents.ALL), message, job.head)
    code = await stage.tree_with(job.base, documents.ALL)
    if code != await repository.resolve(f"{tip}^{{tree}}"):
        tip = await repository.commit_for_people(code, message, tip)
    await repository.set_branch(notes, head)
    if tip != job.tip:  # somebody may have checked it out, or added to it
        await repository.set_branch(job.branch, tip)
    await repository.git("update-ref", "-d", _draft_ref(job))
    job.head, job.tip, job.notes = head, tip, notes


def _draft_ref(job: Job) -> str:
    return f"refs/reknit/drafts/{job.id}"
