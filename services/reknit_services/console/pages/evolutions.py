"""Evolutions, gate by gate, and the suggestions that may become some."""

from collections.abc import Iterator

from reknit.errors import Rejected
from reknit.model import evolution as api
from reknit.model.evolution import (
    EVOLUTIONS,
    PHASES,
    QUEUES,
    Abort,
    Evolution,
    GateRun,
    OfEvolution,
    Phase,
    Resumption,
)
from reknit.runtime import Context
from reknit.runtime.worker_status import worker_states
from reknit.util import codec
from reknit_services.console.lists import listing
from reknit_services.console.web import CHANGED, Form, Site, Values, ask, found

site = Site()

_BY = "the console"


async def _evolution(ctx: Context, id: str) -> Evolution:
    return found(await ctx.find(EVOLUTIONS, id), "evolution")


@site.page("/evolutions")
async def evolutions(ctx: Context, query: Form) -> Values:
    shown = listing(
        sorted((await ctx.mirrored(EVOLUTIONS)).values(), key=lambda it: -it.request.created),
        query,
        text=lambda it: f"{it.id} {it.request.name} {it.request.need}",
        filters={"status": lambda it: it.status, "type": lambda it: it.request.type},
        columns={
            "Artifact": lambda it: it.request.name,
            "Type": lambda it: it.request.type,
            "Need": lambda it: it.request.need,
            "State": lambda it: it.status,
            "Trial": lambda it: it.verdict,
            "Asked for": lambda it: it.request.created,
        },
        when=lambda it: it.request.created,
    )
    queues = await ctx.mirrored(QUEUES)
    suggestions = [(at, it) for at, queue in queues.items() for it in queue.suggestions if not it.evolution]
    places = {it.workspace: it.place for it in await worker_states(ctx.bus, {})} if len(queues) > 1 else {}
    return {"list": shown, "suggestions": suggestions, "places": places}


@site.page("/evolutions/{id}")
async def evolution(ctx: Context, _: Form, id: str) -> Values:
    stored = await _evolution(ctx, id)
    return {
        "evolution": stored,
        "state": stored.status,
        "gates": list(_gates(stored)),
        "awaits_approval": _awaits_approval(stored),
    }


def _asks_for_approval(run: GateRun) -> bool:
    return run.phase == "enabling" and not run.passed and any("person's approval" in it for it in run.notes)


def _awaits_approval(evolution: Evolution) -> bool:
    is_held = evolution.state == "blocked" and evolution.phase == "enabling" and not evolution.approvedBy
    return is_held and "evolve approve" in (evolution.recommendedAction or "")


def _gates(evolution: Evolution) -> Iterator[tuple[Phase, bool | str, list[str]]]:
    """Yield each run of each gate, with whether it passed or else the words for where it stands."""
    for phase in PHASES:
        runs = [it for it in evolution.gates if it.phase == phase]
        for run in runs:
            if run is evolution.gates[-1] and _awaits_approval(evolution):
                yield phase, "waits for approval", run.notes
            else:
                yield phase, "waited for approval" if _asks_for_approval(run) else run.passed, run.notes
        if evolution.state == phase:
            yield phase, "waits for a hand-in" if evolution.recommendedAction else "in progress", []
        elif not runs:
            yield phase, "stopped" if evolution.started and evolution.phase == phase else "not reached", []


@site.action("/evolutions/{id}/approve")
async def approve(ctx: Context, form: Form, id: str) -> None:
    stored = await _evolution(ctx, id)
    if _awaits_approval(stored) and str(stored.turn) != form.get("seen"):
        raise Rejected(CHANGED)
    await ask(ctx, "evolve", api.APPROVE_EVOLUTION, OfEvolution(id=id, by=_BY), stored.workspace)


@site.action("/evolutions/{id}/resume")
async def resume(ctx: Context, form: Form, id: str) -> None:
    stored, name = await _evolution(ctx, id), form.get("name", "").strip()
    fields = {"id": id, "by": _BY, "name": name if name not in ("", stored.request.name) else None}
    await ask(ctx, "evolve", api.RESUME_EVOLUTION, codec.convert(fields, Resumption), stored.workspace)


@site.action("/evolutions/{id}/abort")
async def abort(ctx: Context, _: Form, id: str) -> None:
    await ask(ctx, "evolve", api.ABORT_EVOLUTION, Abort(id=id, by=_BY), (await _evolution(ctx, id)).workspace)


@site.action("/suggestions/{workspace}/{id}/start")
async def start(ctx: Context, _: Form, workspace: str, id: str) -> None:
    queue = found(await ctx.get(QUEUES, workspace), "suggestion")
    it = found(next((it for it in queue.suggestions if it.id == id), None), "suggestion")
    if not it.evolution:
        fields = {name: getattr(it, name) for name in ("type", "name", "need", "category", "revise")}
        request = codec.convert(fields | {"suggestion": id, "by": _BY}, api.Start)
        await ask(ctx, "evolve", api.START_EVOLUTION, request, workspace)
