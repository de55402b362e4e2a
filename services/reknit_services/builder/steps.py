"""The steps of a build. Each starts from the stored job and a fresh copy, so it can be run again."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from reknit.client import skill_files
from reknit.model.change import Change
from reknit.model.jobs import Job, complaint
from reknit.runtime import Context
from reknit.settings.builder import Gate
from reknit.util.text import one_line
from reknit_services.builder import coder_run
from reknit_services.builder.rules import coder_output, documents, lifecycle, weakened_tests
from reknit_services.builder.rules.documents import PLAN, PROGRESS, SPECIFICATION
from reknit_services.common.staging import gate_evasion, gates
from reknit_services.common.staging.git import Edit
from reknit_services.common.staging.stage import Stage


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
    if why := coder_output.trespass(await stage.repository.edits(job.head, after), guarded):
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
    """Whether fewer tests run than before, or the old ones fail without the new. The stage holds `head`."""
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
    job.criteria = coder_output.weigh(job.criteria, await stage.repository.edits(job.base, job.head))
    if ctx.settings.research.provider and (again := lifecycle.reconsidered(job, ctx.now())):
        return again
    job.specification += documents.addendum(job)
    return lifecycle.ended(job, "complete", ctx.now())


async def sign_off(ctx: Context, job: Job, folder: Path) -> None:
    """No build that has a branch ends without a word in its log."""
    if job.branch and job.head:
        stage = await Stage.of(ctx.workspace, ctx.settings, folder)
        await stage.fill(job.head)
        unfinished = [documents.entry(job, it) for it in job.iterations[-1:] if it.result == "BLOCKED"]
        await _commit(stage, job, f"Build {job.status}", log="\n".join([*unfinished, documents.ending(job)]))


def _gates(ctx: Context, stage: Stage) -> Mapping[str, Gate]:
    return ctx.settings.gates or gates.detect(stage.workspace)


async def _run_gates(ctx: Context, job: Job, stage: Stage, commit: str) -> None:
    """A project may gain gates as it grows, but keeps those that it began with."""
    original: Mapping[str, Gate] = {}
    if not ctx.settings.gates:
        await stage.fill(job.base)
        original = gates.detect(stage.workspace)
    await stage.fill(commit)
    job.gates = await gates.run(stage, {**_gates(ctx, stage), **original}, ctx.redactor)


async def _commit(stage: Stage, job: Job, subject: str, *, log: str) -> None:
    assert job.head and job.branch
    progress = "\n".join(filter(None, (stage.read(PROGRESS), log)))
    stage.write({SPECIFICATION: job.specification, PLAN: documents.plan(job), PROGRESS: progress})
    message = f"{one_line(subject, 200)}\n\nReknit-Job: {job.id}\n"
    head = await stage.repository.commit(await stage.tree(*documents.ALL), message, job.head)
    await stage.repository.set_branch(job.branch, head)
    await stage.repository.git("update-ref", "-d", _draft_ref(job))
    job.head = head


def _draft_ref(job: Job) -> str:
    return f"refs/reknit/drafts/{job.id}"
