"""The steps of a trial, one run each, and how a gate or a person asks for one."""

import asyncio
from functools import partial

from reknit.errors import Rejected
from reknit.model.change import Change
from reknit.model.evolution import EVOLUTIONS, Evolution
from reknit.model.trials import HISTORIES, TRIALS, CaseRun, ProposedCases, StartTrial, Trial
from reknit.runtime import Context
from reknit.util import files, names
from reknit.util.text import one_line
from reknit_services.evolve import install, installed, request_queue, runners
from reknit_services.evolve.rules import cases, edits, history, lifecycle, trials
from reknit_services.evolve.rules.lifecycle import GateVerdict

_AT_ONCE = 3  # trials that people have asked for


async def advance(ctx: Context, trial: Trial) -> Change[Trial] | None:
    if (todo := trials.next_run(trial)) is None:
        return await _finish(ctx, trial)
    if why := trials.over_cap(trial, ctx.settings.evolve):
        return trials.stop(trial, why)
    side, id = todo
    known = await installed.cases_of(ctx, trial.name, trial.path)
    if not (case := next((it for it in known if cases.id_of(it) == id), None)):
        return trials.stop(trial, "its cases changed while it ran")
    answer = await runners.answer(ctx, trial, getattr(trial, side), case.task)
    why = answer.error or await runners.objection(ctx, trial, case, answer.text)
    said, wrong = (one_line(ctx.redactor.text(text), 90) for text in (answer.text, why or ""))
    failure = f'it answered "{said}": {wrong}' if why else ""
    run = CaseRun(case=id, passed=not why, failure=failure, tokens=answer.tokens, cost=answer.cost)
    return trials.record(trial, side, run)


async def failed(ctx: Context, trial: Trial, reason: str) -> Change[Trial] | None:
    return trials.stop(trial, reason)


async def verify(ctx: Context, evolution: Evolution) -> GateVerdict | Trial:
    """Return the verdict of an evolution's trials, or the one that is now running."""
    request, key = evolution.request, (ctx.workspace_id, evolution.request.name)
    known, record = await of(ctx, evolution), await installed.history(ctx, request.name)
    division = cases.divide(await installed.cases_of(ctx, request.name, request.place.path), record.shown)
    runner = runners.chosen(ctx.settings)
    wanted = trials.gate(evolution, division, record, known, runner, ctx.settings.evolve, ctx.now())
    if isinstance(wanted, GateVerdict):
        wanted.notes[:] = map(ctx.redactor.text, wanted.notes)
        return wanted
    if wanted.purpose == "practice":
        tasks = [cases.task_id(case.task) for case in division.practice]
        await ctx.update(HISTORIES, key, partial(history.note_shown, tasks=tasks))
    else:
        await ctx.update(HISTORIES, key, partial(trials.take_look, trial=wanted))
    return await _start(ctx, wanted)


async def of(ctx: Context, evolution: Evolution) -> dict[str, Trial]:
    return {it.id: it for it in await ctx.scan(TRIALS, ctx.workspace_id) if it.evolution == evolution.id}


async def call_off(ctx: Context, evolution: Evolution) -> None:
    for id in await of(ctx, evolution):
        await ctx.amend(TRIALS, (ctx.workspace_id, id), partial(trials.stop, why="its evolution ended"))


async def request(ctx: Context, asked: StartTrial) -> Trial:
    """Start a trial of an installed skill or agent, on all of its cases."""
    found = await asyncio.to_thread(installed.find, ctx, asked.name)
    path = found.place.path
    if not (chosen := [it for it in await installed.cases_of(ctx, asked.name, path) if it.has_check]):
        how = f"write some, or run `reknit evolve cases {asked.name}`"
        raise Rejected(f"{cases.file_for(path)} has no case with a check; {how}")
    if not (runner := runners.chosen(ctx.settings)):
        raise Rejected("set `trial_command` or `trial_role` under [evolve], or a [model], to run the cases")
    running = [it for it in await ctx.scan(TRIALS, ctx.workspace_id) if it.is_running and not it.evolution]
    baseline = installed.stored_form(ctx.redactor, asked.against)
    if same := [it for it in running if (it.candidate, it.baseline) == (found.text, baseline)]:
        return same[0]
    if len(running) >= _AT_ONCE:
        raise Rejected(f"{_AT_ONCE} trials are running here; wait for one to end")
    trial = Trial(
        id=f"trial-{names.new_id()[:12]}",
        workspace=ctx.workspace_id,
        name=asked.name,
        path=path,
        purpose="requested",
        baseline=baseline,
        candidate=found.text,
        cases=list(map(cases.id_of, chosen)),
        runner=runner,
        forget_at=ctx.now() + trials.KEEP,
    )
    return await _start(ctx, trial)


async def propose_cases(ctx: Context, name: str) -> ProposedCases:
    """Add a case to the file for each failed or rejected task that has none."""
    path = (await asyncio.to_thread(installed.find, ctx, name)).place.path
    evidence, file = (await installed.history(ctx, name)).evidence, ctx.workspace / cases.file_for(path)
    saved = installed.saved_cases(ctx, path)
    if new := cases.proposed(evidence, saved or [], judge=bool(ctx.settings.recovery.judge)):
        text = "" if saved is None else files.read_text(file)
        files.write_atomically(file, cases.appended(text, new).encode(), private=saved is None)
    return ProposedCases(file=cases.file_for(path), cases=new)


async def _start(ctx: Context, wanted: Trial) -> Trial:
    return (
        await ctx.update(TRIALS, (ctx.workspace_id, wanted.id), partial(trials.start, wanted=wanted))
        or wanted
    )


async def _finish(ctx: Context, trial: Trial) -> Change[Trial]:
    """Give the verdict. What follows from it is stored first, so that no crash or abort can lose that."""
    change = trials.finish(trial)
    assert trial.result
    if trial.evolution and trial.result.verdict == "worse":
        ban = partial(history.ban, version=edits.version(trial.candidate))
        await ctx.update(HISTORIES, (ctx.workspace_id, trial.name), ban)
    if not (trial.evolution or trial.baseline):
        for it in await request_queue.everything(ctx):
            if it.status == "enabled" and it.request.place.path == trial.path and not it.request.revise:
                rule = partial(lifecycle.note_trial, result=trial.result)
                await ctx.amend(EVOLUTIONS, (ctx.workspace_id, it.id), rule)
                await asyncio.to_thread(install.mark_tried, ctx.workspace, it)
    return change
