"""What can be seen on the bus."""

import re
from contextlib import suppress
from pathlib import Path

from reknit import codec, locate
from reknit.bus import Bus, Missing, buckets
from reknit.bus.connection import START_HINT, Unheard, without_credentials
from reknit.errors import BusUnavailable
from reknit.model.streams import SETTINGS
from reknit.runtime import peers
from reknit.runtime.roster import WorkerState, roster
from reknit.settings import FLEET_KEY, FleetSettings, Settings
from reknit.text import plural
from reknit_services.cli import workers
from reknit_services.cli.doctor.findings import Finding

OLDEST_SERVER = (2, 9, 10)

_BEHIND_SECONDS = 30


async def examine(url: str | None, workspace: Path, settings: Settings | None) -> list[Finding]:
    try:
        async with await Bus.connect(url, name="reknit doctor") as bus:
            try:
                await bus.jetstream("INFO")
            except Unheard:
                return [Finding("server", "failed", "It has no JetStream.", "Start it with --jetstream.")]
            found = [server(str(bus.client._server_info["version"]), locate.bus_url(url) or "")]
            found += await _workers(bus, locate.workspace_id(workspace))
            return found + (await _fleet_settings(bus, settings) if settings else [])
    except BusUnavailable as error:
        return [Finding("server", "failed", str(error).removesuffix(START_HINT).strip(), START_HINT)]


def server(version: str, address: str) -> Finding:
    detail = f"NATS {version} at {without_credentials(address)}"
    if tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST_SERVER:
        oldest = ".".join(map(str, OLDEST_SERVER))
        return Finding("server", "failed", detail, f"Upgrade nats-server to {oldest} or later.")
    return Finding("server", "ok", detail)


def worker(state: WorkerState) -> Finding:
    check, start = f"worker {state.name}", f"`reknit run {state.name}`"
    lag = f"{state.lag_seconds:,.1f} s behind"
    if not state.replicas:
        where = " for this workspace" * bool(state.workspace)
        detail = f"Not running{where}" + f", and {lag}" * bool(state.lag_seconds)
        return Finding(check, "failed", detail, f"Start `reknit up`, or {start}.")
    detail = f"{plural(state.replicas, 'replica')}, {lag}"
    if state.lag_seconds > _BEHIND_SECONDS:
        return Finding(check, "warning", detail, f"Read its log. If it is only busy, {start} adds a replica.")
    return Finding(check, "ok", detail)


async def _workers(bus: Bus, here: str) -> list[Finding]:
    expected = [f"{each.name}@{here}" if each.local else each.name for each in workers.load(workers.names())]
    states = await roster(bus, await peers.overhear(bus, expected), expected)
    return [worker(state) for state in states if state.workspace in (None, here)]


async def _fleet_settings(bus: Bus, settings: Settings) -> list[Finding]:
    with suppress(Missing):
        if (mine := settings.fleet_wide()) and (data := await buckets.get(bus, SETTINGS, FLEET_KEY)):
            fleet = codec.decode(data, FleetSettings).values
            if sections := sorted(key for key in mine | fleet if mine.get(key) != fleet.get(key)):
                detail = f"The fleet's apply, and differ from this workspace's in: {', '.join(sections)}"
                remedy = "`reknit settings publish` makes this workspace's the fleet's."
                return [Finding("fleet settings", "warning", detail, remedy)]
    return []
