import json
import stat
import zipfile

import pytest

from reknit.bus import Reader, blobs, streams
from reknit.errors import Rejected, ReknitError
from reknit.model.lessons import ADD_LESSON, NewLesson
from reknit.model.orders import SUBMIT_ORDER, NewOrder
from reknit.model.streams import CALLS, REPORTS
from reknit_services.tools import backup
from support.calls import MONITOR, bug, health, ok, send
from support.waiting import eventually

WORKERS = (*MONITOR, "lessons", "dispatcher")


async def contents(bus):
    found = {}
    for info in await streams.ours(bus):
        async with Reader(bus, name := info["config"]["name"], "") as reader:
            found[name] = await reader.stored()
    return found


async def test_a_backup_holds_everything_and_restores_under_running_workers(fleet, processes, workspace):
    host = await fleet.start(*WORKERS)
    await send(fleet, ok(producer="p", seq=1), *[bug()] * 5)
    await fleet.ask(ADD_LESSON, NewLesson(text="Quote every path."))
    await fleet.ask(SUBMIT_ORDER, NewOrder(role="writer", payload="wait for a node"))
    blob = await blobs.put(await fleet.bus(), bytes(range(256)) * 4000)
    await fleet.settle()
    await processes.json("backup", "running.zip")
    assert stat.S_IMODE((workspace / "running.zip").stat().st_mode) == 0o600

    await host.ready.wait()
    await send(fleet, ok(), skill="later")
    assert list((await processes.json("status"))["skills"]) == ["later", "parse"]
    refused = await processes.run("restore", "running.zip")
    assert refused.code == 1 and "--replace" in refused.err
    await processes.json("restore", "running.zip", "--replace")
    await host.ready.wait()
    await send(fleet, ok(producer="p", seq=1), bug())
    entry = await eventually(lambda: health(fleet))
    assert (entry.total_calls, entry.circuit.state) == (7, "open")
    assert list((await processes.json("status"))["skills"]) == ["parse"]
    assert len(await blobs.get(await fleet.bus(), blob)) == 1_024_000

    await fleet.kill(host)
    before = await contents(await fleet.bus())
    await processes.json("backup", "stopped.zip", "--live")
    await processes.json("restore", "stopped.zip", "--replace")
    assert await contents(await fleet.bus()) == before

    await processes.json("restore", "stopped.zip", REKNIT_URL="")  # into a new home, with nothing running
    await processes.start("up", "--port", "0", "--http-port", "0", REKNIT_URL="")
    assert (await processes.json("health", "parse", REKNIT_URL=""))["total_calls"] == 7


@pytest.mark.parametrize("replicas", [1, 3], ids=["unreadable snapshot", "no cluster"])
async def test_a_restore_that_the_server_refuses_discards_nothing(fleet, tmp_path, home, replicas):
    for place in (CALLS, REPORTS):
        await streams.ensure(bus := await fleet.bus(), place)
    manifest = await backup.write(bus, path := tmp_path / "backup.zip")
    if replicas == 1:  # as a later server's is to an earlier one
        with zipfile.ZipFile(path) as file:
            calls = file.read(CALLS.name)
        with zipfile.ZipFile(path, "w") as file:
            file.writestr(CALLS.name, calls)
            file.writestr(REPORTS.name, "in another format")
    await send(fleet, ok())
    before = await contents(bus)
    with pytest.raises(ReknitError, match=r"from NATS 2\..*holds what it did before"):
        await backup.restore(bus, path, manifest, replace=True, replicas=replicas)
    assert await contents(bus) == before and not list(home.glob("*.zip"))


@pytest.mark.parametrize(("name", "problem"), [(".", "it is a folder"), ("absent/a.zip", "no folder")])
def test_a_place_that_cannot_hold_a_backup_is_named(tmp_path, name, problem):
    with pytest.raises(Rejected, match=problem):
        backup.check_destination(tmp_path / name)


@pytest.mark.parametrize(
    ("manifest", "problem"),
    [
        (None, "not a whole reknit backup"),
        ({"format": 2}, "upgrade reknit"),
        ({"streams": {"REKNIT_CALLS": {}}}, "REKNIT_CALLS is damaged"),
        ({"streams": {"OTHER": {}}}, "not one of reknit's"),
    ],
)
def test_a_bad_backup_is_refused_before_anything_is_touched(tmp_path, manifest, problem):
    with zipfile.ZipFile(tmp_path / "backup.zip", "w") as file:
        file.writestr("OTHER", "")
        if manifest:
            file.writestr(
                "manifest.json",
                json.dumps({"format": 1, "reknit": "0", "created": "now", "nats": "2.9.10"} | manifest),
            )
    with pytest.raises(Rejected, match=problem):
        backup.verify(tmp_path / "backup.zip")
