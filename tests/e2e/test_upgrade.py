"""Today's code opens what the first release stored, and carries on. See data/release-1/make.py."""

import json
import subprocess
from datetime import datetime
from pathlib import Path

import msgspec
import pytest

from reknit.bus import Reader
from reknit.model.evolution import EVOLUTIONS, SUBMIT_PHASE
from reknit.model.jobs import JOBS
from reknit.model.orders import ORDERS
from reknit.model.repairs import APPLY_REPAIR, SHOW_REPAIR, OfRepair
from reknit.model.streams import EVENTS
from reknit.store.table import Store
from reknit.util import codec, paths, times
from reknit_services.tools import backup, workers
from support import stored_names
from support.bugs import BUGS
from support.calls import bug, health, send, tickets
from support.evolutions import Driver, draft
from support.nodes import Mesh
from support.projects import Coder, writes
from support.waiting import eventually

RELEASE = Path(__file__).parents[1] / "data/release-1"
WEATHER, AVERAGE = BUGS[:2]
CRASH = "T-92d40cb52fe4a995"  # the ticket of the skill `weather`
TRACEBACK = (
    "Traceback (most recent call last):\n"
    '  File "skills/weather/main.py", line 2, in run\n'
    '    reading = reply["data"]\n'
    "KeyError: 'data'\n"
)


@pytest.fixture
async def restored(fleet, monkeypatch):
    """The backup's manifest, once it is on the bus and the clock is back at the time when it was made."""
    manifest = backup.verify(RELEASE / "backup.zip")
    await backup.restore(await fleet.bus(), RELEASE / "backup.zip", manifest, replace=False, replicas=1)
    clock = times.now
    since = clock() - datetime.fromisoformat(manifest.created).timestamp() - 1
    monkeypatch.setattr(times, "now", lambda: clock() - since)
    return manifest


@pytest.fixture
async def upgraded(fleet, restored, workspace, tmp_path, monkeypatch):
    """Today's workers, in the workspace that the backup's jobs belong to. Gives that workspace's id."""
    here = (await Store(await fleet.bus(), JOBS).scan())[0].workspace
    monkeypatch.setattr(paths, "workspace_id", lambda _path: here)
    subprocess.run(["git", "clone", "-q", "-b", "main", RELEASE / "project.bundle", workspace], check=True)
    fix = writes({WEATHER.file: WEATHER.fixed})
    step = f"if grep -q 'Fix the bug' {tmp_path}/coder/prompt.$run; then {fix}; else echo 2 > second.txt; fi"
    await fleet.start(
        *(name for name in workers.names() if name not in ("console", "hooks")),
        skills={skill.name: skill.settings for skill in (WEATHER, AVERAGE)},
        coder=Coder(tmp_path / "coder", step).settings,
        gates={"test": "echo 1 passed"},
        reflection={"trusted": ["laptop"]},
        recovery={"retry_delay_seconds": 0},
    )
    await fleet.settle()
    return here


async def entries(fleet, stream):
    async with Reader(await fleet.bus(), stream, "") as reader:
        return [entry for entry in await reader.stored() if not entry.deleted]


def values(value, path=()):
    """Each plain value in some JSON, with the way to it."""
    if not isinstance(value, dict | list):
        return {(path, value)}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {found for key, each in inner for found in values(each, (*path, key))}


def lost(stored, opened, *, migrated=False):
    """The stored values that are not where they were. A migration may move them."""
    before, after = values(stored), values(json.loads(codec.encode(opened)))
    kept = {value for _, value in after}
    return {(path, value) for path, value in before - after if not (migrated and value in (None, *kept))}


async def test_every_record_opens_whole(fleet, restored):
    pins = (RELEASE.parent / "stored-names.txt").read_text().splitlines()
    names = [name for stream in restored.streams if f"table {(name := stream[10:])}" in pins]
    assert len(names) == 34
    for table in map(stored_names.TABLES.__getitem__, names):
        store, found = Store(await fleet.bus(), table), await entries(fleet, table.stream)
        records = [(state, store.open(it)) for it in found if (state := json.loads(it.data)["state"])]
        assert records, table.name
        for stored, opened in records:
            assert not lost(stored, opened, migrated=table.format > 1), table.name


async def test_every_message_opens_whole(fleet, restored):
    kinds = stored_names.event_kinds()
    for event in await fleet.events():
        assert not lost(event, msgspec.convert(event, kinds[event["type"]]))
    handled = set()
    for _, subscription in stored_names.SUBSCRIPTIONS:
        for entry in await entries(fleet, subscription.stream.name):
            name = subscription.topic.name_in(entry.subject)
            if name and name != "broken":
                opened = subscription.topic.decode(entry.data, name, pytest.fail)
                handled.add(subscription.stream.name)
                if subscription.stream.name == "REKNIT_INTERNAL":
                    assert not lost(json.loads(entry.data), opened), entry.subject
    assert handled == {"REKNIT_CALLS", "REKNIT_REPORTS", "REKNIT_INTERNAL", EVENTS.name}


async def test_calls_in_flight_count_once_and_a_crash_keeps_its_ticket(fleet, upgraded):
    expected = {"lookup": 6, "billing": 6, "weather": 7, "busy": 60, "export": 5, "parse": 8, "fetch": 5}
    assert {skill: (await health(fleet, skill)).total_calls for skill in expected} == expected
    assert (await health(fleet, "export")).circuit.state == "open"
    assert len(await fleet.dead_letters()) == 1

    await send(fleet, {"ok": True, "producer": "job-0", "seq": 0}, skill="busy")
    await send(fleet, bug(traceback=TRACEBACK, input_args={"reply": {}}), skill="weather")
    await fleet.settle()
    assert (await health(fleet, "busy")).total_calls == 60
    found = [(it.ticket_id, it.occurrence_count) for it in await tickets(fleet) if it.skill_name == "weather"]
    assert found == [(CRASH, 6)]
    opened = [event["name"] for event in await fleet.events("ticket.opened")]
    assert sorted(opened) == ["average", "billing", "export", "lookup", "parse", "weather"]


async def test_work_in_flight_finishes(fleet, upgraded, workspace):
    async with Mesh(fleet) as mesh:
        await mesh.node("slow", lambda _order: "B", roles="writer")
        done = [await mesh.wait(order) for order in ("running", "waiting")]
    assert [(it.status, it.result) for it in done] == [("completed", "A"), ("completed", "B")]
    assert len(done[0].attempts) == 1
    assert len(await Store(await fleet.bus(), ORDERS).scan()) == 3

    async def repair_is(ticket, status):
        return (await fleet.ask(SHOW_REPAIR.at(upgraded), OfRepair(ticket))).status == status

    async def ended_build():
        return next((it for it in await Store(await fleet.bus(), JOBS).scan() if it.build and it.ended), None)

    await eventually(lambda: repair_is(CRASH, "proposed"), 90)
    build = await eventually(ended_build, 90)
    assert (build.status, build.changed, build.cost) == ("complete", ["first.txt", "second.txt"], 0.25)

    [proven] = [it.ticket_id for it in await tickets(fleet) if it.skill_name == "average"]
    assert (await fleet.ask(APPLY_REPAIR.at(upgraded), OfRepair(proven))).evidence == "error_gone"
    await eventually(lambda: repair_is(proven, "applied"))
    assert (workspace / AVERAGE.file).read_text() == AVERAGE.fixed

    [midway] = [it for it in await Store(await fleet.bus(), EVOLUTIONS).scan() if not it.ended]
    text = draft("agent", name=midway.request.name, need=midway.request.need)
    assert (await Driver(fleet).act(SUBMIT_PHASE, content=text)).success


async def test_tickets_for_what_is_not_the_skills_fault_are_closed_and_keep_their_history(fleet, upgraded):
    async def closed():
        found = {it.skill_name: it for it in await tickets(fleet, all=True)}
        return found["lookup"].status == found["billing"].status == "resolved" and found

    found = await eventually(closed)
    assert "caller's fault" in found["lookup"].note and "dependency's fault" in found["billing"].note
    assert (found["weather"].status, len(found["lookup"].failing_inputs)) == ("open", 5)
    assert found["lookup"].occurrence_count == 5
    assert (await health(fleet, "lookup")).status == "healthy"
    story = [it["type"] for it in await fleet.events() if found["lookup"].ticket_id in it["refs"]]
    assert {"ticket.opened", "ticket.resolved", "circuit.closed"} <= set(story)
