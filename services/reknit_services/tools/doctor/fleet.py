"""The checks of the server, the workers and the fleet's settings."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from reknit.bus import Bus, Missing, api
from reknit.bus.connection import START_HINT, NoResponders, OldCluster, without_credentials
from reknit.errors import BusUnavailable, NotFound
from reknit.model.health import HEALTH
from reknit.model.ledger import WhichSkill
from reknit.runtime import checkpoints, fleet_settings, replicas
from reknit.runtime.worker_status import WorkerState, worker_states
from reknit.settings import Settings
from reknit.store.table import Store
from reknit.util import paths, times
from reknit.util.text import plural
from reknit_services.notifier import delivery
from reknit_services.notifier.rules import PENDING, PendingNotices
from reknit_services.tools import workers
from reknit_services.tools.doctor import Checkup, skills

OLDEST_SERVER = (2, 9, 10)

_BEHIND_SECONDS = 30
_ANSWER_SECONDS = 10  # across accounts, a request that nobody hears is not refused


async def examine(url: str | None, workspace: Path, settings: Settings | None) -> list[Checkup]:
    try:
        async with await Bus.connect(url, name="reknit doctor") as bus:
            if not bus.server_info.get("jetstream"):
                return [Checkup("server", "failed", "It has no JetStream.", "Start it with --jetstream.")]
            version, address = str(bus.server_info["version"]), paths.bus_url(url) or ""
            found = [server(version, address)]
            try:
                await bus.jetstream("INFO")
            except NoResponders:
                found.append(await _seen_by_an_agent(bus))
            else:
                found += await _workers(bus, paths.workspace_id(workspace))
                found += await notifications(bus, settings.notify.urls if settings else ())
                found += await skills.proposals(bus, workspace, settings) if settings else []
            return found + (await _fleet_settings(bus, settings) if settings else [])
    except OldCluster as error:
        return [Checkup("server", "failed", str(error))]
    except BusUnavailable as error:
        return [Checkup("server", "failed", str(error).removesuffix(START_HINT).strip(), START_HINT)]


def server(version: str, address: str) -> Checkup:
    detail = f"NATS {version} at {without_credentials(address)}"
    release = tuple(map(int, re.findall(r"\d+", version)[:3]))
    if release < OLDEST_SERVER:
        oldest = ".".join(map(str, OLDEST_SERVER))
        return Checkup("server", "failed", detail, f"Upgrade nats-server to {oldest} or later.")
    return Checkup("server", "ok", detail)


def worker(state: WorkerState) -> Checkup:
    check, start = f"worker {state.name}", f"`reknit run {state.name}`"
    lag = f"{state.lag_seconds:,.1f} s behind"
    if not state.replicas:
        where = " for this workspace" * bool(state.workspace)
        detail = f"Not running{where}" + f", and {lag}" * bool(state.lag_seconds)
        if state.workspace and not state.lag_seconds:  # a machine runs only the local workers that it needs
            return Checkup(check, "warning", detail, f"If you need it here, start `reknit up`, or {start}.")
        if state.name not in workers.names():
            return Checkup(check, "failed", detail, f"Start it, or else run `reknit retire {state.name}`.")
        return Checkup(check, "failed", detail, f"Start `reknit up`, or {start}.")
    detail = f"{plural(state.replicas, 'replica')}, {lag}"
    if state.lag_seconds > _BEHIND_SECONDS:
        return Checkup(check, "warning", detail, f"Read its log. If it is only busy, {start} adds a replica.")
    return Checkup(check, "ok", detail)


async def notifications(bus: Bus, urls: Sequence[str]) -> list[Checkup]:
    """Check each of this workspace's notification URLs, and report any other that is in trouble."""
    by_destination: dict[str, PendingNotices] = {}
    with suppress(Missing):  # no notifier has ever run
        by_destination = {pending.destination: pending for pending in await Store(bus, PENDING).scan()}
    found = []
    for destination, url in delivery.destinations(urls).items():
        pending = by_destination.pop(destination, None) or PendingNotices(destination)
        found.append(_destination(pending, f"notify {delivery.scheme(url)}://", "failed"))
    others = (it for it in by_destination.values() if it.counts)
    theirs = (_destination(it, f"notify {it.scheme}:// of another workspace", "warning") for it in others)
    return found + [finding for finding in theirs if finding.status != "ok"]


def _destination(pending: PendingNotices, check: str, status: Literal["warning", "failed"]) -> Checkup:
    waiting = f"{plural(sum(pending.counts.values()), 'notice')} waiting"
    if not pending.is_attended(times.now()):
        remedy = (
            "Restart `reknit up`, or start `reknit run notifier`, in the workspace that has the URL. "
            "One that you have removed is forgotten in a week."
        )
        return Checkup(check, status, f"No running notifier has this URL; {waiting}", remedy)
    if pending.failures:
        detail = f"Sending has failed {plural(pending.failures, 'time')}; {waiting}"
        return Checkup(check, status, detail, "Check the URL, and read the notifier's log.")
    return Checkup(check, "ok", waiting)


async def _workers(bus: Bus, here: str) -> list[Checkup]:
    expected = [f"{each.name}@{here}" if each.local else each.name for each in workers.load(workers.names())]
    states = await worker_states(bus, await replicas.count_replicas(bus, expected), expected)
    found = [worker(state) for state in states if state.workspace in (None, here)]
    with suppress(Missing):  # no worker has ever run
        if gone := await checkpoints.retired(bus):
            detail = f"No worker has these any more, so no message is kept for them: {', '.join(gone)}"
            remedy = "If one was renamed, give it its former name with `name=`, and it resumes where it was."
            found.append(Checkup("retired handlers", "warning", detail, remedy))
    return found


async def _seen_by_an_agent(bus: Bus) -> Checkup:
    """Check the workers with an agent's account, which reaches only a few buckets and requests."""
    try:
        with suppress(NotFound):
            await api.call(bus, HEALTH, WhichSkill("reknit doctor"), _ANSWER_SECONDS)
    except BusUnavailable:
        remedy = "Start the workers. If they are running, check this user's account on the server."
        return Checkup("workers", "failed", "This user has no JetStream, and no worker answers it", remedy)
    remedy = "To check each of them, run `reknit doctor` as the operator."
    return Checkup("workers", "warning", "They answer, but this user may not list them", remedy)


async def _fleet_settings(bus: Bus, settings: Settings) -> list[Checkup]:
    with suppress(Missing, NoResponders):
        mine = settings.fleet_wide()
        fleet = await fleet_settings.current(bus) if mine else None
        if fleet and (sections := fleet.differences(mine)):
            detail = f"The fleet's apply, and differ from this workspace's in: {', '.join(sections)}"
            remedy = "`reknit settings publish` makes this workspace's the fleet's."
            return [Checkup("fleet settings", "warning", detail, remedy)]
    return []
