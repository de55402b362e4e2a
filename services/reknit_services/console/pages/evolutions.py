"""Evolutions, gate by gate."""

from reknit.model import evolution as api
from reknit.model.evolution import EVOLUTIONS, PHASES, QUEUES, Abort, Evolution, OfEvolution, Resumption
from reknit.runtime import Context
from reknit_services.console.web import Form, Site, Values, found, listing

site = Site()

_BY = "the console"


async def _evolution(ctx: Context, id: str) -> Evolution:
    return found(await ctx.find(EVOLUTIONS, id), "evolution")


@site.page("/evolutions")
async def evolutions(ctx: Context, query: Form) -> Values:
    rows = sorted(await ctx.scan(EVOLUTIONS), key=lambda it: -it.request.created)
    shown = listing(
        rows, query, lambda it: f"{it.id} {it.request.name} {it.request.need}", lambda it: it.status
    )
    suggestions = [it for queue in await ctx.scan(QUEUES) for it in queue.suggestions if not it.evolution]
    return {"list": shown, "suggestions": suggestions}


@site.page("/evolutions/{id}")
async def evolution(ctx: Context, _: Form, id: str) -> Values:
    stored = await _evolution(ctx, id)
    runs = {phase: [gate for gate in stored.gates if gate.phase == phase] for phase in PHASES}
    return {"evolution": stored, "state": stored.status, "runs": runs}


@site.action("/evolutions/{id}/approve")
async def approve(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(
        api.APPROVE_EVOLUTION.at((await _evolution(ctx, id)).workspace), OfEvolution(id=id, by=_BY)
    )


@site.action("/evolutions/{id}/resume")
async def resume(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(api.RESUME_EVOLUTION.at((await _evolution(ctx, id)).workspace), Resumption(id=id, by=_BY))


@site.action("/evolutions/{id}/abort")
async def abort(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(api.ABORT_EVOLUTION.at((await _evolution(ctx, id)).workspace), Abort(id=id, by=_BY))
