"""Nodes, workers and events."""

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
from reknit_services.common import event_log
from reknit_services.console import dismissals
from reknit_services.console.lists import listing
from reknit_services.console.web import Form, Site, Values, link

site = Site()

_EVENTS_SEARCHED = 2000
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
    shown = listing(
        nodes,
        query,
        text=lambda it: f"{it.nodeId} {it.agent} {it.pod} {it.roles}",
        filters={
            "status": lambda it: it.status,
            "role": lambda it: it.roles,
            "project": lambda it: it.project,
            "env": lambda it: it.env,
        },
        columns={
            "Node": lambda it: it.nodeId,
            "State": lambda it: it.status,
            "Roles": lambda it: ", ".join(it.roles),
            "Agent": lambda it: it.agent,
            "Pod": lambda it: it.pod or "",
            "Orders": lambda it: len(it.holding),
            "Last heard": lambda it: it.seen,
        },
        when=lambda it: it.seen,
    )
    workers = await worker_states(ctx.bus, ctx.session.replicas.counts())
    dismissed = await dismissals.dismissed(ctx)
    gone = [it for it in workers if it.workspace and not it.replicas and dismissals.id_of(it) in dismissed]
    return {"list": shown, "workers": [it for it in workers if it not in gone]}


@site.page("/events")
async def events(ctx: Context, query: Form) -> Values:
    about = query.get("about", "")
    shown = listing(
        reversed(await event_log.recent(ctx.bus, about if about.isalpha() else "", _EVENTS_SEARCHED)),
        query,
        text=lambda it: f"{it.type} {it.summary}",
        filters={"about": lambda it: it.type.partition(".")[0]},
        when=lambda it: it.ts,
    )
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
        target = link("errors", evidence.fingerprint)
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
