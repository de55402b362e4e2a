"""Orders, and the incidents of those that failed."""

from contextlib import suppress
from typing import get_args

from reknit import limits
from reknit.bus import Missing
from reknit.errors import Rejected
from reknit.model import incidents as api
from reknit.model.incidents import INCIDENTS, IncidentRef, Resolution, Retry
from reknit.model.nodes import NODES
from reknit.model.orders import CANCEL_ORDER, ORDERS, OrderQuery, OrderRef, OrderState, Status, as_text
from reknit.runtime import Context
from reknit.util import codec
from reknit.util.text import trim
from reknit_services.common import order_queries
from reknit_services.common.lessons.known_bugs import cause_of
from reknit_services.console.lists import listing
from reknit_services.console.web import Form, Site, Values, ask, found

site = Site()

_RESULT_BYTES = 8000
_LISTED = 1000


@site.page("/orders")
async def orders(ctx: Context, query: Form) -> Values:
    fields = {name: query.get(name) or None for name in ("status", "role")}
    latest: list[OrderState] = []
    with suppress(Missing):  # no dispatcher has ever run
        latest = await order_queries.last_changed(ctx, codec.convert(fields | {"limit": _LISTED}, OrderQuery))
    is_partial, words = len(latest) >= _LISTED, query.get("q", "").strip()
    if (
        is_partial
        and 0 < len(words.encode()) <= limits.NAME_BYTES
        and (named := await ctx.get(ORDERS, words))
    ):
        latest = [named, *(it for it in latest if it.orderId != words)]
    shown = listing(
        sorted(latest, key=lambda it: -it.submitted),
        query,
        text=lambda it: f"{it.orderId} {it.role} {it.task}",
        filters={
            "status": lambda it: it.status,
            "role": lambda it: it.role,
            "node": lambda it: [each.nodeId for each in it.attempts],
        },
        columns={
            "Task": lambda it: it.task,
            "Role": lambda it: it.role,
            "Status": lambda it: it.status,
            "Attempts": lambda it: len(it.attempts),
            "Submitted": lambda it: it.submitted,
        },
        when=lambda it: it.submitted,
    )
    if shown.choices:  # an older order may have a status that none of these has
        shown.choices["status"] = sorted({*get_args(Status), *shown.choices.get("status", ())})
    return {"list": shown, "most": _LISTED if is_partial else None}


@site.page("/orders/{id}")
async def order(ctx: Context, _: Form, id: str) -> Values:
    stored = found(await ctx.get(ORDERS, id), "order").view()
    result = (
        None if stored.result is None else trim(as_text(ctx.redactor.value(stored.result)), _RESULT_BYTES)
    )
    return {"order": stored, "result": result, "cause_of": cause_of}


@site.action("/orders/{id}/cancel")
async def cancel(ctx: Context, _: Form, id: str) -> None:
    await ask(ctx, "dispatcher", CANCEL_ORDER, OrderRef(id))


@site.page("/incidents")
async def incidents(ctx: Context, query: Form) -> Values:
    stored = (await ctx.mirrored(INCIDENTS)).values()
    shown = listing(
        sorted(stored, key=lambda it: (it.status != "needs_human", -it.updated)),
        query,
        text=lambda it: f"{it.incident_id} {it.orderId} {it.role} {it.task} {it.root_cause.primary}",
        filters={
            "status": lambda it: it.status,
            "role": lambda it: it.role,
            "node": lambda it: [step.nodeId for step in it.steps],
        },
        columns={
            "Task": lambda it: it.task,
            "Role": lambda it: it.role,
            "Severity": lambda it: it.severity,
            "Status": lambda it: it.status,
            "Level": lambda it: it.level,
            "Updated": lambda it: it.updated,
        },
        when=lambda it: it.updated,
    )
    return {"list": shown}


@site.page("/incidents/{id}")
async def incident(ctx: Context, _: Form, id: str) -> Values:
    stored = await ctx.get(INCIDENTS, id) or await ask(ctx, "recovery", api.SHOW_INCIDENT, IncidentRef(id))
    nodes = (await ctx.mirrored(NODES)).values() if stored.status == "needs_human" else ()
    return {"incident": stored, "nodes": sorted(it.nodeId for it in nodes if it.online)}


@site.action("/incidents/{id}/retry")
async def retry(ctx: Context, form: Form, id: str) -> None:
    fields = {"incident_id": id, "note": form.get("note", ""), "node": form.get("node")}
    await ask(ctx, "recovery", api.RETRY_INCIDENT, codec.convert(fields, Retry))


@site.action("/incidents/{id}/resolve")
async def resolve(ctx: Context, form: Form, id: str) -> None:
    if not (result := form.get("result", "").replace("\r\n", "\n")).strip():
        raise Rejected("Give the order's result, or close it without one.")
    await ask(
        ctx,
        "recovery",
        api.RESOLVE_INCIDENT,
        codec.convert({"incident_id": id, "result": result}, Resolution),
    )


@site.action("/incidents/{id}/close")
async def close(ctx: Context, form: Form, id: str) -> None:
    fields = {"incident_id": id, "note": form.get("note", "")}
    await ask(ctx, "recovery", api.RESOLVE_INCIDENT, codec.convert(fields, Resolution))
