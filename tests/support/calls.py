"""Calls as a raw publisher writes them."""

from reknit.model.health import HEALTH
from reknit.model.ledger import OfSkill
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from reknit.util import names

MONITOR = ("ledger", "breaker", "tickets", "analyst")


def ok(**more):
    return {"ok": True, "node": "a", **more}


def bug(key="data", **more):
    return {"ok": False, "node": "a", "error_type": "KeyError", "error_message": repr(key), **more}


def outage(**more):
    return bug(error_type="ConnectionResetError", error_message="[Errno 104] Connection reset by peer") | more


async def send(fleet, *calls, skill="parse"):
    await fleet.publish(f"reknit.call.{names.escape(skill)}", list(calls))


async def health(fleet, skill="parse"):
    return await fleet.ask(HEALTH, OfSkill(skill))


async def tickets(fleet, **query):
    return await fleet.ask(LIST_TICKETS, TicketQuery(**query))
