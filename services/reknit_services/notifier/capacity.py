"""Noticing that the bus is running out of room, and that it has."""

from reknit.bus import streams
from reknit.errors import Full
from reknit.model.change import Change
from reknit.model.places import Record, Table
from reknit.runtime import Context

_NEARLY = 0.9


class Check(Record):
    at: float


CHECKS = Table("capacity", Check)


async def shortages(ctx: Context) -> dict[str, str]:
    """From each place that is full, or nearly, to a sentence about it."""
    found = {}
    for info in await streams.ours(ctx.bus):
        name, limit, held = info["config"]["name"], info["config"]["max_msgs"], info["state"]["messages"]
        if info["config"]["discard"] == "new" and held >= _NEARLY * limit > 0:
            found[name] = f"{name} holds {held:,} of {limit:,} messages; when it is full, it refuses more"
    account = await ctx.bus.jetstream("INFO")
    used, allowed = account["storage"], account["limits"]["max_storage"]
    if used >= _NEARLY * allowed > 0:
        found["storage"] = f"The bus has used {used / allowed:.0%} of its storage"
    try:  # the server's own limit is not published, so it is found by trying
        await ctx.update(CHECKS, "latest", lambda _: Change(Check(ctx.now())))
    except Full as refusal:
        found["storage"] = f"The bus is full and refuses new events ({refusal}); agents are spooling theirs"
    return found
