"""Keeping one set of fleet-wide settings on the bus, and every host in step with it."""

from dataclasses import dataclass

from reknit import codec
from reknit.bus import Bus, Conflict, buckets, streams
from reknit.errors import Stalled
from reknit.model.streams import SETTINGS
from reknit.runtime.context import Context
from reknit.runtime.job import Started
from reknit.settings import FLEET_KEY, FleetSettings, Settings


async def current(bus: Bus) -> FleetSettings | None:
    data = await buckets.get(bus, SETTINGS, FLEET_KEY)
    return codec.decode(data, FleetSettings) if data else None


async def offer(bus: Bus, settings: Settings, workspace_id: str, *, insist: bool = False) -> Settings:
    """Publish a workspace's settings, unless another's are in force. Return those to work by.

    Settings that are all defaults neither displace another workspace's nor stand in its way.
    """
    mine = FleetSettings(workspace_id, settings.fleet_wide())
    subject = SETTINGS.subject(FLEET_KEY)
    entry = await streams.last(bus, SETTINGS.stream, subject)
    theirs = codec.decode(entry.data, FleetSettings) if entry and not entry.deleted else None
    if theirs and not (insist or theirs.workspace == workspace_id or (mine.values and not theirs.values)):
        return settings.under(theirs)
    if theirs == mine:  # so that workers can start on a store that is full
        return settings
    try:
        await bus.compare_and_set(subject, entry.seq if entry else 0, codec.encode(mine), {})
    except Conflict:
        raise Stalled("another workspace is publishing its settings") from None
    return settings


@dataclass(frozen=True)
class Follow:
    local: Settings
    name: str = "settings"

    async def run(self, ctx: Context, started: Started) -> None:
        mine = self.local.fleet_wide()
        async for values in buckets.watch(ctx.bus, SETTINGS):
            if data := values.get(FLEET_KEY):
                fleet = codec.decode(data, FleetSettings)
                ctx.session.use(self.local.under(fleet))
                if sections := fleet.differences(mine):
                    ctx.log.warning(
                        "this workspace's reknit.toml differs from the fleet's settings, which apply; "
                        "`reknit settings publish` replaces them",
                        sections=sections,
                    )
            started()
