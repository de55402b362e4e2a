"""The first three gates of a revision, which finds its artifact and starts from the evidence on it."""

import asyncio
from contextlib import suppress
from functools import partial

from reknit.artifacts.kinds import Place
from reknit.errors import NotFound
from reknit.model.evolution import CONTENT_LENGTH, Evolution
from reknit.model.lessons import LESSONS
from reknit.model.trials import HISTORIES
from reknit.runtime import Context
from reknit.util import files
from reknit.util.text import plural
from reknit_services.common.artifacts import parser
from reknit_services.common.markdown import role_skill
from reknit_services.evolve import installed
from reknit_services.evolve.rules import cases, history, revision
from reknit_services.evolve.rules.lifecycle import GateVerdict


async def evaluate(ctx: Context, evolution: Evolution) -> GateVerdict:
    """Find the artifact, and keep its text as it now is."""
    try:
        found = await asyncio.to_thread(installed.find, ctx, evolution.request.name)
    except NotFound as error:
        return GateVerdict("abort", [str(error)], "Create it with `reknit evolve start`.")
    path, saved = found.place.path, files.read_text(ctx.workspace / found.place.path)
    if found.place.name.startswith(role_skill.PREFIX):
        return GateVerdict("abort", [f"reknit writes {path} from lessons"], "Use `reknit lessons add`.")
    if len(found.text) > CONTENT_LENGTH:
        return GateVerdict("abort", [f"{path} has more than {CONTENT_LENGTH:,} characters"], "Shorten it.")
    if len(found.text.splitlines()) != len(saved.splitlines()):
        return GateVerdict("abort", [f"{path} holds a secret of several lines"], "Take it out.")
    evolution.previous = found.text
    evolution.request.type, evolution.request.at = found.place.type, path
    evolution.request.copies = await asyncio.to_thread(installed.copies, ctx, found)
    await note_version(ctx, found.place)
    return GateVerdict("pass", [f"{path} is at version {found.version}"])


async def validate(ctx: Context, evolution: Evolution) -> GateVerdict:
    request = evolution.request
    if fault := parser.read(request.type, evolution.previous or "").fault:
        return GateVerdict("abort", [f"It does not load: {fault}"], "Put that right by hand.")
    known = await installed.cases_of(ctx, request.name, request.place.path)
    practice, deciding = cases.divide(known, (await installed.history(ctx, request.name)).shown)
    notes = [f"It has {plural(len(practice), 'practice case')}, and {len(deciding)} to decide"]
    if unchecked := sum(not case.has_check for case in known):
        notes.append(f"It skips {plural(unchecked, 'case')} with no check")
    return GateVerdict("pass", notes)


async def obtain(ctx: Context, evolution: Evolution) -> GateVerdict | None:
    """Return a pass if there is evidence that the drafter may see, or else None."""
    request = evolution.request
    if request.origin:
        return GateVerdict("pass", ["It rests on its publisher's evidence"])
    record = await installed.history(ctx, request.name)
    known = await installed.cases_of(ctx, request.name, request.place.path)
    tasks = [it.task for place, it in enumerate(known) if cases.is_held_out(it, place, record.shown)]
    forms = [form for task in tasks for form in (task, ctx.redactor.text(task))]
    held_out = {cases.task_id(history.kept_task(form)) for form in forms}
    lessons = (await ctx.mirrored(LESSONS)).values()
    in_force = [it for it in lessons if it.in_force(ctx.now()) and ctx.labels.may_see(it)]
    evidence = revision.evidence_for(request.name, evolution.previous or "", record, in_force, held_out)
    shown = [cases.task_id(it.task) for it in evidence if it.task]
    await ctx.update(HISTORIES, (ctx.workspace_id, request.name), partial(history.note_shown, tasks=shown))
    return revision.obtain(request, evidence)


async def note_version(ctx: Context, place: Place) -> None:
    """Record which version is in force, so that orders are counted for the right one."""
    with suppress(FileNotFoundError):
        found = installed.read(ctx, place)
        observe = partial(history.observe, current=found.version, since=found.modified)
        await ctx.update(HISTORIES, (ctx.workspace_id, place.name), observe)
