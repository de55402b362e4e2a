"""Noticing that the bus is running out of room, and that it has."""

import asyncio
from hashlib import sha256

from reknit.bus import streams
from reknit.errors import Full, Stalled
from reknit.model.alerts import AlertRaised
from reknit.model.change import Change
from reknit.model.places import Record, Table
from reknit.runtime import Context
from reknit.runtime.context import Started
from reknit.util.times import HOUR
from reknit_services.notifier import delivery

_NEARLY = 0.9
_CHECK_SECONDS = 15

_alerted: dict[tuple[str, str], float] = {}  # in memory, because the bus may have no room for it


class CapacityCheck(Record):
    at: float


CHECKS = Table("capacity", CapacityCheck)


class CapacityMonitor:
    """Checks the bus on every replica, since one that is full can be reported only by those with URLs."""

    name = "watch_capacity"

    async def run(self, ctx: Context, started: Started) -> None:
        started()
        while True:
            for place, summary in (await shortages(ctx)).items():
                key = ctx.workspace_id, place + summary[:15]
                if ctx.now() - _alerted.get(key, 0) > HOUR:
                    ctx.log.error(summary)
                    if await _raise_alert(ctx, place, summary):
                        _alerted[key] = ctx.now()
            await asyncio.sleep(_CHECK_SECONDS)


async def _raise_alert(ctx: Context, place: str, summary: str) -> bool:
    id = sha256(f"{place} {summary[:15]} {ctx.now() // HOUR}".encode()).hexdigest()[:16]  # as on all replicas
    try:
        await ctx.announce(AlertRaised(id=id, name=place, summary=summary, kind="capacity"))
    except Stalled:  # there is no room for the alert either, so go round the bus
        urls = ctx.settings.notify.urls
        console = delivery.console_address(ctx.settings.console)
        body = f"{summary} {console}/fleet" if console else summary
        return all([await delivery.send(url, "reknit: out of room", body) for url in urls])
    return True


async def shortages(ctx: Context) -> dict[str, str]:
    """Return a warning for each stream or store that is full, or nearly, by its name."""
    found = {}
    for info in await streams.ours(ctx.bus):
        config, held, name = info["config"], info["state"]["messages"], info["config"]["name"]
        limit = streams.capacity(held, info["state"]["bytes"], config["max_msgs"], config["max_bytes"])
        if config["discard"] == "new" and held >= _NEARLY * limit > 0:
            found[name] = f"{name} holds {held:,} of {limit:,} messages; when it is full, it refuses more"
    account = await ctx.bus.jetstream("INFO")
    used, allowed = account["storage"], account["limits"]["max_storage"]
    if used >= _NEARLY * allowed > 0:
        found["storage"] = f"The bus has used {used / allowed:.0%} of its storage"
    try:  # the server's own limit is not published, so it is found by trying
        await ctx.update(CHECKS, "latest", lambda _: Change(CapacityCheck(ctx.now())))
    except Full as refusal:
        found["storage"] = f"The bus is full and refuses new events ({refusal}); agents are spooling theirs"
    return found
