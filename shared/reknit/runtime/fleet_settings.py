"""Keeping one set of fleet-wide settings on the bus, and every host in step with it."""

from dataclasses import dataclass

from reknit.bus import Bus, Conflict, buckets, streams
from reknit.errors import Stalled
from reknit.model.streams import SETTINGS
from reknit.runtime.context import Context, Started
from reknit.settings import FLEET_KEY, FleetSettings, Settings
from reknit.settings.root import Privacy
from reknit.util import codec


async def current(bus: Bus) -> FleetSettings | None:
    data = await buckets.get(bus, SETTINGS, FLEET_KEY)
    return codec.decode(data, FleetSettings) if data else None


async def offer(bus: Bus, settings: Settings, workspace_id: str, *, insist: bool = False) -> Settings:
    """Join a workspace to the fleet, and return the settings to work by.

    Its settings become the fleet's if it insists, or if the fleet has none but its own. Otherwise it adds
    only what it keeps private.
    """
    subject = SETTINGS.subject(FLEET_KEY)
    entry = await streams.last(bus, SETTINGS.stream, subject)
    stored = codec.decode(entry.data, FleetSettings) if entry and not entry.deleted else None
    privacy = {key: it for key, it in (stored.privacy if stored else {}).items() if key != workspace_id}
    if stored is None or insist or stored.workspace == workspace_id:
        if (
            stored and stored.workspace != workspace_id
        ):  # the workspace that is displaced still has its wishes
            privacy[stored.workspace] = Settings.model_validate(stored.values, extra="ignore").privacy()
        fleet = FleetSettings(workspace_id, settings.fleet_wide())
    else:
        privacy[workspace_id] = settings.privacy()
        fleet = FleetSettings(stored.workspace, stored.values)
    fleet.privacy = {key: it for key, it in privacy.items() if it != Privacy()}
    if fleet != stored:  # so that workers can start on a store that is full
        try:
            await bus.compare_and_set(subject, entry.seq if entry else 0, codec.encode(fleet), {})
        except Conflict:
            raise Stalled("another workspace is publishing its settings") from None
    return settings.under(fleet)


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
