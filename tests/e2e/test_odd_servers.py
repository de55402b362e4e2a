"""Servers, accounts, disks and clocks that are not like a developer's."""

import platform
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import pytest

from reknit.bus import streams
from reknit.errors import Stalled
from reknit.limits import MIB
from reknit.model.ledger import SKILL_RECORDS
from reknit.model.streams import CIRCUITS, EVENTS
from reknit_services.tools import workers
from reknit_services.tools.nats_server import free_port
from support import servers
from support.fleet import Fleet
from support.nodes import Mesh
from support.processes import REKNIT
from support.small_disk import SmallDisk
from support.waiting import eventually

FAILURE = {"ok": False, "error_type": "KeyError", "error_message": "'total'"}
SKEWED = """
import runpy, sys, time
true_time, skew = time.time, float(sys.argv.pop(1))
time.time = lambda: true_time() + skew
runpy.run_module("reknit_services.cli", run_name="__main__")
"""


@pytest.fixture
async def fleet_on(processes, nats_binary, tmp_path, workspace, monkeypatch):
    """Starts a server with more lines in its configuration."""
    port = free_port()
    fleet = Fleet(SimpleNamespace(url=f"nats://127.0.0.1:{port}"), workspace)
    monkeypatch.setenv("REKNIT_URL", fleet.server.url)

    async def start(more="", jetstream=""):
        text = f'listen: "127.0.0.1:{port}"\njetstream {{store_dir: "{tmp_path}", {jetstream}}}\n{more}\n'
        (tmp_path / "odd.conf").write_text(text)
        await servers.serve(processes, nats_binary, tmp_path / "odd.conf")
        return fleet

    yield start
    await fleet.close()


def account(limits):
    return f"accounts {{A: {{jetstream: {{{limits}}}, users: [{{user: a, password: b}}]}}}}\nno_auth_user: a"


async def is_quarantined_after_failures(fleet, skill="total"):
    for number in range(5):
        await fleet.publish(f"reknit.call.{skill}", FAILURE | {"input_args": {"n": number}})
    return await eventually(partial(fleet.value, CIRCUITS, skill))


async def test_a_huge_message_is_set_aside_and_counting_goes_on(fleet_on):
    fleet = await fleet_on("max_payload: 8MB")
    await fleet.start("ledger", "breaker")
    for size in (10, 5 * MIB, 7 * MIB, 10):
        await fleet.publish("reknit.call.big", {"ok": True, "padding": "word " * (size // 5)})
    await is_quarantined_after_failures(fleet)
    await fleet.settle()
    assert (await fleet.record(SKILL_RECORDS, "big")).calls == 2
    assert len(await fleet.dead_letters()) == 2


@pytest.mark.parametrize(
    "options",
    [
        {"more": account("max_bytes_required: true")},
        {"more": account("max_bytes_required: true, max_file: 1GB, disk_max_stream_bytes: 20MB")},
        {"jetstream": 'limits {duplicate_window: "30s", max_request_batch: 3}'},
    ],
    ids=["max_bytes", "max_bytes within limits", "short window and small batches"],
)
async def test_every_worker_runs_within_a_managed_accounts_limits(fleet_on, options):
    fleet = await fleet_on(**options)
    await fleet.start(*workers.names(), console={"port": 0})
    await is_quarantined_after_failures(fleet)
    async with Mesh(fleet) as mesh:
        await mesh.node("a", lambda order: order.task * 20_000)
        assert (await mesh.run("ab")).result == "ab" * 20_000
    assert await fleet.dead_letters() == []


async def test_history_gives_way_to_a_limit_on_bytes_too(fleet_on):
    fleet = await fleet_on(account("max_bytes_required: true, disk_max_stream_bytes: 1MB"))
    await fleet.start()
    for _ in range(90):
        await fleet.publish("reknit.event.odd.one.x", {"padding": "x" * 10_000})

    async def has_room():
        return (await streams.extent(await fleet.bus(), EVENTS.name)).size < 0.75 * MIB

    await eventually(has_room)


@pytest.mark.parametrize("skew", [360, -3600])
async def test_workers_with_a_wrong_clock_follow_the_bus(fleet, processes, skew):
    child = await processes.python(SKEWED, skew, "run", "ledger", "breaker").says("reknit ready")
    circuit = await is_quarantined_after_failures(fleet)
    [opened] = await eventually(partial(fleet.events, "circuit.opened"))
    stamped = (await streams.last(await fleet.bus(), EVENTS.name, "reknit.event.circuit.>")).ts
    assert abs(opened["ts"] - stamped) < 60 and circuit["retry_at"] > stamped
    assert "following the bus's clock" in child.err


@pytest.mark.skipif(platform.system() != "Linux", reason="mounts a small disk")
async def test_up_works_again_once_a_full_disk_is_freed(processes, home, workspace):
    disk = await SmallDisk().mount(processes, home / "server", 64)
    home.chmod(0o700)
    await processes.spawn(*disk.enter, *REKNIT, "up", "--port", "0", "--http-port", "0").says("reknit ready")
    fleet = Fleet(SimpleNamespace(url=None), workspace)
    stored, call = 0, {"ok": True, "padding": "x" * 3000}
    with disk.full(), suppress(Stalled):
        while stored < 1000:
            await fleet.publish("reknit.call.steady", call, id=str(stored))
            stored += 1
    assert stored < 1000

    async def is_counted():
        await fleet.publish("reknit.call.steady", call, id=str(stored))
        return (record := await fleet.record(SKILL_RECORDS, "steady")) and record.calls == stored + 1

    await eventually(is_counted, timeout=90, every=0.5)
    await is_quarantined_after_failures(fleet)
    await fleet.close()
