"""Orders, and the incidents of those that failed."""

from reknit.model import incidents as api
from reknit.model.incidents import INCIDENTS, IncidentRef, Resolution, Retry
from reknit.model.orders import CANCEL_ORDER, ORDERS, OrderRef, as_text
from reknit.runtime import Context
from reknit.util import codec
from reknit.util.text import trim
from reknit_services.console.web import Form, Site, Values, found, listing

site = Site()

_RESULT_BYTES = 8000


@site.page("/orders")
async def orders(ctx: Context, query: Form) -> Values:
    rows = sorted(await ctx.scan(ORDERS), key=lambda it: -it.submitted)
    shown = listing(rows, query, lambda it: f"{it.orderId} {it.role} {it.task}", lambda it: it.status)
    return {"list": shown}


@site.page("/orders/{id}")
async def order(ctx: Context, _: Form, id: str) -> Values:
    stored = found(await ctx.get(ORDERS, id), "order").view()
    result = (
        None if stored.result is None else trim(as_text(ctx.redactor.value(stored.result)), _RESULT_BYTES)
    )
    return {"order": stored, "result": result}


@site.action("/orders/{id}/cancel")
async def cancel(ctx: Context, _: Form, id: str) -> None:
    await ctx.call(CANCEL_ORDER, OrderRef(id))


@site.page("/incidents")
async def incidents(ctx: Context, query: Form) -> Values:
    rows = sorted(await ctx.scan(INCIDENTS), key=lambda it: (it.status != "needs_human", -it.updated))
    shown = listing(
        rows, query, lambda it: f"{it.incident_id} {it.orderId} {it.role} {it.task}", lambda it: it.status
    )
    return {"list": shown}


@site.page("/incidents/{id}")
async def incident(ctx: Context, _: Form, id: str) -> Values:
    return {"incident": await ctx.call(api.SHOW_INCIDENT, IncidentRef(id))}


@site.action("/incidents/{id}/retry")
async def retry(ctx: Context, form: Form, id: str) -> None:
    await ctx.call(api.RETRY_INCIDENT, codec.convert({"incident_id": id, "note": form.get("note")}, Retry))


@site.action("/incidents/{id}/resolve")
async def resolve(ctx: Context, form: Form, id: str) -> None:
    await ctx.call(
        api.RESOLVE_INCIDENT, codec.convert({"incident_id": id, "note": form.get("note")}, Resolution)
    )
