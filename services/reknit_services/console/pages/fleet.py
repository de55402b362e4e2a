"""Nodes, workers, dead letters and events."""

from typing import Any

from starlette.responses import PlainTextResponse, RedirectResponse, Response

from reknit.bus import streams
from reknit.model.evolution import EVOLUTIONS
from reknit.model.incidents import INCIDENTS
from reknit.model.jobs import JOBS
from reknit.model.ledger import EVIDENCE
from reknit.model.lessons import LESSONS
from reknit.model.nodes import LIST_NODES, NODES, NodeQuery
from reknit.model.orders import ORDERS
from reknit.model.places import Table
from reknit.model.reflection import PROPOSALS
from reknit.model.streams import DEAD, EVENTS, INTERNAL
from reknit.runtime import Context
from reknit.runtime.worker_status import worker_states
from reknit_services.common import dead_letters, event_log
from reknit_services.console.web import Form, Site, Values, found, link, listing

site = Site()

_EVENTS_SEARCHED = 2000
_DEAD_SEARCHED = 1000
_SECTIONS: dict[str, Table[Any]] = {
    "incidents": INCIDENTS,
    "orders": ORDERS,
    "lessons": LESSONS,
    "builds": JOBS,
}


@site.page("/fleet")
async def fleet(ctx: Context, query: Form) -> Values:
    is_up = ctx.session.replicas.is_alive("dispatcher")
    known = await (ctx.call(LIST_NODES, NodeQuery()) if is_up else ctx.scan(NODES))
    nodes = sorted(known, key=lambda it: (not it.online, it.nodeId))
    return {
        "list": listing(
            nodes,
            query,
            lambda it: f"{it.nodeId} {it.agent} {it.pod} {it.roles}",
            lambda it: it.status,
        ),
        "workers": await worker_states(ctx.bus, ctx.session.replicas.counts()),
    }


@site.page("/dead")
async def dead(ctx: Context, query: Form) -> Values:
    letters = list((await dead_letters.read_all(ctx.bus, _DEAD_SEARCHED)).values())[::-1]
    older = (await streams.extent(ctx.bus, DEAD.name)).messages - len(letters)
    shown = listing(letters, query, lambda it: f"{it.subject} {it.reason}", lambda it: it.worker)
    return {"list": shown, "can_retry": dead_letters.can_retry, "older": max(older, 0)}


@site.action("/dead/{id}/retry")
async def retry(ctx: Context, _: Form, id: str) -> None:
    letters = await dead_letters.read_all(ctx.bus, 2 * _DEAD_SEARCHED)  # more may have come since
    seq = found(next((seq for seq, it in letters.items() if it.id == id), None), "dead letter")
    await dead_letters.retry(ctx.bus, seq, letters[seq])


@site.page("/events")
async def events(ctx: Context, query: Form) -> Values:
    rows = reversed(await event_log.recent(ctx.bus, "", _EVENTS_SEARCHED))
    shown = listing(rows, query, lambda it: f"{it.type} {it.summary}", lambda it: it.type.partition(".")[0])
    return {"list": shown}


@site.page("/why/{id}")
async def why(ctx: Context, _: Form, id: str) -> Values:
    return {"id": id, "events": await event_log.causal_chain(ctx.bus, id)}


@site.page("/find/{id}")
async def find(ctx: Context, _: Form, id: str) -> Response:
    """Redirect to the page that shows an id, since events name things by id alone."""
    target = link("why", id)
    if id.startswith("T-"):
        target = link("tickets", id)
    elif evolution := await ctx.find(EVOLUTIONS, id):
        target = link("evolutions", evolution.id)
    elif evidence := await ctx.find(EVIDENCE, id):
        target = link("skills", evidence.skill)
    elif proposal := await ctx.get(PROPOSALS, id):
        target = f"/proposals?q={proposal.id}"
    else:
        for section, table in _SECTIONS.items():
            target = link(section, id) if await ctx.get(table, id) else target
    return RedirectResponse(target, 303)


@site.page("/pulse")
async def pulse(ctx: Context, _: Form) -> Response:
    """Return a cheap value that changes whenever a page may have."""
    ends = [(await streams.extent(ctx.bus, stream.name)).last for stream in (EVENTS, INTERNAL, DEAD)]
    return PlainTextResponse(f"{ends} {ctx.session.replicas.counts().total()} {ctx.now() // 15}")
